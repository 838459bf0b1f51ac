//! Reads certificates and keys.

use std::collections::BTreeSet;
use std::net::IpAddr;

use rcgen::{KeyPair, PublicKeyData};
use x509_parser::prelude::{FromDer, GeneralName, ParsedExtension, X509Certificate};

pub(super) const ORGANIZATION: &str = "marin3r.3scale.net";

/// The first certificate of a PEM text.
#[derive(Clone, Debug, Default)]
pub(super) struct Certificate {
    pub(super) der: Vec<u8>,
    pub(super) common_name: String,
    pub(super) hosts: BTreeSet<String>,
    pub(super) is_ca: bool,
    pub(super) is_server: bool,
    /// In seconds since the epoch.
    pub(super) not_before: i64,
    pub(super) not_after: i64,
    pub(super) key_id: Option<Vec<u8>>,
    issuer_key_id: Option<Vec<u8>>,
    public_key: Vec<u8>,
}

impl Certificate {
    pub(super) fn from_pem(text: &[u8]) -> Option<Self> {
        let der = x509_parser::pem::parse_x509_pem(&without_keys(text)).ok()?.1.contents;
        let parsed = X509Certificate::from_der(&der).ok()?.1;
        let common_name =
            parsed.subject().iter_common_name().next().and_then(|name| name.as_str().ok());
        let mut certificate = Self {
            der: der.clone(),
            common_name: common_name.unwrap_or_default().into(),
            is_ca: parsed.is_ca(),
            not_before: parsed.validity().not_before.timestamp(),
            not_after: parsed.validity().not_after.timestamp(),
            public_key: parsed.public_key().subject_public_key.data.to_vec(),
            ..Self::default()
        };
        for extension in parsed.extensions() {
            match extension.parsed_extension() {
                ParsedExtension::SubjectAlternativeName(names) => {
                    certificate.hosts.extend(names.general_names.iter().filter_map(host));
                }
                ParsedExtension::ExtendedKeyUsage(usage) => {
                    certificate.is_server = usage.server_auth
                }
                ParsedExtension::SubjectKeyIdentifier(id) => certificate.key_id = Some(id.0.into()),
                ParsedExtension::AuthorityKeyIdentifier(issuer) => {
                    certificate.issuer_key_id =
                        issuer.key_identifier.as_ref().map(|id| id.0.into());
                }
                _ => {}
            }
        }
        Some(certificate)
    }

    pub(super) fn parsed(&self) -> Option<X509Certificate<'_>> {
        Some(X509Certificate::from_der(&self.der).ok()?.1)
    }

    /// Whether it has the subject that we and marin3r give to a certificate for `common_name`.
    pub(super) fn is_issued_for(&self, common_name: &str) -> bool {
        let is_ours = |parsed: X509Certificate<'_>| {
            parsed.subject().iter_organization().any(|name| name.as_str() == Ok(ORGANIZATION))
        };
        self.common_name == common_name && self.parsed().is_some_and(is_ours)
    }

    pub(super) fn has_key(&self, key: &KeyPair) -> bool {
        self.public_key == key.der_bytes()
    }

    /// Whether a TLS library would take `issuer` for its issuer, time apart.
    pub(super) fn is_signed_by(&self, issuer: &Self) -> bool {
        let (Some(own), Some(theirs)) = (self.parsed(), issuer.parsed()) else { return false };
        own.issuer().as_raw() == theirs.subject().as_raw()
            && self.issuer_key_id.as_ref().zip(issuer.key_id.as_ref()).is_none_or(|(a, b)| a == b)
            && own.verify_signature(Some(theirs.public_key())).is_ok()
    }
}

fn host(name: &GeneralName<'_>) -> Option<String> {
    match name {
        GeneralName::DNSName(name) => Some((*name).into()),
        GeneralName::IPAddress(bytes) => {
            let v4 = <[u8; 4]>::try_from(*bytes).map(IpAddr::from);
            Some(v4.or_else(|_| <[u8; 16]>::try_from(*bytes).map(IpAddr::from)).ok()?.to_string())
        }
        _ => None,
    }
}

/// The first private key of a PEM text, in PKCS#8, PKCS#1 or SEC1.
pub(super) fn key_from_pem(text: &[u8]) -> Option<KeyPair> {
    let blocks = pem::parse_many(text).ok()?;
    let key = blocks.iter().find(|block| block.tag().ends_with("PRIVATE KEY"))?;
    KeyPair::try_from(key.contents()).ok()
}

/// Only the certificates of a PEM text, as some people keep the key in the same file.
pub(super) fn without_keys(text: &[u8]) -> Vec<u8> {
    const END: &str = "-----END CERTIFICATE-----";
    let text = String::from_utf8_lossy(text);
    let blocks = text.split_inclusive(END).filter(|block| block.ends_with(END));
    let blocks =
        blocks.filter_map(|block| block.get(block.rfind("-----BEGIN CERTIFICATE-----")?..));
    blocks.flat_map(|block| [block, "\n"]).collect::<String>().into()
}
