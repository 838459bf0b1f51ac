//! What only several objects together show: a thing that two of them claim, or a name that none has.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use orlop_reconcile::Problem;
use serde_json::Value;

use crate::manifests::text_at;

/// Each kind, its field, and what follows if two objects have the same value there.
const CLAIMS: [(&str, &str, &str); 5] = [
    ("EnvoyConfig", "spec.nodeID", "only one would be served"),
    ("DiscoveryServiceCertificate", "spec.secretRef.name", "only one would get the Secret"),
    ("IENode", "spec.macs.*", "neither would be served"),
    ("IENode", "spec.address", "neither would be served"),
    ("IENode", "spec.nodeName", "neither would be served"),
];

/// Each kind, its field, and the kind that this names. `""` is the `kind` beside the field.
const REFERENCES: [(&str, &str, &str); 8] = [
    ("EnvoyDeployment", "spec.envoyConfigRef", "EnvoyConfig"),
    ("EnvoyDeployment", "spec.discoveryServiceRef", "DiscoveryService"),
    ("EnvoyConfig", "spec.resources.*.generateFromTlsSecret", "Secret"),
    ("EnvoyConfig", "spec.resources.*.generateFromOpaqueSecret.name", "Secret"),
    ("EnvoyConfig", "spec.envoyResources.secrets.*.name", "Secret"),
    ("DiscoveryServiceCertificate", "spec.signer.caSigned.caSecretRef.name", "Secret"),
    ("NodeGroup", "spec.cloudInstances.classReference.name", ""),
    ("ConfigMap", "data.artifactClaim", "PersistentVolumeClaim"),
];

/// The kinds whose controllers make the Secret that is named here.
const SECRET_MAKERS: [(&str, &str); 2] =
    [("DiscoveryServiceCertificate", "/spec/secretRef/name"), ("Certificate", "/spec/secretName")];

/// Where an object would be created.
#[derive(Eq, Ord, PartialEq, PartialOrd)]
enum Place {
    Cluster,
    Namespace(String),
    /// It names no namespace. Tools such as Kustomize may give each folder another.
    Folder(PathBuf),
}

/// A field that names another object.
pub(super) struct Reference {
    pub(super) problem: Problem,
    target: (String, String),
    namespace: String,
}

#[derive(Default)]
pub(super) struct Relations {
    /// By place, field and value: the first object's name and file.
    claims: BTreeMap<(Place, &'static str, String), (String, PathBuf)>,
    /// By kind and name, the namespaces that have it. `""` may be any.
    objects: BTreeMap<(String, String), BTreeSet<String>>,
}

impl Relations {
    /// Notes an object of any kind.
    pub(super) fn note(&mut self, object: &Value) {
        let kind = text_at(object, "/kind");
        let made = SECRET_MAKERS
            .iter()
            .filter(|(maker, _)| *maker == kind)
            .map(|(_, name)| ("Secret", *name));
        for (kind, name) in made.chain([(kind, "/metadata/name")]) {
            let namespaces =
                self.objects.entry((kind.into(), text_at(object, name).into())).or_default();
            namespaces.insert(text_at(object, "/metadata/namespace").into());
        }
    }

    /// Notes what an object of ours claims, and says which earlier ones are in its way.
    pub(super) fn clashes(&mut self, object: &Value, file: &Path) -> Vec<Problem> {
        let (kind, name) = (text_at(object, "/kind"), text_at(object, "/metadata/name"));
        let place = || match text_at(object, "/metadata/namespace") {
            _ if kind == "IENode" => Place::Cluster,
            "" => Place::Folder(file.parent().unwrap_or(file).into()),
            namespace => Place::Namespace(namespace.into()),
        };
        let mut problems = Vec::new();
        for (_, pattern, effect) in CLAIMS.iter().filter(|(of, ..)| *of == kind) {
            for (field, value) in texts(object, pattern) {
                let value = if pattern.contains("macs") {
                    value.replace([':', '-', '.'], "").to_lowercase()
                } else {
                    value.into()
                };
                let (first, file) = self
                    .claims
                    .entry((place(), pattern, value))
                    .or_insert((name.into(), file.into()));
                // The same name twice is one object, as in a base and its overlay.
                if first != name {
                    let message = format!(
                        "is also that of the {kind} {first} in {}, and {effect}. Change one of the two.",
                        file.display()
                    );
                    problems.push(Problem::new(field, message));
                }
            }
        }
        problems
    }

    pub(super) fn resolves(&self, Reference { target, namespace, .. }: &Reference) -> bool {
        self.objects
            .get(target)
            .is_some_and(|all| namespace.is_empty() || all.contains("") || all.contains(namespace))
    }
}

/// Those of an object of ours.
pub(super) fn references(object: &Value) -> Vec<Reference> {
    let mut all = Vec::new();
    for (_, pattern, kind) in REFERENCES.iter().filter(|(of, ..)| object["kind"] == *of) {
        let kind = if kind.is_empty() {
            text_at(object, "/spec/cloudInstances/classReference/kind")
        } else {
            kind
        };
        all.extend(texts(object, pattern).into_iter().map(|(field, name)| Reference {
            problem: Problem::new(field, format!("names the {kind} {name}, which none of these files has. It must be in the cluster.")),
            target: (kind.into(), name.into()),
            namespace: text_at(object, "/metadata/namespace").into(),
        }));
    }
    all
}

/// The texts at a path in which `*` is every item of a list, each with its own path.
fn texts<'a>(object: &'a Value, pattern: &str) -> Vec<(String, &'a str)> {
    let mut found = vec![(String::new(), object)];
    for key in pattern.split('.') {
        let step = |(path, value): (String, &'a Value)| match value
            .as_array()
            .filter(|_| key == "*")
        {
            Some(items) => Vec::from_iter(
                items.iter().enumerate().map(|(index, item)| (format!("{path}[{index}]"), item)),
            ),
            None => vec![(format!("{path}.{key}"), &value[key])],
        };
        found = found.into_iter().flat_map(step).collect();
    }
    found
        .into_iter()
        .filter_map(|(path, value)| Some((path[1..].into(), value.as_str()?.trim())))
        .collect()
}
