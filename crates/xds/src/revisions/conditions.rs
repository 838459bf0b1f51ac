//! The status of an EnvoyConfig and of its revisions.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Resource;
use orlop_api::marin3r::{
    EnvoyConfig, EnvoyConfigRevision as Revision, ResourceType as Type, RevisionReference,
};
use orlop_reconcile::{Conditions, Truth, Verdict, find_condition};

use super::apply::Delivery;
use super::history::{self, ACCEPTED, PUBLISHED, TAINTED};
use super::plan::Choice;
use crate::ads::{AckState, StreamReport};
use crate::snapshot::{Snapshot, list_name};

/// How long a client may take over a change before it counts as lagging.
pub(super) const LAG: Duration = Duration::from_secs(10);
const IN_SYNC: &str = "ResourcesInSync";

/// What a pass has published, and how that is going.
pub(super) struct Publication<'a> {
    pub(super) choice: Choice,
    pub(super) served: &'a Delivery,
    pub(super) clients: Clients,
}

impl Publication<'_> {
    pub(super) fn is_published(&self, revision: &Revision) -> bool {
        self.choice.published == revision.metadata.name
    }

    fn snapshot_of(&self, revision: &Revision) -> Option<&Snapshot> {
        self.served
            .snapshot
            .as_deref()
            .filter(|served| revision.metadata.uid.as_ref() == Some(&served.revision))
    }

    pub(super) fn needs(&self, revision: &Revision) -> bool {
        self.choice.desired == revision.metadata.name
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

pub(super) fn of_revision(revision: &mut Revision, publication: &Publication<'_>, now: Timestamp) {
    let (published, was_published) =
        (publication.is_published(revision), history::is_published(revision));
    let (served, tainted) = (publication.snapshot_of(revision), history::is_tainted(revision));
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
    if publication.clients.accepted {
        conditions.set(
            ACCEPTED,
            Truth::True,
            "AcceptedByClient",
            "An Envoy has accepted all of it.",
        );
    }
    status.provides_versions = served.versions();
}

pub(super) fn of_rival(config: &mut EnvoyConfig, older: &str) -> Verdict {
    let status = config.status.get_or_insert_default();
    (status.cache_state, status.published_version) = (None, None);
    status.revisions.clear();
    let message = format!(
        "spec.nodeID is also that of the older EnvoyConfig {older}, which is served. Change one of them."
    );
    Verdict::stalled("NodeIdTaken", message)
}

pub(super) fn of_config(
    config: &mut EnvoyConfig,
    revisions: &[Revision],
    publication: &Publication<'_>,
    now: Timestamp,
) -> Verdict {
    let generation = config.metadata.generation;
    let named =
        |name: &Option<String>| revisions.iter().find(|revision| revision.metadata.name == *name);
    let (desired, published) =
        (named(&publication.choice.desired), named(&publication.choice.published));
    let in_sync = published.is_some() && publication.choice.desired == publication.choice.published;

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
    status.cache_state = Some(state.into());
    status.revisions = revisions.iter().map(reference).collect();

    let list = status.conditions.get_or_insert_default();
    // Each of these two appears only once there has been a rollback.
    let [was_out_of_sync, had_failed] =
        ["CacheOutOfSync", "RollbackFailed"].map(|type_| find_condition(list, type_).is_some());
    let mut conditions = Conditions::new(list, generation, now);
    let taint = desired.and_then(|desired| history::holds(desired, TAINTED));
    let why = publication
        .choice
        .invalid
        .as_deref()
        .or(taint)
        .unwrap_or("The desired revision is tainted.");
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

    let missing = publication.served.missing_sources.join(" ");
    match missing.as_str() {
        "" => conditions.set(
            "SourcesAvailable",
            Truth::True,
            "AllFound",
            "Every Secret that is named can be used.",
        ),
        missing => conditions.set("SourcesAvailable", Truth::False, "SecretUnusable", missing),
    }
    let Clients { rejecting, lagging, .. } = &publication.clients;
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
    if publication.choice.invalid.is_some() {
        Verdict::stalled("InvalidSpec", why)
    } else if !in_sync {
        // Envoy's message may quote what it rejects.
        Verdict::stalled(state, why).without_event()
    } else if !missing.is_empty() {
        Verdict::waiting("SecretUnusable", missing)
    } else if !rejecting.is_empty() {
        Verdict::waiting("ClientsRejecting", a_few(rejecting))
    } else {
        Verdict::ready(state, "The desired revision is served.")
    }
}

fn reference(revision: &Revision) -> RevisionReference {
    let mut entry = RevisionReference::default();
    entry.version.clone_from(&revision.spec.version);
    entry.ref_ = ObjectReference { resource_version: None, ..revision.object_ref(&()) };
    entry
}
