//! `orlop validate`, which makes the same checks as a pass.

use orlop_reconcile::{Problem, check_as};
use serde_json::Value;

use crate::{certificate, discovery_service, envoy_deployment};

/// What is wrong with a manifest, or `None` if it is not of one of this controller's kinds.
pub fn validate(manifest: &Value) -> Option<Vec<Problem>> {
    check_as(manifest, envoy_deployment::problems)
        .or_else(|| check_as(manifest, discovery_service::problems))
        .or_else(|| check_as(manifest, certificate::problems))
        .or_else(|| mistyped_kind(manifest).map(|problem| vec![problem]))
}

/// Taken for another project's kind, it would pass unchecked.
fn mistyped_kind(manifest: &Value) -> Option<Problem> {
    let group = manifest["apiVersion"].as_str()?.split('/').next()?;
    let kinds = match group {
        "marin3r.3scale.net" => &["EnvoyConfig", "EnvoyConfigRevision"][..],
        "operator.marin3r.3scale.net" => {
            &["DiscoveryService", "DiscoveryServiceCertificate", "EnvoyDeployment"]
        }
        _ => return None,
    };
    let known = kinds.iter().any(|kind| manifest["kind"] == *kind);
    (!known).then(|| {
        Problem::new("kind", format!("is not in {group}, which has {}.", kinds.join(", ")))
    })
}
