//! Which namespaces an administrator allows to use the controller's credentials.

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::api::DynamicObject;
use kube::core::{Selector, SelectorExt};
use kube::{Api, Client, ResourceExt};
use orlop_reconcile::{Discovery, Error, Verdict};
use serde::Deserialize;

use crate::cluster_api::INFRASTRUCTURE;

const KIND: &str = "AWSClusterControllerIdentity";

#[derive(Deserialize)]
struct Allowed {
    list: Option<Vec<String>>,
    selector: Option<LabelSelector>,
}

/// Why `namespace` may not. Where there is no such identity, all may.
pub(crate) async fn why_not_allowed(
    client: &Client,
    namespace: &str,
) -> Result<Option<Verdict>, Error> {
    let Some(resource) = Discovery::new(client).kind(INFRASTRUCTURE, KIND).await? else {
        return Ok(None);
    };
    let identity =
        Api::<DynamicObject>::all_with(client.clone(), &resource).get_opt("default").await;
    let identity =
        identity.map_err(|error| Error::api(format_args!("read the {KIND} default"), error))?;
    let Some(identity) = identity else { return Ok(None) };
    let is_allowed =
        match Option::<Allowed>::deserialize(&identity.data["spec"]["allowedNamespaces"]) {
            Ok(Some(allowed)) => allowed.has(client, namespace).await?,
            _ => false,
        };
    let message = format!(
        "The {KIND} default does not allow the namespace {namespace} to use the controller's credentials. \
         Have it added to that object's spec.allowedNamespaces."
    );
    Ok((!is_allowed).then(|| Verdict::stalled("NamespaceNotAllowed", message)))
}

impl Allowed {
    async fn has(self, client: &Client, namespace: &str) -> Result<bool, Error> {
        let Ok(selector) = Selector::try_from(self.selector.unwrap_or_default()) else {
            return Ok(false);
        };
        // Only with neither a list nor a selector does it mean all.
        let is_listed = self
            .list
            .map_or(selector.selects_all(), |list| list.iter().any(|name| name == namespace));
        if is_listed || selector.selects_all() {
            return Ok(is_listed);
        }
        let read = Api::<Namespace>::all(client.clone()).get_metadata(namespace).await;
        let read = read
            .map_err(|error| Error::api(format_args!("read the Namespace {namespace}"), error))?;
        Ok(selector.matches(read.labels()))
    }
}
