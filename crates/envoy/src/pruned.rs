//! Keeps a verdict on marin3r's CRDs of EnvoyDeployment and DiscoveryService, which prune
//! `status.conditions`. They do keep the conditions in the copy of the Deployment's status.

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{DeploymentCondition, DeploymentStatus};
use orlop_api::operator::WorkloadStatus;
use orlop_reconcile::{Progress, State, StoredObject, SubjectKind, Verdict};
use serde_json::Value;

use crate::{pods, report};

/// The types of our entries, and what `orlop status` makes of each.
const ENTRIES: [(Progress, &str, State); 2] = [
    (Progress::Stalled, "orlop.dev/Stalled", State::Stalled),
    (Progress::Reconciling, "orlop.dev/Reconciling", State::Progressing),
];

/// A kind that runs a Deployment.
pub(crate) trait Workload: StoredObject {
    fn status_mut(&mut self) -> &mut Option<WorkloadStatus>;
}

impl Workload for orlop_api::operator::EnvoyDeployment {
    fn status_mut(&mut self) -> &mut Option<WorkloadStatus> {
        &mut self.status
    }
}

impl Workload for orlop_api::operator::DiscoveryService {
    fn status_mut(&mut self) -> &mut Option<WorkloadStatus> {
        &mut self.status
    }
}

/// How the loop treats such a kind.
pub(crate) fn kind<K: Workload>() -> SubjectKind<K> {
    let mut kind = report::kind(&["conditions", "observedGeneration"]);
    kind.set_verdict = set_verdict;
    kind
}

fn set_verdict<K: Workload>(object: &mut K, verdict: &Verdict, now: Timestamp) {
    let status = object.status_mut().get_or_insert_default();
    let mut copy = status.deployment_status.take().unwrap_or_default();
    let mut entries = copy.conditions.take().unwrap_or_default();
    entries.retain(|entry| ENTRIES.iter().all(|(_, type_, _)| entry.type_ != *type_));
    // Our CRDs give `conditions` a default. A rollout shows in the counts of pods.
    if status.conditions.is_none() && verdict.reason != pods::ROLLING_OUT {
        let ours = ENTRIES.iter().filter(|(progress, ..)| *progress == verdict.progress);
        // It has no time, so that the next pass makes the same entry.
        entries.extend(ours.map(|(_, type_, _)| DeploymentCondition {
            type_: (*type_).into(),
            status: "True".into(),
            reason: Some(verdict.reason.into()),
            message: Some(verdict.message.chars().take(8192).collect()),
            ..DeploymentCondition::default()
        }));
    }
    copy.conditions = Some(entries).filter(|entries| !entries.is_empty());
    status.deployment_status = Some(copy).filter(|copy| *copy != DeploymentStatus::default());
    (SubjectKind::<K>::default().set_verdict)(object, verdict, now);
}

/// The state, reason and message that a stored status keeps in this way.
pub(crate) fn verdict_in(status: &Value) -> Option<(State, &str, &str)> {
    status["deploymentStatus"]["conditions"].as_array()?.iter().find_map(|entry| {
        let (.., state) = ENTRIES.iter().find(|(_, type_, _)| entry["type"] == *type_)?;
        Some((*state, entry["reason"].as_str()?, entry["message"].as_str()?))
    })
}
