use kube::api::DynamicObject;
use orlop_reconcile::Problem;
use serde::Deserialize;
use serde_json::Value;

use crate::object::is_handed_over;
use crate::spec::Spec;

fn spec_of(manifest: &Value) -> Option<Result<Spec, Vec<Problem>>> {
    let is_node_group =
        manifest["apiVersion"] == "deckhouse.io/v1" && manifest["kind"] == "NodeGroup";
    let object = is_node_group.then(|| DynamicObject::deserialize(manifest).ok())??;
    is_handed_over(&object.metadata).then(|| Spec::of(&object))
}

/// What is wrong with a manifest, or `None` if it is no managed NodeGroup.
pub fn validate(manifest: &Value) -> Option<Vec<Problem>> {
    Some(spec_of(manifest)?.err().unwrap_or_default())
}

/// The fields of a valid, managed NodeGroup that have no effect.
pub fn advise(manifest: &Value) -> Option<Vec<Problem>> {
    let ignored = spec_of(manifest)?.ok()?.ignored.into_iter();
    Some(
        ignored
            .map(|field| Problem::new(field, "has no effect, as Orlop does not honour it."))
            .collect(),
    )
}
