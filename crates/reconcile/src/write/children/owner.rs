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
