//! Which revisions there are, and which have failed. No client, no clock, no await.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;
use orlop_api::marin3r::{
    EnvoyConfig, EnvoyConfigRevision as Revision, FINALIZER, ResourceType as Type,
};
use orlop_reconcile::{Conditions, Truth, controller_reference, find_condition};

use crate::ads::{AckState, StreamReport};
use crate::config::Resources;
use crate::snapshot::{Snapshot, list_name};

pub(crate) const NODE_LABEL: &str = "marin3r.3scale.net/node-id";
pub(super) const PUBLISHED: &str = "RevisionPublished";
pub(super) const TAINTED: &str = "RevisionTainted";
pub(super) const ACCEPTED: &str = "RevisionAccepted";
const KEPT: usize = 10;

/// The message of a revision's condition, if that is true.
pub(super) fn holds<'a>(revision: &'a Revision, type_: &str) -> Option<&'a str> {
    let condition = find_condition(revision.status.as_ref()?.conditions.as_ref()?, type_)?;
    (Truth::of(condition) == Truth::True).then_some(&condition.message)
}

pub(crate) fn is_tainted(revision: &Revision) -> bool {
    holds(revision, TAINTED).is_some()
        || revision.status.as_ref().is_some_and(|status| status.tainted == Some(true))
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

pub(super) fn is_published(revision: &Revision) -> bool {
    holds(revision, PUBLISHED).is_some()
}

pub(super) fn was_accepted(revision: &Revision) -> bool {
    holds(revision, ACCEPTED).is_some()
}

pub(super) fn controller_of(revision: &impl ResourceExt) -> Option<&OwnerReference> {
    revision.owner_references().iter().find(|by| by.controller == Some(true))
}

/// marin3r's versions are hashes of another kind.
pub(super) fn is_inherited(revision: &Revision) -> bool {
    Resources::of_revision(revision)
        .map_or(true, |resources| resources.version() != revision.spec.version)
}

/// The revision with this content, whatever it is called, so that an inherited taint still counts.
pub(super) fn find<'a>(revisions: &'a [Revision], wanted: &Resources) -> Option<&'a Revision> {
    let equal = revisions.iter().find(|revision| match &revision.spec.envoy_resources {
        None => revision.spec.resources.as_deref().unwrap_or_default() == wanted.list,
        Some(_) => Resources::of_revision(revision).is_ok_and(|own| own.list == wanted.list),
    });
    // The API server may have respelt a value.
    equal.or_else(|| {
        let version = wanted.version();
        revisions.iter().find(|revision| revision.spec.version == version)
    })
}

pub(super) fn new_revision(config: &EnvoyConfig, resources: Resources) -> Revision {
    let (node, version) = (config.spec.node_id.clone(), resources.version());
    let mut revision = Revision::new(&format!("{node}-v3-{version}"), Default::default());
    let labels = [
        (NODE_LABEL, &*node),
        ("marin3r.3scale.net/config-version", &version),
        ("marin3r.3scale.net/envoy-api", "v3"),
    ];
    revision.metadata.labels = Some(labels.map(|(key, value)| (key.into(), value.into())).into());
    revision.metadata.namespace = config.namespace();
    revision.metadata.owner_references = Some(controller_reference(config));
    revision.metadata.finalizers = Some(vec![FINALIZER.into()]);
    let spec = &mut revision.spec;
    (spec.node_id, spec.version, spec.envoy_api, spec.resources) =
        (node, version, Some("v3".into()), Some(resources.list));
    revision
}

/// Oldest first, by when each was last published, with the desired one last.
pub(super) fn order(revisions: &mut [Revision], config: &EnvoyConfig, desired: Option<&str>) {
    let recorded = config.status.as_ref().map(|status| &status.revisions[..]).unwrap_or_default();
    revisions.sort_by_cached_key(|revision| {
        let published =
            revision.status.as_ref().and_then(|status| status.last_published_at.clone());
        // Times are whole seconds, so the order that was last recorded breaks ties.
        let place = recorded
            .iter()
            .position(|entry| entry.version == revision.spec.version)
            .unwrap_or(usize::MAX);
        let name = revision.name_any();
        (
            Some(&*name) == desired,
            published.or(revision.creation_timestamp()),
            is_published(revision),
            place,
            name,
        )
    });
}

/// Takes out the oldest that are not `needed`, until ten are left.
pub(super) fn take_surplus(
    revisions: &mut Vec<Revision>,
    needed: impl Fn(&Revision) -> bool,
) -> Vec<Revision> {
    let surplus = revisions.len().saturating_sub(KEPT);
    revisions.extract_if(.., |revision| !needed(revision)).take(surplus).collect()
}

/// Envoy's message, if for some type every client that follows it has given up on it.
///
/// Secrets and generated endpoints are not the revision's, and can be mended without a new one.
pub(super) fn rejection(clients: &[StreamReport], served: &Snapshot) -> Option<String> {
    // A bad secret also gets the listeners and clusters that use it rejected.
    let bad_secret = clients
        .iter()
        .any(|client| matches!(client.ack_states.get(&Type::Secret), Some(AckState::Rejected(_))));
    let mut own = served.sets.iter().filter(|(type_, set)| match type_ {
        Type::Secret => false,
        Type::Listener | Type::Cluster => !bad_secret,
        _ => set.resources.values().any(|resource| !resource.generated),
    });
    own.find_map(|(type_, _)| {
        let messages = clients.iter().filter_map(|client| match client.ack_states.get(type_)? {
            AckState::Rejected(message) if client.revision.as_ref() == Some(&served.revision) => {
                Some(Some(message))
            }
            _ => Some(None),
        });
        let message = messages.collect::<Option<Vec<_>>>()?.pop()?;
        Some(format!("Envoy rejected the {}: {}", list_name(*type_), message.trim()))
    })
}
