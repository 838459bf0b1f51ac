use orlop_api::deckhouse::NodeGroup;
use orlop_reconcile::{Problem, check_as};

use crate::usage::class_of;

/// What is wrong with a manifest, or `None` if it is no NodeGroup. Nothing in a class is ours to judge.
pub fn validate(manifest: &serde_json::Value) -> Option<Vec<Problem>> {
    // Deckhouse also serves two older versions, which differ in the names of the types.
    let mut manifest = (manifest["kind"] == "NodeGroup").then(|| manifest.clone())?;
    if ["deckhouse.io/v1alpha1", "deckhouse.io/v1alpha2"]
        .iter()
        .any(|old| manifest["apiVersion"] == *old)
    {
        manifest["apiVersion"] = "deckhouse.io/v1".into();
        if let Some(type_) =
            manifest.pointer_mut("/spec/nodeType").filter(|type_| **type_ == "Cloud")
        {
            *type_ = "CloudEphemeral".into();
        }
    }
    check_as(&manifest, |group: &NodeGroup| Vec::from_iter(class_of(group).err()))
}
