//! What came of a pass: conditions, Events, metrics, and what the next pass should know.

pub(crate) mod verdict;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orlop_api::update::{
    CspState, Goal, NODES_UP_TO_DATE, PendingNode, ROLLOUT_STALLS, ScalingGroup,
};
use orlop_cloud::members::{State, Write};
use orlop_drain::Removal;
use orlop_reconcile::{
    Next, ObjectId, ObjectStep, Outcome, Progress as Standing, Report, StepResult, Truth, Warning,
    find_condition,
};

use crate::apply::{Act, Bound, CloudWrite};
use crate::group::{Group, Refusal};
use crate::memory::History;
use crate::metrics::Metrics;
use crate::observe::images::image_refusal;
use crate::plan::{Findings, Gates, Progress, Scene, Stage, order};
use crate::record::{Ending, Machine, Record};
use orlop_drain::Effect;

pub(crate) struct Reporter<'a, 'b> {
    pub(crate) scene: Scene<'a>,
    pub(crate) outcome: &'a Outcome<'a, Bound<'b>>,
    pub(crate) history: &'a mut History,
    pub(crate) metrics: &'a Metrics,
    pub(crate) report: Report<ScalingGroup>,
}

impl Reporter<'_, '_> {
    pub(crate) fn report(mut self, mut findings: Findings) -> Report<ScalingGroup> {
        let seen = self.scene.seen;
        let lacks_image =
            |name: &String| seen.groups.iter().any(|one| one.name == *name && !one.launches_target);
        self.history.image_writes.retain(|name, _| lacks_image(name));
        self.history
            .last_starts
            .retain(|name, _| seen.groups.iter().any(|group| group.name == *name));
        let frozen = findings
            .progress
            .iter()
            .filter(|one| one.stage == Stage::Frozen && one.replacement.record.is_open());
        let frozen = BTreeSet::from_iter(frozen.map(|one| one.replacement.name().to_owned()));
        self.history.frozen.retain(|name, _| frozen.contains(name) || !self.outcome.is_recorded());
        frozen
            .into_iter()
            .for_each(|name| _ = self.history.frozen.entry(name).or_insert(self.scene.now));
        self.steps(&mut findings);
        findings.progress.iter().for_each(|progress| self.replacement(progress));

        let gates = Gates::new(self.scene, &findings);
        let soonest = seen.groups.iter().map(|group| self.group(group, &gates, &findings)).min();
        self.report.next = soonest.map_or(Next::Idle, Next::After);
        self.versions(&gates, &findings);
        for object in
            seen.others.iter().filter(|object| object.metadata.deletion_timestamp.is_none())
        {
            let mut wanted = object.clone();
            wanted
                .status
                .iter_mut()
                .for_each(|status| status.conditions.retain(|one| one.type_ != NODES_UP_TO_DATE));
            let step = ObjectStep::update(object, &wanted, &[]);
            self.report.writes.extend(step.map(|step| step.because("it has opted out").apart()));
        }
        // A group that cannot be read is halted all the same.
        let failed = findings
            .progress
            .iter()
            .map(|one| &one.replacement)
            .filter(|one| one.failure().is_some());
        let halted =
            seen.groups.iter().filter(|group| gates.halt(group).is_some()).map(|group| &group.name);
        self.metrics.count(
            &seen.groups,
            BTreeSet::from_iter(halted.chain(failed.map(|one| &one.record.group))).len(),
        );
        self.report
    }

    fn steps(&mut self, findings: &mut Findings) {
        let mut forced = BTreeMap::<_, Vec<_>>::new();
        for (Bound { step, .. }, result) in self.outcome.steps() {
            match (&step.act, result) {
                (Act::Evict(eviction), StepResult::Done(Effect::Removal(removal))) => {
                    self.metrics.removed(*removal);
                    if *removal == Removal::Forced {
                        forced.entry(&step.group).or_default().push(eviction.pod().to_string());
                    }
                }
                (Act::Cloud(write), _) if !self.scene.seen.is_plan => {
                    self.cloud_write(&step.group, write, result, findings);
                }
                _ => {}
            }
        }
        for (group, pods) in forced {
            let note = format!(
                "A drain was past its timeout, so no budget was asked about: {}.",
                pods.join(", ")
            );
            self.report.warnings.push(Warning::new(group.clone(), "DrainForced", note));
        }
    }

    fn cloud_write(
        &mut self,
        group: &ObjectId,
        write: &CloudWrite,
        result: &StepResult<Effect>,
        findings: &mut Findings,
    ) {
        let mut sent = write.sent.clone();
        sent.settle(result, self.scene.settings.poll_interval);
        if let Write::SetImage(image) = &write.write {
            let mut refusal = None;
            match result {
                StepResult::Done(Effect::Accepted) => {
                    let note = format!("New instances boot {image}.");
                    self.report.deeds.push(Warning::new(group.clone(), "ImageSet", note));
                }
                StepResult::Done(Effect::Declined(error)) if sent.refusal.is_some() => {
                    refusal = Some(image_refusal(error))
                }
                _ => {}
            }
            self.history.image_writes.insert(group.name.clone(), (sent, refusal));
            return;
        }
        let is_it =
            |one: &&mut Progress| Some(one.replacement.name()) == write.replacement.as_deref();
        if let Some(progress) = findings.progress.iter_mut().find(is_it) {
            progress.replacement.record.sent = Some(sent);
        }
    }

    fn replacement(&mut self, Progress { replacement, stage, blocked, .. }: &Progress) {
        let (record, group) = (&replacement.record, self.scene.seen.group_of(replacement));
        let latest = self.outcome.latest(&replacement.object);
        let stored = latest.as_ref().and_then(Record::of);
        let about = group.and_then(|group| group.object.as_ref()).map(ObjectId::of).or_else(|| {
            let mut others = self.scene.seen.others.iter();
            others.find(|one| one.metadata.name.as_ref() == Some(&record.group)).map(ObjectId::of)
        });
        let mut tell = |reason, note: String| {
            self.report.deeds.extend(about.clone().map(|about| Warning::new(about, reason, note)));
        };
        let (old, new) = (record.old.name(), record.new.as_ref().map_or("", Machine::name));
        match stage {
            Stage::New if latest.is_some() => {
                tell("ReplacementStarted", format!("{} replaces {old}.", replacement.name()));
                self.history.last_starts.insert(record.group.clone(), self.scene.now);
            }
            Stage::Closed if stored.as_ref().is_none_or(|stored| !stored.is_open()) => {
                self.metrics.ended(record.ending.as_ref());
                match &record.ending {
                    None => tell("NodeReplaced", format!("{new} has taken the place of {old}.")),
                    Some(Ending::Cancelled(why)) => {
                        tell(
                            "ReplacementCancelled",
                            format!("The replacement of {old} was cancelled, as {why}."),
                        );
                    }
                    Some(Ending::Failed(_)) => {}
                }
            }
            _ => {}
        }
        let Some((latest, (stored, group))) =
            latest.zip(stored.zip(group)).filter(|_| *stage != Stage::Frozen)
        else {
            return;
        };
        // No condition says it for a group that has left.
        let blocked = blocked.as_ref().filter(|_| group.has_left);
        self.report
            .warnings
            .extend(blocked.map(|why| Warning::new(ObjectId::of(&latest), "DrainBlocked", why)));
        // What the cloud has said of a write counts only for a record that was stored.
        let record = &Record { uid: stored.uid.clone(), ..record.clone() };
        let is_stored = Record { sent: stored.sent.clone(), ..record.clone() } == stored
            && stored.sent.as_ref().map(|sent| sent.at) == record.sent.as_ref().map(|sent| sent.at);
        let record = if is_stored { record } else { &stored };
        let wanted = with_status(record.stored_in(latest.clone()), record, group);
        self.report.writes.extend(ObjectStep::update(&latest, &wanted, &[]).map(ObjectStep::apart));
    }

    /// Returns how soon the group needs another look.
    fn group<'a>(&mut self, group: &'a Group, gates: &Gates<'a>, findings: &Findings) -> Duration {
        let Scene { seen, settings, .. } = self.scene;
        let is_busy = findings
            .progress
            .iter()
            .any(|one| one.stage != Stage::Frozen && seen.is_in(&one.replacement, group));
        let usual = if is_busy { settings.poll_interval } else { settings.resync_interval };
        let Some(object) = group.object.as_ref().filter(|_| !group.is_paused) else { return usual };
        let id = ObjectId::of(object);
        let image_write = self.history.image_writes.get(&group.name);
        let is_for_target = |call: &crate::record::Call| {
            group.image.clone().map(crate::record::Call::SetImage).as_ref() == Some(call)
        };
        let image_write = image_write.filter(|(sent, _)| is_for_target(&sent.call));
        let refusal: Option<&(Refusal, String)> =
            image_write.and_then(|(_, refusal)| refusal.as_ref());
        let (verdict, lasts) = verdict::of(self.scene, group, (gates, findings), refusal);

        let before = object
            .status
            .as_ref()
            .and_then(|status| find_condition(&status.conditions, NODES_UP_TO_DATE));
        let was_rolling = before.is_some_and(|was| {
            Truth::of(was) == Truth::False && !ROLLOUT_STALLS.contains(&&*was.reason)
        });
        if was_rolling && verdict.progress == Standing::Ready {
            self.report.news.push(Warning::new(id.clone(), "RolloutComplete", &verdict.message));
        }
        if group.is_accepted() && group.roster.as_ref().is_some_and(|roster| roster.rebalances) {
            let note = "The group spans zones, and AWS may terminate its nodes without a drain to even \
                        them out. Suspend its AZRebalance process.";
            self.report.warnings.push(Warning::new(id.clone(), "ZoneRebalanceActive", note));
        }
        let is_listed = self.outcome.steps().iter().any(|(Bound { step, .. }, _)| {
            matches!(&step.act, Act::Cloud(one) if step.group == id && matches!(one.write, Write::SetImage(_)))
        }) || findings.progress.iter().any(|one| one.stage == Stage::New && seen.is_in(&one.replacement, group));
        let later = order(self.scene, gates, group);
        if group.is_accepted() && !is_listed && !later.is_empty() {
            self.report.hints.push(Warning::new(
                id,
                "NodesOutdated",
                format!("Later: {}.", later.join("; ")),
            ));
        }
        self.report.subjects.push((object.clone(), Some(verdict)));
        let lasts = lasts.filter(|_| image_write.is_none());
        lasts.unwrap_or(settings.poll_interval).min(usual)
    }

    fn versions(&mut self, gates: &Gates<'_>, findings: &Findings) {
        let Scene { seen, settings, now } = self.scene;
        for (name, version) in
            seen.versions.iter().filter_map(|(name, one)| Some((name, one.0.as_ref().ok()?)))
        {
            let follows = |group: &&Group| {
                group.object.as_ref().is_some_and(|object| object.spec.node_image == *name)
                    && !group.roster.as_ref().is_some_and(|roster| roster.is_owned())
            };
            let groups = Vec::from_iter(seen.groups.iter().filter(follows));
            // Lists that lack a group's nodes would pass for whole.
            if groups.is_empty() || groups.iter().any(|group| group.is_in_doubt()) {
                continue;
            }
            let going = findings
                .progress
                .iter()
                .filter(|one| one.replacement.record.is_open() && one.stage != Stage::Closed);
            let going = going.map(|one| &one.replacement);
            let open = Vec::from_iter(
                going.filter(|one| groups.iter().any(|group| seen.is_in(one, group))),
            );
            let free = groups.iter().map(|group| gates.free_slots(group)).sum::<usize>();
            let budget = free.min(settings.max_concurrent.saturating_sub(findings.open().count()));
            let step =
                ObjectStep::update(version, &version.reporting(&groups, &open, budget, now), &[]);
            self.report.writes.extend(step.map(ObjectStep::apart));
        }
    }
}

fn with_status(mut object: PendingNode, record: &Record, group: &Group) -> PendingNode {
    let (goal, awaited) = record.awaited();
    let member = awaited.map(|machine| group.instances.get(&machine.id));
    let state = match member.map(|member| member.map(|member| &member.instance)) {
        None => CspState::Unknown,
        Some(None) => CspState::Terminated,
        Some(Some(instance)) => match instance.state {
            State::Leaving => CspState::Terminating,
            _ if instance.failure.is_some() => CspState::Failed,
            State::Starting => CspState::Creating,
            State::Standby => CspState::Stopped,
            _ => CspState::Ready,
        },
    };
    let status = object.status.get_or_insert_default();
    status.csp_state = Some(state);
    status.reached_goal = match goal {
        Goal::Join => member.flatten().is_some_and(|member| member.is_ready()),
        _ => state == CspState::Terminated,
    };
    object
}
