//! The labels, annotations, taints and cordons that Nodes should have from us.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use orlop_drain::{Ledger, Mark};
use orlop_reconcile::{ObjectKey, ObjectStep};

use super::{Gates, Plan, Scene, Stage};
use crate::observe::{NO_SCALE_DOWN, Observed};
use crate::record::{Machine, Phase, Record, Replacement};

const LEDGER: Ledger = Ledger::new("orlop.dev/rollout-marks");
const OUTDATED: &str = "orlop.dev/outdated";
const REPLACEMENT: &str = "orlop.dev/replacement";
/// These writes come between a read of the cloud and its write. Each starts a pass for the next.
const MARKED_AT_ONCE: usize = 100;

pub(super) fn is_marked_for(seen: &Observed, replacement: &Replacement) -> bool {
    let names = replacement.record.machines().filter_map(Machine::node_name);
    names.filter_map(|name| seen.nodes.get(name)).any(|node| {
        LEDGER.group(node).is_some()
            && node.annotations().get(REPLACEMENT).is_some_and(|by| by == replacement.name())
    })
}

pub(super) fn mark(scene: Scene<'_>, plan: &mut Plan) {
    let (seen, gates) = (scene.seen, Gates::new(scene, &plan.findings));
    let mut wanted = BTreeMap::<&str, (&str, Vec<Mark>)>::new();
    for group in seen.groups.iter().filter(|group| !group.is_in_doubt()) {
        // Pods should move only once, but not on to an image that may be broken.
        let repels = !group.policy.is_manual && !group.is_frozen() && gates.is_proven(group);
        let marks =
            [Mark::Label(OUTDATED)].into_iter().chain(repels.then_some(Mark::SoftTaint(OUTDATED)));
        let nodes =
            group.instances.values().filter(|one| one.is_outdated()).flat_map(|one| &one.node);
        wanted.extend(nodes.map(|node| (node.name(), (&*group.name, marks.clone().collect()))));
    }

    // A Node that is being deleted needs no other write.
    let mut untouched = BTreeSet::from_iter(
        plan.writes.iter().map(|step| ObjectKey::from(&step.change().object).name),
    );
    for progress in plan.findings.progress.iter().filter(|one| one.replacement.record.is_open()) {
        let record = &progress.replacement.record;
        // Marks go on even if the record cannot be stored, so a cordon waits for that.
        let stored = seen.replacements.iter().find(|one| one.name() == progress.replacement.name());
        for (machine, name) in record.machines().filter_map(|one| Some((one, one.node_name()?))) {
            let is_let_go = record.phase == Phase::Undoing && *machine == record.old;
            match progress.stage {
                Stage::Frozen => _ = untouched.insert(name.into()),
                Stage::New | Stage::Going if !is_let_go => {
                    let (_, marks) = wanted.entry(name).or_insert((&record.group, Vec::new()));
                    marks.push(Mark::Annotation(REPLACEMENT, progress.replacement.name().into()));
                    // The autoscaler would take the empty new node for one that is not needed.
                    marks.push(Mark::Annotation(NO_SCALE_DOWN, "true".into()));
                    let is_departing = |record: &Record| {
                        record.departing().is_some_and(|one| one.id == machine.id)
                    };
                    let is_drained =
                        is_departing(record) && stored.is_some_and(|one| is_departing(&one.record));
                    marks.extend(Mark::DRAINING.into_iter().filter(|_| is_drained));
                }
                _ => {}
            }
        }
    }

    let in_doubt = BTreeSet::from_iter(
        seen.groups.iter().filter(|one| one.is_in_doubt() && !one.is_absent).map(|one| &*one.name),
    );
    let mut others = Vec::new();
    for node in seen.nodes.values().filter(|node| !untouched.contains(node.name())) {
        let (group, marks) = match (wanted.get(node.name()), LEDGER.group(node)) {
            (Some((group, marks)), _) => (*group, &marks[..]),
            (None, Some(group)) if !in_doubt.contains(group) => (group, &[][..]),
            _ => continue,
        };
        let (marked, changes) = LEDGER.mark(node, group, marks);
        if marked != **node {
            let step = ObjectStep::update(&**node, &marked, &[]);
            let step = step.map(|step| step.because(format!("the rollout of {group} marks it")));
            let is_urgent =
                [&**node, &marked].iter().any(|node| node.annotations().contains_key(REPLACEMENT));
            let queue = if is_urgent { &mut plan.writes } else { &mut others };
            queue.extend(step.map(|step| step.detailed(changes).apart()));
        }
    }
    plan.writes.extend(others.into_iter().take(if seen.is_plan {
        usize::MAX
    } else {
        MARKED_AT_ONCE
    }));
}
