//! One pass serves the PXE, its boot services and every machine.

use std::collections::BTreeMap;
use std::sync::Mutex;

use jiff::Timestamp;
use orlop_api::pxe::{PXE, Phase};
use orlop_reconcile::{
    Action, Cache, ChildStep, Decision, Error, ObjectKey, Outcome, Reader, Reconciler, Report,
    SubjectKind, Subjects, Verdict, async_trait, lock,
};

use crate::Settings;
use crate::machines::{self, Machine};
use crate::observe::{Observed, observe};
use crate::options::BootOptions;
use crate::plan::{self, ObservedServices, ServicesPlan};
use crate::report::{self, FAILED};

pub(crate) struct PxeReconciler<'a> {
    settings: &'a Settings,
    namespace: &'a str,
    /// The UID of each Node, where they are watched.
    nodes: Option<Cache<String>>,
    /// The same for those that have gone, until their machines are marked as installed.
    departed: Mutex<BTreeMap<String, String>>,
}

impl<'a> PxeReconciler<'a> {
    pub(crate) fn new(
        settings: &'a Settings,
        namespace: &'a str,
        nodes: Option<Cache<String>>,
    ) -> Self {
        Self { settings, namespace, nodes, departed: Mutex::default() }
    }

    pub(crate) fn note_departure(&self, node: &str, uid: &str) {
        lock(&self.departed).insert(node.into(), uid.into());
    }
}

#[async_trait]
impl Reconciler for PxeReconciler<'_> {
    type Object = PXE;
    type Observed = Observed;
    type Findings = (Vec<Machine>, Option<ServicesPlan>);
    type Step = ChildStep;

    fn kind(&self) -> SubjectKind<PXE> {
        let mut kind = SubjectKind::default();
        // Boot services must go even if someone has taken our finalizer off.
        kind.while_terminating = true;
        kind.read_failure = |error| Verdict::waiting(FAILED, error.to_string());
        kind.write_failure = kind.read_failure;
        kind
    }

    async fn observe(
        &self,
        _: &ObjectKey,
        subjects: &mut Subjects<PXE>,
        read: &Reader<'_>,
    ) -> Result<Observed, Error> {
        let mut seen = observe(self.namespace, self.nodes.as_ref(), subjects, read).await?;
        if let Some(registered) = &mut seen.registered {
            registered.nodes.departed.clone_from(&lock(&self.departed));
        }
        Ok(seen)
    }

    fn plan(&self, seen: &Observed, now: Timestamp) -> (Decision<ChildStep>, Self::Findings) {
        let (settings, namespace, options) = (self.settings, self.namespace, &seen.options);
        let enabled =
            if let BootOptions::Enabled(options) = options { Some(options) } else { None };
        let registered = seen.registered.iter();
        let mut machines: Vec<_> =
            registered.flat_map(|all| machines::plan(&all.objects, &all.nodes, enabled)).collect();
        if let Some(why) = plan::why_nobody_is_served(seen.pxe.as_ref(), options) {
            let pending = machines.iter_mut().filter(|machine| {
                machine.phase == Phase::Pending && machine.similar_node.is_none()
            });
            pending.for_each(|machine| machine.message.clone_from(&why));
        }

        let mut decision = Decision::default();
        decision.writes.extend(machines.iter().filter_map(report::mark));
        decision.halts = |_| false;
        let services = seen.pxe.as_ref().zip(seen.children.as_ref()).map(|(pxe, children)| {
            let served =
                &Vec::from_iter(machines.iter().filter_map(|machine| machine.served.as_ref()));
            let mut plan = plan::plan(&ObservedServices {
                settings,
                namespace,
                pxe,
                options,
                served,
                children,
                now,
            });
            decision.first.extend(report::record(pxe, &plan));
            decision.steps = std::mem::take(&mut plan.steps);
            // What is not on record is not created. All else goes on, so that a machine is always withdrawn.
            let others =
                decision.steps.iter().filter(|step| step.change().action != Action::Create);
            decision.fallback = others.cloned().collect();
            plan
        });
        (decision, (machines, services))
    }

    fn report(
        &self,
        seen: &Observed,
        findings: Self::Findings,
        outcome: &Outcome<'_, ChildStep>,
        now: Timestamp,
    ) -> Report<PXE> {
        report::report(seen, findings, outcome, now)
    }

    fn after_pass(&self, seen: &Observed, all_written: bool) {
        if let Some(registered) = seen.registered.as_ref().filter(|_| all_written) {
            lock(&self.departed)
                .retain(|node, uid| registered.nodes.departed.get(node) != Some(uid));
        }
    }
}
