use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{self as core, Taint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Resource;
use kube::api::ObjectMeta;
use orlop_reconcile::is_paused;
use serde::{Deserialize, Deserializer, Serialize};

use crate::annotations::do_not_disrupt;

type Whole = core::Node;

/// The parts of a Node that matter for its replacement. Most of a whole one is images and managed fields.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Node {
    #[serde(deserialize_with = "brief_metadata")]
    pub(crate) metadata: ObjectMeta,
    pub(crate) spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub(crate) struct Spec {
    #[serde(rename = "providerID")]
    provider_id: String,
    pub(crate) unschedulable: bool,
    pub(crate) taints: Vec<Taint>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Vec<Condition>,
    addresses: Vec<Address>,
    volumes_attached: Vec<Volume>,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    last_transition_time: Option<Time>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
struct Address {
    address: String,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
struct Volume {}

impl Node {
    /// Its name.
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    /// Its `spec.providerID`, or `""`.
    pub fn provider_id(&self) -> &str {
        &self.spec.provider_id
    }

    /// Whether this is its name or one of its addresses.
    pub fn answers_to(&self, address: &str) -> bool {
        let addresses = self.status.addresses.iter().map(|own| own.address.as_str());
        addresses.chain([self.name()]).any(|own| own.eq_ignore_ascii_case(address))
    }

    /// Since when it has been Ready, if it is.
    pub fn ready_since(&self) -> Option<Timestamp> {
        let mut conditions = self.status.conditions.iter();
        let ready = conditions.find(|one| one.r#type == "Ready" && one.status == "True")?;
        ready
            .last_transition_time
            .as_ref()
            .or(self.metadata.creation_timestamp.as_ref())
            .map(|t| t.0)
    }

    /// Whether it is Ready.
    pub fn is_ready(&self) -> bool {
        self.ready_since().is_some()
    }

    /// Whether it is cordoned.
    pub fn is_cordoned(&self) -> bool {
        self.spec.unschedulable
    }

    /// The keys of its taints.
    pub fn taints(&self) -> impl Iterator<Item = &str> {
        self.spec.taints.iter().map(|taint| taint.key.as_str())
    }

    /// All its taints, to edit.
    pub fn taints_mut(&mut self) -> &mut Vec<Taint> {
        &mut self.spec.taints
    }

    /// The annotation by which it asks to be left alone.
    pub fn do_not_disrupt(&self) -> Option<&'static str> {
        do_not_disrupt(&self.metadata)
    }

    /// What keeps it from being chosen, whatever its pods. It completes "the Node …".
    pub fn hold(&self) -> Option<String> {
        let mut keys = self.metadata.annotations.iter().flat_map(BTreeMap::keys);
        let annotation = (self.do_not_disrupt())
            .or(is_paused(&self.metadata).then_some(orlop_reconcile::PAUSED))
            .or(keys.find(|key| *key == "orlop.dev/removing").map(String::as_str));
        let taint = self.taints().find(|key| *key == "ToBeDeletedByClusterAutoscaler");
        (annotation.map(|key| format!("has the annotation {key}")))
            .or(taint.map(|key| format!("has the taint {key}")))
    }

    /// For a cache: without its volumes, and with only the chosen labels and annotations.
    #[must_use]
    pub fn keeping(mut self, is_wanted: fn(&str) -> bool) -> Self {
        for map in [&mut self.metadata.labels, &mut self.metadata.annotations] {
            let kept = map.take().into_iter().flatten().filter(|(key, _)| is_wanted(key));
            *map = Some(kept.collect());
        }
        self.status.conditions.retain(|condition| condition.r#type == "Ready");
        self.status.conditions.shrink_to_fit();
        self.status.volumes_attached.clear();
        self
    }

    pub(crate) fn has_volumes(&self) -> bool {
        !self.status.volumes_attached.is_empty()
    }
}

/// A heartbeat is no change.
impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.metadata, &other.metadata);
        (&ours.uid, &ours.labels, &ours.annotations, &self.spec, &self.status)
            == (&theirs.uid, &theirs.labels, &theirs.annotations, &other.spec, &other.status)
    }
}

impl Resource for Node {
    type DynamicType = ();
    type Scope = k8s_openapi::ClusterResourceScope;
    orlop_reconcile::same_kind_as!(Whole: kind, group, version, plural);

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}

fn brief_metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Brief {
        name: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        creation_timestamp: Option<Time>,
        labels: Option<BTreeMap<String, String>>,
        annotations: Option<BTreeMap<String, String>>,
    }
    let Brief { name, uid, resource_version, creation_timestamp, labels, annotations } =
        Brief::deserialize(deserializer)?;
    let rest = ObjectMeta::default();
    Ok(ObjectMeta { name, uid, resource_version, creation_timestamp, labels, annotations, ..rest })
}
