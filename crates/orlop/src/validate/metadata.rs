//! The API server's checks of any object's `metadata`.

use kube::api::ObjectMeta;
use orlop_reconcile::{
    Checks, Problem, is_dns_label, is_dns_subdomain, is_label_key, is_label_value,
};
use serde_json::{Value, json};

const FIELDS: [&str; 15] = [
    "annotations",
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generateName",
    "generation",
    "labels",
    "managedFields",
    "name",
    "namespace",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
];
const KEY_RULE: &str = "is not a key. Use up to 63 letters, digits and inner -_. with an optional domain and / in front.";
const NO_TEXT: &str = "is not a string. Put it in quotes.";

/// Also takes out the labels and annotations that have no value, as kubectl does.
pub(super) fn check(object: &mut Value) -> Vec<Problem> {
    let mut checks = Checks::default();
    for map in ["/metadata", "/metadata/labels", "/metadata/annotations"] {
        object
            .pointer_mut(map)
            .and_then(Value::as_object_mut)
            .into_iter()
            .for_each(|map| map.retain(|_, value| !value.is_null()));
    }
    let metadata = &object["metadata"];
    let entries = |value| Value::as_object(value).into_iter().flatten();
    for (key, value) in entries(metadata) {
        let has_type = match key.as_str() {
            "annotations" | "labels" => value.is_object(),
            "finalizers" => value.is_array(),
            _ => serde_json::from_value::<ObjectMeta>(json!({ key: value })).is_ok(),
        };
        checks.require(has_type, &format!("metadata.{key}"), "has the wrong type. Correct it.");
        checks.require(
            FIELDS.contains(&key.as_str()),
            &format!("metadata.{key}"),
            "is not a field of metadata. Check its spelling.",
        );
    }
    let is_named =
        metadata["name"].as_str().map_or(metadata["generateName"].is_string(), is_dns_subdomain);
    checks.require(
        is_named,
        "metadata.name",
        "is missing or not a name. Use a-z, 0-9, - and dots.",
    );
    let is_namespace =
        metadata["namespace"].as_str().is_none_or(|name| name.is_empty() || is_dns_label(name));
    checks.require(
        is_namespace,
        "metadata.namespace",
        "is not a namespace. Use up to 63 of a-z, 0-9 and -.",
    );
    for (key, value) in entries(&metadata["labels"]) {
        let field = format!("metadata.labels[{key}]");
        checks.require(is_label_key(key), &field, KEY_RULE);
        checks.require(value.is_string(), &field, NO_TEXT);
        let rule = "is not a label's value. Use up to 63 letters, digits and inner -_.";
        checks.require(value.as_str().is_none_or(is_label_value), &field, rule);
    }
    let mut bytes = 0;
    for (key, value) in entries(&metadata["annotations"]) {
        let field = format!("metadata.annotations[{key}]");
        checks.require(is_label_key(&key.to_lowercase()), &field, KEY_RULE);
        checks.require(value.is_string(), &field, NO_TEXT);
        bytes += key.len() + value.as_str().map_or(0, str::len);
    }
    checks.require(
        bytes <= 256 << 10,
        "metadata.annotations",
        "have more than 256 KiB. Shorten them.",
    );
    for (index, name) in metadata["finalizers"].as_array().into_iter().flatten().enumerate() {
        checks.require(
            name.as_str().is_some_and(is_label_key),
            &format!("metadata.finalizers[{index}]"),
            KEY_RULE,
        );
    }
    checks.into_problems()
}
