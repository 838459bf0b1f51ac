//! Whose an object is.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::Resource;
use kube::api::ObjectMeta;

use crate::ObjectId;

/// The owner references of a child of `owner`.
pub fn controller_reference(owner: &impl Resource<DynamicType = ()>) -> Vec<OwnerReference> {
    // Blocking needs a right to the owner's finalizers, and buys nothing here.
    let unblocking = |reference| OwnerReference { block_owner_deletion: None, ..reference };
    owner.controller_owner_ref(&()).map(unblocking).into_iter().collect()
}

/// Whether `owner` is the controller of the object with this metadata.
pub fn is_controlled_by(child: &ObjectMeta, owner: &ObjectMeta) -> bool {
    let mut references = child.owner_references.iter().flatten();
    references.any(|by| by.controller == Some(true) && Some(&by.uid) == owner.uid.as_ref())
}

/// How an object stands to one that might own it.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Ownership {
    /// The owner is its controller.
    Ours,
    /// It has no controller, or one with the owner's kind and name but another UID, as after a
    /// restore from backup. That is no proof: [`adopt`] it only on further evidence.
    Orphan,
    /// Something else is its controller.
    Foreign,
}

impl Ownership {
    /// How the object with this metadata stands to `owner`.
    pub fn of(child: &ObjectMeta, owner: &impl Resource<DynamicType = ()>) -> Self {
        Self::by_reference(child, &controller_reference(owner))
    }

    /// `wanted` is the owner's [`controller_reference`].
    pub(super) fn by_reference(child: &ObjectMeta, wanted: &[OwnerReference]) -> Self {
        let group =
            |of: &OwnerReference| of.api_version.rsplit_once('/').map(|(g, _)| g.to_owned());
        match (controller(child), wanted.first()) {
            (Some(by), Some(owner)) if by.uid == owner.uid => Self::Ours,
            (Some(by), Some(owner))
                if (group(by), &by.kind, &by.name) == (group(owner), &owner.kind, &owner.name) =>
            {
                Self::Orphan
            }
            (Some(_), _) => Self::Foreign,
            (None, _) => Self::Orphan,
        }
    }
}

/// Makes `owner` the controller of an [orphan](Ownership::Orphan). Its other owners stay.
pub fn adopt(child: &mut ObjectMeta, owner: &impl Resource<DynamicType = ()>) {
    adopt_by_reference(child, &controller_reference(owner));
}

pub(super) fn adopt_by_reference(child: &mut ObjectMeta, wanted: &[OwnerReference]) {
    if Ownership::by_reference(child, wanted) == Ownership::Orphan {
        let references = child.owner_references.get_or_insert_default();
        references.retain(|by| {
            by.controller != Some(true) && wanted.iter().all(|owner| owner.uid != by.uid)
        });
        references.extend_from_slice(wanted);
    }
}

pub(super) fn controller(child: &ObjectMeta) -> Option<&OwnerReference> {
    child.owner_references.iter().flatten().find(|by| by.controller == Some(true))
}

/// An object has a child's name and is not the owner's.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0} exists and does not belong to this object. Delete it, or rename this object.")]
pub struct NotOurs(ObjectId);

impl NotOurs {
    /// Says so of `object`.
    pub fn new(object: ObjectId) -> Self {
        Self(object)
    }
}
