//! The kinds that the controllers read, and requests for objects of any of them.

use std::collections::BTreeSet;

use http::{Method, Request, header};
use kube::Client;
use orlop_reconcile::{Discovery, Error, ObjectId, Permission};
use serde_json::Value;

use super::overlay::Place;
use crate::manifests::{group_of, text_at};

/// A kind in one version, as the API server serves it.
#[derive(Clone)]
pub(super) struct Resource {
    pub(super) api_version: String,
    pub(super) kind: String,
    plural: String,
    pub(super) is_namespaced: bool,
}

/// All versions of the kinds that `permissions` let a controller read. The preferred ones come first.
pub(super) async fn served(
    client: &Client,
    permissions: &[Permission],
) -> Result<Vec<Resource>, Error> {
    let readable = permissions
        .iter()
        .map(|permission| &permission.rule)
        .filter(|rule| rule.verbs.iter().any(|verb| ["get", "list", "*"].contains(&verb.as_str())));
    let mut read = BTreeSet::new();
    for rule in readable {
        for group in rule.api_groups.iter().flatten() {
            read.extend(
                rule.resources.iter().flatten().map(|plural| (group.as_str(), plural.as_str())),
            );
        }
    }
    let (discovery, mut lists) = (Discovery::new(client), Vec::new());
    for group in BTreeSet::from_iter(read.iter().map(|(group, _)| *group)) {
        if group.is_empty() {
            lists.push(
                client
                    .list_core_api_resources("v1")
                    .await
                    .map_err(|error| Error::api("discover v1", error))?,
            );
            continue;
        }
        for version in discovery.versions(group).await? {
            lists.push(discovery.resources(&version.group_version).await?);
        }
    }
    let mut all = Vec::new();
    for list in lists {
        let wanted = list.resources.into_iter().filter(|served| {
            !served.name.contains('/')
                && [&served.name, "*"]
                    .iter()
                    .any(|plural| read.contains(&(group_of(&list.group_version), plural)))
        });
        all.extend(wanted.map(|served| Resource {
            api_version: list.group_version.clone(),
            kind: served.kind,
            plural: served.name,
            is_namespaced: served.namespaced,
        }));
    }
    Ok(all)
}

impl Resource {
    pub(super) fn place(&self, object: &Value) -> Place {
        let namespace =
            if self.is_namespaced { text_at(object, "/metadata/namespace") } else { "" };
        let (group, name) =
            (group_of(&self.api_version).into(), text_at(object, "/metadata/name").into());
        Place { group, plural: self.plural.clone(), namespace: namespace.into(), name }
    }

    pub(super) fn id(&self, object: &Value) -> ObjectId {
        let Place { namespace, name, .. } = self.place(object);
        let meta = kube::api::ObjectMeta {
            name: Some(name),
            namespace: self.is_namespaced.then_some(namespace),
            ..Default::default()
        };
        ObjectId::new(&self.api_version, &self.kind, &meta)
    }

    /// `""` stands for all namespaces.
    pub(super) fn collection(&self, namespace: &str) -> String {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        let namespace = if namespace.is_empty() {
            String::new()
        } else {
            format!("namespaces/{}/", escaped(namespace))
        };
        format!("/{root}/{}/{namespace}{}", self.api_version, self.plural)
    }

    pub(super) fn path(&self, object: &Value) -> String {
        let Place { namespace, name, .. } = self.place(object);
        format!("{}/{}", self.collection(&namespace), escaped(&name))
    }
}

pub(super) fn escaped(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

/// An object, unless it is absent.
pub(super) async fn get(client: &Client, path: &str) -> kube::Result<Option<Value>> {
    match client.request(Request::get(path).body(Vec::new()).map_err(kube::Error::HttpError)?).await
    {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(None),
        found => found.map(Some),
    }
}

/// Has the API server run a write through admission, and not store it. This is the only way in which a plan sends one.
pub(super) async fn dry_run(
    client: &Client,
    method: Method,
    path: &str,
    options: &str,
    (media_type, body): (&str, &Value),
) -> kube::Result<Value> {
    let request = Request::builder().method(method).uri(format!("{path}?dryRun=All{options}"));
    let request = request.header(header::CONTENT_TYPE, format!("application/{media_type}"));
    client
        .request(request.body(body.to_string().into_bytes()).map_err(kube::Error::HttpError)?)
        .await
}
