//! Shrinking and retiring. We never lower a size and let the cloud choose.

use std::sync::Arc;

use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use orlop_cloud::members::Roster;
use orlop_cloud::provision::Order;
use orlop_drain::{Drain, Mark, Node, Pod};
use orlop_reconcile::{Action, ObjectStep, is_paused};

use super::nodes::cordon;
use super::{Planner, Work};
use crate::apply::{Act, Call};
use crate::managed::{Member, REMOVING, Zone};

const SINCE: &str = "orlop.dev/removing-since";

impl<'a> Planner<'a> {
    /// Whether nothing of the zone is left.
    pub(super) fn retire(&mut self, name: &str, zone: &'a Zone) -> bool {
        let Some((group, roster)) = &zone.group else {
            zone.templates.iter().for_each(|template| self.delete_template(template));
            self.write(zone.scaling_group.as_ref().and_then(ObjectStep::delete));
            return zone.templates.is_empty() && zone.scaling_group.is_none();
        };
        let change = self.change(
            Action::Delete,
            ("CloudGroup", &zone.name),
            &format!("the zone {name} is retired"),
            Vec::new(),
        );
        if group.is_deleting {
            return false;
        }
        let is_closed = self.keep_scaling_group(zone, group);
        if !is_closed || zone.has_open_replacement {
            self.leave_marks(zone);
            if zone.has_open_replacement {
                self.note(
                    Work::Deleting,
                    format!(
                        "The group of the zone {name} waits for its open replacement to be undone."
                    ),
                );
            }
        } else {
            // No pod is to move to a node that is about to go.
            let nodes = zone.members().filter_map(|member| member.node.as_ref());
            self.marks.extend(nodes.map(|node| (node.name(), Some(cordon(node)))));
            let is_unbound = self.set_bounds(
                zone,
                roster,
                roster.bounds.as_ref().map(|bounds| (0, *bounds.end())),
            );
            match (roster.instances.is_empty(), roster.size) {
                _ if !is_unbound => {}
                (false, _) => self.shrink(zone, roster),
                (true, 1..) => self.resize(zone, roster, 0),
                (true, _) => {
                    let news =
                        ("GroupDeleted", format!("The cloud group {} is deleted.", zone.name));
                    self.send(
                        &zone.name,
                        Call::Provision(Order::DeleteGroup(roster.clone())),
                        change,
                        Some(news),
                    );
                    return false;
                }
            }
        }
        let details =
            vec![format!("once its {} nodes are drained and terminated", zone.members().count())];
        let mut later = change;
        later.details = details;
        self.foresee(later);
        false
    }

    /// Removes the zone's surplus, a few members at a time.
    pub(super) fn shrink(&mut self, zone: &'a Zone, roster: &Arc<Roster>) {
        let (managed, seen, now) = (self.managed, self.scene.seen, self.scene.now);
        let (mut slots, mut hold) =
            (managed.surplus(zone).min(managed.draining.surge.into()), None);
        let work = if zone.blueprint.is_some() { Work::Scaling } else { Work::Deleting };
        for member in managed.by_precedence(zone, now) {
            let pods = member.node.as_ref().and_then(|node| seen.pods.get(node.name()));
            let held =
                || member.node.as_ref()?.hold().or_else(|| pods?.iter().find_map(Pod::holds));
            match (&member.node, pods) {
                _ if slots == 0 => break,
                (None, _) if seen.has_listed_nodes => self.terminate(zone, roster, member),
                (Some(node), _) if member.is_marked() && is_paused(node.meta()) => {
                    self.marks.insert(node.name(), None);
                    self.note(
                        work,
                        format!("The removal of {} waits while it is paused.", node.name()),
                    );
                }
                (Some(node), _) if !member.is_marked() && held().is_some() => {
                    hold = hold
                        .or(held()
                            .map(|why| format!("{} is not removed while it {why}.", node.name())));
                    continue;
                }
                (Some(node), Some(pods)) => {
                    if self.drain(node, pods) {
                        self.terminate(zone, roster, member);
                    }
                }
                // It was not read live in this pass.
                (node, _) => self.marks.extend(
                    node.iter().filter(|_| member.is_marked()).map(|node| (node.name(), None)),
                ),
            }
            slots -= 1;
        }
        if let Some(why) = hold.filter(|_| slots > 0) {
            self.note(work, why);
        }
    }

    /// Marks the Node and evicts its pods. Says whether it has none left.
    fn drain(&mut self, node: &'a Arc<Node>, pods: &[Pod]) -> bool {
        let (managed, now) = (self.managed, self.scene.now);
        let stored =
            node.annotations().get(SINCE).and_then(|since| since.parse::<Timestamp>().ok());
        let since = stored.unwrap_or(now).strftime("%FT%TZ").to_string();
        let ours = [
            Mark::Label(Mark::UNBALANCED),
            Mark::Annotation(REMOVING, managed.name().into()),
            Mark::Annotation(SINCE, since),
        ];
        self.marks.insert(node.name(), Some(cordon(node).into_iter().chain(ours).collect()));
        if stored.is_none() || !node.is_cordoned() {
            return false;
        }

        // A drain that has stood still starts its timeout afresh, so that a pause forces no pod out.
        let earlier = managed.memory.drains.get(node.name()).cloned();
        let drain = self
            .findings
            .memory
            .drains
            .entry(node.name().into())
            .or_insert(earlier.unwrap_or(Drain::new(now)));
        let Some(left) =
            drain.advance((node, pods), &self.scene.seen.budgets, managed.draining.policy, now)
        else {
            return true;
        };
        left.blocked.into_iter().for_each(|why| self.note(Work::DrainBlocked, why));
        left.evictions.into_iter().for_each(|eviction| self.push(Act::Evict(eviction)));
        false
    }

    fn terminate(&mut self, zone: &Zone, roster: &Arc<Roster>, member: &Member) {
        let state = member
            .node
            .as_ref()
            .map_or("it has no Node".into(), |node| format!("{} is drained", node.name()));
        let reason = format!("{} has a node too many, and {state}", zone.name);
        let change =
            self.change(Action::Delete, ("Instance", &member.instance.id), &reason, Vec::new());
        self.send(
            &member.instance.provider_id,
            Call::Terminate(roster.clone(), member.instance.id.clone()),
            change,
            None,
        );
    }

    pub(super) fn leave_marks(&mut self, zone: &'a Zone) {
        self.marks
            .extend(zone.members().flat_map(|member| &member.node).map(|node| (node.name(), None)));
    }
}
