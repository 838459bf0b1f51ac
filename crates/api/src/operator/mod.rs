//! `operator.marin3r.3scale.net/v1alpha1`: Envoy fleets, their xDS server and their certificates.
//!
//! Durations are spelt as in Go: `48h`, `1h30m`.

mod certificate;
mod discovery_service;
mod envoy_deployment;

use k8s_openapi::api::apps::v1::DeploymentStatus;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResourceExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use certificate::*;
pub use discovery_service::*;
pub use envoy_deployment::*;

use crate::schema::{self, is_default};

/// What was last seen of the Deployment that an object runs.
#[serde_with::apply(_ => #[serde(default, skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, Deserialize, JsonSchema, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WorkloadStatus {
    /// The Deployment's name.
    pub deployment_name: Option<String>,
    /// A copy of its status.
    pub deployment_status: Option<DeploymentStatus>,
    /// Ready; also Reconciling or Stalled while not ready.
    #[schemars(schema_with = "schema::conditions")]
    pub conditions: Option<Vec<Condition>>,
    /// The generation that this status describes; -1 until a controller has seen the object.
    pub observed_generation: Option<i64>,
}

/// The CRDs of this group. Install these, and not each type's bare `crd()`.
pub fn crds() -> Vec<CustomResourceDefinition> {
    let all = [DiscoveryServiceCertificate::crd(), DiscoveryService::crd(), EnvoyDeployment::crd()];
    all.map(schema::with_optional_spec).map(schema::with_status_defaults).into()
}
