//! Makes keys and certificates. An RSA key can take a second, so this runs off the async threads.

use std::collections::BTreeSet;
use std::net::IpAddr;

use orlop_api::operator::DiscoveryServiceCertificateSpec;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, DnValue,
    ExtendedKeyUsagePurpose, IsCa, Issuer, KeyIdMethod, KeyPair, KeyUsagePurpose, RsaKeySize,
    SerialNumber,
};
use time::OffsetDateTime;
use x509_parser::der_parser::asn1_rs::Tag;

use super::der;
use super::x509::{Certificate, ORGANIZATION, key_from_pem};

/// A certificate and its key, in PEM.
#[derive(Clone, Default)]
pub(super) struct Pair {
    pub(super) certificate: Vec<u8>,
    pub(super) key: Vec<u8>,
}

impl std::fmt::Debug for Pair {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pair").finish_non_exhaustive()
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum IssueError {
    #[error("cannot issue the certificate: {0}")]
    Rcgen(#[from] rcgen::Error),
    #[error("cannot issue the certificate: its dates are out of range")]
    Dates(#[from] time::error::ComponentRange),
    #[error("cannot sign with the issuer: its key or certificate is unusable")]
    Issuer,
    #[error("cannot issue the certificate: the system gives no random numbers")]
    Randomness,
}

/// What to issue.
#[derive(Clone, Debug)]
pub(super) struct CertificateRequest {
    pub(super) spec: DiscoveryServiceCertificateSpec,
    pub(super) issuer: Option<Pair>,
    /// What the Secret holds now.
    pub(super) previous: Pair,
}

/// The hosts as a certificate would give them back.
pub(super) fn hosts(spec: &DiscoveryServiceCertificateSpec) -> BTreeSet<String> {
    let given =
        if spec.hosts.is_empty() { std::slice::from_ref(&spec.common_name) } else { &spec.hosts };
    given
        .iter()
        .map(|host| host.parse::<IpAddr>().map_or_else(|_| host.clone(), |ip| ip.to_string()))
        .collect()
}

impl CertificateRequest {
    pub(super) fn issue(&self, now: i64) -> Result<Pair, IssueError> {
        let spec = &self.spec;
        let (is_ca, server) = (spec.is_ca == Some(true), spec.server == Some(true));
        // An authority keeps its key, subject and key ID, so that all it has signed stays valid.
        let kept_key = key_from_pem(&self.previous.key).filter(|_| is_ca);
        let kept = Certificate::from_pem(&self.previous.certificate).filter(|old| {
            old.common_name == spec.common_name
                && kept_key.as_ref().is_some_and(|key| old.has_key(key))
        });
        let kept_text = kept_key.as_ref().map(|_| self.previous.key.clone());
        let key = match kept_key {
            Some(key) => key,
            // Old clients know only RSA.
            None if server => {
                KeyPair::generate_rsa_for(&rcgen::PKCS_RSA_SHA256, RsaKeySize::_2048)?
            }
            None => KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?,
        };

        let mut params = CertificateParams::new(Vec::from_iter(hosts(spec)))?;
        params.distinguished_name =
            kept.as_ref().and_then(subject_of).unwrap_or_else(|| subject(&spec.common_name));
        if let Some(id) = kept.and_then(|kept| kept.key_id) {
            params.key_identifier_method = KeyIdMethod::PreSpecified(id);
        }
        params.serial_number = Some(serial_number()?);
        params.is_ca =
            if is_ca { IsCa::Ca(BasicConstraints::Unconstrained) } else { IsCa::ExplicitNoCa };
        params.key_usages = match (is_ca, server) {
            (true, _) => vec![KeyUsagePurpose::KeyCertSign],
            (false, true) => {
                vec![KeyUsagePurpose::DigitalSignature, KeyUsagePurpose::KeyEncipherment]
            }
            (false, false) => vec![KeyUsagePurpose::DigitalSignature],
        };
        params.extended_key_usages.extend(server.then_some(ExtendedKeyUsagePurpose::ServerAuth));
        // Clocks differ a little.
        let not_before = now - (spec.valid_for / 10).min(60);
        params.not_before = OffsetDateTime::from_unix_timestamp(not_before)?;
        params.not_after = OffsetDateTime::from_unix_timestamp(not_before + spec.valid_for)?;

        let certificate = match &self.issuer {
            None => params.self_signed(&key)?.pem(),
            Some(issuer) => sign(params, &key, issuer)?,
        };
        let key = kept_text.unwrap_or_else(|| key.serialize_pem().into());
        Ok(Pair { certificate: certificate.into(), key })
    }
}

fn sign(mut params: CertificateParams, key: &KeyPair, issuer: &Pair) -> Result<String, IssueError> {
    let authority = Certificate::from_pem(&issuer.certificate).ok_or(IssueError::Issuer)?;
    let signing_key = key_from_pem(&issuer.key).ok_or(IssueError::Issuer)?;
    params.not_after =
        params.not_after.min(OffsetDateTime::from_unix_timestamp(authority.not_after)?);
    params.use_authority_key_identifier_extension = authority.key_id.is_some();
    let mut signer = CertificateParams::default();
    if let Some(id) = &authority.key_id {
        signer.key_identifier_method = KeyIdMethod::PreSpecified(id.clone());
    }
    let draft = params.signed_by(key, &Issuer::new(signer, &signing_key))?;
    let name = authority.parsed().map(|parsed| parsed.subject().as_raw().to_vec());
    let pem = name.and_then(|name| der::with_issuer(draft.der(), &name, &signing_key));
    let pem = pem.ok_or(IssueError::Issuer)?;
    // Stored, one that does not verify would be reissued without end.
    let verifies =
        Certificate::from_pem(pem.as_bytes()).is_some_and(|new| new.is_signed_by(&authority));
    if verifies { Ok(pem) } else { Err(IssueError::Issuer) }
}

fn serial_number() -> Result<SerialNumber, IssueError> {
    let mut random = [0; 16];
    aws_lc_rs::rand::fill(&mut random).map_err(|_| IssueError::Randomness)?;
    Ok(SerialNumber::from_slice(&random))
}

fn subject(common_name: &str) -> DistinguishedName {
    let mut name = DistinguishedName::new();
    name.push(DnType::OrganizationName, text(ORGANIZATION, true));
    name.push(DnType::CommonName, text(common_name, true));
    name
}

fn subject_of(certificate: &Certificate) -> Option<DistinguishedName> {
    let mut name = DistinguishedName::new();
    for attribute in certificate.parsed()?.subject().iter_attributes() {
        let oid: Vec<_> = attribute.attr_type().iter()?.collect();
        let printable = attribute.attr_value().tag() == Tag::PrintableString;
        name.push(DnType::from_oid(&oid), text(attribute.as_str().ok()?, printable));
    }
    Some(name)
}

/// Go writes a PrintableString where it can, and names are compared byte for byte.
fn text(value: &str, prefer_printable: bool) -> DnValue {
    let printable = value.try_into().ok().filter(|_| prefer_printable);
    printable.map_or_else(|| DnValue::Utf8String(value.into()), DnValue::PrintableString)
}
