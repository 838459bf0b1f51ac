use k8s_openapi::api::core::v1::Secret;
use kube::{Resource, ResourceExt};
use orlop_api::operator::{DiscoveryService, DiscoveryServiceCertificate as Object};
use orlop_reconcile::{Decoded, Error, Reader, is_controlled_by};

use super::spec::{is_ca, issuer_name, secret_name};

#[derive(Clone, Default)]
pub(crate) struct Observed {
    pub(super) own: Option<Secret>,
    pub(super) issuer: Option<Secret>,
    /// A DiscoveryService that exists controls it. That is read only before a CA is made.
    pub(super) has_service: bool,
}

pub(super) async fn observe(object: &Object, read: &Reader<'_>) -> Result<Observed, Error> {
    let spec = &object.spec;
    let issuer = issuer_name(spec).unwrap_or_default();
    let (own, issuer) = tokio::try_join!(read.get(secret_name(spec)), read.get(issuer))?;
    let service = match service_name(object).filter(|_| own.is_none() && is_ca(spec)) {
        Some(name) => read.get::<Decoded<DiscoveryService>>(name).await?,
        None => None,
    };
    let has_service = service.is_some_and(|by| is_controlled_by(&object.metadata, by.meta()));
    Ok(Observed { own, issuer, has_service })
}

/// The DiscoveryService that it was made for, by its owner reference or else by its labels.
pub(super) fn service_name(object: &Object) -> Option<&str> {
    let owner = object.owner_references().iter().find(|by| by.kind == DiscoveryService::kind(&()));
    let label = |key| object.labels().get(&format!("app.kubernetes.io/{key}")).map(String::as_str);
    let labelled = label("instance").filter(|_| label("component") == Some("discovery-service"));
    owner.map(|by| by.name.as_str()).or(labelled)
}
