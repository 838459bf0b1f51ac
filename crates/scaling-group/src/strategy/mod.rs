//! The loop that keeps each strategy's cluster-autoscaler Deployment in step.

mod command;
mod plan;

#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use orlop_api::update::{AutoscalingStrategy, ScalingGroup};
use orlop_reconcile::{
    Cache, Context, Decoded, Error, ErrorKind, Events, Identity, KeyedTasks, MANAGER, Next,
    ObjectId, Pass, Plan, Queue, QueueSettings, Scope, Update, Watch, create_params, list_all,
};
use serde_json::json;

pub(crate) use self::plan::check;
use self::plan::{Configure, Observed, SEED};

use crate::controller::Revision;
use crate::{DeploymentName, NAME, ScalingGroupController};

const PREVIEW_DEADLINE: Duration = Duration::from_secs(60);

pub(crate) struct Strategies<'a> {
    controller: &'a ScalingGroupController,
    context: &'a Context,
    events: &'a Events,
    queue: Queue<String>,
    known: Cache<Revision>,
    /// Each strategy's Deployment. Only those are watched, and not all of the cluster's.
    targets: KeyedTasks<(String, DeploymentName)>,
    /// Until the start-up strategy has been seen or made. A user who then deletes it means it.
    unseeded: AtomicBool,
}

type StrategyWatch = Watch<Decoded<AutoscalingStrategy>, Revision>;

impl<'a> Strategies<'a> {
    pub(crate) fn watch(context: &Context) -> StrategyWatch {
        Watch::new(context, Api::all(context.client.clone()), |strategy| Revision::of(&strategy))
    }

    pub(crate) fn new(
        controller: &'a ScalingGroupController,
        context: &'a Context,
        events: &'a Events,
        known: Cache<Revision>,
    ) -> Self {
        let mut settings = QueueSettings::default();
        // Each new command restarts the autoscaler, so edits are gathered and no fight runs hot.
        settings.min_gap = Duration::from_secs(1);
        Self {
            controller,
            context,
            events,
            queue: Queue::new(context, "autoscaling-strategy", settings),
            known,
            targets: KeyedTasks::default(),
            unseeded: AtomicBool::new(true),
        }
    }

    pub(crate) fn trigger_all(&self) {
        // If the cache is not synced, it will call this again when it is.
        self.known.read(|known| known.keys().for_each(|name| self.queue.trigger(name.clone())));
    }

    pub(crate) async fn run(&self, watch: StrategyWatch) {
        // Strategies can contest a Deployment, so a change to one concerns all.
        let on_strategy = |update: Update<'_, Revision>| {
            match update {
                Update::Changed { key, .. } => self.queue.trigger(key.into()),
                _ => self.queue.trigger(SEED.into()),
            }
            self.trigger_all();
        };
        tokio::join!(
            watch.run(on_strategy),
            self.targets
                .run(&self.context.stop, |(name, target)| self.watch_deployment(name, target)),
            self.queue.run(|name, pass| self.reconcile(name, pass)),
        );
    }

    /// A new watch triggers once it has listed, so nothing is missed while it starts.
    async fn watch_deployment(&self, strategy: String, target: DeploymentName) {
        let api = Api::namespaced(self.context.client.clone(), &target.namespace);
        // A Deployment's generation also counts changes to its annotations.
        let revision = |d: Identity<Deployment>| (d.uid(), d.meta().generation);
        let watch = Watch::new(self.context, api, revision).named(&target.name).optional();
        watch.run(|_| self.queue.trigger(strategy.clone())).await;
    }

    async fn reconcile(&self, name: String, pass: Pass) -> Result<Next, Error> {
        let client = &self.context.client;
        let strategies = pass.observe(list_all::<AutoscalingStrategy>(client)).await?;
        let found = strategies.iter().find(|strategy| strategy.name_any() == name);
        if name == SEED && self.unseeded.load(Ordering::Relaxed) {
            if found.is_none() {
                pass.apply(self.seed()).await?;
            }
            self.unseeded.store(false, Ordering::Relaxed);
        }
        let target = found.and_then(plan::target);
        self.targets
            .replace(|(strategy, _)| *strategy == name, target.clone().map(|t| (name.clone(), t)));
        let Some(Decoded(Ok(strategy))) = found else {
            self.events.report(&name, found.and_then(Decoded::warning).as_slice()).await;
            return Ok(Next::Idle);
        };

        let groups = pass.observe(list_all::<ScalingGroup>(client)).await?;
        let deployment = pass.observe(read_deployment(client, target)).await?;
        let seen =
            Observed { strategies: &strategies, groups: &groups, deployment: deployment.as_ref() };
        let plan = plan::plan(strategy, &seen);
        self.events.report(&name, &plan.warnings).await;

        let mut scope = Scope::open(Api::all(client.clone()), strategy.clone());
        let record = plan::record(strategy, &plan.wanted);
        let outcome = pass.apply(async {
            if let Some((deployment, step)) = deployment.as_ref().zip(plan.configure) {
                configure(client, deployment, step).await?;
            }
            *scope.object_mut() = plan.wanted;
            Ok(())
        });
        let outcome = outcome.await;
        scope.close(outcome).await?;
        record.inspect(|record| record.log_applied(NAME));
        Ok(Next::After(self.controller.settings.poll_interval))
    }

    async fn seed(&self) -> Result<(), Error> {
        let ScalingGroupController { cloud, settings, .. } = self.controller;
        let (strategy, change) = plan::seed(settings, &cloud.conventions());
        let params = create_params();
        let created = Api::all(self.context.client.clone()).create(&params, &strategy).await;
        match created.map_err(|error| Error::api(format_args!("create {}", change.object), error)) {
            Ok(_) => change.log_applied(NAME),
            Err(error) if error.kind() == ErrorKind::Conflict => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

/// Adds to `report` what the strategies would do, given `groups`.
pub(crate) async fn preview(
    controller: &ScalingGroupController,
    context: &Context,
    groups: Vec<Decoded<ScalingGroup>>,
    report: &mut Plan,
) -> Result<(), Error> {
    let (client, pass) = (&context.client, Pass::new(PREVIEW_DEADLINE, context.stop.clone()));
    let mut strategies = pass.observe(list_all::<AutoscalingStrategy>(client)).await?;
    if !strategies.iter().any(|strategy| strategy.name_any() == SEED) {
        let (strategy, change) = plan::seed(&controller.settings, &controller.cloud.conventions());
        strategies.push(Decoded(Ok(strategy)));
        report.changes.push(change);
    }
    for decoded in &strategies {
        report.warnings.extend(decoded.warning());
        let Ok(strategy) = &decoded.0 else { continue };
        let deployment = pass.observe(read_deployment(client, plan::target(decoded))).await?;
        let seen =
            Observed { strategies: &strategies, groups: &groups, deployment: deployment.as_ref() };
        let plan = plan::plan(strategy, &seen);
        report.changes.extend(plan.configure.map(|step| step.change));
        report.changes.extend(plan::record(strategy, &plan.wanted));
        report.warnings.extend(plan.warnings);
    }
    report.warnings.sort();
    report.warnings.dedup();
    Ok(())
}

async fn read_deployment(
    client: &Client,
    target: Option<DeploymentName>,
) -> Result<Option<Deployment>, Error> {
    let Some(target) = target else { return Ok(None) };
    let read = Api::namespaced(client.clone(), &target.namespace).get_opt(&target.name).await;
    read.map_err(|error| Error::api(format_args!("read Deployment {target}"), error))
}

/// Sets our two fields, on condition that the Deployment is as it was planned from.
async fn configure(client: &Client, deployment: &Deployment, step: Configure) -> Result<(), Error> {
    let set = |path, value| json!({ "op": "add", "path": path, "value": value });
    let mut operations = vec![
        set("/metadata/resourceVersion", json!(deployment.resource_version())),
        set("/spec/replicas", json!(step.replicas)),
    ];
    let command = step.command.map(|c| set("/spec/template/spec/containers/0/command", json!(c)));
    operations.extend(command);
    let patch = Patch::<()>::Json(serde_json::from_value(json!(operations)).map_err(Error::other)?);

    let id = ObjectId::of(deployment);
    let api =
        Api::<Deployment>::namespaced(client.clone(), &deployment.namespace().unwrap_or_default());
    let patched = api.patch(&id.name, &PatchParams::apply(MANAGER), &patch).await;
    patched.map_err(|error| Error::api(format_args!("update {id}"), error))?;
    step.change.log_applied(NAME);
    Ok(())
}
