//! Reads and rearranges `metadata.managedFields`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{FieldsV1, ManagedFieldsEntry};
use kube::ResourceExt;
use kube::api::DynamicObject;
use serde_json::{Map, Value, json};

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
/// written `sign`, a path below `metadata`, whatever it called itself.
pub(super) fn inherit(
    live: &DynamicObject,
    manager: &str,
    sign: Option<[String; 2]>,
) -> Option<Vec<ManagedFieldsEntry>> {
    let wrote_sign = |entry| {
        sign.as_ref().is_some_and(|[map, key]| fields(entry)["f:metadata"][map][key].is_object())
    };
    let (ours, others): (Vec<_>, Vec<_>) = (live.managed_fields().iter()).partition(|entry| {
        entry.subresource.is_none() && (is_of(entry, manager) || wrote_sign(entry))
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

/// Rearranges `entries` so that one apply of `manifest` does all, and no pod rolls twice.
///
/// An apply removes only what is ours alone. So we take the fields that must give way to ours, and
/// those that we share with whoever wrote the same value first, such as a tool that restored it.
pub(super) fn claim(
    entries: &mut Vec<ManagedFieldsEntry>,
    manager: &str,
    manifest: &Value,
    live: &DynamicObject,
) {
    let is_ours = |entry: &ManagedFieldsEntry| is(entry, "Apply") && is_of(entry, manager);
    let owned =
        entries.iter().find(|entry| is_ours(entry)).map(fields).cloned().unwrap_or_default();
    let rivals = rivals(&manifest["spec"], &live.data["spec"]).map(|set| json!({ "f:spec": set }));
    if rivals.is_some() && owned.is_null() {
        entries.push(ManagedFieldsEntry {
            manager: Some(manager.into()),
            operation: Some("Apply".into()),
            api_version: manifest["apiVersion"].as_str().map(Into::into),
            fields_type: Some("FieldsV1".into()),
            fields_v1: Some(FieldsV1(Value::Null)),
            ..ManagedFieldsEntry::default()
        });
    }
    for entry in entries {
        let (ours, shares) = (is_ours(entry), is(entry, "Update"));
        let Some(FieldsV1(set)) = &mut entry.fields_v1 else { continue };
        match &rivals {
            Some(rivals) if ours => unite(set, rivals),
            Some(rivals) => _ = subtract(set, rivals, true),
            None => {}
        }
        if shares {
            subtract(set, &owned, false);
        }
    }
}

/// Takes `less` out of `set`, and with `deep` all that is below it. Returns whether it took any.
fn subtract(set: &mut Value, less: &Value, deep: bool) -> bool {
    let is_leaf = |set: &Value| set.as_object().is_some_and(Map::is_empty);
    let is_spent = |set: &Value| set.as_object().is_some_and(|left| left.keys().all(|k| k == "."));
    let Some(members) = set.as_object_mut() else { return false };
    let mut took = false;
    members.retain(|key, member| {
        let Some(less) = less.get(key) else { return true };
        let whole = is_leaf(less) && (deep || is_spent(member));
        let part = subtract(member, less, deep);
        took |= whole || part;
        !(whole || (part && is_spent(member)))
    });
    took
}

/// Fields of which an object may have only one. An apply would add ours beside someone else's.
const ALTERNATIVES: [&[&str]; 4] = [
    &["exec", "grpc", "httpGet", "sleep", "tcpSocket"],
    &["maxUnavailable", "minAvailable"],
    &["configMap", "csi", "emptyDir", "hostPath", "projected", "secret"],
    &["value", "valueFrom"],
];

/// The set of the fields of `live` that are alternatives to those in `wanted`, if it has any.
fn rivals(wanted: &Value, live: &Value) -> Option<Value> {
    let mut set = Map::new();
    for (key, value) in wanted.as_object().into_iter().flatten() {
        let group = ALTERNATIVES.iter().find(|group| group.contains(&key.as_str())).copied();
        let is_rival = |other: &&&str| wanted[**other].is_null() && !live[**other].is_null();
        let others = group.unwrap_or_default().iter().filter(is_rival);
        set.extend(others.map(|rival| (format!("f:{rival}"), json!({}))));
        // Labels can have any key, and are no alternatives.
        if !key.to_lowercase().ends_with("labels") {
            set.extend(rivals(value, &live[key]).map(|below| (format!("f:{key}"), below)));
        }
    }
    for item in wanted.as_array().into_iter().flatten().filter(|item| item["name"].is_string()) {
        let other = live.as_array().into_iter().flatten().find(|o| o["name"] == item["name"]);
        let member = format!("k:{}", json!({ "name": item["name"] }));
        set.extend(other.and_then(|other| rivals(item, other)).map(|below| (member, below)));
    }
    (!set.is_empty()).then_some(Value::Object(set))
}

/// What an apply of `manifest` is about in `live`: the fields that it has, and those that our last apply had.
pub(super) fn our_part(live: &DynamicObject, manager: &str, manifest: &Value) -> Value {
    fn part(live: &Value, wanted: &Value, owned: &Value) -> Value {
        let unless_foreign = |live, wanted: &Value, owned: &Value| {
            (!wanted.is_null() || !owned.is_null()).then(|| part(live, wanted, owned))
        };
        match live {
            Value::Object(fields) => fields
                .iter()
                .filter_map(|(key, value)| {
                    Some((
                        key.clone(),
                        unless_foreign(value, &wanted[key], &owned[format!("f:{key}")])?,
                    ))
                })
                .collect(),
            Value::Array(items) if items.iter().all(Value::is_object) => {
                let members = owned.as_object().filter(|members| !members.is_empty());
                let ours = items.iter().enumerate().filter_map(|(index, item)| {
                    let is_namesake = |other: &&Value| other["name"] == item["name"];
                    let wanted = match item["name"].is_null() {
                        true => wanted.get(index),
                        false => wanted.as_array().and_then(|all| all.iter().find(is_namesake)),
                    };
                    let owned =
                        members.and_then(|all| all.iter().find(|(member, _)| names(member, item)));
                    // A list without members is replaced as a whole.
                    let whole = || members.is_none().then(|| item.clone());
                    unless_foreign(
                        item,
                        wanted.unwrap_or_default(),
                        owned.map_or(&Value::Null, |(_, set)| set),
                    )
                    .or_else(whole)
                });
                ours.collect()
            }
            _ => live.clone(),
        }
    }
    let ours =
        live.managed_fields().iter().find(|entry| is(entry, "Apply") && is_of(entry, manager));
    part(&json!(live), manifest, ours.map_or(&Value::Null, fields))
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
