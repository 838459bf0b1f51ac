//! `update.edgeless.systems/v1alpha1`: node groups and the cluster-autoscaler.
//!
//! An absent field means `0`, `false` or `""`.

use std::collections::BTreeMap;
use std::fmt;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::{self, is_default};

mod rollout;

pub use rollout::{
    CspState, Goal, NODES_UP_TO_DATE, PendingNode, PendingNodeSpec, PendingNodeStatus,
    ROLLOUT_STALLS, rollout_crds,
};

/// Which cloud group this is, and how far the cluster-autoscaler may scale it.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(CustomResource, Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "update.edgeless.systems",
    version = "v1alpha1",
    kind = "ScalingGroup",
    doc = "A group of identical nodes in the cloud. Deleting this object never touches the cloud.",
    status = "ScalingGroupStatus",
    derive = "Default",
    derive = "PartialEq",
    printcolumn(name = "Node group", type_ = "string", json_path = ".spec.nodeGroupName"),
    printcolumn(name = "Role", type_ = "string", json_path = ".spec.role"),
    printcolumn(name = "Autoscaling", type_ = "boolean", json_path = ".spec.autoscaling"),
    printcolumn(name = "Min", type_ = "integer", json_path = ".spec.min"),
    printcolumn(name = "Max", type_ = "integer", json_path = ".spec.max"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Outdated",
        type_ = "string",
        priority = 1,
        json_path = ".status.conditions[?(@.type==\"Outdated\")].status"
    ),
    printcolumn(
        name = "Paused",
        type_ = "string",
        json_path = r".metadata.annotations.orlop\.dev/paused"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Reason",
        type_ = "string",
        priority = 1,
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(
        name = "Image",
        type_ = "string",
        priority = 1,
        json_path = ".status.imageReference"
    )
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ScalingGroupSpec {
    /// The name of the NodeVersion whose image this group should use.
    pub node_image: String,
    /// The cloud's identifier for the group.
    pub group_id: String,
    /// The name by which the cluster-autoscaler knows the group.
    pub autoscaler_group_name: String,
    /// The pool's name for people. It follows the group's tag, and need not be unique.
    pub node_group_name: String,
    /// What the nodes are for. Only workers are ever autoscaled.
    pub role: Option<NodeRole>,
    /// Hands the group to the cluster-autoscaler.
    #[schemars(extend("default" = false))]
    pub autoscaling: bool,
    /// The fewest nodes that the cluster-autoscaler may leave. Absent means 0.
    pub min: i32,
    /// The most nodes that the cluster-autoscaler may ask for. Absent means 0.
    pub max: i32,
}

/// What a group's nodes are for.
#[derive(Clone, Copy, Debug, Deserialize, Eq, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub enum NodeRole {
    /// They run workloads.
    Worker,
    /// They run the Kubernetes control plane.
    ControlPlane,
}

impl NodeRole {
    /// Reads `worker`, `control-plane` or `controlplane`, in any letter case.
    pub fn from_tag(value: &str) -> Option<Self> {
        match value.to_lowercase().as_str() {
            "worker" => Some(Self::Worker),
            "control-plane" | "controlplane" => Some(Self::ControlPlane),
            _ => None,
        }
    }
}

impl fmt::Display for NodeRole {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// What was last seen in the cloud.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ScalingGroupStatus {
    /// The image that a new node would boot.
    #[serde(default, skip_serializing_if = "is_default")]
    pub image_reference: String,
    /// Ready, CloudGroupPresent, Outdated and NodesUpToDate; also Reconciling or Stalled while not ready.
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Vec<Condition>,
    /// The generation that this status describes; -1 until a controller has seen the object.
    #[serde(default, skip_serializing_if = "is_default")]
    pub observed_generation: Option<i64>,
}

/// Which Deployment runs the cluster-autoscaler, and with what flags.
#[derive(CustomResource, Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "update.edgeless.systems",
    version = "v1alpha1",
    kind = "AutoscalingStrategy",
    doc = "Keeps a cluster-autoscaler Deployment's command and replicas in step with the ScalingGroups.",
    status = "AutoscalingStrategyStatus",
    derive = "Default",
    derive = "PartialEq",
    printcolumn(name = "Enabled", type_ = "boolean", json_path = ".spec.enabled"),
    printcolumn(name = "Namespace", type_ = "string", json_path = ".spec.deploymentNamespace"),
    printcolumn(name = "Deployment", type_ = "string", json_path = ".spec.deploymentName"),
    printcolumn(name = "Replicas", type_ = "integer", json_path = ".status.replicas"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AutoscalingStrategySpec {
    /// Runs one replica of the cluster-autoscaler if true, and none if false.
    pub enabled: bool,
    /// The name of its Deployment, which must be installed separately.
    pub deployment_name: String,
    /// The namespace of its Deployment.
    pub deployment_namespace: String,
    /// Its flags other than --nodes, with no dashes in front of the keys.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub autoscaler_extra_args: BTreeMap<String, String>,
}

/// What was last seen of the Deployment.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub struct AutoscalingStrategyStatus {
    /// Whether the Deployment asks for any replicas.
    pub enabled: Option<bool>,
    /// How many replicas the Deployment asks for, ready or not.
    pub replicas: Option<i32>,
}

/// The wanted image. Other fields are stored, and not used.
#[derive(CustomResource, Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "update.edgeless.systems",
    version = "v1alpha1",
    kind = "NodeVersion",
    doc = "The image that ScalingGroups should use. Only groups annotated orlop.dev/rollout are changed to it.",
    status = "NodeVersionStatus",
    derive = "Default",
    derive = "PartialEq",
    printcolumn(name = "Image", type_ = "string", json_path = ".spec.image"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
#[non_exhaustive]
pub struct NodeVersionSpec {
    /// The image, spelt as in a ScalingGroup's status.imageReference. Letter case is ignored.
    #[serde(default, skip_serializing_if = "is_default")]
    pub image: String,
}

/// The progress of a rollout. Only the node-rollout controller writes it.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
#[non_exhaustive]
pub struct NodeVersionStatus {}

/// The CRDs of this group but for PendingNode. Install these, and not each type's bare `crd()`.
pub fn crds() -> Vec<CustomResourceDefinition> {
    let scaling_groups = schema::with_status_defaults(ScalingGroup::crd());
    [AutoscalingStrategy::crd(), NodeVersion::crd(), scaling_groups]
        .map(schema::with_optional_spec)
        .into()
}
