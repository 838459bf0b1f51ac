//! Reads `metadata.managedFields`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry};
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Value, json};

fn is(entry: &ManagedFieldsEntry, operation: &str) -> bool {
    entry.operation.as_deref() == Some(operation) && entry.subresource.is_none()
}

fn is_of(entry: &ManagedFieldsEntry, manager: &str) -> bool {
    entry.manager.as_deref() == Some(manager)
}

fn fields(entry: &ManagedFieldsEntry) -> &Value {
    entry.fields_v1.as_ref().map_or(&Value::Null, |fields| &fields.0)
}

/// Whether our last apply still owns every field of `manifest`.
pub(super) fn owns_all(live: &DynamicObject, manager: &str, manifest: &Value) -> bool {
    let ours =
        live.managed_fields().iter().find(|entry| is(entry, "Apply") && is_of(entry, manager));
    let owned = ours.map_or(&Value::Null, fields);
    manifest.as_object().into_iter().flatten().all(|(key, value)| match key.as_str() {
        "apiVersion" | "kind" => true,
        "metadata" => ["annotations", "labels", "ownerReferences"].iter().all(|key| {
            value[key].is_null() || covers(&owned["f:metadata"][format!("f:{key}")], &value[key])
        }),
        _ => covers(&owned[format!("f:{key}")], value),
    })
}

fn covers(owned: &Value, wanted: &Value) -> bool {
    let Some(members) = owned.as_object() else { return false };
    match wanted {
        // A value that is owned as a whole has no members.
        _ if members.is_empty() => true,
        Value::Object(fields) => {
            fields.iter().all(|(key, value)| covers(&owned[format!("f:{key}")], value))
        }
        Value::Array(items) => items.iter().all(|item| {
            members.iter().any(|(member, owned)| names(member, item) && covers(owned, item))
        }),
        _ => true,
    }
}

/// Whether `member`, which is `k:<keys>` or `v:<value>`, stands for this item of a list.
fn names(member: &str, item: &Value) -> bool {
    match member.split_once(':').map(|(form, json)| (form, serde_json::from_str::<Value>(json))) {
        Some(("k", Ok(Value::Object(keys)))) => keys.iter().all(|(key, value)| item[key] == *value),
        Some(("v", Ok(value))) => value == *item,
        _ => false,
    }
}

/// The managed fields with those of an earlier controller made ours, if there is one.
///
/// Until then, a field that we merely leave out would stay. That controller is known by having
/// written the owner reference, whatever it called itself.
pub(super) fn inherit(
    live: &DynamicObject,
    manager: &str,
    owner_uid: &str,
) -> Option<Vec<ManagedFieldsEntry>> {
    let reference = format!(r#"k:{{"uid":"{owner_uid}"}}"#);
    let wrote_reference =
        |entry| fields(entry)["f:metadata"]["f:ownerReferences"][&reference].is_object();
    let (ours, others): (Vec<_>, Vec<_>) = (live.managed_fields().iter()).partition(|entry| {
        entry.subresource.is_none() && (is_of(entry, manager) || wrote_reference(entry))
    });
    let earlier = ours.iter().find(|entry| is(entry, "Update"))?;
    let mut all = Value::Null;
    ours.iter().for_each(|entry| unite(&mut all, fields(entry)));
    let heir = ManagedFieldsEntry {
        manager: Some(manager.into()),
        operation: Some("Apply".into()),
        fields_v1: Some(FieldsV1(all)),
        ..(*earlier).clone()
    };
    Some(others.into_iter().cloned().chain([heir]).collect())
}

fn unite(all: &mut Value, more: &Value) {
    match more.as_object().filter(|_| all.is_object()) {
        Some(members) => members.iter().for_each(|(key, member)| unite(&mut all[key], member)),
        None => all.clone_from(more),
    }
}

/// Fields of which an object may have only one. An apply would add ours beside someone else's.
const ALTERNATIVES: [&[&str]; 4] = [
    &["exec", "grpc", "httpGet", "sleep", "tcpSocket"],
    &["maxUnavailable", "minAvailable"],
    &["configMap", "csi", "emptyDir", "hostPath", "projected", "secret"],
    &["value", "valueFrom"],
];

/// The JSON patch operations that put our choice in the place of any other, below `path`.
pub(super) fn displacements(path: &str, wanted: &Value, live: &Value) -> Vec<Value> {
    let mut operations = Vec::new();
    for (key, value) in
        wanted.as_object().into_iter().flatten().filter(|(key, _)| !key.contains('/'))
    {
        let group = ALTERNATIVES.iter().find(|group| group.contains(&key.as_str())).copied();
        let mut rivals = group.unwrap_or_default().iter().filter(|rival| wanted[**rival].is_null());
        // Labels can have any key, and are no alternatives.
        match rivals
            .find(|rival| !live[**rival].is_null())
            .filter(|_| !path.to_lowercase().ends_with("labels"))
        {
            Some(rival) => operations.extend([
                json!({ "op": "remove", "path": format!("{path}/{rival}") }),
                json!({ "op": "add", "path": format!("{path}/{key}"), "value": value }),
            ]),
            None => operations.extend(displacements(&format!("{path}/{key}"), value, &live[key])),
        }
    }
    for item in wanted.as_array().into_iter().flatten().filter(|item| item["name"].is_string()) {
        let mut others = live.as_array().into_iter().flatten().enumerate();
        if let Some((index, other)) = others.find(|(_, other)| other["name"] == item["name"]) {
            operations.extend(displacements(&format!("{path}/{index}"), item, other));
        }
    }
    operations
}

/// The fields of `wanted` that `live` has otherwise, for people to read. Values may be secret.
pub(super) fn differing_paths(wanted: &Value, live: &Value) -> Vec<String> {
    fn walk(path: String, wanted: &Value, live: &Value, found: &mut Vec<String>) {
        match (wanted, live) {
            (Value::Object(fields), Value::Object(_)) => {
                fields.iter().for_each(|(key, value)| {
                    walk(format!("{path}.{key}"), value, &live[key], found)
                });
            }
            (Value::Array(items), Value::Array(others))
                if items.len() == others.len() && items.iter().all(Value::is_object) =>
            {
                for (index, (item, other)) in items.iter().zip(others).enumerate() {
                    walk(format!("{path}[{index}]"), item, other, found);
                }
            }
            _ if wanted == live => {}
            _ => found.push(path.trim_start_matches('.').into()),
        }
    }
    let mut found = Vec::new();
    walk(String::new(), wanted, live, &mut found);
    found
}
