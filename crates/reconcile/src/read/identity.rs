use std::marker::PhantomData;

use kube::Resource;
use kube::api::ObjectMeta;
use serde::{Deserialize, Deserializer};

/// An object's name, namespace, UID, generation and resource version, and nothing else.
///
/// Watch `Api<Identity<K>>` only to learn that something changed. Metadata alone is not small:
/// managed fields and `kubectl`'s annotation each mirror the whole object.
#[derive(Clone, Debug)]
pub struct Identity<K>(ObjectMeta, PhantomData<fn() -> K>);

impl<'de, K> Deserialize<'de> for Identity<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Object {
            metadata: Fields,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Fields {
            name: Option<String>,
            namespace: Option<String>,
            uid: Option<String>,
            generation: Option<i64>,
            resource_version: Option<String>,
        }
        let Fields { name, namespace, uid, generation, resource_version } =
            Object::deserialize(deserializer)?.metadata;
        let metadata =
            ObjectMeta { name, namespace, uid, generation, resource_version, ..Default::default() };
        Ok(Self(metadata, PhantomData))
    }
}

impl<K: Resource> Resource for Identity<K> {
    crate::same_kind_as!(K);

    fn metadata_api() -> bool {
        true
    }

    fn meta(&self) -> &ObjectMeta {
        &self.0
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.0
    }
}
