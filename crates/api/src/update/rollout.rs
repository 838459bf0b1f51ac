//! What the replacement of nodes adds to the group.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::{self, is_default};

/// The condition of a ScalingGroup that says how far its rollout has come.
pub const NODES_UP_TO_DATE: &str = "NodesUpToDate";

/// The reasons of [`NODES_UP_TO_DATE`] for which someone has to step in.
pub const ROLLOUT_STALLS: &[&str] = &[
    "InvalidSpec",
    "NodeVersionUnavailable",
    "ImageNotPinned",
    "ImageNotFound",
    "NotTagged",
    "UnsupportedGroup",
    "SharedTemplate",
    "ControlPlaneRefused",
    "CloudRefused",
    "ForeignRollout",
    "Halted",
    "DrainBlocked",
];

/// The instance that is awaited: the new one while the goal is Join, and then the departing one.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(CustomResource, Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "update.edgeless.systems",
    version = "v1alpha1",
    kind = "PendingNode",
    doc = "One replacement of a node. Delete it to cancel the replacement, or to retry after it has failed.",
    status = "PendingNodeStatus",
    derive = "Default",
    derive = "PartialEq",
    printcolumn(
        name = "Phase",
        type_ = "string",
        json_path = r".metadata.labels.orlop\.dev/phase"
    ),
    printcolumn(name = "Goal", type_ = "string", json_path = ".spec.goal"),
    printcolumn(name = "Node", type_ = "string", json_path = ".spec.nodeName"),
    printcolumn(name = "Instance", type_ = "string", json_path = ".status.cspState"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PendingNodeSpec {
    /// The cloud's identifier for the group.
    #[serde(rename = "groupID")]
    pub group_id: String,
    /// What the instance is to do.
    pub goal: Option<Goal>,
    /// The instance, as a Node names it.
    #[serde(rename = "providerID")]
    pub provider_id: String,
    /// Its Node.
    pub node_name: String,
    /// When the new node must be usable.
    pub deadline: Option<Time>,
}

/// What an instance is to do.
#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub enum Goal {
    /// Become a usable Node.
    Join,
    /// Be drained and terminated.
    Leave,
}

/// What was last seen of the instance.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PendingNodeStatus {
    /// Whether it has done what the goal asks.
    pub reached_goal: bool,
    /// Its state in the cloud.
    pub csp_state: Option<CspState>,
}

/// An instance's state in the cloud.
#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub enum CspState {
    /// It has not been seen.
    Unknown,
    /// It is being launched.
    Creating,
    /// It runs.
    Ready,
    /// It is set aside.
    Stopped,
    /// It is being ended.
    Terminating,
    /// It has gone.
    Terminated,
    /// It could not be launched.
    Failed,
}

/// The CRDs that the replacement of nodes needs.
pub fn rollout_crds() -> Vec<CustomResourceDefinition> {
    let mut crds = super::crds();
    crds.retain(|crd| crd.spec.names.kind != "AutoscalingStrategy");
    crds.push(schema::with_optional_spec(PendingNode::crd()));
    crds
}
