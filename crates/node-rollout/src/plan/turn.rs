//! Moves one open replacement on by at most one phase.

mod join;
mod leave;

use orlop_cloud::members::{Roster, Write};
use orlop_reconcile::is_paused;

use super::{Plan, Progress, Scene, Stage};
use crate::apply::{Act, CloudWrite, Step};
use crate::group::{Group, Member};
use crate::record::{Call, Sent};
use crate::record::{Ending, Machine, Phase, Record};

struct Turn<'a> {
    scene: Scene<'a>,
    group: &'a Group,
    roster: &'a std::sync::Arc<Roster>,
    progress: &'a mut Progress,
    plan: &'a mut Plan,
}

pub(super) fn take(scene: Scene<'_>, group: &Group, progress: &mut Progress, plan: &mut Plan) {
    let (name, record) = (progress.replacement.name().to_owned(), &mut progress.replacement.record);
    let names = record.machines().filter_map(Machine::node_name);
    let nodes = Vec::from_iter(names.filter_map(|name| scene.seen.nodes.get(name)));
    let is_restored = record.uid != progress.replacement.object.metadata.uid;
    // A wrong region looks like a deleted group too, but then its nodes are alive.
    let has_vanished = group.is_absent && !nodes.iter().any(|node| node.is_ready());

    if nodes.iter().any(|node| is_paused(kube::Resource::meta(&***node))) {
        progress.waits_for = "one of its Nodes is paused".into();
    } else if !group.is_paused && (is_restored || has_vanished) {
        // What a restored record says of the cloud is long out of date, so nothing is ended on its word.
        let why = if is_restored { "it was restored from a backup" } else { "its group is gone" };
        record.ending = Some(Ending::Cancelled(why.into()));
        progress.stage = Stage::Finished;
    } else if let Some(roster) = group.roster.as_ref().filter(|_| !group.is_frozen()) {
        if let Some(since) = scene.seen.history.frozen.get(&name) {
            record.postpone(scene.now.duration_since(*since));
        }
        progress.stage = Stage::Going;
        Turn { scene, group, roster, progress, plan }.advance();
    }
}

/// The first turn of a replacement, which sends its surge.
pub(super) fn begin(scene: Scene<'_>, group: &Group, progress: &mut Progress, plan: &mut Plan) {
    if let Some(roster) = &group.roster {
        Turn { scene, group, roster, progress, plan }.surge();
    }
}

impl<'a> Turn<'a> {
    fn record(&mut self) -> &mut Record {
        &mut self.progress.replacement.record
    }

    fn stored(&self) -> &Record {
        &self.progress.replacement.record
    }

    fn advance(&mut self) {
        let open = self.plan.findings.open_in(self.scene.seen, self.group);
        let others = open.filter(|one| one.name() != self.progress.replacement.name());
        let claimed =
            Vec::from_iter(others.filter_map(|one| Some(one.record.new.as_ref()?.id.clone())));
        let (group, record) = (self.group, self.record());
        // Once their replacements are over, nothing else would keep us from claiming them.
        record.members.extend(claimed);
        for machine in [&mut record.old].into_iter().chain(&mut record.new) {
            if let Some(member) = group.instances.get(&machine.id) {
                *machine = Machine::of(member);
            }
        }
        // A termination that we had given up on has landed after all.
        if record.phase == Phase::Draining
            && record.may_have_terminated(&record.old.id)
            && group.member(&record.old.id).is_none()
        {
            record.phase = Phase::Terminating;
        }
        let can_end = matches!(record.phase, Phase::Surging | Phase::Joining | Phase::Draining);
        if can_end && record.ending.is_none() {
            self.record().ending = self.cancellation().map(|why| Ending::Cancelled(why.into()));
        }
        let Record { phase, ending, is_removed, .. } = self.stored();
        match phase {
            _ if *is_removed => self.finish(),
            Phase::Surging => self.surge(),
            Phase::Joining | Phase::Draining if ending.is_some() => self.enter(Phase::Undoing),
            Phase::Joining => self.join(),
            Phase::Draining => self.drain(),
            Phase::Terminating => self.terminate(),
            Phase::Undoing | Phase::Failed => self.undo(),
        }
    }

    fn cancellation(&self) -> Option<&'static str> {
        let (record, group) = (self.stored(), self.group);
        let old = group.member(&record.old.id);
        let node = old.and_then(|old| old.node.as_ref());
        let causes = [
            (group.has_left, "its group has opted out, or was deleted"),
            (self.progress.replacement.is_deleted(), "its PendingNode was deleted"),
            (group.target.as_ref() != Some(&record.target), "the target has changed"),
            (old.is_none(), "the old instance has left the group"),
            (old.is_some_and(Member::is_up_to_date), "the old node is no longer outdated"),
            (
                node.is_some_and(|node| node.do_not_disrupt().is_some()),
                "the old Node is annotated do-not-disrupt",
            ),
        ];
        causes.into_iter().find_map(|(applies, why)| applies.then_some(why))
    }

    fn surge(&mut self) {
        let (roster, now, launches_target) =
            (self.roster, self.scene.now, self.group.launches_target);
        let record = self.record();
        let has_grown = match &record.new_name {
            Some(name) => roster.instance(name).is_some(),
            None => roster.size > record.size,
        };
        if has_grown {
            let next = if record.ending.is_some() { Phase::Undoing } else { Phase::Joining };
            return self.enter(next);
        }
        if record.ending.is_none() && now >= record.deadline {
            let refusal = record.sent.as_ref().and_then(|sent| sent.refusal.as_ref());
            let cause = refusal.map(|refusal| format!(" ({refusal})")).unwrap_or_default();
            record.ending = Some(Ending::Failed(format!("the group did not grow in time{cause}")));
        }
        if record.ending.is_some() && !self.is_awaiting_a_write() {
            return self.finish();
        }
        self.wait("the group is to grow by one");
        if self.stored().ending.is_none() && launches_target {
            let record = self.record();
            record.size = roster.size;
            record.max.iter_mut().for_each(|max| max.raised = max.raised.max(roster.size + 1));
            let reason = format!("a new node is to take the place of {}", record.old.name());
            self.send(Call::Grow, reason);
        }
    }

    /// Gives the group back its maximum, which is the last that a replacement does in the cloud.
    fn finish(&mut self) {
        let (roster, max) = (self.roster, self.stored().max.filter(|_| !self.roster.is_owned()));
        let lower = max.zip(roster.bounds.as_ref()).and_then(|(max, bounds)| {
            let to = max.before.max(roster.size);
            (to < *bounds.end() && *bounds.end() <= max.raised).then_some(to)
        });
        self.record().is_removed = true;
        match lower {
            Some(to) => {
                self.wait("the group's maximum is to be lowered");
                self.send(Call::LowerMax(to), "the surge that raised it is over".into());
            }
            None => {
                self.wait("its marks are to be taken off");
                self.progress.stage = Stage::Finished;
            }
        }
    }

    fn enter(&mut self, phase: Phase) {
        let record = self.record();
        if phase == Phase::Undoing {
            record.drain = None;
        }
        record.phase = phase;
        self.wait(match phase {
            Phase::Joining => "the group has grown",
            Phase::Draining => "the old node is to be drained",
            Phase::Terminating => "the old node is empty",
            _ => "the surge is to be taken back",
        });
    }

    fn fail(&mut self, why: String) {
        self.record().ending = Some(Ending::Failed(why));
        self.enter(Phase::Undoing);
    }

    fn wait(&mut self, what: impl Into<String>) {
        self.progress.waits_for = what.into();
    }

    fn is_awaiting_a_write(&self) -> bool {
        self.stored().sent.as_ref().is_some_and(|sent| sent.is_in_flight(self.scene.now))
    }

    /// The claimed instance, while it is a member.
    fn heir(&self) -> Option<&'a Member> {
        self.group.member(&self.stored().new.as_ref()?.id)
    }

    /// Records and sends a write, unless it is too soon for that.
    fn send(&mut self, call: Call, reason: String) {
        let (Scene { seen, settings, now }, name) =
            (self.scene, self.progress.replacement.name().to_owned());
        let write = match &call {
            Call::Grow => Write::Grow { name: self.stored().new_name.clone() },
            Call::LowerMax(to) => Write::LowerMax(*to),
            _ if self.plan.findings.is_resizing(self.scene, self.group, &name) => return,
            Call::Terminate(id) => Write::Terminate(id.clone()),
            _ => Write::Shrink,
        };
        let salt = format!("{} {name}", seen.seed);
        let Some(sent) = Sent::attempt(
            self.stored().sent.as_ref(),
            (call, &salt),
            settings.visibility_delay,
            now,
        ) else {
            return;
        };
        self.record().sent = Some(sent.clone());
        let (roster, replacement, details) = (self.roster.clone(), Some(name), Vec::new());
        let write = CloudWrite { roster, write, sent, replacement, reason, details };
        self.plan.steps.push(Step::new(self.group, Act::Cloud(write.into())));
    }
}
