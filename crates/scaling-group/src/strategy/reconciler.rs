use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use kube::ResourceExt;
use orlop_api::update::AutoscalingStrategy;
use orlop_cloud::Conventions;
use orlop_reconcile::{
    Context, Decision, Error, KeyedTasks, Next, ObjectKey, ObjectStep, Outcome, Reader, Reconciler,
    Report, SubjectKind, Subjects, async_trait, list_all,
};

use super::observe::{Observed, named_by};
use super::plan::{Configure, SEED, StrategyPlan, plan, seed};
use super::report;
use crate::listed::LastListing;
use crate::{DeploymentName, Settings};

pub(crate) struct StrategyReconciler<'a> {
    settings: &'a Settings,
    conventions: Conventions,
    listing: &'a LastListing,
    /// Each strategy's Deployment. Only those are watched, and not all of the cluster's.
    pub(crate) targets: KeyedTasks<(String, DeploymentName)>,
    seed: AutoscalingStrategy,
    /// Once the start-up strategy has been seen or made, a user who deletes it means it.
    seeded: AtomicBool,
}

impl<'a> StrategyReconciler<'a> {
    pub(crate) fn new(
        settings: &'a Settings,
        conventions: Conventions,
        listing: &'a LastListing,
    ) -> Self {
        Self {
            settings,
            targets: KeyedTasks::default(),
            seed: seed(settings, &conventions),
            conventions,
            listing,
            seeded: false.into(),
        }
    }
}

#[async_trait]
impl Reconciler for StrategyReconciler<'_> {
    type Object = AutoscalingStrategy;
    /// With the strategy, if it is active or is to be created.
    type Observed = Option<(AutoscalingStrategy, Observed)>;
    type Findings = Option<StrategyPlan>;
    type Step = Configure;

    fn kind(&self) -> SubjectKind<AutoscalingStrategy> {
        let mut kind = SubjectKind::default();
        // It has no conditions. `orlop status` plans it to see how it fares.
        kind.set_verdict = |_, _, _| {};
        kind.differences = report::differences;
        kind
    }

    async fn keys(&self, context: &Context) -> Result<Vec<ObjectKey>, Error> {
        let all = list_all::<AutoscalingStrategy>(&context.client).await?;
        let names: BTreeSet<_> =
            all.iter().map(ResourceExt::name_any).chain([SEED.into()]).collect();
        Ok(names.iter().map(|name| ObjectKey::of::<AutoscalingStrategy>(name)).collect())
    }

    async fn observe(
        &self,
        ObjectKey { name, .. }: &ObjectKey,
        subjects: &mut Subjects<AutoscalingStrategy>,
        read: &Reader<'_>,
    ) -> Result<Self::Observed, Error> {
        let mut seen = Observed { strategies: read.all_in_cluster().await?, ..Observed::default() };
        subjects.add(seen.strategies.iter().find(|strategy| strategy.name_any() == *name).cloned());
        if name == SEED && !subjects.all().is_empty() {
            self.seeded.store(true, Ordering::Relaxed);
        }
        let seed =
            Some(&self.seed).filter(|_| name == SEED && !self.seeded.load(Ordering::Relaxed));
        let strategy = subjects.active().next().or(seed).cloned();
        let target = strategy.as_ref().and_then(named_by).map(|target| (name.clone(), target));
        self.targets.replace(|(strategy, _)| strategy == name, target);

        let Some(strategy) = strategy else { return Ok(None) };
        seen.groups = read.all_in_cluster().await?;
        seen.awaited = self.listing.awaited(&seen.groups, &self.conventions);
        seen.read_deployment(read.client(), &strategy).await?;
        Ok(Some((strategy, seen)))
    }

    fn plan(
        &self,
        observed: &Self::Observed,
        _: Timestamp,
    ) -> (Decision<Configure>, Self::Findings) {
        let Some((strategy, seen)) = observed else { return Default::default() };
        let mut plan = plan(strategy, seen);
        let mut decision = Decision::of(plan.configure.take());
        if strategy.uid().is_none() {
            let details = vec![format!(
                "enabled, for the Deployment {}",
                self.settings.autoscaler_deployment
            )];
            decision.first.push(ObjectStep::create(strategy).detailed(details));
        }
        (decision, Some(plan))
    }

    fn report(
        &self,
        _: &Self::Observed,
        plan: Self::Findings,
        outcome: &Outcome<'_, Configure>,
        _: Timestamp,
    ) -> Report<AutoscalingStrategy> {
        let Some((plan, mut latest)) =
            plan.and_then(|plan| outcome.latest(&plan.wanted).map(|l| (plan, l)))
        else {
            return Report::default();
        };
        let mut report = Report::default();
        if !outcome.has_failed() {
            report::record(&mut latest, plan.wanted);
            report.subjects.push((latest, plan.blocked));
        }
        let Settings { min_pass_gap, poll_interval, .. } = *self.settings;
        report.hints.extend(plan.preview);
        (report.warnings, report.next) = (
            plan.warnings,
            Next::After(if plan.awaits_group { min_pass_gap } else { poll_interval }),
        );
        report
    }
}
