//! What can be wrong with a certificate by itself.

use kube::ResourceExt;
use orlop_api::operator::DiscoveryServiceCertificate;
use orlop_reconcile::{Checks, Problem};

use super::issue;
use super::spec::{issuer_name, secret_name};
use crate::checks::LIFETIMES;

pub(crate) fn problems(object: &DiscoveryServiceCertificate) -> Vec<Problem> {
    let (spec, mut checks) = (&object.spec, Checks::default());
    checks.require(!spec.common_name.is_empty(), "spec.commonName", "is empty. Set it.");
    checks.require(
        LIFETIMES.contains(&spec.valid_for),
        "spec.validFor",
        "is not from 2 seconds to 100 years. Correct it.",
    );
    checks.name("spec.secretRef.name", secret_name(spec));
    let field = if spec.hosts.is_empty() { "spec.commonName" } else { "spec.hosts" };
    let ascii = issue::hosts(spec).iter().all(|host| host.is_ascii());
    checks.require(
        ascii,
        field,
        "is used as a host, and is not ASCII. Give spec.hosts in Punycode.",
    );
    if let (Some(name), Some(signer)) = (issuer_name(spec), &spec.signer.ca_signed) {
        let field = "spec.signer.caSigned.caSecretRef";
        checks.name(&format!("{field}.name"), name);
        checks.require(
            name != secret_name(spec),
            &format!("{field}.name"),
            "is this certificate's own Secret. Use selfSigned.",
        );
        let namespace =
            signer.ca_secret_ref.namespace.as_ref().filter(|namespace| !namespace.is_empty());
        let foreign = namespace.zip(object.namespace()).is_some_and(|(named, own)| *named != own);
        checks.require(
            !foreign,
            &format!("{field}.namespace"),
            "is another namespace. Use an issuer in this one.",
        );
    }
    checks.into_problems()
}
