use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::PartialObjectMeta;
use kube::{Api, Resource};
use orlop_api::update::{NodeVersion, PendingNode, ScalingGroup};
use orlop_cloud::members::Members;
use orlop_drain::Node;
use orlop_reconcile::{
    Backoff, Cache, Context, Controller, EditSummary, Error, Events, Loop, ObjectKey, Permission,
    Plan, Problem, QueueSettings, Status, Watch, async_trait,
};
use prometheus_client::registry::Registry;
use serde_json::Value;

use crate::metrics::Metrics;
use crate::observe::summarize;
use crate::reconciler::RolloutReconciler;
use crate::{InvalidSetting, NAME, Settings};

/// The `node-rollout` controller.
pub struct NodeRolloutController {
    cloud: Arc<dyn Members>,
    settings: Settings,
    metrics: Metrics,
}

impl NodeRolloutController {
    /// A controller for the groups of `cloud` whose ScalingGroups have opted in.
    pub fn new(cloud: Arc<dyn Members>, settings: Settings) -> Result<Self, InvalidSetting> {
        settings.check()?;
        Ok(Self { cloud, settings, metrics: Metrics::default() })
    }

    fn passes<'a>(&'a self, context: &'a Context, nodes: Option<Cache<Arc<Node>>>) -> Loop<'a> {
        let (Self { cloud, settings, metrics }, mut queue) = (self, QueueSettings::default());
        // Each pass reads the cloud, and in a large cluster some Node is always changing.
        (queue.workers, queue.min_gap) = (1, settings.poll_interval / 5);
        queue.deadline = Duration::from_secs(5 * 60);
        queue.backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(5 * 60));
        let reconciler = RolloutReconciler {
            cloud: &**cloud,
            settings,
            metrics,
            nodes,
            memory: Default::default(),
        };
        Loop::new(context, NAME, queue).with(Arc::new(reconciler))
    }
}

/// All that the controller may ask of the API server, the Lease apart.
pub fn rbac() -> Vec<Permission> {
    let ours = |resources, verbs| Permission::new("update.edgeless.systems", resources, verbs);
    let own = [
        ours(&["scalinggroups", "nodeversions"], &["list", "watch"]),
        ours(&["pendingnodes"], &["list", "watch", "create", "patch", "delete"]),
        ours(&["scalinggroups/status", "nodeversions/status", "pendingnodes/status"], &["patch"]),
        Events::permission(),
    ];
    own.into_iter().chain(orlop_drain::rbac()).collect()
}

#[async_trait]
impl Controller for NodeRolloutController {
    fn name(&self) -> &'static str {
        NAME
    }

    fn crds(&self) -> Vec<CustomResourceDefinition> {
        crate::crds()
    }

    fn rbac(&self) -> Vec<Permission> {
        rbac()
    }

    fn register_metrics(&self, registry: &mut Registry) {
        self.metrics.register(registry);
    }

    async fn run(&self, context: Context) -> Result<(), Error> {
        let nodes = Watch::new(&context, Api::all(context.client.clone()), summarize);
        let (synced, passes) = (nodes.cache(), self.passes(&context, Some(nodes.cache())));
        let trigger = || passes.trigger(ObjectKey::of::<ScalingGroup>(""));
        let reconcile = async {
            // Without the cache, the first pass would list the Nodes a second time.
            _ = tokio::time::timeout(Duration::from_secs(30), synced.settled()).await;
            passes.run([]).await;
        };
        tokio::join!(
            edits::<ScalingGroup>(&context).run(|_| trigger()),
            edits::<NodeVersion>(&context).run(|_| trigger()),
            edits::<PendingNode>(&context).run(|_| trigger()),
            nodes.run(|_| trigger()),
            reconcile,
        );
        Ok(())
    }

    async fn status(&self, context: &Context) -> Result<Vec<Status>, Error> {
        crate::status(context).await
    }

    fn validate(&self, manifest: &Value) -> Option<Vec<Problem>> {
        crate::validate(manifest)
    }

    async fn plan(&self, context: Context) -> Result<Plan, Error> {
        let mut plan = self.passes(&context, None).preview().await?;
        plan.scopes.extend(self.cloud.scope().await);
        Ok(plan)
    }
}

fn edits<K>(context: &Context) -> Watch<PartialObjectMeta<K>, EditSummary>
where
    K: Resource<DynamicType = ()> + Clone + std::fmt::Debug + Send + 'static,
{
    Watch::new(context, Api::all(context.client.clone()), |object| EditSummary::of(&object))
}
