//! Live reads in one namespace, each of which subscribes the pass to what it read.

use std::fmt::Debug;

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ApiResource, DynamicObject, ListParams};
use kube::{Api, Client, Resource};
use orlop_reconcile::{Decoded, Error, ErrorKind};
use serde::de::DeserializeOwned;

/// A namespaced kind that is known at compile time.
pub(crate) trait Namespaced:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
}

impl<K> Namespaced for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

/// One object, or with an empty name all of its kind in the namespace.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct ObjectKey {
    pub(crate) kind: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl ObjectKey {
    pub(crate) fn of<K: Namespaced>(namespace: &str, name: &str) -> Self {
        Self { kind: K::kind(&()).into(), namespace: namespace.into(), name: name.into() }
    }
}

impl std::fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}/{}", self.kind, self.namespace, self.name)
    }
}

pub(crate) struct Reader<'a> {
    pub(crate) client: &'a Client,
    pub(crate) namespace: &'a str,
    pub(crate) note: &'a (dyn Fn(ObjectKey) + Sync),
}

impl Reader<'_> {
    /// Subscribes the pass to an object, without reading it.
    pub(crate) fn follow<K: Namespaced>(&self, name: &str) -> ObjectKey {
        let address = ObjectKey::of::<K>(self.namespace, name);
        (self.note)(address.clone());
        address
    }

    pub(crate) async fn get<K: Namespaced>(&self, name: &str) -> Result<Option<Decoded<K>>, Error> {
        self.read::<K, _>(Api::namespaced(self.client.clone(), self.namespace), name).await
    }

    pub(crate) async fn secret(&self, name: &str) -> Result<Option<Secret>, Error> {
        self.read::<Secret, _>(Api::namespaced(self.client.clone(), self.namespace), name).await
    }

    /// A child, whole and with its managed fields.
    pub(crate) async fn child<K: Namespaced>(
        &self,
        name: &str,
    ) -> Result<Option<DynamicObject>, Error> {
        self.read::<K, _>(self.dynamic::<K>(), name).await
    }

    /// The children of a kind that have these labels.
    pub(crate) async fn children<K: Namespaced>(
        &self,
        selector: &str,
    ) -> Result<Vec<DynamicObject>, Error> {
        let all = self.follow::<K>("");
        let listed = self.dynamic::<K>().list(&ListParams::default().labels(selector)).await;
        Ok(listed.map_err(|error| Error::api(format_args!("list {all}"), error))?.items)
    }

    /// All objects of a kind. One that is not installed has none.
    pub(crate) async fn all<K: Namespaced>(&self) -> Result<Vec<Decoded<K>>, Error> {
        self.follow::<K>("");
        match orlop_reconcile::list(&Api::namespaced(self.client.clone(), self.namespace)).await {
            Err(error) if error.kind() == ErrorKind::MissingCrd => Ok(Vec::new()),
            listed => listed,
        }
    }

    fn dynamic<K: Namespaced>(&self) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), self.namespace, &ApiResource::erase::<K>(&()))
    }

    async fn read<K: Namespaced, T>(&self, api: Api<T>, name: &str) -> Result<Option<T>, Error>
    where
        T: Clone + Debug + DeserializeOwned,
    {
        // Names come from users, and go into a URL.
        if !orlop_reconcile::is_dns_subdomain(name) {
            return Ok(None);
        }
        let address = self.follow::<K>(name);
        // A pass joins many reads, and unboxed they would overflow the stack.
        Box::pin(api.get_opt(name))
            .await
            .map_err(|error| Error::api(format_args!("read {address}"), error))
    }
}
