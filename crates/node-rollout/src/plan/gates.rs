//! What must hold for a replacement to start, and for a group to get its image.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use orlop_cloud::members::State;

use super::{Findings, Scene};
use crate::group::{Group, Member, REPLACE, Target};
use crate::observe::admission::is_control_plane;
use crate::policy::{MAX_SURGE, WINDOWS};
use crate::record::{Phase, Replacement};
use orlop_drain::after;

/// Why nothing starts in a group.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Wait {
    pub(crate) reason: &'static str,
    /// The cause and the fix, as sentences.
    pub(crate) message: String,
    /// When to look again, if not at the next poll.
    pub(crate) lasts: Option<Duration>,
}

impl Wait {
    fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), lasts: None }
    }

    /// Only a change in the cluster ends it, and that starts a pass.
    fn on_someone(self) -> Self {
        Self { lasts: Some(Duration::MAX), ..self }
    }
}

/// Whether a node has shown that the target works.
pub(super) fn is_proven(scene: Scene<'_>, findings: &Findings, target: &Target) -> bool {
    let on_trial =
        findings.open().filter(|one| matches!(one.record.phase, Phase::Joining | Phase::Undoing));
    let on_trial =
        BTreeSet::from_iter(on_trial.filter_map(|one| Some(&one.record.new.as_ref()?.provider_id)));
    let has_soaked = |member: &Member| {
        let since = member.node.as_ref().and_then(|node| node.ready_since());
        since.is_some_and(|since| scene.now >= after(since, scene.settings.canary_soak))
    };
    sharers(scene, target).flat_map(Group::members).any(|member| {
        member.is_on_target == Some(true)
            && has_soaked(member)
            && !on_trial.contains(&member.instance.provider_id)
    })
}

fn sharers<'a>(scene: Scene<'a>, target: &Target) -> impl Iterator<Item = &'a Group> {
    scene.seen.groups.iter().filter(move |group| group.target.as_ref() == Some(target))
}

/// Judges groups by the replacements that there are.
pub(crate) struct Gates<'a> {
    scene: Scene<'a>,
    findings: &'a Findings,
    proven: BTreeMap<&'a Target, bool>,
}

impl<'a> Gates<'a> {
    pub(crate) fn new(scene: Scene<'a>, findings: &'a Findings) -> Self {
        let targets = BTreeSet::from_iter(scene.seen.groups.iter().flat_map(|group| &group.target));
        let proven = targets.into_iter().map(|target| (target, is_proven(scene, findings, target)));
        Self { scene, findings, proven: proven.collect() }
    }

    pub(crate) fn is_proven(&self, group: &Group) -> bool {
        group.target.as_ref().is_some_and(|target| self.proven.get(target) == Some(&true))
    }

    /// The failed replacement that halts the group.
    pub(crate) fn halt(&self, group: &Group) -> Option<&'a Replacement> {
        let all = self.findings.progress.iter().map(|one| &one.replacement);
        let failed = all.filter(|one| {
            one.failure().is_some() && Some(&one.record.target) == group.target.as_ref()
        });
        let is_own = |one: &Replacement| self.scene.seen.is_in(one, group);
        failed.filter(|one| is_own(one) || !self.is_proven(group)).min_by_key(|one| !is_own(one))
    }

    /// The members that no replacement has yet, in the order in which they would be chosen.
    pub(crate) fn queue(&self, group: &'a Group) -> Vec<&'a Member> {
        let mut choices = group.choices();
        choices
            .retain(|member| !self.findings.involves(self.scene.seen, group, &member.instance.id));
        choices
    }

    /// How many more replacements may be open in the group, the cluster's budget apart.
    pub(crate) fn free_slots(&self, group: &Group) -> usize {
        let open = self.findings.open_in(self.scene.seen, group).count();
        group.policy.max_surge(self.size_without_surge(group)).saturating_sub(open)
    }

    /// So that the autoscaler cannot spread an untried image beyond the canary's group.
    pub(super) fn may_set_image(&self, group: &'a Group) -> bool {
        let Some(target) = &group.target else { return false };
        let has_no_node = |other: &Group| {
            !other.is_paused
                && (other.members().next().is_none() && other.roster.is_some()
                    || is_ruled_out(other))
        };
        self.is_proven(group)
            || self.halt(group).is_none()
                && (self.canary(target) == Some(&group.name)
                    || sharers(self.scene, target).all(has_no_node))
    }

    /// The member to replace next in a group that is accepted and not halted.
    pub(super) fn next(&self, group: &'a Group) -> Result<&'a Member, Wait> {
        let chosen = self.candidate(group)?;
        self.check_canary(group)?;
        self.unsettled(group).map_or(Ok(()), |why| Err(Wait::new("GroupUnsettled", why)))?;
        if self.findings.open().count() >= self.scene.settings.max_concurrent {
            let message =
                "As many replacements are open in the cluster as --rollout-max-concurrent allows.";
            return Err(Wait::new("AwaitingBudget", message));
        }
        match self.free_slots(group) {
            0 => Err(Wait::new(
                "AwaitingBudget",
                format!("As many replacements are open as {MAX_SURGE} allows."),
            )),
            _ => Ok(chosen),
        }
    }

    /// The same, by the gates that do not depend on who has the canary.
    fn candidate(&self, group: &'a Group) -> Result<&'a Member, Wait> {
        let chosen =
            self.queue(group).into_iter().next().ok_or_else(|| self.without_choice(group))?;
        if let Some(closed) = group.policy.windows.closed_for(self.scene.now) {
            let message = format!("Replacements start only at the UTC times in {WINDOWS}.");
            return Err(Wait { lasts: Some(closed), ..Wait::new("OutsideWindow", message) });
        }
        self.behind_control_plane(group)
            .map_or(Ok(chosen), |why| Err(Wait::new("AwaitingControlPlane", why)))
    }

    fn without_choice(&self, group: &'a Group) -> Wait {
        let held = Vec::from_iter(
            group.due().filter_map(|member| Some((member.name(), member.hold.as_ref()?))),
        );
        if let Some((name, why)) = held.first() {
            let more = if held.len() > 1 {
                format!(" {} more are held.", held.len() - 1)
            } else {
                String::new()
            };
            // No watch tells of a pod, but a hold may last for weeks.
            let lasts = Some(self.scene.settings.poll_interval.saturating_mul(6));
            Wait {
                lasts,
                ..Wait::new("NodesHeld", format!("{name} is not replaced while it {why}.{more}"))
            }
        } else if group.members().any(Member::is_outdated) {
            Wait::new(
                "AwaitingApproval",
                format!("To replace an outdated Node, annotate it {REPLACE}=true."),
            )
            .on_someone()
        } else if self.may_set_image(group) {
            Wait::new("GroupUnsettled", "The group does not launch the target yet.")
        } else {
            Wait::new(
                "AwaitingCanary",
                "The group gets the image once a node has shown that it works.",
            )
        }
    }

    fn behind_control_plane(&self, group: &Group) -> Option<String> {
        let seen = self.scene.seen;
        if !group.is_control_plane() {
            let is_ahead = |other: &&Group| {
                other.is_control_plane()
                    && other.is_accepted()
                    && other.members().any(Member::is_outdated)
            };
            let ahead = sharers(self.scene, group.target.as_ref()?).find(is_ahead)?;
            return Some(format!("The control-plane group {} goes first.", ahead.name));
        }
        // A group that has left may have been one.
        let is_of_control_plane = |one: &&Replacement| {
            seen.group_of(one).is_none_or(|its| its.object.is_none() || its.is_control_plane())
        };
        if let Some(open) = self.findings.open().find(is_of_control_plane) {
            return Some(format!(
                "Only one control-plane node is replaced at a time, and {} is open.",
                open.name()
            ));
        }
        let members =
            seen.groups.iter().filter(|other| other.is_control_plane()).flat_map(Group::members);
        let mut nodes = (seen.nodes.values().filter(|node| is_control_plane(node)))
            .chain(members.flat_map(|one| &one.node));
        nodes
            .find(|node| !node.is_ready())
            .map(|node| format!("The control-plane Node {} is not Ready.", node.name()))
    }

    /// The name of the group that has the canary for an unproven target, or is to get it.
    fn canary(&self, target: &'a Target) -> Option<&'a String> {
        let open = self.findings.open().find(|one| one.record.target == *target);
        let has_candidate = |group: &&'a Group| {
            group.is_accepted()
                && !self.queue(group).is_empty()
                && self.halt(group).is_none()
                && self.candidate(group).is_ok()
        };
        open.map(|one| &one.record.group)
            .or_else(|| Some(&sharers(self.scene, target).find(has_candidate)?.name))
    }

    fn check_canary(&self, group: &'a Group) -> Result<(), Wait> {
        let Some(target) = group.target.as_ref().filter(|_| !self.is_proven(group)) else {
            return Ok(());
        };
        let is_open = self.findings.open().any(|one| one.record.target == *target);
        match self.canary(target).filter(|name| is_open || **name != group.name) {
            Some(name) => Err(Wait::new(
                "AwaitingCanary",
                format!("The target is tried in the group {name} first."),
            )),
            None => Ok(()),
        }
    }

    fn unsettled(&self, group: &Group) -> Option<String> {
        let (roster, count) = (group.roster.as_ref()?, group.members().count());
        let is_missing = |member: &&Member| {
            !member.is_outdated()
                && !member.is_ready()
                && !self.findings.involves(self.scene.seen, group, &member.instance.id)
        };
        let spec = &group.object.as_ref()?.spec;
        let size = i32::try_from(self.size_without_surge(group)).unwrap_or(i32::MAX);
        let is_full = roster.bounds.as_ref().is_some_and(|bounds| roster.size >= *bounds.end());
        if !group.launches_target {
            Some("The group does not launch the target yet.".into())
        } else if let Some(member) =
            group.members().find(|member| member.instance.state == State::Standby)
        {
            Some(format!(
                "The instance {} is on standby. Return it to service.",
                member.instance.id
            ))
        } else if usize::try_from(roster.size) != Ok(count)
            || self.findings.is_resizing(self.scene, group, "")
        {
            Some(format!(
                "The group is changing its size: it has {count} instances, and is to have {}.",
                roster.size
            ))
        } else if let Some(member) = group.members().find(is_missing) {
            Some(format!(
                "{} is not outdated, and has no Ready Node. Mend or remove it.",
                member.name()
            ))
        } else if roster.is_owned() && (is_full || !(spec.min..=spec.max).contains(&size)) {
            Some(
                "The group's size is outside its bounds, which its NodeGroup's controller mends."
                    .into(),
            )
        } else {
            None
        }
    }

    fn size_without_surge(&self, group: &Group) -> usize {
        let has_both = |one: &&Replacement| {
            one.record.machines().filter(|machine| group.member(&machine.id).is_some()).count() == 2
        };
        let surge = self.findings.open_in(self.scene.seen, group).filter(has_both).count();
        group.members().count().saturating_sub(surge)
    }
}

/// Whether a group is refused for what it is, and not for want of a read.
fn is_ruled_out(group: &Group) -> bool {
    !group.refusals.is_empty() && !group.is_in_doubt()
}
