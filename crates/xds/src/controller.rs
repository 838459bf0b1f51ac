use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, ResourceExt};
use orlop_api::marin3r::{self, EnvoyConfig, EnvoyConfigRevision};
use orlop_reconcile::{
    Backoff, Context, Controller, Decoded, EditSummary, Error, Identity, Loop, Namespaced,
    Permission, Plan, QueueSettings, Update, Watch, async_trait,
};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use crate::ads::{self, Hub, Metrics, Tls};
use crate::revisions::{NODE_LABEL, RevisionReconciler, is_tainted, node_of};
use crate::serving::{Serving, Source};
use crate::startup::Startup;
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
        let serving = Serving::new(&self.namespace, self.hub.clone());
        let reconciler = Arc::new(RevisionReconciler::new(serving, startup));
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
        let trigger = |node: &String| passes.trigger(reconciler.key(node));
        let configs = self.watch(&context, |config: Decoded<EnvoyConfig>| {
            (node_of(&config).to_owned(), EditSummary::of(&config))
        });
        let revisions = self.watch(&context, |revision: Decoded<EnvoyConfigRevision>| {
            let node = revision.labels().get(NODE_LABEL).cloned().unwrap_or_default();
            (node, EditSummary::of(&revision), revision.0.as_ref().is_ok_and(is_tainted))
        });
        let secrets = self.watch(&context, drop::<Identity<Secret>>).trigger_only();
        let slices = self.watch(&context, drop::<Identity<EndpointSlice>>).trigger_only();
        let known = configs.cache();

        let on_config = |update: Update<'_, (String, _)>| {
            let Update::Changed { key, old, new } = update else {
                return reconciler.startup.listed();
            };
            reconciler.note_config(name_in(key), new.map(|(node, _)| node.as_str()));
            new.inspect(|(node, _)| reconciler.startup.await_node(node));
            old.into_iter().chain(new).for_each(|(node, _)| trigger(node));
        };
        let on_revision = |update: Update<'_, (String, _, _)>| {
            if let Update::Changed { old, new, .. } = update {
                old.into_iter().chain(new).for_each(|(node, ..)| trigger(node));
            }
        };
        let sources = &reconciler.serving.sources;
        let on_secret = |update: Update<'_, ()>| match update {
            Update::Changed { key, .. } => {
                sources.readers(&Source::Secret(name_in(key).into())).iter().for_each(trigger)
            }
            _ => sources.readers_of_any(|_| true).iter().for_each(trigger),
        };
        let on_streams = async {
            loop {
                self.hub.changed_nodes().await.iter().for_each(trigger);
            }
        };
        let patience = async {
            known.settled().await;
            tokio::time::sleep(FIRST_PASS_LIMIT).await;
            reconciler.startup.give_up();
        };
        let (served, ..) = tokio::join!(
            self.serve(context.clone()),
            configs.run(on_config),
            revisions.run(on_revision),
            secrets.run(on_secret),
            slices.run(|_| sources.readers(&Source::EndpointSlices).iter().for_each(trigger)),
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

fn name_in(key: &str) -> &str {
    key.rsplit('/').next().unwrap_or_default()
}
