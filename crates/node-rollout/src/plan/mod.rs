//! Decides what a pass does. No client, no clock, no await.
//!
//! Each open replacement takes its turn, then new ones start, and then the Nodes get the marks that
//! follow from both. A replacement adds one instance and removes one, and never restores a
//! remembered size. So that a read can tell whether a write has landed, a group has only one change
//! of size under way at a time.

mod gates;
mod marks;
mod start;
#[cfg(test)]
mod tests;
mod turn;

use std::collections::BTreeMap;

use jiff::Timestamp;
use orlop_reconcile::{ObjectStep, is_paused};

pub(crate) use gates::{Gates, Wait};
pub(crate) use start::order;

use crate::Settings;
use crate::apply::{Act, Step};
use crate::group::Group;
use crate::observe::Observed;
use crate::record::Call;
use crate::record::{Phase, Replacement};

#[derive(Default)]
pub(crate) struct Plan {
    /// What must be stored before any step.
    pub(crate) records: Vec<ObjectStep>,
    pub(crate) writes: Vec<ObjectStep>,
    pub(crate) steps: Vec<Step>,
    pub(crate) findings: Findings,
}

/// What the report needs.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    /// Every replacement as the pass would leave it, new ones too.
    pub(crate) progress: Vec<Progress>,
    /// By the group's name, why nothing starts in it.
    pub(crate) waits: BTreeMap<String, Wait>,
}

#[derive(Clone, Debug)]
pub(crate) struct Progress {
    pub(crate) replacement: Replacement,
    /// What it waits for, as a clause.
    pub(crate) waits_for: String,
    /// What blocks its drain, as sentences.
    pub(crate) blocked: Option<String>,
    pub(crate) stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stage {
    /// It begins in this pass.
    New,
    Going,
    /// It is left as it is, and so are its Nodes.
    Frozen,
    /// Only its marks are left to take off.
    Finished,
    /// Its PendingNode is deleted in this pass, or is left as the record of a halt.
    Closed,
}

/// What every part of the planner works from.
#[derive(Clone, Copy)]
pub(crate) struct Scene<'a> {
    pub(crate) seen: &'a Observed,
    pub(crate) settings: &'a Settings,
    pub(crate) now: Timestamp,
}

pub(crate) fn plan(scene: Scene<'_>) -> Plan {
    let mut plan = Plan::default();
    let unmoved = |replacement: &Replacement| Progress {
        replacement: replacement.clone(),
        waits_for: String::new(),
        blocked: None,
        stage: Stage::Frozen,
    };
    plan.findings.progress = scene.seen.replacements.iter().map(unmoved).collect();
    for (index, stored) in scene.seen.replacements.iter().enumerate() {
        let mut progress = unmoved(stored);
        match (stored.record.is_open(), scene.seen.group_of(stored)) {
            _ if is_paused(&stored.object.metadata) => progress.waits_for = "it is paused".into(),
            (true, Some(group)) => {
                turn::take(scene, group, &mut progress, &mut plan);
                store(scene, group, &mut progress, &mut plan);
            }
            (false, group) if !is_current(stored, group) => {
                let step = ObjectStep::delete(&stored.object);
                plan.records
                    .extend(step.map(|step| step.because("its group no longer has its target")));
            }
            _ => {}
        }
        plan.findings.progress.get_mut(index).into_iter().for_each(|slot| *slot = progress.clone());
    }
    start::start(scene, &mut plan);
    marks::mark(scene, &mut plan);
    // A long drain must not come between a read of the cloud and its write.
    plan.steps.sort_by_key(|step| matches!(step.act, Act::Evict(_)));
    plan
}

/// Whether its target is still the one that is wanted, as far as we can tell.
fn is_current(replacement: &Replacement, group: Option<&Group>) -> bool {
    group.is_some_and(|group| {
        let is_unknown = group.is_in_doubt() || group.target.is_none();
        !group.has_left && (is_unknown || group.target.as_ref() == Some(&replacement.record.target))
    })
}

fn store(scene: Scene<'_>, group: &Group, progress: &mut Progress, plan: &mut Plan) {
    let Progress { replacement, stage, waits_for, .. } = progress;
    if *stage == Stage::Finished && !marks::is_marked_for(scene.seen, replacement) {
        *stage = Stage::Closed;
    }
    let stays = replacement.failure().is_some() && is_current(replacement, Some(group));
    if *stage == Stage::Closed && stays {
        (replacement.record.phase, replacement.record.members) =
            (Phase::Failed, Default::default());
    }
    let (wanted, reason) = match stage {
        Stage::Frozen => return,
        Stage::Closed => (replacement.without_finalizer(), "it is over".into()),
        _ => (replacement.wanted(), format!("it is {:?}: {waits_for}", replacement.record.phase)),
    };
    let update = ObjectStep::update(&replacement.object, &wanted, &[]);
    plan.records.extend(update.map(|step| step.because(reason)));
    if *stage == Stage::Closed && !stays && !replacement.is_deleted() {
        plan.records
            .extend(ObjectStep::delete(&replacement.object).map(|step| step.because("it is over")));
    }
}

impl Findings {
    /// The replacements that were open when the pass began, and those that it begins.
    pub(crate) fn open(&self) -> impl Iterator<Item = &Replacement> {
        let is_open =
            |one: &&Progress| one.replacement.record.is_open() || one.stage == Stage::Closed;
        self.progress.iter().filter(is_open).map(|one| &one.replacement)
    }

    /// Those in the cloud group of `group`, whichever ScalingGroup began them.
    pub(crate) fn open_in<'a>(
        &'a self,
        seen: &'a Observed,
        group: &'a Group,
    ) -> impl Iterator<Item = &'a Replacement> {
        self.open().filter(|one| seen.is_same_group(&one.object.spec.group_id, &group.id))
    }

    /// Whether a replacement other than `except` is changing the group's size.
    fn is_resizing(&self, scene: Scene<'_>, group: &Group, except: &str) -> bool {
        let size = group.roster.as_ref().map_or(0, |roster| roster.size);
        self.open_in(scene.seen, group).filter(|one| one.name() != except).any(|one| {
            let sent = one.record.sent.as_ref().filter(|sent| sent.may_have_landed());
            one.record.phase == Phase::Surging
                || sent.is_some_and(|sent| match &sent.call {
                    Call::Terminate(id) => {
                        sent.is_in_flight(scene.now) && group.member(id).is_some()
                    }
                    // Only the size tells of this one, so nothing else may lower that meanwhile.
                    Call::Shrink(from) => size >= *from && !one.record.is_removed,
                    _ => false,
                })
        })
    }

    /// Whether an open replacement has this instance as its old or its new one.
    fn involves(&self, seen: &Observed, group: &Group, id: &str) -> bool {
        self.open_in(seen, group).any(|one| {
            one.record.new_name.as_deref() == Some(id)
                || one.record.machines().any(|machine| machine.id == id)
        })
    }
}
