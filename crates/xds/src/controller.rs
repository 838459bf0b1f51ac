use std::convert::identity;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, Resource};
use orlop_api::marin3r::{self, EnvoyConfig, EnvoyConfigRevision};
use orlop_reconcile::{
    Backoff, Context, Controller, EditSummary, Error, Identity, Loop, Namespaced, Permission, Plan,
    QueueSettings, Truth, Update, Watch, async_trait, find_condition, lock,
};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use crate::ads::{self, Hub, Metrics, Tls};
use crate::revisions::{Inputs, RevisionReconciler, is_tainted};
use crate::sources::Slice;
use crate::startup::Startup;
use crate::store::{Objects, OfNode, Stored, node_of};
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

    fn passes<'a>(
        &self,
        context: &'a Context,
        startup: Startup,
    ) -> (Loop<'a>, Arc<RevisionReconciler>) {
        let mut queue = QueueSettings::default();
        // Endpoints go stale while a node waits.
        queue.backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(10));
        // A few large EnvoyConfigs that wait to be encoded must leave room for the rest.
        queue.workers = 16;
        let reconciler =
            Arc::new(RevisionReconciler::new(&self.namespace, self.hub.clone(), startup));
        (Loop::new(context, NAME, queue).with(reconciler.clone()), reconciler)
    }

    fn watch<K: Namespaced, T: PartialEq>(
        &self,
        context: &Context,
        summarize: fn(K) -> T,
    ) -> Watch<K, T> {
        Watch::new(context, Api::namespaced(context.client.clone(), &self.namespace), summarize)
    }
}

#[async_trait]
impl Controller for DiscoveryServer {
    fn name(&self) -> &'static str {
        NAME
    }

    fn crds(&self) -> Vec<CustomResourceDefinition> {
        marin3r::crds()
    }

    fn rbac(&self) -> Vec<Permission> {
        let rules = marin3r::server_rules().into_iter();
        rules.map(|rule| Permission::from(rule).in_namespace(&self.namespace)).collect()
    }

    fn register_metrics(&self, registry: &mut Registry) {
        registry.register_collector(Box::new(Metrics(self.hub.clone())));
    }

    fn needs_lease(&self) -> bool {
        false
    }

    async fn serve(&self, context: Context) -> Result<(), Error> {
        context.stop.run_until_cancelled(ads::serve(&self.listener, &self.tls, &self.hub)).await;
        Ok(())
    }

    /// It also serves, for an embedder that calls only this. Two calls of `serve` share the port.
    async fn run(&self, context: Context) -> Result<(), Error> {
        let (passes, reconciler) =
            self.passes(&context, Startup::holding(context.readiness.hold()));
        let Inputs { configs, revisions, sources, startup, .. } = &reconciler.inputs;
        let trigger =
            |nodes: Vec<String>| nodes.iter().for_each(|node| passes.trigger(reconciler.key(node)));
        let config_watch = self.watch(&context, identity::<Stored<EnvoyConfig>>);
        let revision_watch = self.watch(&context, identity::<Stored<EnvoyConfigRevision>>);
        let secret_watch = self.watch(&context, drop::<Identity<Secret>>).trigger_only();
        let slice_watch = self.watch(&context, |slice: EndpointSlice| Arc::new(Slice::from(slice)));
        let known = config_watch.cache();

        let on_config = |update: Update<'_, Stored<EnvoyConfig>>| {
            match &update {
                Update::Changed { old: None, new: Some(new), .. } => {
                    startup.await_node(node_of(new))
                }
                Update::Changed { .. } => {}
                _ => startup.listed(),
            }
            trigger(take_in(configs, &update, is_reported));
        };
        let on_revision = |update: Update<'_, Stored<EnvoyConfigRevision>>| {
            trigger(take_in(revisions, &update, |revision| {
                (is_tainted(revision), revision.status.is_some())
            }));
            if matches!(update, Update::Synced) {
                trigger(lock(configs).nodes());
            }
        };
        let on_secret = |update: Update<'_, ()>| match update {
            Update::Changed { key, .. } => trigger(sources.secret_changed(Some(name_in(key)))),
            _ => trigger(sources.secret_changed(None)),
        };
        let on_slice = |update: Update<'_, Arc<Slice>>| match update {
            Update::Changed { key, new, .. } => trigger(sources.slice_changed(key, new.cloned())),
            _ => trigger(sources.slices_listed()),
        };
        let on_streams = async {
            loop {
                trigger(Vec::from_iter(self.hub.changed_nodes().await));
            }
        };
        let patience = async {
            known.settled().await;
            tokio::time::sleep(FIRST_PASS_LIMIT).await;
            startup.give_up();
        };
        let (served, ..) = tokio::join!(
            self.serve(context.clone()),
            config_watch.run(on_config),
            revision_watch.run(on_revision),
            secret_watch.run(on_secret),
            slice_watch.run(on_slice),
            context.stop.run_until_cancelled(async { tokio::join!(on_streams, patience) }),
            passes.run([]),
        );
        served
    }

    /// The revisions that it would create, taint or retire. The rest depends on what its clients say.
    async fn plan(&self, context: Context) -> Result<Plan, Error> {
        self.passes(&context, Startup::default()).0.preview().await
    }
}

/// Stores an update, and returns the nodes that need a pass for it.
///
/// Of a status only `gist` counts. Two servers overlap in a rollout, and must not answer each other's reports.
fn take_in<K: Clone + OfNode + Resource, T: PartialEq>(
    objects: &Mutex<Objects<K>>,
    update: &Update<'_, Stored<K>>,
    gist: fn(&K) -> T,
) -> Vec<String> {
    match *update {
        Update::Changed { old, new, .. } => {
            lock(objects).replace(old, new);
            let summary = |object: &Stored<K>| {
                (EditSummary::of(object), object.brief.0.as_ref().ok().map(gist))
            };
            let changed =
                old.into_iter().chain(new).filter(|_| old.map(summary) != new.map(summary));
            changed.map(|object| node_of(object).to_owned()).collect()
        }
        Update::Synced => {
            lock(objects).listed();
            Vec::new()
        }
        _ => Vec::new(),
    }
}

/// False if its status was wiped, or if the operator has marked it as having no server.
fn is_reported(config: &EnvoyConfig) -> bool {
    let ready = config
        .status
        .as_ref()
        .and_then(|status| find_condition(status.conditions.as_ref()?, "Ready"));
    ready.is_some_and(|ready| Truth::of(ready) != Truth::Unknown)
}

fn name_in(key: &str) -> &str {
    key.rsplit('/').next().unwrap_or_default()
}
