//! What a pass tells users, and stores on the PXE.

use jiff::Timestamp;
use kube::ResourceExt;
use orlop_api::pxe::{PXE, Phase};
use orlop_reconcile::{Conditions, ObjectId, Progress, Truth, Verdict, Warning, is_paused};

use crate::machines::Machine;
use crate::plan::{Decision, FINALIZER};

/// Tells the machines that should be served why they may not be.
pub(crate) fn explain_trouble(machines: &mut [Machine<'_>], verdict: Option<&Verdict>) {
    let message = match verdict.map(|verdict| verdict.reason) {
        Some("Progressing") => "It boots its installer once the boot services are up.".into(),
        Some(reason @ ("ApplyFailed" | "ChildPaused" | "NameConflict" | "NotReady")) => {
            format!("It may not be served. The PXE's Ready condition says {reason}.")
        }
        _ => return,
    };
    let waiting = machines
        .iter_mut()
        .filter(|machine| machine.phase == Phase::Pending && machine.served.is_some());
    waiting.for_each(|machine| machine.message.clone_from(&message));
}

/// What must be stored before the first step.
pub(crate) fn record(pxe: &mut PXE, decision: &Decision) {
    let deleting = pxe.metadata.deletion_timestamp.is_some();
    let has_finalizer = pxe.finalizers().iter().any(|finalizer| finalizer == FINALIZER);
    if !decision.needs_finalizer {
        pxe.metadata
            .finalizers
            .iter_mut()
            .for_each(|all| all.retain(|finalizer| finalizer != FINALIZER));
    } else if !has_finalizer && !deleting {
        pxe.finalizers_mut().push(FINALIZER.into());
    }
    // Without its finalizer it is gone, and there is no status to write.
    if decision.needs_finalizer || !deleting {
        pxe.status.get_or_insert_default().inventory = decision.inventory.iter().cloned().collect();
    }
}

pub(crate) fn conclude(pxe: &mut PXE, decision: &Decision, machines: &[Machine<'_>]) {
    let pending = machines.iter().filter(|machine| machine.phase == Phase::Pending).count();
    pxe.status.get_or_insert_default().pending_nodes = pending.try_into().ok();
    report(pxe, &decision.verdict, decision.serving);
}

pub(crate) fn report(pxe: &mut PXE, verdict: &Verdict, serving: Option<Truth>) {
    let (generation, status) = (pxe.metadata.generation, pxe.status.get_or_insert_default());
    status.observed_generation = generation;
    let mut conditions = Conditions::new(&mut status.conditions, generation, Timestamp::now());
    conditions.report(verdict.progress, verdict.reason, &verdict.message);
    if let Some(serving) = serving {
        conditions.set("Serving", serving, verdict.reason, &verdict.message);
    }
}

pub(crate) fn pxe_warning(pxe: &PXE, decision: &Decision) -> Option<Warning> {
    let Verdict { progress, reason, message, .. } = &decision.verdict;
    (decision.frozen || *progress == Progress::Stalled)
        .then(|| Warning::new(ObjectId::of(pxe), reason, message))
}

pub(crate) fn machine_warning(machine: &Machine<'_>) -> Option<Warning> {
    let (reason, note) = match machine.phase {
        Phase::Pending if is_paused(&machine.object.metadata) => {
            ("Paused", "It is not served while it is paused.")
        }
        Phase::NodeMissing => ("NodeMissing", machine.message.as_str()),
        Phase::Invalid if machine.object.metadata.deletion_timestamp.is_none() => {
            ("Invalid", machine.message.as_str())
        }
        _ => return None,
    };
    Some(Warning::new(ObjectId::of(machine.object), reason, note))
}
