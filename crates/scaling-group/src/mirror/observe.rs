use std::collections::{BTreeMap, BTreeSet};

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Container;
use kube::ResourceExt;
use orlop_api::update::{NodeVersion, ScalingGroup};
use orlop_cloud::{Conventions, Gap, Group, Image, Listing, NodeGroups, Tag};
use orlop_reconcile::{
    Decoded, Error, ErrorKind, Reader, Subjects, Verdict, find_condition, is_managed,
};

use super::tags::profile;
use crate::Settings;

pub(super) const OUTDATED: &str = "Outdated";
pub(super) const IMAGE_UNAVAILABLE: &str = "ImageUnavailable";

type CloudResult<T> = Result<T, orlop_cloud::Error>;

/// Cloud reads at once. The account's request budget is shared with the cluster-autoscaler.
const READS_AT_ONCE: usize = 4;
/// After this many transient failures in a row, the rest would only use up the deadline.
const FAILURES_IN_A_ROW: usize = 8;

/// Whose images a pass reads. They cost a call each on some clouds, and Nodes trigger often.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Images {
    #[default]
    All,
    /// Only those of objects that are new, edited, or whose image is not known.
    Unsettled,
}

impl Images {
    pub(super) fn include(self, object: &ScalingGroup) -> bool {
        self == Self::All || !has_settled_image(object)
    }
}

/// Whether the object's image was read for its spec as it is now.
fn has_settled_image(object: &ScalingGroup) -> bool {
    let outdated = object.status.as_ref().and_then(|s| find_condition(&s.conditions, OUTDATED));
    outdated.is_some_and(|outdated| {
        outdated.observed_generation == object.metadata.generation
            && outdated.reason != IMAGE_UNAVAILABLE
    })
}

/// A listing, by identity.
#[derive(Clone, Debug, Default)]
pub(super) struct Listed {
    pub(super) groups: BTreeMap<String, Group>,
    pub(super) gaps: Vec<Gap>,
}

impl Listed {
    pub(super) fn new(listing: Listing, conventions: &Conventions) -> Self {
        let groups =
            listing.groups.into_iter().map(|group| (conventions.identity(&group.id), group));
        let mut gaps = listing.gaps;
        gaps.iter_mut().for_each(|gap| gap.scope = conventions.identity(&gap.scope));
        Self { groups: groups.collect(), gaps }
    }

    /// The groups that should have an object, with their identities.
    pub(super) fn mirrored<'a>(
        &'a self,
        settings: &Settings,
        conventions: &Conventions,
    ) -> impl Iterator<Item = (&'a String, &'a Group)> {
        self.groups
            .iter()
            .filter(|(_, group)| !group.deleting && profile(settings, conventions, group).mirrored)
    }

    /// Why a group's absence from this listing means nothing.
    pub(super) fn doubt(&self, identity: &str) -> Option<&str> {
        let gap = self.gaps.iter().find(|gap| gap.covers(identity)).map(|gap| gap.cause.summary());
        // A wrong region, account or UID looks just like a cluster without groups.
        gap.or(self.groups.is_empty().then_some(
            "the cloud lists no group of this cluster at all; check --cluster-uid, --uid-tag and \
             the region or scope",
        ))
    }
}

/// All that a pass plans from.
#[derive(Clone, Debug)]
pub(crate) struct Observed {
    pub(super) listing: CloudResult<Listed>,
    /// Direct reads of the groups that have an object and are not listed, by identity.
    pub(super) reads: BTreeMap<String, CloudResult<Option<Group>>>,
    pub(super) images: Images,
    /// Deferred images, by reference.
    pub(super) resolved: BTreeMap<String, CloudResult<String>>,
    pub(super) objects: Subjects<ScalingGroup>,
    pub(super) versions: BTreeMap<String, Decoded<NodeVersion>>,
    /// Read only if a group lacks its object.
    pub(super) autoscalers: Vec<Container>,
}

impl Observed {
    pub(super) fn group(&self, identity: &str) -> Option<&Group> {
        let listed = self.listing.as_ref().ok()?.groups.get(identity);
        listed.or_else(|| self.reads.get(identity)?.as_ref().ok()?.as_ref())
    }

    /// The direct reads and image reads that failed.
    pub(super) fn read_errors(&self) -> impl Iterator<Item = &orlop_cloud::Error> {
        let reads = self.reads.values().filter_map(|read| read.as_ref().err());
        reads.chain(self.resolved.values().filter_map(|image| image.as_ref().err()))
    }

    /// The failures after the listing for which the pass should soon be repeated.
    fn failures(&self, listed: &Listed, conventions: &Conventions) -> Vec<Error> {
        let mut reads: Vec<_> = self.read_errors().filter(|error| error.is_transient()).collect();
        reads.dedup();
        // What lies behind a gap may be a stranger's, which must hold up nothing of ours.
        let objects = || self.objects.all().iter().flat_map(|object| &object.0);
        let hides_ours =
            |gap: &&Gap| objects().any(|o| gap.covers(&conventions.identity(&o.spec.group_id)));
        let gaps = listed.gaps.iter().filter(|gap| gap.cause.asks_to_wait() || hides_ours(gap));
        let gaps = gaps.map(|gap| &gap.cause).filter(|cause| cause.is_transient());
        let gaps =
            gaps.map(
                |cause| {
                    if cause.asks_to_wait() { held(cause) } else { Error::other(cause.clone()) }
                },
            );
        reads.into_iter().map(held).chain(gaps).collect()
    }
}

pub(super) async fn observe(
    (cloud, owner): (&dyn NodeGroups, &Tag),
    images: Images,
    objects: &mut Subjects<ScalingGroup>,
    read: &Reader<'_>,
) -> Result<Observed, Error> {
    objects.add(read.all_in_cluster().await?);
    let (versions, conventions) = (versions(read).await?, cloud.conventions());
    let listing = cloud.list(owner).await.map(|listing| Listed::new(listing, &conventions));
    let (reads, resolved, objects) = (BTreeMap::new(), BTreeMap::new(), objects.clone());
    let mut seen =
        Observed { listing, reads, images, resolved, objects, versions, autoscalers: Vec::new() };
    let Some(listed) = read.tolerate(seen.listing.as_ref().map_err(held)) else { return Ok(seen) };

    let live = seen.objects.active().filter(|object| !object.spec.group_id.is_empty());
    let live: Vec<_> = live.map(|o| (conventions.identity(&o.spec.group_id), o)).collect();

    let mut cloud_reads = CloudReads::after(listed);
    let unlisted: BTreeMap<_, _> = live
        .iter()
        .filter(|(identity, _)| !listed.groups.contains_key(identity))
        // A hand-made object's group may never be listed, and its image is wanted all the same.
        .filter(|(id, object)| listed.doubt(id).is_none() || !is_managed(&object.metadata))
        .map(|(identity, object)| (identity.clone(), object.spec.group_id.clone()))
        .collect();
    let unlisted_ids = &unlisted;
    let get = |identity: String| async move { cloud.get(&unlisted_ids[&identity]).await };
    seen.reads = cloud_reads.read_all(unlisted.keys().cloned().collect(), get).await;

    let has_object: BTreeSet<_> = live.iter().map(|(identity, _)| identity).collect();
    let newcomers = listed.groups.keys().filter(|identity| !has_object.contains(identity));
    let due =
        live.iter().filter(|(_, object)| images.include(object)).map(|(identity, _)| identity);
    let mut references = BTreeSet::new();
    for group in newcomers.chain(due).filter_map(|identity| seen.group(identity)) {
        if let Image::Deferred { references: own, .. } = &group.image {
            references.extend(own.iter().cloned());
        }
    }
    let resolve = |reference: String| async move { cloud.resolve_image(&reference).await };
    seen.resolved = cloud_reads.read_all(references, resolve).await;
    // Each shows in the conditions of the objects that it concerns.
    seen.failures(listed, &conventions).into_iter().for_each(|error| read.retry_for(error));
    Ok(seen)
}

/// A cluster without the NodeVersion kind simply has none.
async fn versions(read: &Reader<'_>) -> Result<BTreeMap<String, Decoded<NodeVersion>>, Error> {
    match read.all_in_cluster::<NodeVersion>().await {
        Ok(all) => Ok(all.into_iter().map(|version| (version.name_any(), version)).collect()),
        Err(error) if error.kind() == ErrorKind::MissingCrd => Ok(BTreeMap::new()),
        Err(error) => Err(error),
    }
}

/// Leaves a failing cloud alone for the backoff.
fn held(failure: &orlop_cloud::Error) -> Error {
    let verdict = Verdict::waiting(Verdict::FAILED, format!("{}.", failure.summary()));
    Error::other(failure.clone())
        .hold_off(failure.retry_after().unwrap_or_default())
        .reported_as(verdict)
}

/// Makes a pass's further cloud reads, and gives up on a cloud that throttles or is down.
struct CloudReads {
    given_up: Option<orlop_cloud::Error>,
}

impl CloudReads {
    fn after(listed: &Listed) -> Self {
        let mut causes = listed.gaps.iter().map(|gap| &gap.cause);
        Self { given_up: causes.find(|cause| cause.asks_to_wait()).cloned() }
    }

    async fn read_all<T, F: Future<Output = CloudResult<T>>>(
        &mut self,
        keys: BTreeSet<String>,
        read: impl Fn(String) -> F,
    ) -> BTreeMap<String, CloudResult<T>> {
        let mut results = BTreeMap::new();
        let mut failures = 0;
        let mut reads = stream::iter(keys.clone())
            .map(|key| futures::future::join(std::future::ready(key.clone()), read(key)))
            .buffer_unordered(READS_AT_ONCE);
        while self.given_up.is_none()
            && let Some((key, result)) = reads.next().await
        {
            let transient = result.as_ref().err().filter(|error| error.is_transient());
            failures = if transient.is_some() { failures + 1 } else { 0 };
            self.given_up =
                transient.filter(|e| e.asks_to_wait() || failures >= FAILURES_IN_A_ROW).cloned();
            results.insert(key, result);
        }
        if let Some(cause) = &self.given_up {
            for key in keys {
                results.entry(key).or_insert_with(|| Err(cause.clone()));
            }
        }
        results
    }
}
