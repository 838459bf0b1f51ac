//! `cluster.k8s.io/v1alpha1`: the first Cluster API's Cluster, with an AWS provider spec.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResource, CustomResourceExt, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::infrastructure::Endpoint;
use crate::schema::{self, is_default};

/// The cluster to build.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(CustomResource, Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "cluster.k8s.io",
    version = "v1alpha1",
    kind = "Cluster",
    namespaced,
    shortname = "cl",
    doc = "A cluster whose AWS network and API load balancer Orlop builds.",
    status = "ClusterStatus",
    derive = "PartialEq",
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(
        name = "VPC",
        type_ = "string",
        json_path = ".spec.providerSpec.value.networkSpec.vpc.id"
    ),
    printcolumn(name = "Endpoint", type_ = "string", json_path = ".status.apiEndpoints[0].host"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClusterSpec {
    /// The ranges of pods and Services. They are stored, and not used.
    #[schemars(schema_with = "schema::any_object")]
    pub cluster_network: Map<String, Value>,
    /// What to build in AWS.
    pub provider_spec: ProviderSpec,
}

/// What to build in AWS.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ProviderSpec {
    /// An AWSClusterProviderSpec. Orlop reads region, networkSpec.vpc and networkSpec.subnets.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "schema::any_object")]
    pub value: Map<String, Value>,
    /// The fields that Orlop does not implement.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// What exists in AWS.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClusterStatus {
    /// Where the API servers are reached.
    pub api_endpoints: Vec<Endpoint>,
    /// Under network, the security groups by role and the load balancer.
    #[schemars(schema_with = "schema::any_object")]
    pub provider_status: Map<String, Value>,
    /// How it fares. See Ready first.
    #[schemars(schema_with = "schema::cluster_api_conditions")]
    pub conditions: Vec<Value>,
    /// The generation that this status describes.
    pub observed_generation: Option<i64>,
    /// The fields that Orlop does not implement.
    #[serde(flatten)]
    #[serde_with(skip_apply)]
    pub other: Map<String, Value>,
}

/// The CRD of this group.
pub fn crds() -> Vec<CustomResourceDefinition> {
    let mut crd = schema::with_status_defaults(schema::with_optional_spec(Cluster::crd()));
    // The API server wants this of every group under k8s.io.
    let approval = "unapproved, kept for existing objects";
    crd.annotations_mut().insert("api-approved.kubernetes.io".into(), approval.into());
    vec![crd]
}
