//! Reads and makes a certificate's spec.

use orlop_api::operator::DiscoveryServiceCertificateSpec;
use serde_json::{Value, json};

pub(super) fn secret_name(spec: &DiscoveryServiceCertificateSpec) -> &str {
    spec.secret_ref.name.as_deref().unwrap_or_default()
}

pub(super) fn is_ca(spec: &DiscoveryServiceCertificateSpec) -> bool {
    spec.is_ca == Some(true)
}

pub(super) fn issuer_name(spec: &DiscoveryServiceCertificateSpec) -> Option<&str> {
    Some(spec.signer.ca_signed.as_ref()?.ca_secret_ref.name.as_deref().unwrap_or_default())
}

/// The body of a certificate that is another object's child. With no issuer it is an authority.
pub(crate) fn body(
    common_name: &str,
    secret: &str,
    valid_for: i64,
    issuer: Option<(&str, &str)>,
    server: bool,
) -> Value {
    let signer = match issuer {
        Some((namespace, name)) => {
            json!({ "caSigned": { "caSecretRef": { "name": name, "namespace": namespace } } })
        }
        None => json!({ "selfSigned": {} }),
    };
    json!({ "spec": {
        "commonName": common_name,
        "hosts": [common_name],
        "validFor": valid_for,
        "server": server,
        "isCA": issuer.is_none(),
        "signer": signer,
        "secretRef": { "name": secret },
        "certificateRenewal": { "enabled": true },
    }})
}
