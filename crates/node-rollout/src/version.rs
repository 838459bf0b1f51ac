//! A NodeVersion, with the status that Constellation's tools read.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use orlop_api::update::{NodeVersion, NodeVersionSpec};
use orlop_reconcile::{Conditions, Truth};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::group::Group;
use crate::record::Replacement;

const LONGEST_LIST: usize = 500;

/// Its status is open JSON, as the fields that we do not write belong to others.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub(crate) struct Version {
    metadata: ObjectMeta,
    pub(crate) spec: NodeVersionSpec,
    #[serde(default)]
    status: serde_json::Map<String, Value>,
}

impl Resource for Version {
    type DynamicType = ();
    type Scope = k8s_openapi::ClusterResourceScope;
    orlop_reconcile::same_kind_as!(NodeVersion: kind, group, version, plural);

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

impl Version {
    /// With the status of the `groups` that follow it, their `open` replacements, and the free slots.
    pub(crate) fn reporting(
        &self,
        groups: &[&Group],
        open: &[&Replacement],
        budget: usize,
        now: Timestamp,
    ) -> Self {
        let names = ["outdated", "upToDate", "donors", "heirs", "invalid", "pending"];
        let mut lists = BTreeMap::from(names.map(|name| (name, BTreeMap::new())));
        let mut add = |list, kind: &str, api_version: &str, name: String, uid: Option<String>| {
            let mut reference = json!({ "apiVersion": api_version, "kind": kind, "name": name });
            uid.into_iter().for_each(|uid| reference["uid"] = json!(uid));
            lists.entry(list).or_default().insert(name, reference);
        };
        for member in groups.iter().flat_map(|group| group.members()) {
            let Some(node) = &member.node else { continue };
            let is = |machine: &crate::record::Machine| {
                machine.provider_id == member.instance.provider_id
            };
            let list = match member.is_on_target {
                _ if open.iter().any(|one| is(&one.record.old)) => "donors",
                _ if open.iter().any(|one| one.record.new.as_ref().is_some_and(is)) => "heirs",
                None => "invalid",
                _ if member.is_outdated() => "outdated",
                _ => "upToDate",
            };
            add(list, "Node", "v1", node.name().into(), node.uid());
        }
        for one in open {
            add(
                "pending",
                "PendingNode",
                &Self::api_version(&()),
                one.name().into(),
                one.object.uid(),
            );
        }

        let mut reported = self.clone();
        let status = &mut reported.status;
        for (name, list) in lists {
            match list.is_empty() {
                true => status.remove(name),
                false => {
                    status.insert(name.into(), list.into_values().take(LONGEST_LIST).collect())
                }
            };
        }
        let stored = status.get("conditions").cloned().unwrap_or_default();
        let mut conditions = serde_json::from_value(stored).unwrap_or_default();
        let is_behind =
            groups.iter().flat_map(|group| group.members()).any(|one| one.is_outdated());
        let (truth, reason, message) = match is_behind || !open.is_empty() {
            true => (Truth::True, "NodeVersionsOutOfDate", "Some nodes are yet to be replaced."),
            false => (Truth::False, "NodeVersionsUpToDate", "No node is outdated."),
        };
        Conditions::new(&mut conditions, self.metadata.generation, now)
            .set("Outdated", truth, reason, message);
        status.insert("conditions".into(), json!(conditions));
        status.insert("budget".into(), json!(budget));
        status.insert("activeclusterversionupgrade".into(), json!(false));
        reported
    }
}
