//! One pass over everything, and the same pass as a preview.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use kube::{Api, Client, ResourceExt};
use orlop_api::pxe::{IENode, PXE, Phase};
use orlop_reconcile::{
    Action, Cache, Change, ChildStep, Decoded, Error, ErrorKind, Next, ObjectId, Pass, Plan, Scope,
    Verdict, Warning, is_paused,
};

use crate::machines::{self, INSTALLED_MARKER, Machine};
use crate::observe::{self, Children, Machines};
use crate::options::BootOptions;
use crate::plan::{self, Decision, Input};
use crate::report::{conclude, explain_trouble, machine_warning, pxe_warning, record, report};
use crate::{NAME, Settings};

const RESYNC: Duration = Duration::from_secs(10 * 60);

pub(crate) struct Driver<'a> {
    pub(crate) client: &'a Client,
    pub(crate) settings: &'a Settings,
    pub(crate) namespace: &'a str,
}

/// What a pass read. A failure of one part leaves it empty, so that the others can go on.
struct Seen {
    pxe: Option<PXE>,
    options: BootOptions,
    fleet: Machines,
    children: Children,
    /// Whether all is there that the children are planned from.
    complete: bool,
    errors: Vec<Error>,
    warnings: Vec<Warning>,
}

impl Driver<'_> {
    async fn observe(&self, nodes: Option<&Cache<String>>) -> Result<Seen, Error> {
        let decoded = observe::pxe(self.client).await?;
        let mut warnings = Vec::from_iter(decoded.as_ref().and_then(Decoded::warning));
        let (pxe, mut errors) = (decoded.and_then(|decoded| decoded.0.ok()), Vec::new());
        let unreadable = || {
            BootOptions::Disabled(
                "The boot options cannot be read. See the PXE's Ready condition.".into(),
            )
        };
        let options = observe::options(self.client, self.namespace)
            .await
            .map_err(|error| errors.push(error))
            .unwrap_or_else(|()| unreadable());
        let mut fleet = observe::fleet(self.client, nodes)
            .await
            .map_err(|error| errors.push(error))
            .unwrap_or_default();
        warnings.append(&mut fleet.undecodable);
        if let Some(pxe) = pxe.as_ref().filter(|pxe| is_paused(&pxe.metadata)) {
            let note = "The boot services and their list of machines are frozen, and a deletion waits. Remove orlop.dev/paused.";
            warnings.push(Warning::new(ObjectId::of(pxe), "Paused", note));
        }
        // A deletion needs neither of those.
        let mut complete = errors.is_empty() || pxe.as_ref().is_some_and(plan::is_leaving);
        let mut children = Children::new();
        if let Some(pxe) = &pxe {
            match observe::children(self.client, self.namespace, pxe).await {
                Ok(found) => children = found,
                Err(error) => {
                    complete = false;
                    errors.push(error);
                }
            }
        }
        Ok(Seen { pxe, options, fleet, children, complete, errors, warnings })
    }

    fn judge<'s>(&self, seen: &'s Seen) -> Vec<Machine<'s>> {
        let options =
            if let BootOptions::Enabled(options) = &seen.options { Some(options) } else { None };
        let mut machines = machines::judge(&seen.fleet.machines, &seen.fleet.nodes, options);
        if let Some(why_nobody_is_served) =
            plan::why_nobody_is_served(seen.pxe.as_ref(), &seen.options)
        {
            let pending = machines.iter_mut().filter(|machine| machine.phase == Phase::Pending);
            pending.for_each(|machine| machine.message = why_nobody_is_served.clone());
        }
        machines
    }

    /// `None` if the PXE is not to be written to.
    fn decide<'s>(
        &self,
        seen: &'s Seen,
        machines: &[Machine<'_>],
    ) -> Option<(&'s PXE, Option<Decision>)> {
        let pxe = seen.pxe.as_ref().filter(|pxe| !is_paused(&pxe.metadata))?;
        let served: Vec<_> =
            machines.iter().filter_map(|machine| machine.served.as_ref()).collect();
        let (settings, namespace, now) = (self.settings, self.namespace, Timestamp::now());
        let input = Input {
            settings,
            namespace,
            pxe,
            options: &seen.options,
            served: &served,
            children: &seen.children,
            now,
        };
        Some((pxe, seen.complete.then(|| plan::decide(&input))))
    }

    /// Takes from `departed` the Nodes that it has marked. `warnings` gets all that stand.
    pub(crate) async fn reconcile(
        &self,
        pass: &Pass,
        nodes: &Cache<String>,
        departed: &mut BTreeMap<String, String>,
        warnings: &mut Option<Vec<Warning>>,
    ) -> Result<Next, Error> {
        let mut seen = pass.observe(Box::pin(self.observe(Some(nodes)))).await?;
        seen.fleet.nodes.departed.clone_from(departed);
        let mut errors = std::mem::take(&mut seen.errors);
        let (read_all, mut machines) = (errors.is_empty(), self.judge(&seen));
        let decided = self.decide(&seen, &machines);
        let mut again = RESYNC;

        // Latches come first, as only they outlast a Node.
        let is_new = |machine: &Machine<'_>| {
            machine.installed_marker.as_ref() != machine.object.annotations().get(INSTALLED_MARKER)
        };
        let mut unmarked = Vec::new();
        for machine in machines.iter().filter(|machine| is_new(machine)) {
            if let Err(error) = self.store(machine, pass).await {
                unmarked.push(machine.object.name_any());
                errors.push(error);
            }
        }
        departed.retain(|name, _| !read_all || unmarked.contains(name));

        let mut standing = seen.warnings.clone();
        let mut trouble = None;
        if let Some((pxe, mut decision)) = decided {
            again = decision.as_ref().and_then(|decision| decision.again).unwrap_or(RESYNC);
            let read_errors = errors
                .iter()
                .filter(|_| !seen.complete)
                .map(ToString::to_string)
                .collect::<Vec<_>>()
                .join("; ");
            let outcome =
                Box::pin(self.bring_about(pxe, decision.as_mut(), &machines, &read_errors, pass))
                    .await;
            trouble = decision.as_ref().map(|decision| decision.verdict.clone());
            standing.extend(decision.and_then(|decision| pxe_warning(pxe, &decision)));
            errors.extend(outcome.err());
        }
        explain_trouble(&mut machines, trouble.as_ref());
        for machine in machines.iter().filter(|machine| !is_new(machine)) {
            errors.extend(self.store(machine, pass).await.err());
        }
        standing.extend(machines.iter().filter_map(machine_warning));
        *warnings = read_all.then_some(standing);
        Error::join(errors).map(|()| Next::After(again))
    }

    async fn store(&self, machine: &Machine<'_>, pass: &Pass) -> Result<(), Error> {
        let Some((scope, change)) = self.record_machine(machine) else { return Ok(()) };
        pass.check()?;
        match scope.close(Ok(())).await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            outcome => outcome.map(|()| change.log_applied(NAME)),
        }
    }

    fn record_machine(&self, machine: &Machine<'_>) -> Option<(Scope<IENode>, Change)> {
        let mut scope = Scope::open(Api::all(self.client.clone()), machine.object.clone());
        let object = scope.object_mut();
        if let Some(installed_marker) = &machine.installed_marker {
            object.annotations_mut().insert(INSTALLED_MARKER.into(), installed_marker.clone());
        }
        // A pause holds for all but the installed marker, which could not be made up for later.
        if !is_paused(&machine.object.metadata) {
            let status = object.status.get_or_insert_default();
            (status.phase, status.message) = (Some(machine.phase), machine.message.clone());
            status.installed.clone_from(&machine.installed_marker);
        }
        let change = Change::new(
            Action::Update,
            ObjectId::of(object),
            format!("it is {:?}", machine.phase),
            vec![machine.message.clone()],
        );
        scope.is_edited().then_some((scope, change))
    }

    /// Applies the steps, and reports on the PXE. With no decision, it reports `read_errors`.
    async fn bring_about(
        &self,
        pxe: &PXE,
        decision: Option<&mut Decision>,
        machines: &[Machine<'_>],
        read_errors: &str,
        pass: &Pass,
    ) -> Result<(), Error> {
        let mut scope = Scope::open(Api::all(self.client.clone()), pxe.clone());
        let Some(decision) = decision else {
            report(scope.object_mut(), &Verdict::waiting("ApplyFailed", read_errors), None);
            return scope.close(Ok(())).await;
        };
        record(scope.object_mut(), decision);
        if !decision.needs_finalizer && pxe.metadata.deletion_timestamp.is_some() {
            return scope.close(Ok(())).await;
        }
        // What is not on record is not created. All else goes on, so that a machine is always withdrawn.
        let mut errors = Vec::from_iter(scope.checkpoint().await.err());
        let on_record = errors.is_empty();
        for step in
            decision.steps.iter().filter(|step| on_record || step.change().action != Action::Create)
        {
            errors.extend(self.apply(step, pass).await.err());
        }
        let outcome = Error::join(errors);
        match &outcome {
            Err(error) if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::Stopped) => {
                return outcome;
            }
            Err(error) => {
                (decision.verdict, decision.serving) =
                    (Verdict::waiting("ApplyFailed", error.to_string()), None)
            }
            Ok(()) => {}
        }
        conclude(scope.object_mut(), decision, machines);
        scope.close(outcome).await
    }

    async fn apply(&self, step: &ChildStep, pass: &Pass) -> Result<(), Error> {
        pass.apply(Box::pin(step.apply(self.client))).await?;
        step.change().log_applied(NAME);
        Ok(())
    }

    pub(crate) async fn preview(&self) -> Result<Plan, Error> {
        let (seen, mut report) = (Box::pin(self.observe(None)).await?, Plan::default());
        report.errors = seen.errors.iter().map(ToString::to_string).collect();
        report.warnings.clone_from(&seen.warnings);
        let mut machines = self.judge(&seen);
        if let Some((pxe, Some(decision))) = self.decide(&seen, &machines) {
            report.changes.extend(decision.steps.iter().map(|step| step.change().clone()));
            report.warnings.extend(pxe_warning(pxe, &decision));
            let mut scope = Scope::open(Api::all(self.client.clone()), pxe.clone());
            record(scope.object_mut(), &decision);
            conclude(scope.object_mut(), &decision, &machines);
            let details =
                vec![format!("{}: {}", decision.verdict.reason, decision.verdict.message)];
            let change = Change::new(
                Action::Update,
                ObjectId::of(pxe),
                "what it records is out of date",
                details,
            );
            report.changes.extend(scope.is_edited().then_some(change));
            explain_trouble(&mut machines, Some(&decision.verdict));
        }
        report
            .changes
            .extend(machines.iter().filter_map(|machine| Some(self.record_machine(machine)?.1)));
        report.warnings.extend(machines.iter().filter_map(machine_warning));
        Ok(report)
    }
}
