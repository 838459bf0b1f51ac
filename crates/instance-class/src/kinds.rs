//! Which kinds of class the cluster serves, and how to reach each.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResourceList;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::core::Version;
use kube::{Api, Client};
use orlop_api::deckhouse::GROUP;
use orlop_reconcile::{Discovery, Error, ErrorKind, ObjectId, Warning};
use serde::{Deserialize, Serialize};

use crate::provider::Provider;
use crate::usage::is_class_kind;

/// By kind.
pub(crate) type Kinds = BTreeMap<String, ServedKind>;

#[derive(Clone, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub(crate) struct ServedKind {
    pub(crate) kind: String,
    pub(crate) version: String,
    pub(crate) plural: String,
    pub(crate) status_subresource: bool,
}

impl ServedKind {
    pub(crate) fn api(&self, client: &Client) -> Api<DynamicObject> {
        Api::all_with(client.clone(), &self.resource())
    }

    pub(crate) fn resource(&self) -> ApiResource {
        ApiResource::from_gvk_with_plural(
            &GroupVersionKind::gvk(GROUP, &self.version, &self.kind),
            &self.plural,
        )
    }

    /// Every class of this kind, or `None` if RBAC does not allow it.
    pub(crate) async fn list(&self, client: &Client) -> Result<Option<Vec<DynamicObject>>, Error> {
        match orlop_reconcile::list(&self.api(client)).await {
            Err(error) if error.kind() == ErrorKind::Forbidden => Ok(None),
            listed => listed.map(Some),
        }
    }

    pub(crate) fn forbidden(&self) -> Warning {
        let note =
            format!("It is skipped. Allow get, list, watch and patch on {}.{GROUP}.", self.plural);
        Warning::new(ObjectId::external("Kind", &self.kind), "KindForbidden", note)
    }
}

pub(crate) async fn discover(client: &Client, provider: &Provider) -> Result<Kinds, Error> {
    let (discovery, mut lists) = (Discovery::new(client), Vec::new());
    for served in discovery.versions(GROUP).await? {
        match discovery.resources(&served.group_version).await {
            Ok(list) => lists.push(list),
            // Without v1, an older version that lacks the status could be chosen.
            Err(error) if served.version == "v1" => return Err(error),
            Err(error) => {
                tracing::warn!(controller = crate::NAME, "{error}; its kinds are skipped")
            }
        }
    }
    let (pinned, unpinned) = (choose(&lists, provider), choose(&lists, &Provider::default()));
    match pinned.iter().find(|(kind, served)| unpinned.get(*kind) != Some(served)) {
        Some((_, served)) if !has_list(&discovery, served).await => {
            tracing::warn!(
                controller = crate::NAME,
                "the pinned version is ignored, as it has no list of consumers"
            );
            Ok(unpinned)
        }
        _ => Ok(pinned),
    }
}

/// Whether a version is known to have the list. A write through one that lacks it erases the list.
async fn has_list(discovery: &Discovery<'_>, served: &ServedKind) -> bool {
    let ServedKind { version, kind, .. } = served;
    let document = discovery.openapi(GROUP, version).await.unwrap_or_default();
    let status = &document["components"]["schemas"][format!("io.deckhouse.{version}.{kind}")]["properties"]
        ["status"];
    status["properties"]["nodeGroupConsumers"].is_object()
        || status["x-kubernetes-preserve-unknown-fields"] == true
}

/// For each kind: the pinned version, else `v1`, else the newest of those that serve that kind.
fn choose(lists: &[APIResourceList], provider: &Provider) -> Kinds {
    let mut all = Vec::new();
    for list in lists {
        let version = list.group_version.rsplit('/').next().unwrap_or_default();
        let classes = list.resources.iter().filter(|r| is_class_kind(&r.kind) && !r.namespaced);
        for class in classes.filter(|class| !class.name.contains('/')) {
            let status = format!("{}/status", class.name);
            all.push(ServedKind {
                kind: class.kind.clone(),
                version: version.into(),
                plural: class.name.clone(),
                status_subresource: list.resources.iter().any(|other| other.name == status),
            });
        }
    }
    // The pin is about the active kind. Another kind's version of that name may lack the status.
    let is_pinned = |served: &ServedKind| {
        provider.kind.as_ref() == Some(&served.kind)
            && provider.pinned_version.as_ref() == Some(&served.version)
    };
    all.sort_by_key(|s| {
        Reverse((is_pinned(s), s.version == "v1", Version::parse(&s.version).generation()))
    });
    let mut kinds = Kinds::new();
    for served in all {
        kinds.entry(served.kind.clone()).or_insert(served);
    }
    kinds
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_version_is_the_pin_or_v1_or_the_newest_that_serves_the_kind() {
        let list = |version: &str, prefixes: &[&str]| {
            let class = |prefix: &&str| {
                let (name, kind) = (prefix.to_lowercase(), format!("{prefix}InstanceClass"));
                json!({ "name": name, "kind": kind, "namespaced": false, "singularName": "", "verbs": [] })
            };
            let resources: Vec<_> = prefixes.iter().map(class).collect();
            serde_json::from_value(
                json!({ "groupVersion": format!("{GROUP}/{version}"), "resources": resources }),
            )
            .unwrap()
        };
        let lists = [
            list("v1alpha1", &["A", "B", "C"]),
            list("v2", &["A"]),
            list("v1", &["A", "B"]),
            list("v1beta1", &["C"]),
        ];
        for (pin, expected) in [
            (None, ["v1", "v1", "v1beta1"]),
            (Some("v1alpha1"), ["v1alpha1", "v1", "v1beta1"]),
            (Some("v9"), ["v1", "v1", "v1beta1"]),
        ] {
            let provider = Provider {
                kind: Some("AInstanceClass".into()),
                pinned_version: pin.map(String::from),
                ..Provider::default()
            };
            assert_eq!(
                Vec::from_iter(choose(&lists, &provider).into_values().map(|s| s.version)),
                expected
            );
        }
    }
}
