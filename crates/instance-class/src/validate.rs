use orlop_api::deckhouse::NodeGroup;
use orlop_reconcile::{Problem, check_as};

use crate::usage::class_of;

/// What is wrong with a manifest, or `None` if it is no NodeGroup. Nothing in a class is ours to judge.
pub fn validate(manifest: &serde_json::Value) -> Option<Vec<Problem>> {
    check_as(manifest, |group: &NodeGroup| Vec::from_iter(class_of(group).err()))
}
