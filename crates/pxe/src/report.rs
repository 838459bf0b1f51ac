//! What a pass stores on the PXE and on the machines, and tells users.

use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::core::finalizers::FinalizerExt;
use orlop_api::pxe::{IENode, PXE, Phase};
use orlop_reconcile::{
    ChildStep, Conditions, Next, ObjectId, ObjectStep, Outcome, Progress, Report, Warning,
    is_paused,
};

use crate::machines::{INSTALLED_MARKER, Machine, SIMILAR_NODE};
use crate::observe::Observed;
use crate::plan::{FINALIZER, ServicesPlan};

/// The PXE's reason after any failure.
pub(crate) const FAILED: &str = "ApplyFailed";
const RESYNC: Duration = Duration::from_secs(10 * 60);

/// The write that must come before the first step.
pub(crate) fn record(stored: &PXE, plan: &ServicesPlan) -> Option<ObjectStep> {
    let (mut pxe, deleting) = (stored.clone(), stored.metadata.deletion_timestamp.is_some());
    if plan.needs_finalizer && !deleting {
        pxe.add_finalizer(FINALIZER);
    } else if !plan.needs_finalizer && pxe.has_finalizer(FINALIZER) {
        pxe.remove_finalizer(FINALIZER);
    }
    // Without its finalizer it is gone, and there is no status to write.
    if plan.needs_finalizer || !deleting {
        pxe.status.get_or_insert_default().inventory = plan.inventory.iter().cloned().collect();
    }
    let details = vec![format!("{}: {}", plan.verdict.reason, plan.verdict.message)];
    Some(ObjectStep::update(stored, &pxe, &[])?.detailed(details))
}

/// The write of what must outlast a machine's Node.
pub(crate) fn mark(machine: &Machine) -> Option<ObjectStep> {
    let mut marked = machine.object.clone();
    for (key, value) in
        [(INSTALLED_MARKER, &machine.installed_marker), (SIMILAR_NODE, &machine.similar_node)]
    {
        if let Some(value) = value {
            marked.annotations_mut().insert(key.into(), value.clone());
        }
    }
    Some(describe(ObjectStep::update_even_if_paused(&machine.object, &marked, &[])?, machine))
}

pub(crate) fn report(
    seen: &Observed,
    (mut machines, plan): (Vec<Machine>, Option<ServicesPlan>),
    outcome: &Outcome<'_, ChildStep>,
    now: Timestamp,
) -> Report<PXE> {
    let mut report = Report::default();
    report.next = Next::After(plan.as_ref().and_then(|plan| plan.again).unwrap_or(RESYNC));
    if let Some(plan) = plan {
        let failed = outcome.has_failed();
        let stalled = plan.verdict.progress == Progress::Stalled;
        explain_trouble(
            &mut machines,
            if failed && !stalled { FAILED } else { plan.verdict.reason },
        );
        let pxe = seen.pxe.as_ref().and_then(|pxe| outcome.latest(pxe));
        if let Some(mut pxe) =
            pxe.filter(|pxe| plan.needs_finalizer || pxe.metadata.deletion_timestamp.is_none())
        {
            let (generation, status) =
                (pxe.metadata.generation, pxe.status.get_or_insert_default());
            let pending = machines.iter().filter(|machine| machine.phase == Phase::Pending).count();
            status.pending_nodes = pending.try_into().ok();
            if let Some(serving) = plan.serving.filter(|_| !failed) {
                let mut conditions = Conditions::new(&mut status.conditions, generation, now);
                conditions.set("Serving", serving, plan.verdict.reason, &plan.verdict.message);
            }
            report.subjects.push((pxe, Some(plan.verdict)));
        }
    }
    if let Some(pxe) = seen.pxe.as_ref().filter(|_| !seen.is_active) {
        let note = "The boot services and their list of machines are frozen, and a deletion waits. Remove orlop.dev/paused.";
        report.warnings.push(Warning::new(ObjectId::of(pxe), "Paused", note));
    }
    for machine in &machines {
        report
            .writes
            .extend(outcome.latest(&machine.object).and_then(|latest| status(&latest, machine)));
        report.warnings.extend(machine_warning(machine));
    }
    report
        .warnings
        .extend(seen.registered.iter().flat_map(|machines| machines.undecodable.clone()));
    report
}

fn status(latest: &IENode, machine: &Machine) -> Option<ObjectStep> {
    let mut wanted = latest.clone();
    let status = wanted.status.get_or_insert_default();
    (status.phase, status.message) = (Some(machine.phase), machine.message.clone());
    status.installed.clone_from(&machine.installed_marker);
    Some(describe(ObjectStep::update(latest, &wanted, &[])?, machine))
}

/// One machine that cannot be written says nothing about the boot services.
fn describe(step: ObjectStep, machine: &Machine) -> ObjectStep {
    step.because(format!("it is {:?}", machine.phase))
        .detailed(vec![machine.message.clone()])
        .apart()
}

/// Tells the machines that should be served why they may not be.
fn explain_trouble(machines: &mut [Machine], reason: &str) {
    let message = match reason {
        "Progressing" => "It boots its installer once the boot services are up.".into(),
        FAILED | "ChildPaused" | "NameConflict" | "NotReady" => {
            format!("It may not be served. The PXE's Ready condition says {reason}.")
        }
        _ => return,
    };
    let waiting = machines
        .iter_mut()
        .filter(|machine| machine.phase == Phase::Pending && machine.served.is_some());
    waiting.for_each(|machine| machine.message.clone_from(&message));
}

fn machine_warning(machine: &Machine) -> Option<Warning> {
    let (reason, note) = match machine.phase {
        Phase::Pending if is_paused(&machine.object.metadata) => {
            ("Paused", "It is not served while it is paused.")
        }
        _ if machine.similar_node.is_some() => ("SimilarNode", machine.message.as_str()),
        Phase::NodeMissing => ("NodeMissing", machine.message.as_str()),
        Phase::Invalid if machine.object.metadata.deletion_timestamp.is_none() => {
            ("Invalid", machine.message.as_str())
        }
        _ => return None,
    };
    Some(Warning::new(ObjectId::of(&machine.object), reason, note))
}
