//! Whose a Secret is.
//!
//! A CA's Secret has no owner reference. A restore from backup gives its owner a new UID, and the
//! garbage collector would then delete the key before any controller could adopt it.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use orlop_api::operator::DiscoveryServiceCertificate as Object;
use orlop_reconcile::{Ownership, Verdict, adopt};

use super::secret::is_issued_for;
use super::spec::is_ca;

/// On a Secret: the name of its certificate. An earlier release's Secret has none.
const CERTIFICATE: &str = "orlop.dev/certificate";

pub(super) fn is_marked(secret: &Secret) -> bool {
    secret.annotations().contains_key(CERTIFICATE)
}

/// Whether the certificate may write the Secret, or else what the user can do.
pub(super) fn check(object: &Object, secret: &Secret) -> Result<(), Verdict> {
    let (name, mark) = (object.name_any(), secret.annotations().get(CERTIFICATE));
    let advice = match Ownership::of(&secret.metadata, object) {
        Ownership::Ours => return Ok(()),
        Ownership::Orphan => match mark {
            Some(mark) if *mark == name => return Ok(()),
            None if is_issued_for(secret, &object.spec.common_name) => return Ok(()),
            _ => format!(", or hand the Secret over by annotating it {CERTIFICATE}={name}"),
        },
        Ownership::Foreign => String::new(),
    };
    let message = format!(
        "The Secret {} exists and does not belong to this certificate. Change spec.secretRef.name{advice}.",
        secret.name_any()
    );
    Err(Verdict::stalled("NameConflict", message))
}

/// The metadata that a write leaves on the certificate's own Secret.
pub(super) fn claimed(object: &Object, mut secret: ObjectMeta) -> ObjectMeta {
    secret.annotations.get_or_insert_default().insert(CERTIFICATE.into(), object.name_any());
    adopt(&mut secret, object);
    if is_ca(&object.spec) {
        let mut others = secret.owner_references.take().unwrap_or_default();
        others.retain(|by| by.controller != Some(true));
        secret.owner_references = (!others.is_empty()).then_some(others);
    }
    secret
}

/// Whether the certificate's own Secret needs a write for its metadata alone.
pub(super) fn needs_adoption(object: &Object, secret: &Secret) -> bool {
    Ownership::of(&secret.metadata, object) == Ownership::Orphan
        && claimed(object, secret.metadata.clone()) != secret.metadata
}
