//! Envoy's secrets, from Kubernetes Secrets that it could load.

use k8s_openapi::api::core::v1::Secret;
use orlop_api::marin3r::{Blueprint, EnvoyResource};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use x509_parser::prelude::{FromDer, SubjectPublicKeyInfo, X509Certificate};

/// The resource `name`, or the end of a sentence about the Secret and then the fix.
pub(super) fn secret(
    resource: &EnvoyResource,
    name: &str,
    secret: Option<&Secret>,
) -> Result<Value, String> {
    let secret = secret.ok_or("does not exist. Create it, or correct its name")?;
    let read = |key: &str| {
        let value = secret.data.as_ref().and_then(|data| data.get(key));
        value.ok_or_else(|| format!("has no key {key}. Add it"))
    };
    let opaque = resource.generate_from_opaque_secret.as_ref();
    let type_ = if opaque.is_some() { "Opaque" } else { "kubernetes.io/tls" };
    if secret.type_.as_deref() != Some(type_) {
        return Err(format!("is not of type {type_}. Create it anew with that type"));
    }
    if let Some(source) = opaque {
        let value = json!({ "secret": { "inline_bytes": read(&source.key)? } });
        return Ok(json!({ "name": name, "generic_secret": value }));
    }
    let chain = read("tls.crt")?;
    let certified = first_public_key(&chain.0)
        .ok_or("has a tls.crt that cannot be read. Put whole certificates there, in PEM")?;
    if resource.blueprint == Some(Blueprint::ValidationContext) {
        return Ok(
            json!({ "name": name, "validation_context": { "trusted_ca": { "inline_bytes": chain } } }),
        );
    }
    let key = read("tls.key")?;
    let own = public_half(&key.0).ok_or(
        "has a tls.key that cannot be read. Put an ECDSA key or an RSA key of 2048 bits or more there, in PEM and unencrypted",
    )?;
    if own != certified {
        return Err("has a tls.key that does not match the first certificate in tls.crt. Put a matching pair there".into());
    }
    let pair = json!({ "certificate_chain": { "inline_bytes": chain }, "private_key": { "inline_bytes": key } });
    Ok(json!({ "name": name, "tls_certificate": pair }))
}

/// That of the first certificate, if all can be read. TLS libraries for the web would refuse some that Envoy takes.
fn first_public_key(pem: &[u8]) -> Option<Vec<u8>> {
    let keys = CertificateDer::pem_slice_iter(pem).map(|der| {
        Some(
            X509Certificate::from_der(&der.ok()?)
                .ok()?
                .1
                .public_key()
                .subject_public_key
                .data
                .to_vec(),
        )
    });
    keys.collect::<Option<Vec<_>>>()?.into_iter().next()
}

fn public_half(pem: &[u8]) -> Option<Vec<u8>> {
    let key = PrivateKeyDer::from_pem_slice(pem).ok()?;
    let key = rustls::crypto::aws_lc_rs::sign::any_supported_type(&key).ok()?;
    Some(
        SubjectPublicKeyInfo::from_der(&key.public_key()?).ok()?.1.subject_public_key.data.to_vec(),
    )
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;

    use super::*;

    fn pair() -> (String, String) {
        let made = rcgen::generate_simple_self_signed(["example.com".into()]).unwrap();
        (made.cert.pem(), made.signing_key.serialize_pem())
    }

    fn made(resource: &Value, type_: &str, chain: &str, key: &str) -> Result<Value, String> {
        let data =
            json!({ "tls.crt": ByteString(chain.into()), "tls.key": ByteString(key.into()) });
        let stored = serde_json::from_value(json!({ "type": type_, "data": data })).unwrap();
        secret(&serde_json::from_value(resource.clone()).unwrap(), "s", Some(&stored))
    }

    #[test]
    fn only_a_pair_that_parses_and_matches_is_served() {
        let ((chain, key), (other, other_key)) = (pair(), pair());
        let tls = json!({ "type": "secret", "generateFromTlsSecret": "s" });
        let both = format!("{key}{chain}");
        for (chain, key, fault) in [
            (&*chain, &*key, None),
            (
                &format!("Bag Attributes\n{chain}{other}").replace('\n', "\r\n"),
                key.trim_end(),
                None,
            ),
            (&both, &both, None),
            ("", &key, Some("tls.crt that cannot be read")),
            (&format!("{chain}{}", &other[..200]), &key, Some("tls.crt that cannot be read")),
            (&chain, "", Some("tls.key that cannot be read")),
            (&chain, &other_key, Some("does not match")),
            (&format!("{other}{chain}"), &key, Some("does not match")),
        ] {
            match (made(&tls, "kubernetes.io/tls", chain, key), fault) {
                (Ok(made), None) => {
                    assert_eq!(
                        made["tls_certificate"]["private_key"]["inline_bytes"],
                        json!(ByteString(key.into()))
                    );
                }
                (Err(why), Some(fault)) => assert!(why.contains(fault), "{why}"),
                (made, _) => panic!("{:?} for {fault:?}", made.err()),
            }
        }
    }

    #[test]
    fn each_blueprint_takes_its_keys_from_a_secret_of_the_right_type() {
        let trust = json!({ "type": "secret", "generateFromTlsSecret": "s", "blueprint": "validationContext" });
        let opaque = json!({ "type": "secret", "generateFromOpaqueSecret": { "name": "s", "key": "tls.key", "alias": "s" } });
        let authority = pair().0;
        let context = made(&trust, "kubernetes.io/tls", &authority, "").unwrap();
        assert_eq!(
            context["validation_context"]["trusted_ca"]["inline_bytes"],
            json!(ByteString(authority.into()))
        );
        assert!(made(&trust, "kubernetes.io/tls", "garbage", "").unwrap_err().contains("tls.crt"));
        assert_eq!(
            made(&opaque, "Opaque", "", "b").unwrap()["generic_secret"]["secret"]["inline_bytes"],
            "Yg=="
        );
        assert!(
            made(&opaque, "kubernetes.io/tls", "", "b")
                .unwrap_err()
                .starts_with("is not of type Opaque")
        );
    }
}
