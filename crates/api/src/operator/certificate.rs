use k8s_openapi::api::core::v1::SecretReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::schema::{self, is_default};

/// What to issue, who signs it, and where it goes.
#[derive(CustomResource, Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[kube(
    group = "operator.marin3r.3scale.net",
    version = "v1alpha1",
    kind = "DiscoveryServiceCertificate",
    namespaced,
    doc = "An X.509 certificate that is kept valid in a Secret.",
    status = "CertificateStatus",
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
    printcolumn(name = "Not after", type_ = "string", json_path = ".status.notAfter"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct DiscoveryServiceCertificateSpec {
    /// The subject's common name.
    pub common_name: String,
    /// The lifetime in seconds. A certificate never outlives its issuer.
    pub valid_for: i64,
    /// Makes it a server's certificate, with an RSA key.
    #[serde(default, skip_serializing_if = "is_default")]
    pub server: Option<bool>,
    /// Makes it a certificate authority, which keeps its key when it is renewed.
    #[serde(rename = "isCA", default, skip_serializing_if = "is_default")]
    pub is_ca: Option<bool>,
    /// Its DNS names and IP addresses. The default is the common name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hosts: Vec<String>,
    /// Who signs it.
    pub signer: Signer,
    /// The Secret to write, in this object's namespace.
    pub secret_ref: SecretReference,
    /// Whether it is ever issued again. The default is that it is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub certificate_renewal: Option<CertificateRenewal>,
}

/// Who signs a certificate. With neither field, it signs itself.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Signer {
    /// It signs itself.
    pub self_signed: Option<SelfSigned>,
    /// A certificate authority signs it. This wins over selfSigned.
    pub ca_signed: Option<CaSigned>,
}

/// Has no settings.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SelfSigned {}

/// Names a certificate authority.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CaSigned {
    /// Its Secret, with tls.crt and tls.key, which must be in the same namespace.
    pub ca_secret_ref: SecretReference,
}

/// Whether a certificate is ever issued again.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CertificateRenewal {
    /// Reissues it when a fifth of its life is left, or it is wrong in any way.
    pub enabled: bool,
}

/// The certificate that is in the Secret.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct CertificateStatus {
    /// Whether it is valid now, and as the spec asks.
    pub ready: Option<bool>,
    /// When it became valid.
    pub not_before: Option<Time>,
    /// When it expires.
    pub not_after: Option<Time>,
    /// Changes whenever it does.
    pub certificate_hash: Option<String>,
    /// Ready; also Reconciling or Stalled while not ready.
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Option<Vec<Condition>>,
    /// The generation that this status describes; -1 until a controller has seen the object.
    pub observed_generation: Option<i64>,
}
