use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use k8s_openapi::NamespaceResourceScope;
use kube::api::ApiResource;
use kube::core::DynamicResourceScope;
use kube::{Api, Client, Resource};
use tokio_util::sync::CancellationToken;

use crate::Metrics;

/// What a controller is given to run.
#[derive(Clone)]
#[non_exhaustive]
pub struct Context {
    /// Reaches the cluster.
    pub client: Client,
    /// Once cancelled, the controller takes no new work, finishes its writes and returns.
    pub stop: CancellationToken,
    /// Where passes are counted.
    pub metrics: Metrics,
    /// Where watches say whether they have synced.
    pub readiness: Readiness,
    /// Our own namespace.
    pub namespace: String,
    /// Where to reconcile objects of namespaced kinds. Empty means everywhere.
    pub watch_namespaces: Vec<String>,
    /// Names this replica in Events.
    pub instance: String,
}

impl Context {
    /// A context for all namespaces, whose metrics go nowhere until they are registered.
    pub fn new(client: Client, stop: CancellationToken) -> Self {
        Self {
            namespace: client.default_namespace().into(),
            client,
            stop,
            metrics: Metrics::default(),
            readiness: Readiness::default(),
            watch_namespaces: Vec::new(),
            instance: crate::MANAGER.into(),
        }
    }

    /// The collections of a namespaced kind that we are to reconcile.
    pub fn apis<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(
        &self,
    ) -> Vec<Api<K>> {
        self.in_each_namespace(Api::all, Api::namespaced)
    }

    /// The same for a kind that is chosen at run time.
    pub fn dynamic_apis<K>(&self, kind: &ApiResource) -> Vec<Api<K>>
    where
        K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>,
    {
        self.in_each_namespace(
            |client| Api::all_with(client, kind),
            |client, namespace| Api::namespaced_with(client, namespace, kind),
        )
    }

    fn in_each_namespace<T>(
        &self,
        all: impl Fn(Client) -> T,
        one: impl Fn(Client, &str) -> T,
    ) -> Vec<T> {
        let namespaces: BTreeSet<_> = self.watch_namespaces.iter().collect();
        if namespaces.is_empty() {
            return vec![all(self.client.clone())];
        }
        namespaces.into_iter().map(|namespace| one(self.client.clone(), namespace)).collect()
    }
}

/// Whether everything that a replica waits for has happened.
#[derive(Clone, Debug, Default)]
pub struct Readiness(Arc<AtomicUsize>);

impl Readiness {
    /// True while nothing holds it back.
    pub fn is_ready(&self) -> bool {
        self.0.load(Ordering::SeqCst) == 0
    }

    /// Holds readiness back until the result is dropped.
    pub fn hold(&self) -> Unready {
        self.0.fetch_add(1, Ordering::SeqCst);
        Unready(self.clone())
    }
}

/// One reason for not being ready yet.
#[derive(Debug)]
#[must_use]
pub struct Unready(Readiness);

impl Drop for Unready {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Ordering::SeqCst);
    }
}
