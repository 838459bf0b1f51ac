//! Keeps a new CA from taking the place of one that is still to be restored.
//!
//! An object that has a CA records its own UID. Its restored copy has another UID, so a Secret that
//! is yet to come can be told from one that was deleted to replace the key.

use k8s_openapi::api::core::v1::Secret;
use kube::{Resource, ResourceExt};
use orlop_reconcile::Verdict;

use super::ownership::is_marked;

const RECORD: &str = "orlop.dev/ca";
/// The value by which a user agrees to a new CA.
const NEW: &str = "new";
const VELERO: &str = "velero.io/restore-name";

/// Notes that `object` has the CA in `secret`. An upgrade alone, which marks no Secret, notes nothing.
pub(crate) fn record(object: &mut impl Resource, secret: &Secret) {
    if let Some(uid) = object.uid().filter(|_| is_marked(secret)) {
        object.annotations_mut().insert(RECORD.into(), uid);
    }
}

/// Whether Velero made the object. The label stays for good.
pub(crate) fn is_from_velero(object: &impl Resource) -> bool {
    object.labels().contains_key(VELERO)
}

/// Why no CA may be made for `object`, whose Secret `secret` is missing.
///
/// `seems_restored` decides for one that has no record.
pub(crate) fn awaited<K: Resource<DynamicType = ()>>(
    object: &K,
    secret: &str,
    seems_restored: bool,
) -> Option<Verdict> {
    let is_copy = |record: &String| record != NEW && Some(record) != object.meta().uid.as_ref();
    let message = format!(
        "This object comes from a backup, and its CA's Secret {secret} is missing. Restore that \
         Secret, without owner references. To get a new CA instead, run `kubectl annotate \
         --overwrite -n {} {} {} {RECORD}={NEW}`.",
        object.namespace().unwrap_or_default(),
        K::kind(&()).to_lowercase(),
        object.name_any(),
    );
    let is_restored = object.annotations().get(RECORD).map_or(seems_restored, is_copy);
    is_restored.then(|| Verdict::stalled("AwaitingRestore", message))
}
