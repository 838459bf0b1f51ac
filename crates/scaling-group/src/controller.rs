use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::PartialObjectMeta;
use kube::{Api, Resource, ResourceExt};
use orlop_api::update::{AutoscalingStrategy, NODES_UP_TO_DATE, NodeVersion, ScalingGroup};
use orlop_cloud::NodeGroups;
use orlop_reconcile::{
    Backoff, Context, Controller, Decoded, EditSummary, Error, Events, Identity, Loop, ObjectKey,
    Permission, Plan, Problem, QueueSettings, Status, Update, Watch, async_trait, find_condition,
};
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use serde_json::Value;

use crate::listed::LastListing;
use crate::mirror::MirrorReconciler;
use crate::strategy::{SEED, StrategyReconciler};
use crate::{DeploymentName, InvalidSetting, NAME, Settings, eligibility};

/// The `scaling-group` controller.
pub struct ScalingGroupController {
    cloud: Arc<dyn NodeGroups>,
    settings: Settings,
    listing: LastListing,
    last_listing: Gauge,
}

impl ScalingGroupController {
    /// A controller for the groups that `settings` picks out of `cloud`.
    pub fn new(cloud: Arc<dyn NodeGroups>, settings: Settings) -> Result<Self, InvalidSetting> {
        settings.check()?;
        Ok(Self {
            cloud,
            settings,
            listing: LastListing::default(),
            last_listing: Gauge::default(),
        })
    }

    fn passes<'a>(
        &'a self,
        context: &'a Context,
    ) -> (Loop<'a>, Arc<MirrorReconciler<'a>>, Arc<StrategyReconciler<'a>>) {
        let Self { cloud, settings, listing, last_listing } = self;
        let (mut of_groups, mut of_strategies) =
            (QueueSettings::default(), QueueSettings::default());
        (of_groups.workers, of_groups.min_gap) = (1, settings.min_pass_gap);
        of_groups.deadline = Duration::from_secs(5 * 60);
        of_groups.backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(5 * 60));
        // Each new command restarts the autoscaler, so edits are gathered and no fight runs hot.
        of_strategies.min_gap = Duration::from_secs(1);
        let mirror = Arc::new(MirrorReconciler::new(&**cloud, settings, listing, last_listing));
        let strategies = Arc::new(StrategyReconciler::new(settings, cloud.conventions(), listing));
        let passes = Loop::new(context, NAME, of_groups).with(mirror.clone());
        (
            passes.then_queue("autoscaling-strategy", of_strategies).with(strategies.clone()),
            mirror,
            strategies,
        )
    }
}

/// All that the controller may ask of the API server, the Lease apart.
pub fn rbac() -> Vec<Permission> {
    let ours = |resources, verbs| Permission::new("update.edgeless.systems", resources, verbs);
    vec![
        ours(&["scalinggroups"], &["list", "watch", "create", "patch", "delete"]),
        ours(&["autoscalingstrategies"], &["list", "watch", "create", "patch"]),
        ours(&["scalinggroups/status", "autoscalingstrategies/status"], &["patch"]),
        ours(&["nodeversions"], &["list", "watch"]),
        Permission::new("", &["nodes"], &["list", "watch"]),
        Permission::new("apps", &["deployments"], &["get", "list", "watch", "patch"]),
        Events::permission(),
    ]
}

#[async_trait]
impl Controller for ScalingGroupController {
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
        registry.register(
            "orlop_scaling_group_last_listing_timestamp_seconds",
            "When this replica last listed the cloud's groups; 0 if never",
            self.last_listing.clone(),
        );
    }

    // Watches only trigger passes. Passes read live, so they never act on a stale cache.
    async fn run(&self, context: Context) -> Result<(), Error> {
        let (passes, mirror, strategies) = self.passes(&context);
        let all = || context.client.clone();
        let groups = Watch::new(&context, Api::all(all()), GroupSummary::of);
        let versions = Watch::new(&context, Api::all(all()), wanted_image);
        let nodes = Watch::new(&context, Api::all(all()), |node: Identity<Node>| node.uid());
        let edits = Watch::new(
            &context,
            Api::all(all()),
            |strategy: PartialObjectMeta<AutoscalingStrategy>| EditSummary::of(&strategy),
        );
        let (group_cache, version_cache, known) = (groups.cache(), versions.cache(), edits.cache());

        let all_groups = || passes.trigger(ObjectKey::of::<ScalingGroup>(""));
        let strategy = |name: &str| passes.trigger(ObjectKey::of::<AutoscalingStrategy>(name));
        // If the cache is not synced, its watch will call this again when it is.
        let all_strategies =
            || _ = known.read(|known| known.keys().for_each(|name| strategy(name)));
        let on_group = |update: Update<'_, GroupSummary>| {
            let Update::Changed { old, new, .. } = update else {
                all_groups();
                return all_strategies();
            };
            if old.map(|old| &old.edit) != new.map(|new| &new.edit) {
                all_groups();
            }
            // A rollout sets the group's image.
            if old.zip(new).is_some_and(|(old, new)| old.rollout != new.rollout) {
                mirror.ask_for_images();
                all_groups();
            }
            if old.into_iter().chain(new).any(|group| group.autoscaling) {
                all_strategies();
            }
        };
        let on_version = |_: Update<'_, _>| {
            mirror.ask_for_images();
            all_groups();
        };
        // Strategies can contest a Deployment, so a change to one concerns all.
        let on_strategy = |update: Update<'_, EditSummary>| {
            strategy(if let Update::Changed { key, .. } = update { key } else { SEED });
            all_strategies();
        };
        // A new watch triggers once it has listed, so nothing is missed while it starts.
        let watch_deployment = |(name, target): (String, DeploymentName)| {
            // A Deployment's generation also counts changes to its annotations.
            let edit = |d: Identity<Deployment>| (d.uid(), d.meta().generation);
            let watch = Watch::new(&context, Api::namespaced(all(), &target.namespace), edit);
            watch.named(&target.name).optional().run(move |_| strategy(&name))
        };
        let reconcile = async {
            // The first lists fold into the first pass, which spares the cloud a second. One that fails holds up nothing.
            let listed = async { tokio::join!(group_cache.settled(), version_cache.settled()) };
            _ = tokio::time::timeout(Duration::from_secs(5), listed).await;
            passes.run([]).await;
        };
        tokio::join!(
            groups.run(on_group),
            versions.run(on_version),
            nodes.run(|_| all_groups()),
            edits.run(on_strategy),
            strategies.targets.run(&context.stop, watch_deployment),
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
        let mut plan = self.passes(&context).0.preview().await?;
        plan.scopes.extend(self.cloud.scope().await);
        Ok(plan)
    }
}

/// The parts of a ScalingGroup whose change calls for a pass. Our own status writes are not.
#[derive(PartialEq)]
struct GroupSummary {
    edit: EditSummary,
    autoscaling: bool,
    gone: bool,
    rollout: Option<String>,
}

impl GroupSummary {
    fn of(group: Decoded<ScalingGroup>) -> Self {
        let status = group.0.as_ref().ok().and_then(|group| group.status.as_ref());
        let rollout =
            status.and_then(|status| find_condition(&status.conditions, NODES_UP_TO_DATE));
        Self {
            rollout: rollout.map(|rollout| format!("{}: {}", rollout.reason, rollout.message)),
            edit: EditSummary::of(&group),
            autoscaling: group.0.as_ref().map_or(true, |group| group.spec.autoscaling),
            gone: group.0.as_ref().is_ok_and(eligibility::is_gone),
        }
    }
}

fn wanted_image(version: Decoded<NodeVersion>) -> Option<String> {
    version.0.ok().map(|version| version.spec.image)
}
