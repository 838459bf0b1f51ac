use k8s_openapi::api::core::v1::Secret;
use orlop_api::operator::DiscoveryServiceCertificateSpec as Spec;
use orlop_reconcile::{Error, Reader};

use super::spec::{issuer_name, secret_name};

pub(crate) struct Observed {
    pub(super) own: Option<Secret>,
    pub(super) issuer: Option<Secret>,
}

pub(super) async fn observe(spec: &Spec, read: &Reader<'_>) -> Result<Observed, Error> {
    let issuer = issuer_name(spec).unwrap_or_default();
    let (own, issuer) = tokio::try_join!(read.get(secret_name(spec)), read.get(issuer))?;
    Ok(Observed { own, issuer })
}
