//! Draining and terminating the instance that is to go: the old one, or in an undoing the new one.

use kube::ResourceExt;
use orlop_drain::Drain;
use orlop_reconcile::ObjectStep;

use super::Turn;
use crate::apply::{Act, Step};
use crate::group::Member;
use crate::record::Call;
use crate::record::{Machine, Phase};
use orlop_drain::after;

impl Turn<'_> {
    pub(super) fn drain(&mut self) {
        let (now, timeout) = (self.scene.now, self.scene.settings.join_timeout);
        if self.heir().is_some_and(Member::is_ready) {
            self.record().unready_since = None;
            if self.group.member(&self.stored().old.id).is_some_and(|old| self.empty(old)) {
                self.enter(Phase::Terminating);
            }
        } else if now < after(*self.record().unready_since.get_or_insert(now), timeout) {
            self.wait("evictions have stopped, as the new node is not Ready");
        } else {
            let name = self.stored().new.as_ref().map_or("", Machine::name).to_owned();
            self.fail(format!("the new node {name} stopped being Ready during the drain"));
        }
    }

    pub(super) fn terminate(&mut self) {
        let old = self.stored().old.clone();
        self.wait(format!("the instance {} is to end", old.id));
        match self.group.member(&old.id) {
            None => self.see_off(&old),
            Some(_) if self.stored().may_have_terminated(&old.id) && self.is_awaiting_a_write() => {
            }
            Some(member) if self.heir().is_some_and(Member::is_ready) && self.empty(member) => {
                let heir = self.stored().new.as_ref().map_or("", Machine::name);
                let reason = format!("{} is drained, and {heir} has taken its place", old.name());
                self.end(member, reason);
            }
            _ => self.enter(Phase::Draining),
        }
    }

    pub(super) fn undo(&mut self) {
        let (roster, record) = (self.roster, self.stored().clone());
        let shrunk_from =
            record.sent.as_ref().filter(|sent| sent.may_have_landed()).and_then(|sent| match sent
                .call
            {
                Call::Shrink(from) => Some(from),
                _ => None,
            });
        self.wait("the surge is to be taken back");
        match (self.heir(), &record.new) {
            _ if shrunk_from.is_some_and(|from| roster.size < from) => self.finish(),
            (Some(heir), _) => {
                if self.empty(heir) {
                    self.end(
                        heir,
                        format!("the replacement of {} is being undone", record.old.name()),
                    );
                }
            }
            (None, Some(new)) if record.may_have_terminated(&new.id) => self.see_off(new),
            // The cloud is about to launch another, and must not be left to choose one to end.
            _ if roster.members().count() < roster.instances.len() => {}
            _ if shrunk_from.is_some() && self.is_awaiting_a_write() => {}
            _ if self.claim() => _ = self.record().sent.take_if(|_| shrunk_from.is_some()),
            _ if self.is_awaiting_a_write() => {}
            _ => {
                let least = roster.bounds.as_ref().map_or(0, |bounds| *bounds.start());
                let is_unfilled =
                    usize::try_from(roster.size).is_ok_and(|size| size > roster.members().count());
                match is_unfilled && roster.size > least {
                    true => self
                        .send(Call::Shrink(roster.size), "no instance has filled the surge".into()),
                    false => self.finish(),
                }
            }
        }
    }

    /// Evicts the member's pods, and says whether it has none left.
    fn empty(&mut self, member: &Member) -> bool {
        let (seen, now, policy) = (self.scene.seen, self.scene.now, self.group.policy.drain);
        let Some(node) = &member.node else {
            // Only a pass that began by knowing of no Node has listed them live.
            let stored =
                seen.replacements.iter().find(|one| one.name() == self.progress.replacement.name());
            return stored
                .and_then(|one| one.record.departing())
                .is_some_and(|one| one.node.is_none());
        };
        self.wait(format!("{} is being drained", node.name()));
        let Some(pods) = seen.pods.get(node.name()).filter(|_| node.is_cordoned()) else {
            return false;
        };
        let drain = self.record().drain.get_or_insert(Drain::new(now));
        let Some(left) = drain.advance((node, pods), &seen.budgets, policy, now) else {
            return true;
        };
        self.progress.blocked = left.blocked;
        let steps = left.evictions.into_iter().map(|one| Step::new(self.group, Act::Evict(one)));
        self.plan.steps.extend(steps);
        false
    }

    fn end(&mut self, member: &Member, reason: String) {
        self.wait(format!("the instance {} is to end", member.instance.id));
        self.send(Call::Terminate(member.instance.id.clone()), reason);
    }

    /// Deletes a terminated instance's Node, but only once no kubelet is left to register it again.
    fn see_off(&mut self, machine: &Machine) {
        self.wait(format!("the instance {} is shutting down", machine.id));
        if self.roster.instance(&machine.id).is_some() {
            return;
        }
        let seen = self.scene.seen;
        let identity = seen.conventions.identity(&machine.provider_id);
        let uid = machine.node.as_ref().map(|(_, uid)| uid);
        let left = seen.nodes.values().find(|node| {
            node.uid().as_ref() == uid || seen.conventions.identity(node.provider_id()) == identity
        });
        match left.and_then(|node| ObjectStep::delete(&**node)) {
            Some(step) => self.plan.writes.push(step.because("its instance has gone").apart()),
            None => self.finish(),
        }
    }
}
