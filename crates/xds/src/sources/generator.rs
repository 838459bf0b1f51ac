//! One resource that is made from a Secret or from EndpointSlices.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::core::{Selector, SelectorExt};
use orlop_api::marin3r::{EnvoyResource, ResourceType as Type};
use orlop_reconcile::short_hash;
use serde_json::{Value, json};

use super::endpoints::{self, Slice};
use super::secrets;
use crate::config::selector;
use crate::decoder::Decoder;
use crate::snapshot::Encoded;

pub(crate) struct Generator {
    /// Equal for those that give the same resource.
    pub(crate) key: String,
    pub(crate) type_: Type,
    /// The resource's name in Envoy.
    pub(crate) name: String,
    pub(super) source: Source,
}

pub(super) enum Source {
    Secret { name: String, entry: Box<EnvoyResource> },
    Slices { selector: Selector, port: String },
}

/// What a generator gives now.
#[derive(Clone, Default)]
pub(crate) struct Generated {
    /// With a problem, this is the last good value, or for endpoints perhaps an empty list.
    pub(crate) resource: Option<Arc<Encoded>>,
    /// Sentences that name the source and the fix.
    pub(crate) problem: Option<String>,
    /// Its EndpointSlices have no pods, and so no ports to check `targetPort` against.
    pub(crate) is_unproven: bool,
}

impl Generated {
    /// Whether what names it can work. An old certificate does, and old endpoints soon do not.
    pub(crate) fn is_usable(&self) -> bool {
        self.resource
            .as_ref()
            .is_some_and(|kept| self.problem.is_none() || kept.type_ == Type::Secret)
    }
}

impl Generator {
    pub(crate) fn of(entry: &EnvoyResource) -> Option<Self> {
        let secret =
            |name: &String| Source::Secret { name: name.clone(), entry: Box::new(entry.clone()) };
        let (name, source) = if let Some(name) = &entry.generate_from_tls_secret {
            (name, secret(name))
        } else if let Some(opaque) = &entry.generate_from_opaque_secret {
            (&opaque.alias, secret(&opaque.name))
        } else {
            let slices = entry.generate_from_endpoint_slices.as_ref()?;
            let (selector, port) = (selector(&slices.selector)?, slices.target_port.clone());
            (&slices.cluster_name, Source::Slices { selector, port })
        };
        // The two forms of a spec differ in whether they give the default.
        let mut key = json!(entry);
        key["blueprint"] = json!(entry.blueprint.unwrap_or_default());
        Some(Self { key: key.to_string(), type_: entry.type_, name: name.clone(), source })
    }

    pub(super) fn selects(&self, slice: &Slice) -> bool {
        matches!(&self.source, Source::Slices { selector, .. } if selector.matches(&slice.labels))
    }

    pub(super) fn secret_name(&self) -> Option<&str> {
        match &self.source {
            Source::Secret { name, .. } => Some(name),
            Source::Slices { .. } => None,
        }
    }

    /// From its Secret, or from the slices that it selects.
    pub(super) fn generate(
        &self,
        (secret, slices): (Option<&Secret>, &[&Slice]),
        before: &Generated,
        decoder: &Decoder,
    ) -> Generated {
        // Versions show in status, so a salt keeps a short secret from being guessed by its hash.
        let salt = secret.and_then(ResourceExt::uid).unwrap_or_default();
        let encode = |value: &Value| {
            let encoded = decoder.encode(self.type_, value, "").ok()?.0;
            let hash = short_hash(format!("{salt}{}", encoded.hash));
            Some(Arc::new(Encoded { hash, generated: true, ..encoded }))
        };
        let (resource, problem) = match &self.source {
            Source::Secret { name, entry } => match secrets::secret(entry, &self.name, secret) {
                Ok(value) => (encode(&value), None),
                Err(why) if before.resource.is_none() => {
                    (None, Some(format!("The Secret {name} {why}.")))
                }
                Err(why) => (
                    before.resource.clone(),
                    Some(format!("The Secret {name} {why}. Its last good value is served.")),
                ),
            },
            Source::Slices { selector, port } => {
                let current = || encode(&endpoints::assignment(&self.name, port, slices));
                let about = format!("for the endpoint {:?}", self.name);
                match endpoints::other_ports(slices, port) {
                    Some(others) => {
                        let fix = format!(
                            "Set targetPort to the name of a port: {:?}.",
                            Vec::from_iter(others)
                        );
                        let problem =
                            format!("No EndpointSlice {about} has a port named {port:?}. {fix}");
                        (before.resource.clone().or_else(current), Some(problem))
                    }
                    None => {
                        let fix = "Create the Service, or correct the selector.";
                        let problem = format!(
                            "No EndpointSlice matches the selector {selector} {about}. {fix}"
                        );
                        (current(), slices.is_empty().then_some(problem))
                    }
                }
            }
        };
        let is_unproven = !slices.is_empty() && !slices.iter().any(|slice| slice.has_ports());
        Generated { resource, problem, is_unproven }
    }
}
