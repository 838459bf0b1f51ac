//! What a strategy records of its Deployment.

use kube::ResourceExt;
use orlop_api::update::AutoscalingStrategy;

use super::plan::{TAKEN, replicas_of};

/// Puts into `latest` what `wanted` records.
pub(super) fn record(latest: &mut AutoscalingStrategy, wanted: AutoscalingStrategy) {
    if let Some(uid) = wanted.annotations().get(TAKEN) {
        latest.annotations_mut().insert(TAKEN.into(), uid.clone());
    }
    latest.status = wanted.status;
}

/// What a plan says of that.
pub(super) fn differences(
    strategy: &AutoscalingStrategy,
    wanted: &AutoscalingStrategy,
) -> Vec<String> {
    let mut details = Vec::new();
    if wanted.annotations().get(TAKEN) != strategy.annotations().get(TAKEN) {
        details.push(format!("annotation {TAKEN}: the Deployment is taken"));
    }
    if wanted.status != strategy.status {
        let (enabled, replicas) = replicas_of(wanted);
        details.push(format!("status: enabled {enabled}, replicas {replicas}"));
    }
    details
}
