use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, Resource, ResourceExt};
use orlop_api::marin3r::EnvoyConfig;
use orlop_reconcile::{
    Backoff, Context, Controller, Decoded, Error, Identity, Next, Permission, Plan, Queue,
    QueueSettings, Update, Watch, async_trait, is_paused, lock,
};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use crate::ads::{self, Hub, Metrics, Tls};
use crate::revisions::{self, KnownRevision, Nodes, Source};
use crate::{NAME, TlsError};

/// How long one node that cannot be served may keep the server from all the others.
const FIRST_PASS_LIMIT: Duration = Duration::from_secs(120);

/// The xDS server of one namespace, with the controller of its EnvoyConfigs.
///
/// It takes no Lease. Its writes are conditional, so two may overlap during a rollout.
pub struct DiscoveryServer {
    namespace: String,
    listener: TcpListener,
    tls: Tls,
    hub: Arc<Hub>,
}

impl DiscoveryServer {
    /// `server` is a folder with `tls.crt` and `tls.key`; `authority` one with the `tls.crt` that
    /// signs the clients. Both are read again for each connection.
    pub fn new(
        namespace: &str,
        listener: TcpListener,
        server: &Path,
        authority: &Path,
    ) -> Result<Self, TlsError> {
        Ok(Self {
            namespace: namespace.into(),
            listener,
            tls: Tls::load(server, authority)?,
            hub: Arc::default(),
        })
    }
}

#[async_trait]
impl Controller for DiscoveryServer {
    fn name(&self) -> &'static str {
        NAME
    }

    fn crds(&self) -> Vec<CustomResourceDefinition> {
        orlop_api::marin3r::crds()
    }

    fn rbac(&self) -> Vec<Permission> {
        let read = ["get", "list", "watch"];
        let all = [
            Permission::new("", &["secrets"], &read),
            Permission::new("discovery.k8s.io", &["endpointslices"], &read),
            Permission::new("marin3r.3scale.net", &["*"], &["*"]),
            orlop_reconcile::Events::permission(),
        ];
        all.map(|permission| permission.in_namespace(&self.namespace)).into()
    }

    fn register_metrics(&self, registry: &mut Registry) {
        registry.register_collector(Box::new(Metrics(self.hub.clone())));
    }

    async fn run(&self, context: Context) -> Result<(), Error> {
        let (client, namespace) = (|| context.client.clone(), &self.namespace);
        let mut settings = QueueSettings::default();
        // Endpoints go stale while a node waits.
        settings.backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(10));
        let queue = Queue::new(&context, NAME, settings);

        let configs = Watch::new(
            &context,
            Api::namespaced(client(), namespace),
            |config: Decoded<EnvoyConfig>| {
                let meta = config.meta();
                (
                    revisions::node_of(&config).to_owned(),
                    (config.uid(), meta.generation, is_paused(meta), config.0.is_ok()),
                )
            },
        );
        let revisions =
            Watch::new(&context, Api::namespaced(client(), namespace), KnownRevision::of);
        let secrets =
            Watch::new(&context, Api::<Identity<Secret>>::namespaced(client(), namespace), drop);
        let slices = Watch::new(
            &context,
            Api::<Identity<EndpointSlice>>::namespaced(client(), namespace),
            drop,
        );
        let (history, edited) = (&revisions.cache(), &Mutex::new(BTreeSet::new()));
        let (known, nodes) = (configs.cache(), Nodes::new(&context, namespace, &self.hub));

        // Ready means that each node there was at the start is served.
        let unserved = Mutex::new((BTreeSet::new(), Some(context.readiness.hold())));
        let on_config = |update: Update<'_, (String, _)>| {
            let mut unserved = lock(&unserved);
            match update {
                Update::Changed { old, new, .. } => {
                    lock(edited).extend(old.and(new).map(|(node, _)| node.clone()));
                    old.into_iter().chain(new).for_each(|(node, _)| queue.trigger(node.clone()));
                    if unserved.1.is_some() {
                        unserved.0.extend(new.map(|(node, _)| node.clone()));
                    }
                }
                _ if unserved.0.is_empty() => unserved.1 = None,
                _ => {}
            }
        };
        let on_revision = |update: Update<'_, KnownRevision>| {
            if let Update::Changed { old, new, .. } = update {
                old.into_iter().chain(new).for_each(|known| queue.trigger(known.node.clone()));
            }
        };
        let on_source = |changed: Option<Source>| {
            let readers = nodes
                .sources
                .readers_of_any(|source| changed.as_ref().is_none_or(|changed| changed == source));
            readers.into_iter().for_each(|node| queue.trigger(node));
        };
        let on_secret = |update: Update<'_, ()>| match update {
            Update::Changed { key, .. } => {
                on_source(key.split_once('/').map(|(_, name)| Source::Secret(name.into())))
            }
            _ => on_source(None),
        };
        let (known, nodes, unserved) = (&known, &nodes, &unserved);
        let reconcile = |node: String, pass| async move {
            let of_node = |(key, (id, _)): (&String, &(String, _))| {
                Some(key.split_once('/').filter(|_| *id == node)?.1.to_owned())
            };
            let Some(names) = known.read(|all| all.iter().filter_map(of_node).collect()) else {
                // The API server is away. What is served stays as it is.
                return Ok(Next::After(Duration::from_secs(1)));
            };
            let before_edit = lock(edited).take(&node).and_then(|node| {
                history.read(|all| all.values().filter(|r| r.node == node).cloned().collect())
            });
            let outcome = nodes.reconcile(&node, names, before_edit, &pass).await;
            let mut unserved = lock(unserved);
            let served = outcome.is_ok() || self.hub.snapshot(&node).is_some();
            if served && unserved.0.remove(&node) && unserved.0.is_empty() {
                unserved.1 = None;
            }
            outcome
        };
        let changed_nodes = async {
            loop {
                self.hub.changed_nodes().await.into_iter().for_each(|node| queue.trigger(node));
            }
        };
        let patience = async {
            known.settled().await;
            tokio::time::sleep(FIRST_PASS_LIMIT).await;
            lock(unserved).1 = None;
        };
        let serving = async {
            tokio::join!(ads::serve(&self.listener, &self.tls, &self.hub), changed_nodes, patience)
        };
        tokio::join!(
            configs.run(on_config),
            revisions.run(on_revision),
            secrets.trigger_only().run(on_secret),
            slices.trigger_only().run(|_| on_source(Some(Source::EndpointSlices))),
            queue.run(reconcile),
            context.stop.run_until_cancelled(serving),
        );
        Ok(())
    }

    /// What it serves depends on what its clients say, so there is nothing to foresee.
    async fn plan(&self, _: Context) -> Result<Plan, Error> {
        Ok(Plan::default())
    }
}
