use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResourceList, GroupVersionForDiscovery};
use kube::Client;
use kube::api::{ApiResource, GroupVersionKind, Request};
use serde_json::Value;

use crate::Error;

/// Asks the API server what it serves, for kinds that are known only at run time.
pub struct Discovery<'a>(&'a Client);

impl<'a> Discovery<'a> {
    /// Asks through `client`. Nothing is cached.
    pub fn new(client: &'a Client) -> Self {
        Self(client)
    }

    /// A group's versions, the preferred one first. One that is not installed has none.
    pub async fn versions(&self, group: &str) -> Result<Vec<GroupVersionForDiscovery>, Error> {
        let mut groups = ask(group, self.0.list_api_groups()).await?.groups.into_iter();
        Ok(groups.find(|known| known.name == group).map(|known| known.versions).unwrap_or_default())
    }

    /// The resources of `group/version`.
    pub async fn resources(&self, group_version: &str) -> Result<APIResourceList, Error> {
        ask(group_version, self.0.list_api_group_resources(group_version)).await
    }

    /// A kind in the most preferred version that serves it. Unlike kube's own discovery, this does
    /// not fail because a later version is down.
    pub async fn kind(&self, group: &str, kind: &str) -> Result<Option<ApiResource>, Error> {
        for served in self.versions(group).await? {
            let mut resources = self.resources(&served.group_version).await?.resources.into_iter();
            if let Some(found) = resources.find(|r| r.kind == kind && !r.name.contains('/')) {
                let kind = GroupVersionKind::gvk(group, &served.version, kind);
                return Ok(Some(ApiResource::from_gvk_with_plural(&kind, &found.name)));
            }
        }
        Ok(None)
    }

    /// The OpenAPI document of one version of a group.
    pub async fn openapi(&self, group: &str, version: &str) -> Result<Value, Error> {
        let request = Request::new(format!("/openapi/v3/apis/{group}"));
        let request = request.get(version, &Default::default()).map_err(Error::other)?;
        ask(&format!("the schemas of {group}/{version}"), self.0.request(request)).await
    }
}

/// One version that hangs, or that an embedder's client retries for minutes, must not use up a pass.
async fn ask<T>(what: &str, call: impl Future<Output = kube::Result<T>>) -> Result<T, Error> {
    let answer = tokio::time::timeout(Duration::from_secs(5), call).await;
    let answer = answer.unwrap_or_else(|elapsed| Err(kube::Error::Service(elapsed.into())));
    answer.map_err(|error| {
        Error::api(format_args!("discover {what}"), error).retry_within(Duration::from_secs(30))
    })
}
