//! What deleting objects would leave.

use std::collections::BTreeSet;

use http::Method;
use kube::Client;
use kube::api::{ListParams, Request};
use orlop_reconcile::{Action, Change, Error, Plan, Warning};
use serde_json::{Value, json};

use super::overlay::Overlay;
use super::resources::{Resource, dry_run, get};
use crate::manifests::text_at;

/// Adds the deletion of `manifests`, and of all of the `served` kinds that they own or that are in the namespaces that are `going`.
pub(super) async fn preview(
    client: &Client,
    served: &[Resource],
    (manifests, going): (Vec<(&Resource, Value)>, BTreeSet<String>),
    plan: &mut Plan,
    overlay: &mut Overlay,
) -> Result<(), Error> {
    let mut owned = owned_objects(client, served, &manifests, &going, plan).await?;
    let mut due = Vec::from_iter(
        manifests
            .into_iter()
            .rev()
            .map(|(resource, manifest)| (resource, manifest, "its manifest is given".to_owned())),
    );
    let contents =
        owned.extract_if(.., |(_, object)| going.contains(text_at(object, "/metadata/namespace")));
    due.splice(
        ..0,
        contents
            .map(|(resource, object)| (resource, object, "its namespace is deleted".to_owned())),
    );
    while let Some((resource, object, reason)) = due.pop() {
        let (id, path, place) =
            (resource.id(&object), resource.path(&object), resource.place(&object));
        let live = get(client, &path)
            .await
            .map_err(|error| Error::api(format_args!("read {id}"), error))?;
        let Some(mut live) = live.filter(|_| !overlay.has(&place)) else { continue };
        // The garbage collector deletes dependents, and the user need not be allowed to.
        if !object["kind"].is_null() {
            // With a body, a deletion takes its options from there and not from the query.
            match dry_run(
                client,
                Method::DELETE,
                &path,
                "",
                ("json", &json!({ "dryRun": ["All"] })),
            )
            .await
            {
                Err(kube::Error::Api(status)) if is_of_admission(&status) => {
                    plan.warnings.push(Warning::new(id, "DeletionRefused", status.message));
                    continue;
                }
                tried => {
                    _ = tried
                        .map_err(|error| Error::api(format_args!("try to delete {id}"), error))?
                }
            }
        }
        let uid = live["metadata"]["uid"].clone();
        for (_, dependent) in &mut owned {
            dependent["metadata"]["ownerReferences"]
                .as_array_mut()
                .into_iter()
                .for_each(|owners| owners.retain(|owner| owner["uid"] != uid));
        }
        let orphans = owned
            .extract_if(.., |(_, dependent)| dependent["metadata"]["ownerReferences"][0].is_null());
        due.extend(
            orphans.map(|(resource, dependent)| (resource, dependent, format!("{id} owns it"))),
        );

        let metadata = &mut live["metadata"];
        let lingers = !metadata["finalizers"][0].is_null();
        if metadata["deletionTimestamp"].is_null() {
            metadata["deletionTimestamp"] =
                json!(humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string());
        }
        overlay.set(place, lingers.then_some(live));
        plan.changes.push(Change::new(Action::Delete, id, reason, Vec::new()));
    }
    Ok(())
}

/// A user who may not delete it learns nothing of whether another could.
fn is_of_admission(status: &kube::core::Status) -> bool {
    status.code < 500
        && ![401, 429].contains(&status.code)
        && !status.message.contains("cannot delete resource")
}

/// The metadata of each object that has an owner, wherever one of `manifests` could be that, and of all in the namespaces that are `going`.
async fn owned_objects<'a>(
    client: &Client,
    served: &'a [Resource],
    manifests: &[(&Resource, Value)],
    going: &BTreeSet<String>,
    plan: &mut Plan,
) -> Result<Vec<(&'a Resource, Value)>, Error> {
    let mut namespaces = BTreeSet::from_iter(
        manifests.iter().map(|(resource, manifest)| resource.place(manifest).namespace),
    );
    namespaces.extend(going.iter().cloned());
    if namespaces.contains("") {
        namespaces.retain(String::is_empty);
    }
    let (mut owned, mut seen) = (Vec::new(), BTreeSet::new());
    for resource in served.iter().filter(|resource| seen.insert(resource.place(&Value::Null))) {
        for namespace in
            namespaces.iter().filter(|namespace| resource.is_namespaced || namespace.is_empty())
        {
            let request = Request::new(resource.collection(namespace))
                .list_metadata(&ListParams::default())
                .map_err(Error::other)?;
            match client.request::<Value>(request).await {
                Ok(list) => {
                    let items = list["items"].as_array().into_iter().flatten();
                    let may_go = items.filter(|item| {
                        !text_at(item, "/metadata/ownerReferences/0/uid").is_empty()
                            || going.contains(text_at(item, "/metadata/namespace"))
                    });
                    owned.extend(
                        may_go.map(|item| (resource, json!({ "metadata": item["metadata"] }))),
                    );
                }
                Err(error) => plan.errors.push(
                    Error::api(format_args!("list the objects of kind {}", resource.kind), error)
                        .to_string(),
                ),
            }
        }
    }
    Ok(owned)
}
