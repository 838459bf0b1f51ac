use k8s_openapi::api::core::v1::{Affinity, ResourceRequirements};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::WorkloadStatus;
use crate::schema::is_default;

/// How to run the xDS server. Every field is optional.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(CustomResource, Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "operator.marin3r.3scale.net",
    version = "v1alpha1",
    kind = "DiscoveryService",
    namespaced,
    doc = "The xDS server that serves a namespace's EnvoyConfigs, with its certificate authority.",
    status = "WorkloadStatus",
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
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DiscoveryServiceSpec {
    /// The server's image. The default is the operator's helper image.
    pub image: Option<String>,
    /// Logs at debug level.
    pub debug: Option<bool>,
    /// The server's compute resources.
    pub resources: Option<ResourceRequirements>,
    /// The pod's priority class.
    pub pod_priority_class: Option<String>,
    /// The pod's affinity.
    pub affinity: Option<Affinity>,
    /// The port for xDS. The default is 18000.
    pub xds_server_port: Option<i32>,
    /// The port for metrics. The default is 8383.
    pub metrics_port: Option<i32>,
    /// The port for probes. The default is 8384.
    pub probe_port: Option<i32>,
    /// The certificates' Secrets and lifetimes. The field is spelt without its second i.
    #[serde(rename = "pkiConfg")]
    pub pki_config: Option<PkiConfig>,
    /// The Service in front of the server.
    pub service_config: Option<ServiceConfig>,
}

/// The certificates' Secrets and lifetimes.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PkiConfig {
    /// The certificate authority. The defaults are `marin3r-ca-cert-<name>` and 26280h.
    pub root_certificate_authority: CertificateOptions,
    /// The server's certificate. The defaults are `marin3r-server-cert-<name>` and 2160h.
    pub server_certificate: CertificateOptions,
}

/// One certificate's Secret and lifetime.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CertificateOptions {
    /// The Secret.
    pub secret_name: String,
    /// The lifetime.
    pub duration: String,
}

/// The Service in front of the server.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ServiceConfig {
    /// Its name. The default is `marin3r-<name>`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
    /// ClusterIP, which is the default, LoadBalancer or Headless.
    #[serde(rename = "type", default, skip_serializing_if = "is_default")]
    pub type_: String,
}
