//! One pass over one cluster, of either API.

use std::marker::PhantomData;

use jiff::Timestamp;
use kube::core::finalizers::FinalizerExt;
use orlop_reconcile::{
    Decision, Error, ObjectId, ObjectReconciler, ObjectStep, Outcome, Reader, Report, SubjectKind,
    Verdict, async_trait,
};

use crate::apply::{self, Call};
use crate::cause::{Cause, wishes};
use crate::kinds::{ClusterKind, Object};
use crate::model::Model;
use crate::observe::{Account, Observed, Situation, observe};
use crate::plan::{self, NetworkPlan, ObservedNetwork, Part};
use crate::{Clients, Settings, report};

const NOTHING_LEFT: &str = "nothing of it is left in AWS";

pub(crate) struct ClusterReconciler<'a, F> {
    clients: &'a Clients,
    settings: &'a Settings,
    kind: PhantomData<F>,
}

impl<'a, F: ClusterKind> ClusterReconciler<'a, F> {
    pub(crate) fn new(clients: &'a Clients, settings: &'a Settings) -> Self {
        Self { clients, settings, kind: PhantomData }
    }

    fn plan_network(&self, account: &Account, deleting: bool) -> Result<NetworkPlan, Verdict> {
        let Account { model, record, state: seen, read_at: now, unresolved, .. } = account;
        let observed = ObservedNetwork {
            model,
            record,
            seen,
            now: *now,
            visibility_delay: self.settings.visibility_delay,
        };
        let mut plan = if deleting { plan::tear_down(observed) } else { plan::build(observed) }?;
        if let Some(endpoint) =
            plan.findings.endpoint.take_if(|endpoint| unresolved.contains(&endpoint.host))
        {
            let message = format!("{} does not resolve yet.", endpoint.host);
            plan.unready.note(Part::LoadBalancer, Verdict::waiting("AwaitingDns", message));
        }
        Ok(plan)
    }
}

#[async_trait]
impl<F: ClusterKind> ObjectReconciler for ClusterReconciler<'_, F> {
    type Object = Object<F>;
    type Observed = Observed;
    /// The plan that is carried out, or why there is none.
    type Findings = Option<Result<NetworkPlan, Verdict>>;
    type Step = Call;

    fn kind(&self) -> SubjectKind<Object<F>> {
        let mut kind = SubjectKind::default();
        (kind.finalizer, kind.prunable, kind.optional) = (Some(F::FINALIZER), F::PRUNABLE, true);
        kind.set_verdict = report::set_verdict;
        kind
    }

    async fn observe(&self, object: &Object<F>, read: &Reader<'_>) -> Result<Observed, Error> {
        observe(object, self.clients, self.settings, read).await
    }

    fn plan(
        &self,
        object: &Object<F>,
        seen: &Observed,
        now: Timestamp,
    ) -> (Decision<Call>, Self::Findings) {
        let (deleting, held) =
            (object.is_deleting(), |verdict| (Decision::default(), Some(Err(verdict))));
        match &seen.situation {
            Situation::Orphaned => {
                (remove_finalizer(object, "its deletion policy leaves the network in AWS"), None)
            }
            Situation::Copied(_) if deleting => (remove_finalizer(object, NOTHING_LEFT), None),
            Situation::Copied(verdict) | Situation::Held(verdict) => held(verdict.clone()),
            Situation::Read(account) => match self.plan_network(account, deleting) {
                Err(verdict) => held(verdict),
                Ok(plan) if deleting && plan.unready.is_empty() => {
                    (remove_finalizer(object, NOTHING_LEFT), None)
                }
                Ok(mut plan) => (carry_out(object, account, &mut plan, now), Some(Ok(plan))),
            },
            _ => Default::default(),
        }
    }

    fn report(
        &self,
        object: Object<F>,
        seen: &Observed,
        planned: Self::Findings,
        outcome: &Outcome<'_, Call>,
        now: Timestamp,
    ) -> Report<Object<F>> {
        report::report(object, (seen, planned), outcome, self.settings, now)
    }
}

fn remove_finalizer<F: ClusterKind>(stored: &Object<F>, reason: &str) -> Decision<Call> {
    let (mut decision, mut object) = (Decision::default(), stored.clone());
    object.remove_finalizer(F::FINALIZER);
    let step = ObjectStep::update(stored, &object, F::PRUNABLE);
    let step = step.map(|step| step.because(reason));
    decision.writes.extend(step.map(|step| step.detailed(vec!["remove the finalizer".into()])));
    decision
}

/// The plan's steps, after a write of all that must be stored before them.
fn carry_out<F: ClusterKind>(
    stored: &Object<F>,
    account: &Account,
    plan: &mut NetworkPlan,
    now: Timestamp,
) -> Decision<Call> {
    plan.cause = find_cause(stored, &account.model, plan);
    let Verdict { reason, message, .. } = plan.verdict();
    let NetworkPlan { steps, record, cause, findings, unready, .. } = plan;
    let (mut object, id, deleting) = (stored.clone(), ObjectId::of(stored), stored.is_deleting());
    let steps = std::mem::take(steps);
    let mut decision = Decision::of(steps.iter().map(|step| {
        let mut change = step.change(&id, *cause);
        plan::annotate(&mut change, step, &steps, &account.state.resources);
        Call::new(account, step.clone(), change, record, now)
    }));
    decision.halts = apply::is_hopeless;
    if !deleting {
        let network = &account.model.spec.network;
        record.endpoint = record.endpoint.take().or(findings.endpoint.clone());
        object.set_vpc(&network.vpc, &findings.vpc);
        object.set_subnets(&network.subnets, &findings.subnets);
        object.set_findings(findings);
        F::publish(&mut object, findings, unready.is_empty());
    }
    object.claim(&account.model, record);
    let step = ObjectStep::update(stored, &object, F::PRUNABLE);
    decision.first.extend(step.map(|step| step.detailed(vec![format!("{reason}: {message}")])));
    decision
}

/// Also keeps the record of which spec the network last matched.
fn find_cause<F: ClusterKind>(object: &Object<F>, model: &Model, plan: &mut NetworkPlan) -> Cause {
    if object.is_deleting() {
        return Cause::Deletion;
    }
    let (wishes, matched) = (wishes(model, &plan.findings), &mut plan.record.matched);
    // An earlier release kept no such record, and an upgrade alone writes nothing. Its status will do.
    let ready = object.condition("Ready");
    let is_inherited = matched.is_empty() && ready["reason"] == "Provisioned";
    let is_unedited = ready["observedGeneration"].as_i64() == object.metadata.generation;
    let matches =
        if is_inherited { is_unedited && !plan.steps.is_empty() } else { plan.unready.is_empty() };
    if matches {
        matched.clone_from(&wishes);
    }
    if *matched == wishes { Cause::Drift } else { Cause::Spec }
}
