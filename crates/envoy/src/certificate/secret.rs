//! A certificate's Secret.

use k8s_openapi::api::core::v1::Secret;
use orlop_reconcile::short_hash;

use super::issue::Pair;
use super::x509::Certificate;

pub(super) const CERTIFICATE: &str = "tls.crt";
pub(super) const KEY: &str = "tls.key";
/// The issuer's certificate, by which the holder can verify its peers.
pub(crate) const TRUST: &str = "ca.crt";

pub(crate) fn value<'a>(secret: &'a Secret, key: &str) -> &'a [u8] {
    secret.data.as_ref().and_then(|data| data.get(key)).map_or(&[], |value| &value.0)
}

pub(crate) fn fingerprint(secret: &Secret) -> String {
    short_hash(value(secret, CERTIFICATE))
}

/// Whether we or marin3r issued what it holds, for `common_name`.
pub(crate) fn is_issued_for(secret: &Secret, common_name: &str) -> bool {
    Certificate::from_pem(value(secret, CERTIFICATE)).is_some_and(|c| c.is_issued_for(common_name))
}

pub(super) fn pair(secret: &Secret) -> Pair {
    Pair { certificate: value(secret, CERTIFICATE).into(), key: value(secret, KEY).into() }
}
