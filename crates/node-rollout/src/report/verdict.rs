//! A group's `NodesUpToDate` condition.

use std::time::Duration;

use jiff::Timestamp;
use orlop_api::update::{NODES_UP_TO_DATE, ScalingGroup};
use orlop_cloud::members::State;
use orlop_reconcile::{Conditions, Progress as Standing, Truth, Verdict};

use crate::group::{Group, Refusal};
use crate::plan::{Findings, Gates, Progress, Scene, Stage};
use crate::record::Replacement;

/// Only a person or the next resync changes it.
const LASTING: Option<Duration> = Some(Duration::MAX);
const REPLACEMENTS_NAMED: usize = 3;

/// All other conditions are the `scaling-group` controller's.
pub(crate) fn set(object: &mut ScalingGroup, verdict: &Verdict, now: Timestamp) {
    let truth = match verdict.progress {
        Standing::Ready => Truth::True,
        Standing::Unknown => Truth::Unknown,
        _ => Truth::False,
    };
    let (generation, status) = (object.metadata.generation, object.status.get_or_insert_default());
    Conditions::new(&mut status.conditions, generation, now).set(
        NODES_UP_TO_DATE,
        truth,
        verdict.reason,
        &verdict.message,
    );
}

/// With how long it will stand, unless the next poll may change it.
pub(crate) fn of<'a>(
    scene: Scene<'_>,
    group: &'a Group,
    judged: (&Gates<'a>, &Findings),
    image_refusal: Option<&(Refusal, String)>,
) -> (Verdict, Option<Duration>) {
    let (mut verdict, lasts) = cause(scene, group, judged, image_refusal);
    if group.roster.is_some() {
        // The surge is no node of the group's until it has taken another's place.
        let is_surge = |one: &&Replacement| {
            one.record.machines().filter(|its| group.member(&its.id).is_some()).count() == 2
        };
        let surge = Vec::from_iter(
            judged.1.open_in(scene.seen, group).filter(is_surge).flat_map(|one| &one.record.new),
        );
        let nodes =
            || group.members().filter(|one| !surge.iter().any(|new| new.id == one.instance.id));
        let (done, all) = (nodes().filter(|one| one.is_up_to_date()).count(), nodes().count());
        verdict.message =
            format!("{done} of {all} nodes are up to date. {}", verdict.message).trim_end().into();
    }
    (verdict, lasts)
}

fn cause<'a>(
    scene: Scene<'_>,
    group: &'a Group,
    (gates, findings): (&Gates<'a>, &Findings),
    image_refusal: Option<&(Refusal, String)>,
) -> (Verdict, Option<Duration>) {
    let is_open = |one: &&Progress| {
        one.replacement.record.is_open() && scene.seen.is_in(&one.replacement, group)
    };
    let open = Vec::from_iter(
        findings.progress.iter().filter(is_open).filter(|one| one.stage != Stage::Closed),
    );
    let mut refusals = group.refusals.clone();
    refusals.extend(image_refusal.cloned());
    if let Some(why) =
        open.iter().find_map(|one| one.replacement.record.sent.as_ref()?.refusal.as_ref())
    {
        refusals.insert(Refusal::CloudRefused, format!("The cloud has refused a call: {why}."));
    }
    // The cloud takes a moment to tell the image of an instance that it is launching.
    let mut members = group
        .members()
        .filter(|one| group.target.is_some() && one.instance.state != State::Starting);
    if let Some(member) = members.find(|member| member.is_on_target.is_none()) {
        let message =
            format!("What {} has booted cannot be read, so it is left alone.", member.name());
        refusals.entry(Refusal::CloudUnavailable).or_insert(message);
    }

    if let Some((refusal, message)) = refusals.into_iter().next() {
        return match refusal {
            Refusal::CloudUnavailable => {
                let verdict = Verdict::new(Standing::Unknown, refusal.reason(), message).notable();
                (verdict, LASTING.filter(|_| group.is_absent))
            }
            _ => (Verdict::stalled(refusal.reason(), message), LASTING),
        };
    }
    if let Some(failed) = gates.halt(group) {
        return (Verdict::stalled("Halted", halt(group, failed, &open)), LASTING);
    }
    if let Some(blocked) = open.iter().find_map(|one| one.blocked.as_ref()) {
        return (Verdict::stalled("DrainBlocked", blocked), None);
    }
    if !open.is_empty() {
        let said = Vec::from_iter(open.iter().take(REPLACEMENTS_NAMED).map(|one| {
            let (name, record) = (one.replacement.name(), &one.replacement.record);
            format!("{name} is {:?} for {}: {}.", record.phase, record.old.name(), one.waits_for)
        }));
        let reason = if gates.is_proven(group) { "Rolling" } else { "Canary" };
        return (Verdict::waiting(reason, said.join(" ")), LASTING);
    }
    match findings.waits.get(&group.name) {
        // The replacement that closes in this pass was still in its way.
        Some(_) if findings.open_in(scene.seen, group).next().is_some() => {
            (Verdict::waiting("Rolling", "A replacement has just ended."), None)
        }
        Some(wait) => (Verdict::waiting(wait.reason, &wait.message), wait.lasts),
        None if group.members().all(|one| one.is_up_to_date()) => {
            (Verdict::ready("UpToDate", ""), LASTING)
        }
        None => (Verdict::waiting("GroupUnsettled", "An instance is being launched."), None),
    }
}

fn halt(group: &Group, failed: &Replacement, open: &[&Progress]) -> String {
    let (name, record) = (failed.name(), &failed.record);
    let mut message = format!(
        "The replacement of {} failed: {}. To try again, delete the PendingNode {name}.",
        record.old.name(),
        failed.failure().unwrap_or_default()
    );
    match (&group.image, &record.earlier_image) {
        (Some(image), Some(earlier)) => {
            message += &format!(" To roll back, set the NodeVersion's spec.image to {earlier}.");
            if group.launches_target {
                message += &format!(" Until then the group launches {image}.");
            }
        }
        (None, _) => {
            message += " To roll back, undo the edit of its NodeGroup or class. Until then the group launches the new revision."
        }
        _ => {}
    }
    open.iter()
        .filter_map(|one| one.blocked.as_ref())
        .take(1)
        .fold(message, |said, blocked| format!("{said} {blocked}"))
}
