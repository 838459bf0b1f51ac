//! What applying a manifest would store.

use http::Method;
use kube::Client;
use orlop_reconcile::{Action, Change, Edit, Impact, MANAGER, Warning};
use serde_json::{Value, json};

use super::resources::{Resource, dry_run, escaped, get};
use crate::manifests::text_at;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const STRICT: &str = "&fieldValidation=Strict";

/// The change and the object as it would be, unless it would stay as it is.
pub(super) async fn preview(
    client: &Client,
    resource: &Resource,
    manifest: &Value,
    warnings: &mut Vec<Warning>,
) -> kube::Result<Option<(Change, Value)>> {
    let path = resource.path(manifest);
    let Some(live) = get(client, &path).await? else {
        let created = create(client, resource, manifest).await?;
        let change = Change::new(
            Action::Create,
            resource.id(manifest),
            "it is not in the cluster",
            Vec::new(),
        );
        return Ok(Some((change, created)));
    };
    // What a manifest leaves out goes only if the tool that applies it has set it before.
    let last_applied = live["metadata"]["annotations"][LAST_APPLIED]
        .as_str()
        .and_then(|text| serde_json::from_str(text).ok());
    let updated = match applier(&live) {
        Some(manager) => {
            let options = format!("{STRICT}&force=true&fieldManager={}", escaped(manager));
            dry_run(client, Method::PATCH, &path, &options, ("apply-patch+yaml", manifest)).await?
        }
        None => {
            if last_applied.is_none()
                && live["metadata"]["annotations"]["meta.helm.sh/release-name"].is_string()
            {
                let note = "Helm manages it, so a field that the manifest leaves out is not shown as removed.";
                warnings.push(Warning::new(resource.id(manifest), "RemovalsUnknown", note));
            }
            let mut patch = manifest.clone();
            // kubectl adds its own annotation, so none in the manifest is not all removed.
            patch["metadata"].as_object_mut().into_iter().for_each(|fields| {
                fields.retain(|key, value| key != "annotations" || !value.is_null())
            });
            remove_dropped(&mut patch, &last_applied.unwrap_or_default());
            dry_run(client, Method::PATCH, &path, STRICT, ("merge-patch+json", &patch)).await?
        }
    };
    let edits = Edit::of_object(&resource.kind, &users_part(&live), &users_part(&updated));
    let change = |edits: Vec<Edit>| {
        let fields = edits.iter().map(|edit| edit.field.clone()).collect();
        let ends_listener = |edit: &Edit| {
            edit.new.is_none()
                && edit.field.starts_with("spec.resources[listener ")
                && edit.field.ends_with("].type")
        };
        let mut change =
            Change::new(Action::Update, resource.id(manifest), "its manifest differs", fields);
        change.impact = edits.iter().any(ends_listener).then_some(Impact::Revokes);
        change.with_edits(edits)
    };
    Ok((!edits.is_empty()).then(|| (change(edits), updated)))
}

async fn create(client: &Client, resource: &Resource, manifest: &Value) -> kube::Result<Value> {
    let create_in = async |namespace: &str| {
        let mut manifest = manifest.clone();
        manifest["metadata"]["namespace"] = json!(namespace);
        dry_run(client, Method::POST, &resource.collection(namespace), STRICT, ("json", &manifest))
            .await
    };
    let namespace = resource.place(manifest).namespace;
    match create_in(&namespace).await {
        // The same files often create the namespace.
        Err(kube::Error::Api(status)) if status.is_not_found() && resource.is_namespaced => {
            let mut created = create_in(client.default_namespace()).await?;
            created["metadata"]["namespace"] = json!(namespace);
            Ok(created)
        }
        created => created,
    }
}

/// The tool that last applied it on the server's side, such as Flux.
fn applier(live: &Value) -> Option<&str> {
    let entries = live["metadata"]["managedFields"].as_array()?.iter();
    let applied = entries.filter(|entry| {
        entry["operation"] == "Apply"
            && entry["subresource"].is_null()
            && entry["manager"] != MANAGER
    });
    let has_content =
        |entry: &&Value| ["f:spec", "f:data"].iter().any(|key| entry["fieldsV1"][key].is_object());
    applied.filter(has_content).max_by_key(|entry| text_at(entry, "/time"))?["manager"].as_str()
}

/// Has a merge patch remove what was applied last time and is left out now.
fn remove_dropped(patch: &mut Value, last: &Value) {
    let (Some(fields), Some(last)) = (patch.as_object_mut(), last.as_object()) else { return };
    for (key, was) in last {
        // Others add to these, and their keys stay.
        let is_shared = ["annotations", "labels"].contains(&key.as_str());
        remove_dropped(
            fields.entry(key).or_insert(if is_shared { json!({}) } else { Value::Null }),
            was,
        );
    }
}

/// An object without what is only kept about it.
fn users_part(object: &Value) -> Value {
    let mut part = object.clone();
    let [labels, mut annotations] = ["labels", "annotations"]
        .map(|key| part["metadata"][key].as_object().cloned().unwrap_or_default());
    annotations.remove(LAST_APPLIED);
    (part["metadata"], part["status"]) =
        (json!({ "labels": labels, "annotations": annotations }), Value::Null);
    part
}
