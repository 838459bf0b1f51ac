//! DiscoveryServiceCertificate: keeps a valid certificate in a Secret.

mod der;
mod issue;
mod plan;
mod secret;
#[cfg(test)]
mod tests;
mod x509;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;
use orlop_api::operator::{DiscoveryServiceCertificate, DiscoveryServiceCertificateSpec};
use orlop_reconcile::{Error, Problem};
use serde_json::{Value, json};

pub(crate) use secret::{SecretStep, TRUST, fingerprint, value};

use crate::Settings;
use crate::decision::{Decision, Reconciled};
use crate::reader::Reader;
use crate::recent::Recent;
use crate::validate::{Checks, LIFETIMES};

pub(crate) struct Seen {
    own: Option<Secret>,
    issuer: Option<Secret>,
}

fn secret_name(spec: &DiscoveryServiceCertificateSpec) -> &str {
    spec.secret_ref.name.as_deref().unwrap_or_default()
}

fn issuer_name(spec: &DiscoveryServiceCertificateSpec) -> Option<&str> {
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

impl Reconciled for DiscoveryServiceCertificate {
    type Seen = Seen;

    const PRUNABLE: &[&str] = &["observedGeneration"];

    fn problems(&self) -> Vec<Problem> {
        let (spec, mut checks) = (&self.spec, Checks::default());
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
            let foreign = namespace.zip(self.namespace()).is_some_and(|(named, own)| *named != own);
            checks.require(
                !foreign,
                &format!("{field}.namespace"),
                "is another namespace. Use an issuer in this one.",
            );
        }
        checks.0
    }

    async fn observe(&self, reader: &Reader<'_>, _: &Settings) -> Result<Seen, Error> {
        let issuer = issuer_name(&self.spec).unwrap_or_default();
        let (own, issuer) =
            tokio::try_join!(reader.secret(secret_name(&self.spec)), reader.secret(issuer))?;
        Ok(Seen { own, issuer })
    }

    async fn presume(&self, reader: &Reader<'_>, recent: &Recent) -> Result<Option<Seen>, Error> {
        reader.follow::<Secret>(secret_name(&self.spec));
        // One that is not renewed would keep the signature of an issuer that has since been replaced.
        let renews = self.spec.certificate_renewal.as_ref().is_none_or(|renewal| renewal.enabled);
        let Some(name) = issuer_name(&self.spec).filter(|_| renews) else { return Ok(None) };
        let issuer = recent.shared::<Secret, _>(reader, name, reader.secret(name)).await?;
        Ok(issuer.map(|issuer| Seen { own: None, issuer }))
    }

    fn absorb(seen: &mut Seen, written: Secret) {
        seen.own = Some(written);
    }

    fn decide(&self, seen: &Seen, _: &Settings, now: Timestamp) -> Decision<Self> {
        plan::decide(self, seen, now)
    }

    fn report_fields(&mut self) -> (&mut Option<Vec<Condition>>, &mut Option<i64>) {
        let status = self.status.get_or_insert_default();
        (&mut status.conditions, &mut status.observed_generation)
    }
}
