use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{DynamicObject, ObjectMeta};
use serde_json::{Value, json};

use super::{Child, HASH, Ownership, adopt};

fn owner() -> ConfigMap {
    serde_json::from_value(json!({ "metadata": { "name": "owner", "uid": "new" } })).unwrap()
}

fn by(api_version: &str, kind: &str, name: &str, uid: &str) -> Value {
    json!({ "apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": true })
}

#[test]
fn only_an_orphan_is_adopted_and_its_other_owners_stay() {
    let other = json!({ "apiVersion": "v1", "kind": "Pod", "name": "other", "uid": "other" });
    let ours = by("v1", "ConfigMap", "owner", "new");
    for (controller, ownership) in [
        (None, Ownership::Orphan),
        (Some(ours.clone()), Ownership::Ours),
        (Some(by("v1", "ConfigMap", "owner", "old")), Ownership::Orphan),
        (Some(by("v2", "ConfigMap", "owner", "old")), Ownership::Orphan),
        (Some(by("v1", "ConfigMap", "another", "old")), Ownership::Foreign),
        (Some(by("v1", "Secret", "owner", "old")), Ownership::Foreign),
        (Some(by("example.com/v1", "ConfigMap", "owner", "old")), Ownership::Foreign),
    ] {
        let references = Vec::from_iter([&other].into_iter().chain(&controller));
        let mut child: ObjectMeta =
            serde_json::from_value(json!({ "ownerReferences": references })).unwrap();
        assert_eq!(Ownership::of(&child, &owner()), ownership, "{controller:?}");
        adopt(&mut child, &owner());
        let kept = controller.filter(|_| ownership == Ownership::Foreign);
        assert_eq!(json!(child.owner_references), json!([other, kept.unwrap_or(ours.clone())]));
    }
}

#[test]
fn an_orphan_needs_all_our_labels_and_to_be_deleted_our_hash_too() {
    let labels = json!({ "app": "a", "instance": "owner" });
    let place = Child::of::<ConfigMap>(&owner(), "child")
        .labelled(serde_json::from_value(labels.clone()).unwrap());
    let (hash, stranger) = (json!({ HASH: "1" }), json!([by("v1", "Pod", "other", "other")]));
    for (metadata, adopted, deleted) in [
        (json!({}), false, false),
        (json!({ "labels": labels }), true, false),
        (json!({ "labels": labels, "annotations": hash }), true, true),
        (
            json!({ "labels": { "app": "a", "instance": "other" }, "annotations": hash }),
            false,
            false,
        ),
        (
            json!({ "labels": labels, "annotations": hash, "ownerReferences": stranger }),
            false,
            false,
        ),
    ] {
        let live: DynamicObject = serde_json::from_value(json!({ "metadata": metadata })).unwrap();
        let wanted = place.clone().with(json!({})).plan(Some(&live));
        assert_eq!(wanted.ok().map(|step| step.is_some()), adopted.then_some(true), "{metadata}");
        assert_eq!(place.plan(Some(&live)).unwrap().is_some(), deleted, "{metadata}");
    }
}
