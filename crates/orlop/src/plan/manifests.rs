//! The part of a plan that comes from files.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail, ensure};
use kube::Client;
use orlop_reconcile::{Discovery, Error, Permission, Plan};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::overlay::Overlay;
use super::resources::{self, Resource};
use super::{Flags, apply, destroy};
use crate::controllers::Entry;
use crate::manifests::{self, group_of, text_at};
use crate::output;

/// What applying or deleting the files would do by itself, and the cluster as it would be then.
pub(super) async fn preview(
    client: &Client,
    flags: &Flags,
    entries: &[&Entry],
    permissions: &[Permission],
) -> Result<(Plan, Overlay)> {
    let groups = Vec::from_iter(entries.iter().flat_map(|entry| {
        (entry.crds)().into_iter().map(|crd| (crd.spec.group, crd.spec.names.kind, entry.name))
    }));
    let objects = read(&flags.manifests, |api_version| {
        groups.iter().any(|(group, ..)| group == group_of(api_version))
    })?;
    ensure!(!objects.is_empty(), "the input has no objects; check what -f is given");
    let named = |kind| {
        objects
            .iter()
            .filter(move |object| object["kind"] == kind)
            .map(|object| text_at(object, "/metadata/name").to_owned())
    };
    let going = named("Namespace").collect();
    let crds = Vec::from_iter(
        entries.iter().flat_map(|entry| (entry.crds)()).flat_map(|crd| crd.metadata.name),
    );
    if let Some(crd) =
        named("CustomResourceDefinition").find(|name| flags.destroy && crds.contains(name))
    {
        bail!(
            "deleting the CRD {crd} deletes all its objects; give --destroy those, and leave the CRD out"
        );
    }
    let served = resources::served(client, permissions).await?;
    let (mut plan, mut overlay, mut known, count) =
        (Plan::default(), Overlay::default(), Vec::new(), objects.len());
    for mut object in objects {
        let [api_version, kind] = ["/apiVersion", "/kind"].map(|pointer| text_at(&object, pointer));
        let is_it =
            |resource: &&Resource| resource.api_version == api_version && resource.kind == kind;
        let Some(resource) = served.iter().find(is_it) else {
            let ours = groups.iter().find(|(group, known, _)| {
                group == group_of(api_version) && known.eq_ignore_ascii_case(kind)
            });
            plan.errors.extend(ours.map(|(.., controller)| {
                format!(
                    "the cluster does not serve {kind} in {api_version}; correct that, or run `{}`",
                    crate::crds::install_command(controller)
                )
            }));
            if ours.is_none() && groups.iter().any(|(group, ..)| group == group_of(api_version)) {
                let is_served =
                    Discovery::new(client).kind(group_of(api_version), kind).await?.is_some();
                plan.errors.extend((!is_served).then(|| {
                    format!("the cluster has no kind {kind} in {api_version}; correct it")
                }));
            }
            continue;
        };
        ensure!(
            !text_at(&object, "/metadata/name").is_empty(),
            "a {kind} has no metadata.name; give it one"
        );
        if resource.is_namespaced && text_at(&object, "/metadata/namespace").is_empty() {
            object["metadata"]["namespace"] =
                json!(flags.default_namespace.as_deref().unwrap_or(client.default_namespace()));
        }
        known.push((resource, object));
    }
    if known.len() + plan.errors.len() < count {
        output::note(&format_args!(
            "left out {} of {count} objects, as no chosen controller reads their kinds",
            count - known.len() - plan.errors.len()
        ));
    }
    if flags.destroy {
        destroy::preview(client, &served, (known, going), &mut plan, &mut overlay).await?;
        return Ok((plan, overlay));
    }
    for (resource, manifest) in known {
        match apply::preview(client, resource, &manifest, &mut plan.warnings).await {
            Ok(None) => {}
            Ok(Some((change, object))) => {
                plan.changes.push(change);
                overlay.set(resource.place(&manifest), Some(object));
            }
            Err(kube::Error::Api(status)) => {
                plan.errors.push(format!(
                    "cannot apply {}: {}",
                    resource.id(&manifest),
                    without_values(&status.message)
                ));
            }
            Err(error) => plan.errors.push(
                Error::api(format_args!("apply {}", resource.id(&manifest)), error).to_string(),
            ),
        }
    }
    Ok((plan, overlay))
}

/// The API server quotes what it refuses, which for a patch is the whole object.
fn without_values(message: &str) -> String {
    let mut parts = message.split("Invalid value: ");
    let start = parts.next().unwrap_or_default().to_owned();
    parts.fold(start, |said, part| {
        let mut quoted = serde_json::Deserializer::from_str(part).into_iter::<IgnoredAny>();
        let rest = quoted
            .next()
            .and_then(Result::ok)
            .and_then(|_| part[quoted.byte_offset()..].strip_prefix(": "));
        said + rest.or(part.rsplit_once(": ").map(|(_, why)| why)).unwrap_or_default()
    })
}

/// A document that cannot be read is an error, unless it is plainly of another project.
fn read(paths: &[PathBuf], is_ours: impl Fn(&str) -> bool) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for file in paths.iter().flat_map(|path| manifests::files(path)) {
        for document in
            manifests::read(&file).map_err(|error| anyhow!("{}: {error}", file.display()))?
        {
            match document.content() {
                Ok(content) => {
                    objects.extend(content.objects.into_iter().map(|(_, object)| object))
                }
                Err((line, why)) => {
                    let fault = format!("{}:{line}: {why}", file.display());
                    ensure!(
                        document.api_version().is_some_and(|given| !is_ours(given))
                            && !document.may_be_ours(),
                        fault
                    );
                    output::note(&format_args!("left out {fault}"));
                }
            }
        }
    }
    Ok(objects)
}
