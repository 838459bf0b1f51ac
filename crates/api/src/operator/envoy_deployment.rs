use k8s_openapi::api::autoscaling::v2::{HorizontalPodAutoscalerBehavior, MetricSpec};
use k8s_openapi::api::core::v1::{Affinity, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::WorkloadStatus;
use crate::schema::is_default;

/// Which configuration the Envoys get, and how they are run.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(CustomResource, Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "operator.marin3r.3scale.net",
    version = "v1alpha1",
    kind = "EnvoyDeployment",
    namespaced,
    doc = "A fleet of Envoys that a DiscoveryService configures.",
    status = "WorkloadStatus",
    derive = "PartialEq",
    printcolumn(name = "Config", type_ = "string", json_path = ".spec.envoyConfigRef"),
    printcolumn(
        name = "Available",
        type_ = "integer",
        json_path = ".status.deploymentStatus.availableReplicas"
    ),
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
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EnvoyDeploymentSpec {
    /// The EnvoyConfig in this namespace that gives the node ID.
    #[serde_with(skip_apply)]
    pub envoy_config_ref: String,
    /// The DiscoveryService in this namespace that serves it.
    #[serde_with(skip_apply)]
    pub discovery_service_ref: String,
    /// Envoy's service cluster. The default is the node ID.
    #[serde(rename = "clusterID")]
    pub cluster_id: Option<String>,
    /// Envoy's image. The default is envoyproxy/envoy:v1.29.0.
    pub image: Option<String>,
    /// The ports that Envoy's container declares.
    pub ports: Vec<Port>,
    /// Envoy's compute resources.
    pub resources: Option<ResourceRequirements>,
    /// The lifetime of the client certificate. The default is 48h.
    pub duration: Option<String>,
    /// Further arguments for Envoy.
    pub extra_args: Vec<String>,
    /// The port of Envoy's admin interface. The default is 9901.
    pub admin_port: Option<i32>,
    /// Where that interface logs requests. The default is /dev/null.
    pub admin_access_log_path: Option<String>,
    /// How many Envoys to run. The default is one.
    pub replicas: Option<Replicas>,
    /// The timing of the liveness probe.
    pub liveness_probe: Option<ProbeTiming>,
    /// The timing of the readiness probe.
    pub readiness_probe: Option<ProbeTiming>,
    /// The pods' affinity.
    pub affinity: Option<Affinity>,
    /// A PodDisruptionBudget, if one of its bounds is set.
    pub pod_disruption_budget: Option<DisruptionBudget>,
    /// Drains connections before Envoy stops. An empty object turns it on.
    pub shutdown_manager: Option<ShutdownManager>,
    /// The init container that writes Envoy's bootstrap.
    pub init_manager: Option<InitManager>,
}

/// A port of Envoy's container.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Port {
    /// Its name.
    pub name: String,
    /// Its number.
    pub port: i32,
    /// TCP, which is the default, UDP or SCTP.
    #[serde(default, skip_serializing_if = "is_default")]
    pub protocol: Option<String>,
}

/// A fixed or an autoscaled number of Envoys.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!(has(self.static) && has(self.dynamic))",
    "message": "set static or dynamic, not both",
}]))]
#[non_exhaustive]
pub struct Replicas {
    /// A fixed number, which may be 0.
    #[serde(rename = "static", default, skip_serializing_if = "is_default")]
    pub static_: Option<i32>,
    /// A HorizontalPodAutoscaler sets the number.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dynamic: Option<DynamicReplicas>,
}

/// A HorizontalPodAutoscaler's settings.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DynamicReplicas {
    /// The fewest Envoys, and how many a new fleet starts with. The default is 1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub min_replicas: Option<i32>,
    /// The most Envoys.
    pub max_replicas: i32,
    /// What to scale on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub metrics: Vec<MetricSpec>,
    /// How fast to scale.
    #[serde(default, skip_serializing_if = "is_default")]
    pub behavior: Option<HorizontalPodAutoscalerBehavior>,
}

/// A probe's timing.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ProbeTiming {
    /// The wait before the first attempt.
    pub initial_delay_seconds: i32,
    /// The limit on an attempt.
    pub timeout_seconds: i32,
    /// The time between attempts.
    pub period_seconds: i32,
    /// The successes in a row that count as healthy.
    pub success_threshold: i32,
    /// The failures in a row that count as unhealthy.
    pub failure_threshold: i32,
}

/// A bound on voluntary disruptions, as a number or a percentage.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "!(has(self.minAvailable) && has(self.maxUnavailable))",
    "message": "set minAvailable or maxUnavailable, not both",
}]))]
#[non_exhaustive]
pub struct DisruptionBudget {
    /// How many Envoys must stay.
    pub min_available: Option<IntOrString>,
    /// How many may be away.
    pub max_unavailable: Option<IntOrString>,
}

/// The container that holds back Envoy's SIGTERM until its connections have closed.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ShutdownManager {
    /// Its image. The default is the operator's helper image.
    pub image: Option<String>,
    /// Its port. The default is 8090.
    pub server_port: Option<i32>,
    /// The longest drain, in seconds. The default is 300.
    pub drain_time: Option<i64>,
    /// How Envoy asks clients to leave.
    pub drain_strategy: Option<DrainStrategy>,
}

/// How Envoy asks clients to leave.
#[derive(
    Clone, Copy, Debug, Default, Deserialize, Eq, JsonSchema, Ord, PartialEq, PartialOrd, Serialize,
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum DrainStrategy {
    /// More and more of them over the drain time.
    #[default]
    Gradual,
    /// All at once.
    Immediate,
}

/// The init container that writes Envoy's bootstrap.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub struct InitManager {
    /// Its image. The default is the operator's helper image.
    #[serde(default, skip_serializing_if = "is_default")]
    pub image: Option<String>,
}
