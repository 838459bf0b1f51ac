//! Whether one resource is well formed.

use std::borrow::Cow;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use orlop_api::marin3r::{EnvoyResource, ResourceType as Type};
use orlop_reconcile::{is_dns_subdomain, is_label_key, is_label_value};

use crate::decoder::name_of;

/// The resource's name in Envoy, or the end of a field's path and what is wrong there.
pub(super) fn checked_name(
    resource: &EnvoyResource,
) -> Result<Cow<'_, str>, (&'static str, &'static str)> {
    let EnvoyResource { type_, value, blueprint, .. } = resource;
    let (tls, opaque) = (&resource.generate_from_tls_secret, &resource.generate_from_opaque_secret);
    let secret = |part, name| {
        is_dns_subdomain(name).then_some(()).ok_or((part, "is not a Secret's name. Correct it."))
    };
    if blueprint.is_some() && *type_ != Type::Secret {
        return Err((".blueprint", "is only for a secret. Remove it."));
    }
    let name = match (*type_, value, tls, opaque, &resource.generate_from_endpoint_slices) {
        (Type::Secret, None, Some(name), None, None) => {
            secret(".generateFromTlsSecret", name).map(|()| name.as_str())?
        }
        (Type::Secret, None, None, Some(source), None) => {
            secret(".generateFromOpaqueSecret.name", &source.name)
                .map(|()| source.alias.as_str())?
        }
        (Type::Secret, ..) => {
            return Err((
                "",
                "must have just one of generateFromTlsSecret and generateFromOpaqueSecret.",
            ));
        }
        (Type::Endpoint, None, None, None, Some(source))
            if selector(&source.selector).is_some() =>
        {
            &source.cluster_name
        }
        (Type::Endpoint, None, None, None, Some(_)) => {
            return Err((
                ".generateFromEndpointSlices.selector",
                "is not a valid label selector. Correct it.",
            ));
        }
        (_, Some(value), None, None, None) if value.is_object() => {
            return named(name_of(*type_, value));
        }
        (Type::Endpoint, ..) => {
            return Err(("", "must have just one of value and generateFromEndpointSlices."));
        }
        _ => return Err(("", "must have a value that is an object, and no generator.")),
    };
    named(name.into())
}

fn named(name: Cow<'_, str>) -> Result<Cow<'_, str>, (&'static str, &'static str)> {
    Some(name)
        .filter(|name| !name.is_empty())
        .ok_or(("", "has no name. Give it one; for an endpoint, a cluster name."))
}

/// A selector, if all its keys and values are valid.
pub(crate) fn selector(given: &LabelSelector) -> Option<Selector> {
    let valid = given
        .match_labels
        .iter()
        .flatten()
        .all(|(key, value)| is_label_key(key) && is_label_value(value))
        && (given.match_expressions.iter().flatten()).all(|e| {
            is_label_key(&e.key) && e.values.iter().flatten().all(|value| is_label_value(value))
        });
    Selector::try_from(given.clone()).ok().filter(|_| valid)
}
