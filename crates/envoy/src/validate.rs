//! `orlop validate`, which makes the checks of a pass, and those that a pass leaves to the API server.

use orlop_reconcile::{Problem, check_as};
use serde_json::Value;

use crate::{certificate, discovery_service, envoy_deployment, pod_values};

/// What is wrong with a manifest, or `None` if it is not of one of this controller's kinds.
pub fn validate(manifest: &Value) -> Option<Vec<Problem>> {
    check_as(manifest, |fleet| {
        [envoy_deployment::problems(fleet), pod_values::of_fleet(fleet)].concat()
    })
    .or_else(|| {
        check_as(manifest, |server| {
            [discovery_service::problems(server), pod_values::of_server(server)].concat()
        })
    })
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
