//! The status of an EnvoyConfig and of its revisions.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Resource;
use orlop_api::marin3r::{
    EnvoyConfig, EnvoyConfigRevision as Revision, ResourceType as Type, RevisionReference,
};
use orlop_reconcile::{Conditions, Progress, Truth, find_condition};

use super::history::{self, ACCEPTED, PUBLISHED, TAINTED};
use crate::ads::{AckState, StreamReport};
use crate::snapshot::{Snapshot, list_name};

/// How long a client may take over a change before it counts as lagging.
pub(super) const LAG: Duration = Duration::from_secs(10);
const IN_SYNC: &str = "ResourcesInSync";

/// What a pass did.
#[derive(Default)]
pub(super) struct Outcome {
    /// Names of revisions.
    pub(super) desired: Option<String>,
    pub(super) published: Option<String>,
    /// Why the spec cannot be served, where no taint says it.
    pub(super) invalid: Option<String>,
    pub(super) served: Option<Arc<Snapshot>>,
    pub(super) missing_sources: Vec<String>,
    pub(super) clients: Clients,
}

impl Outcome {
    pub(super) fn is_published(&self, revision: &Revision) -> bool {
        self.published == revision.metadata.name
    }

    fn snapshot_of(&self, revision: &Revision) -> Option<&Snapshot> {
        self.served
            .as_deref()
            .filter(|served| revision.metadata.uid.as_ref() == Some(&served.revision))
    }

    pub(super) fn needs(&self, revision: &Revision) -> bool {
        self.desired == revision.metadata.name
            || self.is_published(revision)
            || self.snapshot_of(revision).is_some()
    }
}

/// How the connected Envoys fare with what is served.
#[derive(Default)]
pub(super) struct Clients {
    pub(super) pending: bool,
    /// One of them has accepted all of it.
    accepted: bool,
    rejecting: BTreeSet<String>,
    lagging: BTreeSet<String>,
}

impl Clients {
    pub(super) fn of(clients: &[StreamReport], served: Option<&Snapshot>) -> Self {
        let mut summary = Self::default();
        let Some(served) = served else { return summary };
        for client in clients {
            let pod = if client.pod.is_empty() { "An unnamed client" } else { &client.pod };
            let current = client.revision.as_ref() == Some(&served.revision);
            summary.pending |= !current || client.pending_since.is_some();
            summary.accepted |= current
                && client.ack_states.contains_key(&Type::Listener)
                && client.ack_states.values().all(|ack_state| *ack_state == AckState::Accepted);
            if client.pending_since.is_some_and(|since| since.elapsed() >= LAG) {
                summary.lagging.insert(format!("{pod} has not taken in the last change."));
            }
            for (type_, ack_state) in client.ack_states.iter().filter(|_| current) {
                summary.rejecting.extend(match ack_state {
                    // Envoy's message may quote what it rejects.
                    AckState::Rejected(_) if *type_ == Type::Secret => {
                        Some(format!("{pod} rejects the secrets; see its log."))
                    }
                    AckState::Rejected(message) => {
                        Some(format!("{pod} rejects the {}: {}", list_name(*type_), message.trim()))
                    }
                    _ => None,
                });
            }
        }
        summary
    }
}

fn a_few(sentences: &BTreeSet<String>) -> String {
    sentences.iter().take(3).cloned().collect::<Vec<_>>().join(" ")
}

pub(super) fn taint(revision: &mut Revision, reason: &str, message: &str, now: Timestamp) {
    let status = revision.status.get_or_insert_default();
    status.tainted = Some(true);
    Conditions::new(status.conditions.get_or_insert_default(), None, now).set(
        TAINTED,
        Truth::True,
        reason,
        message,
    );
}

pub(super) fn of_revision(revision: &mut Revision, outcome: &Outcome, now: Timestamp) {
    let (published, was_published) =
        (outcome.is_published(revision), history::is_published(revision));
    let (served, tainted) = (outcome.snapshot_of(revision), history::is_tainted(revision));
    let status = revision.status.get_or_insert_default();
    (status.published, status.tainted) = (Some(published), Some(tainted));
    let list = status.conditions.get_or_insert_default();
    if !published {
        return list.retain(|condition| condition.type_ != PUBLISHED && condition.type_ != IN_SYNC);
    }
    if !was_published {
        status.last_published_at = Timestamp::from_second(now.as_second()).ok().map(Time);
    }
    let mut conditions = Conditions::new(list, None, now);
    conditions.set(
        PUBLISHED,
        Truth::True,
        "VersionPublished",
        "This revision is the one that is served.",
    );
    let Some(served) = served else {
        return conditions.set(
            IN_SYNC,
            Truth::False,
            "SnapshotDoesNotExist",
            "Its resources could not be loaded.",
        );
    };
    conditions.set(IN_SYNC, Truth::True, "ResourcesSynced", "Its resources are loaded.");
    if outcome.clients.accepted {
        conditions.set(
            ACCEPTED,
            Truth::True,
            "AcceptedByClient",
            "An Envoy has accepted all of it.",
        );
    }
    status.provides_versions = served.versions();
}

pub(super) fn of_rival(config: &mut EnvoyConfig, older: &str, now: Timestamp) {
    let (generation, status) = (config.metadata.generation, config.status.get_or_insert_default());
    (status.cache_state, status.published_version, status.observed_generation) =
        (None, None, generation);
    status.revisions.clear();
    let message = format!(
        "spec.nodeID is also that of the older EnvoyConfig {older}, which is served. Change one of them."
    );
    Conditions::new(status.conditions.get_or_insert_default(), generation, now).report(
        Progress::Stalled,
        "NodeIdTaken",
        &message,
    );
}

pub(super) fn of_config(
    config: &mut EnvoyConfig,
    revisions: &[Revision],
    outcome: &Outcome,
    now: Timestamp,
) {
    // The default is written first, and the status must describe what that makes.
    let generation = config
        .metadata
        .generation
        .map(|current| current + i64::from(config.spec.envoy_api.is_none()));
    config.spec.envoy_api.get_or_insert_with(|| "v3".into());
    let named =
        |name: &Option<String>| revisions.iter().find(|revision| revision.metadata.name == *name);
    let (desired, published) = (named(&outcome.desired), named(&outcome.published));
    let in_sync = published.is_some() && outcome.desired == outcome.published;

    let status = config.status.get_or_insert_default();
    let version = |revision: Option<&Revision>| {
        Some(revision.map(|r| r.spec.version.clone()).unwrap_or_default())
    };
    (status.desired_version, status.published_version) = (version(desired), version(published));
    let state = if in_sync {
        "InSync"
    } else if published.is_some() {
        "Rollback"
    } else {
        "RollbackFailed"
    };
    (status.cache_state, status.observed_generation) = (Some(state.into()), generation);
    status.revisions = revisions.iter().map(reference).collect();

    let list = status.conditions.get_or_insert_default();
    // Each of these two appears only once there has been a rollback.
    let [was_out_of_sync, had_failed] =
        ["CacheOutOfSync", "RollbackFailed"].map(|type_| find_condition(list, type_).is_some());
    let mut conditions = Conditions::new(list, generation, now);
    let taint = desired.and_then(|desired| history::holds(desired, TAINTED));
    let why = outcome.invalid.as_deref().or(taint).unwrap_or("The desired revision is tainted.");
    if !in_sync {
        conditions.set("CacheOutOfSync", Truth::True, "CantPublishDesiredVersion", why);
    } else if was_out_of_sync {
        conditions.set(
            "CacheOutOfSync",
            Truth::False,
            "DesiredVersionPublished",
            "The desired revision is served.",
        );
    }
    if published.is_none() {
        conditions.set(
            "RollbackFailed",
            Truth::True,
            "AllRevisionsTainted",
            "No revision is left to roll back to.",
        );
    } else if had_failed {
        conditions.set(
            "RollbackFailed",
            Truth::False,
            "Recovered",
            "A revision that is not tainted is served.",
        );
    }

    let missing = outcome.missing_sources.join(" ");
    match missing.as_str() {
        "" => conditions.set(
            "SourcesAvailable",
            Truth::True,
            "AllFound",
            "Every Secret that is named can be used.",
        ),
        missing => conditions.set("SourcesAvailable", Truth::False, "SecretUnusable", missing),
    }
    let Clients { rejecting, lagging, .. } = &outcome.clients;
    match (rejecting.is_empty(), lagging.is_empty()) {
        (false, _) => conditions.set("ClientsInSync", Truth::False, "Rejecting", &a_few(rejecting)),
        (true, false) => conditions.set("ClientsInSync", Truth::False, "Lagging", &a_few(lagging)),
        (true, true) => conditions.set(
            "ClientsInSync",
            Truth::True,
            "NoneBehind",
            "No connected Envoy rejects or lags.",
        ),
    }
    if outcome.invalid.is_some() {
        conditions.report(Progress::Stalled, "InvalidSpec", why);
    } else if !in_sync {
        conditions.report(Progress::Stalled, state, why);
    } else if !missing.is_empty() {
        conditions.report(Progress::Reconciling, "SecretUnusable", &missing);
    } else if !rejecting.is_empty() {
        conditions.report(Progress::Reconciling, "ClientsRejecting", &a_few(rejecting));
    } else {
        conditions.report(Progress::Ready, state, "The desired revision is served.");
    }
}

fn reference(revision: &Revision) -> RevisionReference {
    let mut entry = RevisionReference::default();
    entry.version.clone_from(&revision.spec.version);
    entry.ref_ = ObjectReference { resource_version: None, ..revision.object_ref(&()) };
    entry
}
