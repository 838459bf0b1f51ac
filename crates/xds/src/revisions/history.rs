//! What is on record about each revision. No client, no clock, no await.
//!
//! A restore from backup drops the status, so annotations hold what decides which revision is served.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use orlop_api::marin3r::{EnvoyConfig, EnvoyConfigRevision as Revision, FINALIZER};
use orlop_reconcile::{Conditions, Truth, controller_reference, find_condition};

use crate::store::NODE_LABEL;

pub(super) const PUBLISHED: &str = "RevisionPublished";
pub(super) const TAINTED: &str = "RevisionTainted";
pub(super) const ACCEPTED: &str = "RevisionAccepted";
/// The reasons of a taint.
pub(super) const REJECTED: &str = "ResourcesFailing";
pub(crate) const UNDECODABLE: &str = "FailedLoadingResources";

/// `<reason>: <message>`.
const TAINT_COPY: &str = "orlop.dev/tainted";
const ACCEPTED_COPY: &str = "orlop.dev/accepted";
const KEPT: usize = 10;

/// The reason and message of a revision's condition, if that is true.
fn holds<'a>(revision: &'a Revision, type_: &str) -> Option<(&'a str, &'a str)> {
    let condition = find_condition(revision.status.as_ref()?.conditions.as_ref()?, type_)?;
    (Truth::of(condition) == Truth::True).then_some((&condition.reason, &condition.message))
}

/// The reason and message.
pub(crate) fn taint_of(revision: &Revision) -> Option<(&str, &str)> {
    let copy = || revision.annotations().get(TAINT_COPY)?.split_once(": ");
    let is_flagged = revision.status.as_ref().is_some_and(|status| status.tainted == Some(true));
    holds(revision, TAINTED)
        .or_else(copy)
        .or(is_flagged.then_some((REJECTED, "The revision is tainted.")))
}

pub(crate) fn is_tainted(revision: &Revision) -> bool {
    taint_of(revision).is_some()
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
    copy_to_annotations(revision);
}

pub(super) fn copy_to_annotations(revision: &mut Revision) {
    // All annotations together may have 256 kB, and a decoder's message can quote a long value.
    let taint = taint_of(revision).map(|(reason, message)| {
        (TAINT_COPY, format!("{reason}: {}", &message[..message.floor_char_boundary(1024)]))
    });
    for (key, value) in
        taint.into_iter().chain(was_accepted(revision).then(|| (ACCEPTED_COPY, "true".into())))
    {
        revision.annotations_mut().entry(key.into()).or_insert(value);
    }
}

pub(crate) fn is_published(revision: &Revision) -> bool {
    holds(revision, PUBLISHED).is_some()
}

pub(crate) fn was_accepted(revision: &Revision) -> bool {
    holds(revision, ACCEPTED).is_some() || revision.annotations().contains_key(ACCEPTED_COPY)
}

/// `None` for one that has never been served.
pub(crate) fn sequence(revision: &Revision) -> Option<u64> {
    revision.annotations().get(Revision::SEQUENCE)?.parse().ok()
}

pub(super) fn next_sequence(revisions: &[Revision]) -> u64 {
    revisions.iter().filter_map(sequence).max().unwrap_or_default().saturating_add(1)
}

pub(super) fn set_sequence(revision: &mut Revision, number: u64) {
    revision.annotations_mut().insert(Revision::SEQUENCE.into(), number.to_string());
}

/// It was served by marin3r, or by a release that kept the order in the status alone.
pub(super) fn lacks_sequence(revision: &Revision) -> bool {
    let has_time =
        revision.status.as_ref().is_some_and(|status| status.last_published_at.is_some());
    sequence(revision).is_none() && (has_time || is_published(revision))
}

pub(super) fn controller_of(revision: &impl ResourceExt) -> Option<&OwnerReference> {
    revision.owner_references().iter().find(|by| by.controller == Some(true))
}

/// Without its resources.
pub(super) fn new_revision(config: &EnvoyConfig, version: &str) -> Revision {
    let node = config.spec.node_id.clone();
    let mut revision = Revision::new(&format!("{node}-v3-{version}"), Default::default());
    let labels = [
        (NODE_LABEL, &*node),
        ("marin3r.3scale.net/config-version", version),
        ("marin3r.3scale.net/envoy-api", "v3"),
    ];
    revision.metadata.labels = Some(labels.map(|(key, value)| (key.into(), value.into())).into());
    revision.metadata.namespace = config.namespace();
    revision.metadata.owner_references = Some(controller_reference(config));
    revision.metadata.finalizers = Some(vec![FINALIZER.into()]);
    let spec = &mut revision.spec;
    (spec.node_id, spec.version, spec.envoy_api) = (node, version.into(), Some("v3".into()));
    revision
}

/// Those that were never served come first, and then the others, oldest first.
pub(crate) fn order(revisions: &mut [Revision], config: Option<&EnvoyConfig>) {
    let recorded =
        config.and_then(|config| config.status.as_ref()).map(|status| &status.revisions[..]);
    revisions.sort_by_cached_key(|revision| {
        let time = revision.status.as_ref().and_then(|status| status.last_published_at.clone());
        // Times are whole seconds, so the order that was last recorded breaks ties.
        let place = recorded
            .unwrap_or_default()
            .iter()
            .position(|entry| entry.version == revision.spec.version);
        let by_status = (is_published(revision), time, place.unwrap_or(usize::MAX));
        (lacks_sequence(revision), sequence(revision), by_status, revision.name_any())
    });
}

/// Takes out the first that are not `needed`, until ten are left.
pub(super) fn take_surplus(
    revisions: &mut Vec<Revision>,
    needed: impl Fn(&Revision) -> bool,
) -> Vec<Revision> {
    let surplus = revisions.len().saturating_sub(KEPT);
    revisions.extract_if(.., |revision| !needed(revision)).take(surplus).collect()
}
