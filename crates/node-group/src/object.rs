//! A NodeGroup as it is stored, under Deckhouse's CRD or ours, and what we keep on it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta};
use orlop_api::deckhouse::{GROUP, NodeGroup};
use orlop_reconcile::{StoredObject, Truth, has_flag};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) const MANAGED: &str = "orlop.dev/managed";
pub(crate) const FINALIZER: &str = "orlop.dev/node-group";
pub(crate) const TOKEN: &str = "orlop.dev/owner-token";
pub(crate) const RECORD: &str = "orlop.dev/node-group-record";

pub(crate) fn node_groups() -> ApiResource {
    ApiResource::erase::<NodeGroup>(&())
}

pub(crate) fn classes(kind: &str) -> ApiResource {
    let plural = format!("{}es", kind.to_lowercase());
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(GROUP, "v1", kind), &plural)
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Stored {
    #[serde(flatten)]
    pub(crate) object: DynamicObject,
    /// It is the same before and after any edit, and so is never sent.
    pub(crate) has_status_subresource: bool,
}

impl StoredObject for Stored {
    fn key_kind() -> String {
        "NodeGroup".into()
    }

    fn object_meta(&self) -> &ObjectMeta {
        &self.object.metadata
    }

    fn api_resource(&self) -> ApiResource {
        node_groups()
    }

    fn has_status_subresource(&self) -> bool {
        self.has_status_subresource
    }
}

/// With a malformed value it is, so that a typo releases nothing.
pub(crate) fn is_handed_over(meta: &ObjectMeta) -> bool {
    has_flag(meta, MANAGED)
}

pub(crate) fn has_finalizer(meta: &ObjectMeta) -> bool {
    meta.finalizers.iter().flatten().any(|name| name == FINALIZER)
}

/// The status, reason and message of a condition. Deckhouse's CRD prunes the reason, so the message has it too.
pub(crate) fn condition<'a>(
    object: &'a DynamicObject,
    type_: &str,
) -> Option<(&'a str, &'a str, &'a str)> {
    let found =
        object.data["status"]["conditions"].as_array()?.iter().find(|one| one["type"] == type_)?;
    let (reason, message) = found["message"].as_str()?.split_once(": ")?;
    Some((found["status"].as_str()?, reason, message))
}

impl Stored {
    pub(crate) fn status(&mut self) -> &mut Value {
        let status = &mut self.object.data["status"];
        if !status.is_object() {
            *status = json!({});
        }
        status
    }

    /// Sets a condition, or with `None` removes it.
    pub(crate) fn set_condition(
        &mut self,
        type_: &str,
        wanted: Option<(Truth, &str, &str)>,
        now: Timestamp,
    ) {
        let mut all =
            self.object.data["status"]["conditions"].as_array().cloned().unwrap_or_default();
        let index = all.iter().position(|one| one["type"] == type_);
        let stored = index.map(|index| all.remove(index)).unwrap_or_default();
        let wanted = wanted.map(|(status, reason, message)| {
            (status.to_string(), reason, format!("{reason}: {message}"))
        });
        if wanted.as_ref().map_or(index.is_none(), |(status, _, message)| {
            stored["status"] == *status && stored["message"] == *message
        }) {
            return;
        }
        if let Some((status, reason, message)) = wanted {
            let now = json!(now.strftime("%FT%TZ").to_string());
            let since = stored
                .get("lastTransitionTime")
                .filter(|_| stored["status"] == status)
                .unwrap_or(&now);
            let condition = json!({ "type": type_, "status": status, "reason": reason, "message": message, "lastTransitionTime": since });
            all.insert(index.unwrap_or(all.len()), condition);
        }
        self.status()["conditions"] = all.into();
    }
}

/// What must outlast a restart. Later releases must read it.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Record {
    pub(crate) cluster_uid: String,
    /// The region, resource group or project.
    pub(crate) place: String,
    /// Those in which something of ours may exist.
    pub(crate) zones: BTreeSet<String>,
    /// The keys of the tags that we may have set on a group.
    pub(crate) tag_keys: BTreeSet<String>,
    /// By the resource's name, when its creation was last sent.
    pub(crate) creates: BTreeMap<String, Timestamp>,
    /// By setting, a hash of what the groups were last given, from which a plan tells what an edit changes.
    pub(crate) inputs: BTreeMap<String, String>,
}
