//! The annotations that decide what deleting an object does.

use kube::api::ObjectMeta;
use orlop_reconcile::{Problem, Verdict, has_flag};

pub(crate) const PREVENT_DESTROY: &str = "orlop.dev/prevent-destroy";
pub(crate) const POLICY: &str = "orlop.dev/deletion-policy";

#[derive(Debug, PartialEq)]
pub(crate) enum OnDelete {
    TearDown,
    /// The object goes, and the network stays.
    Orphan,
    Hold(Verdict),
}

impl OnDelete {
    /// Orphaning destroys nothing, so it is also the way out of a deletion that is held.
    pub(crate) fn of(object: &ObjectMeta) -> Self {
        match is_orphaned(object) {
            Ok(true) => Self::Orphan,
            Err(problem) => Self::Hold(Problem::verdict(&[problem])),
            Ok(false) if has_flag(object, PREVENT_DESTROY) => {
                let message = format!(
                    "It is deleted, and the annotation {PREVENT_DESTROY} holds the teardown. To destroy the \
                     network, remove that annotation. To keep the network, annotate it {POLICY}=orphan."
                );
                Self::Hold(Verdict::stalled("DestroyPrevented", message))
            }
            Ok(false) => Self::TearDown,
        }
    }
}

pub(crate) fn is_orphaned(object: &ObjectMeta) -> Result<bool, Problem> {
    let policy = object.annotations.as_ref().and_then(|all| all.get(POLICY));
    match policy.map(|policy| policy.trim().to_lowercase()).as_deref() {
        None | Some("delete") => Ok(false),
        Some("orphan") => Ok(true),
        Some(_) => Err(Problem::new(
            format!("metadata.annotations[{POLICY}]"),
            "is not a policy. Use delete or orphan.",
        )),
    }
}
