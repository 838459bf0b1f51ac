use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use orlop_api::update::ScalingGroup;
use orlop_cloud::members::Members;
use orlop_drain::Node;
use orlop_reconcile::{
    Cache, Decision, Error, ObjectKey, Outcome, Progress, Reader, Reconciler, Report, SubjectKind,
    Subjects, Verdict, async_trait, lock,
};

use crate::Settings;
use crate::apply::Bound;
use crate::memory::Memory;
use crate::metrics::Metrics;
use crate::observe::{Observed, Observer};
use crate::plan::{Findings, Plan, Scene, plan};
use crate::report::{Reporter, verdict};

/// One pass is for all groups, as they share a budget and their canaries.
pub(crate) struct RolloutReconciler<'a> {
    pub(crate) cloud: &'a dyn Members,
    pub(crate) settings: &'a Settings,
    pub(crate) metrics: &'a Metrics,
    pub(crate) nodes: Option<Cache<Arc<Node>>>,
    pub(crate) memory: Mutex<Memory>,
}

#[async_trait]
impl<'a> Reconciler for RolloutReconciler<'a> {
    type Object = ScalingGroup;
    type Observed = Observed;
    type Findings = Findings;
    type Step = Bound<'a>;

    fn kind(&self) -> SubjectKind<ScalingGroup> {
        let unknown = |error: &Error| {
            let Verdict { reason, message, .. } = error.verdict();
            Verdict::new(Progress::Unknown, reason, message)
        };
        let mut kind = SubjectKind::default();
        (kind.set_verdict, kind.read_failure, kind.write_failure) =
            (verdict::set, unknown, unknown);
        kind
    }

    async fn observe(
        &self,
        _: &ObjectKey,
        subjects: &mut Subjects<ScalingGroup>,
        read: &Reader<'_>,
    ) -> Result<Observed, Error> {
        let Self { cloud, settings, nodes, memory, .. } = self;
        Observer { cloud: *cloud, settings, nodes: nodes.as_ref(), memory, read }
            .observe(subjects)
            .await
    }

    fn plan(&self, seen: &Observed, now: Timestamp) -> (Decision<Bound<'a>>, Findings) {
        let Plan { records, writes, steps, findings } =
            plan(Scene { seen, settings: self.settings, now });
        let mut decision =
            Decision::of(steps.into_iter().map(|step| Bound { cloud: self.cloud, step }));
        (decision.first, decision.writes) = (records, writes);
        decision.halts = |_| false;
        (decision, findings)
    }

    fn report(
        &self,
        seen: &Observed,
        findings: Findings,
        outcome: &Outcome<'_, Bound<'a>>,
        now: Timestamp,
    ) -> Report<ScalingGroup> {
        let (scene, history) =
            (Scene { seen, settings: self.settings, now }, &mut lock(&self.memory).history);
        Reporter { scene, outcome, history, metrics: self.metrics, report: Report::default() }
            .report(findings)
    }
}
