//! An EnvoyConfig or revision whose resources stay text.
//!
//! Decoded JSON takes twenty times the memory of its text, and a list holds many revisions.

use std::fmt;
use std::sync::Arc;

use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use orlop_api::marin3r::{EnvoyConfig, EnvoyConfigRevision as Revision};
use orlop_reconcile::{Decoded, short_hash};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};

pub(crate) const NODE_LABEL: &str = "marin3r.3scale.net/node-id";

/// The resources of a spec, as JSON.
#[derive(Default)]
pub(crate) struct Text {
    pub(crate) resources: Option<String>,
    pub(crate) envoy_resources: Option<String>,
    pub(super) serialization: Option<String>,
    /// Equal for an EnvoyConfig and the revision that is made from its `resources`.
    pub(super) hash: String,
}

#[derive(Clone)]
pub(crate) struct Stored<K> {
    /// Without `spec.resources` and `spec.envoyResources`.
    pub(crate) brief: Decoded<K>,
    pub(crate) text: Arc<Text>,
}

/// A kind whose objects each belong to a node ID.
pub(crate) trait OfNode: Sized {
    fn node(object: &Decoded<Self>) -> &str;
}

impl OfNode for EnvoyConfig {
    fn node(config: &Decoded<Self>) -> &str {
        config
            .0
            .as_ref()
            .map_or_else(|bad| bad.text_at("/spec/nodeID"), |config| &config.spec.node_id)
    }
}

impl OfNode for Revision {
    fn node(revision: &Decoded<Self>) -> &str {
        revision.labels().get(NODE_LABEL).map_or("", String::as_str)
    }
}

pub(crate) fn node_of<K: OfNode>(object: &Stored<K>) -> &str {
    K::node(&object.brief)
}

impl<'de, K: DeserializeOwned> Deserialize<'de> for Stored<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Map<String, Value>,
            spec: Option<Spec>,
            status: Option<Value>,
        }
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Spec {
            resources: Option<Json>,
            envoy_resources: Option<Json>,
            #[serde(flatten)]
            rest: Map<String, Value>,
        }
        let Object { mut metadata, spec, status } = Object::deserialize(deserializer)?;
        metadata.remove("managedFields");
        let Spec { resources, envoy_resources, rest } = spec.unwrap_or_default();
        let [resources, envoy_resources] = [resources, envoy_resources].map(|json| Some(json?.0));
        let serialization = rest.get("serialization").and_then(Value::as_str).map(String::from);
        let hash = match (&envoy_resources, &resources) {
            (Some(lists), _) => format!("{}-{serialization:?}", short_hash(lists)),
            (None, list) => short_hash(list.as_deref().unwrap_or_default()),
        };
        let brief = json!({ "metadata": metadata, "spec": rest, "status": status });
        Ok(Self {
            brief: Decoded::deserialize(brief).map_err(D::Error::custom)?,
            text: Arc::new(Text { resources, envoy_resources, serialization, hash }),
        })
    }
}

/// Any value, copied as it is read.
struct Json(String);

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let copy = serde_json::to_string(&serde_transcode::Transcoder::new(deserializer));
        let mut text = copy.map_err(D::Error::custom)?;
        text.shrink_to_fit();
        Ok(Self(text))
    }
}

impl<K: Resource> Resource for Stored<K> {
    orlop_reconcile::same_kind_as!(K);

    fn meta(&self) -> &ObjectMeta {
        self.brief.meta()
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.brief.meta_mut()
    }
}

/// Whether it is the same write.
impl<K: Resource> PartialEq for Stored<K> {
    fn eq(&self, other: &Self) -> bool {
        (self.uid(), self.resource_version()) == (other.uid(), other.resource_version())
    }
}

// The resources stay out of logs: they may hold a password.
impl<K: fmt::Debug> fmt::Debug for Stored<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.brief.fmt(f)
    }
}
