//! The Secret that says which kind of class is active.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::ObjectMeta;
use kube::{Api, Client, Resource};
use orlop_reconcile::{ObjectId, Warning};
use serde::Deserialize;
use serde_json::Value;

use crate::usage::is_class_kind;

pub(crate) const NAMESPACE: &str = "kube-system";
pub(crate) const SECRET: &str = "d8-node-manager-cloud-provider";

/// The Secret's two keys that we use. The others hold cloud credentials, and are never decoded.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = Secret)]
pub(crate) struct ProviderSecret {
    #[serde(deserialize_with = "without_annotations")]
    metadata: ObjectMeta,
    data: Option<Keys>,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct Keys {
    #[serde(rename = "instanceClassKind")]
    kind: Option<ByteString>,
    #[serde(rename = "instanceClassAPIVersion")]
    version: Option<ByteString>,
}

/// `kubectl apply` leaves a copy of every key in an annotation.
fn without_annotations<'de, D: serde::Deserializer<'de>>(from: D) -> Result<ObjectMeta, D::Error> {
    Ok(ObjectMeta { annotations: None, ..ObjectMeta::deserialize(from)? })
}

pub(crate) fn api(client: &Client) -> Api<ProviderSecret> {
    Api::namespaced(client.clone(), NAMESPACE)
}

/// What the Secret says. The default is what a missing one means.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Provider {
    pub(crate) kind: Option<String>,
    pub(crate) pinned_version: Option<String>,
    pub(crate) malformed: bool,
    pub(crate) secret: Option<ObjectId>,
}

impl From<ProviderSecret> for Provider {
    fn from(secret: ProviderSecret) -> Self {
        let id = ObjectId::of(&secret);
        let keys = secret.data.unwrap_or_default();
        let kind = keys.kind.as_ref().and_then(text);
        let malformed = kind.as_ref().is_some_and(|kind| !is_class_kind(kind));
        let pinned_version = keys.version.as_ref().and_then(text);
        Self { kind: kind.filter(|_| !malformed), pinned_version, malformed, secret: Some(id) }
    }
}

impl Provider {
    pub(crate) fn warning(&self, is_served: bool) -> Option<Warning> {
        let (reason, note) = if self.malformed {
            let note = "data.instanceClassKind is no kind of instance class, so none is active. Set \
                        it to a kind such as AWSInstanceClass.";
            ("InvalidClassKind", note.into())
        } else {
            let kind = self.kind.as_ref().filter(|_| !is_served)?;
            ("ClassKindNotServed", format!("data.instanceClassKind is {kind}. Install its CRD."))
        };
        Some(Warning::new(self.secret.clone()?, reason, note))
    }
}

/// A value is bare text or a JSON string. Anything blank, and a JSON list or object, is absent.
fn text(value: &ByteString) -> Option<String> {
    let text = match serde_json::from_slice(&value.0) {
        Ok(Value::String(text)) => text,
        Ok(Value::Array(_) | Value::Object(_) | Value::Null) => return None,
        _ => String::from_utf8_lossy(&value.0).into(),
    };
    Some(text.trim().to_owned()).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn secret(kind: &str) -> ProviderSecret {
        let data = json!({ "instanceClassKind": ByteString(kind.into()), "aws": "hunter2!" });
        let metadata = json!({ "annotations": { "last-applied": "hunter2" } });
        serde_json::from_value(json!({ "metadata": metadata, "data": data })).unwrap()
    }

    #[test]
    fn the_kind_is_bare_or_quoted_and_anything_else_is_none() {
        for (value, active, warns) in [
            ("AWSInstanceClass", true, false),
            (" \"AWSInstanceClass \"\n", true, false),
            (" \n", false, false),
            ("[\"AWSInstanceClass\"]", false, false),
            ("{}", false, false),
            ("awsInstanceClass", false, true),
            ("InstanceClass", false, true),
            ("A/../BInstanceClass", false, true),
            ("NodeGroup", false, true),
        ] {
            let provider = Provider::from(secret(value));
            assert_eq!(provider.kind.as_deref(), active.then_some("AWSInstanceClass"), "{value}");
            assert_eq!(provider.malformed, warns, "{value}");
        }
    }

    #[test]
    fn the_other_keys_are_not_decoded_or_kept() {
        assert!(!format!("{:?}", secret("AWSInstanceClass")).contains("hunter2"));
    }
}
