//! A certificate's Secret.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, Patch, PatchParams};
use kube::{Api, Client};
use orlop_reconcile::{Change, Error, MANAGER, create_params, short_hash};
use serde_json::json;

use super::issue::{CertificateRequest, Pair};

const CERTIFICATE: &str = "tls.crt";
const KEY: &str = "tls.key";
/// The issuer's certificate, by which the holder can verify its peers.
pub(crate) const TRUST: &str = "ca.crt";

pub(crate) fn value<'a>(secret: &'a Secret, key: &str) -> &'a [u8] {
    secret.data.as_ref().and_then(|data| data.get(key)).map_or(&[], |value| &value.0)
}

pub(crate) fn fingerprint(secret: &Secret) -> String {
    short_hash(value(secret, CERTIFICATE))
}

pub(super) fn pair(secret: &Secret) -> Pair {
    Pair { certificate: value(secret, CERTIFICATE).into(), key: value(secret, KEY).into() }
}

/// A write to the Secret. Keys that are not ours stay.
#[derive(Debug)]
pub(crate) struct SecretStep {
    pub(crate) change: Change,
    /// With a resource version if the Secret exists.
    pub(super) metadata: ObjectMeta,
    /// `None` to leave the certificate as it is.
    pub(super) order: Option<CertificateRequest>,
    pub(super) trust: Option<Vec<u8>>,
}

impl SecretStep {
    pub(crate) async fn apply(&self, client: &Client) -> Result<Secret, Error> {
        let mut data = BTreeMap::from([(TRUST.to_owned(), self.trust.clone().map(ByteString))]);
        if let Some(order) = self.order.clone() {
            let issued =
                tokio::task::spawn_blocking(move || order.issue(Timestamp::now().as_second()));
            let Pair { certificate, key } =
                issued.await.map_err(Error::other)?.map_err(Error::other)?;
            data.extend(
                [(CERTIFICATE, certificate), (KEY, key)]
                    .map(|(k, v)| (k.into(), Some(ByteString(v)))),
            );
        }
        let Change { action, object, .. } = &self.change;
        let api = Api::<Secret>::namespaced(
            client.clone(),
            object.namespace.as_deref().unwrap_or_default(),
        );
        let written = if let Some(version) = &self.metadata.resource_version {
            let patch = json!({ "metadata": { "resourceVersion": version }, "data": data });
            api.patch(&object.name, &PatchParams::apply(MANAGER), &Patch::Merge(patch)).await
        } else {
            let secret = Secret {
                metadata: self.metadata.clone(),
                type_: Some("kubernetes.io/tls".into()),
                data: Some(
                    data.into_iter().filter_map(|(key, value)| Some((key, value?))).collect(),
                ),
                ..Secret::default()
            };
            api.create(&create_params(), &secret).await
        };
        written.map_err(|error| Error::api(format_args!("{action} {object}"), error))
    }
}
