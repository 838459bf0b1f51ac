//! What came of a pass: each NodeGroup's status and Events, and what the next pass should know.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use orlop_api::update::{NODES_UP_TO_DATE, ROLLOUT_STALLS};
use orlop_drain::{Effect, Removal};
use orlop_reconcile::{
    Next, Outcome, Progress, Report, StepResult, Truth, Verdict, Warning, find_condition,
};
use serde_json::json;

use crate::apply::{Act, Bound};
use crate::managed::{Intent, Managed, Memory, Zone};
use crate::object::{Stored, has_finalizer};
use crate::observe::refusal_of;
use crate::plan::{Findings, Scene};

pub(crate) const UPDATING: &str = "Updating";
pub(crate) const NOT_RUNNING: &str = "RolloutNotRunning";
const SUPPORTED: &str = "SpecSupported";

pub(crate) fn set_verdict(stored: &mut Stored, verdict: &Verdict, now: Timestamp) {
    let (is_ready, is_stalled) =
        (verdict.progress == Progress::Ready, verdict.progress == Progress::Stalled);
    let (ready, Verdict { reason, message, .. }) =
        (if is_ready { Truth::True } else { Truth::False }, verdict);
    stored.set_condition("Ready", Some((ready, reason, message)), now);
    stored.set_condition("Stalled", is_stalled.then_some((Truth::True, reason, message)), now);
    let is_reconciling = !is_ready && !is_stalled;
    stored.set_condition(
        "Reconciling",
        is_reconciling.then_some((Truth::True, reason, message)),
        now,
    );
    let (status, error) = (stored.status(), if is_stalled { message } else { "" });
    status["conditionSummary"] = json!({ "ready": ready.to_string(), "statusMessage": error });
    status["error"] = json!(error);
}

/// Also returns, by the NodeGroup's name, what the next pass should know.
pub(crate) fn report(
    scene: Scene<'_>,
    findings: Vec<Findings>,
    outcome: &Outcome<'_, Bound<'_>>,
) -> (Report<Stored>, BTreeMap<String, Memory>) {
    let mut report = Report::default();
    let mut all = BTreeMap::from_iter(
        scene.seen.managed.iter().zip(findings).map(|both| (both.0.name(), both)),
    );
    for (Bound { step, .. }, result) in outcome.steps() {
        let Some((_, findings)) = all.get_mut(&*step.node_group.name) else { continue };
        let about = |reason, note: &str| Warning::new(step.node_group.clone(), reason, note);
        match (&step.act, result) {
            (Act::Evict(eviction), StepResult::Done(Effect::Removal(Removal::Forced))) => {
                let note = format!(
                    "A drain was past its timeout, so no budget was asked about the {}.",
                    eviction.pod()
                );
                report.warnings.push(about("DrainForced", &note));
            }
            (Act::Cloud(write), _) => {
                let (mut sent, mut refusal) = (write.sent.clone(), None);
                sent.settle(result, scene.settings.poll_interval);
                match result {
                    StepResult::Done(Effect::Accepted) => report
                        .deeds
                        .extend(write.news.iter().map(|(reason, note)| about(reason, note))),
                    StepResult::Done(Effect::Declined(error)) if sent.refusal.is_some() => {
                        refusal = Some(refusal_of(error))
                    }
                    _ => {}
                }
                findings.memory.writes.insert(write.key.clone(), (sent, refusal));
            }
            _ => {}
        }
    }
    let soonest = all
        .values()
        .map(|(managed, findings)| conclude(scene, managed, findings, outcome, &mut report))
        .min();
    report.next = soonest.map_or(Next::Idle, Next::After);
    (report, all.into_iter().map(|(name, (_, findings))| (name.into(), findings.memory)).collect())
}

/// Returns how soon the NodeGroup needs another look.
fn conclude(
    scene: Scene<'_>,
    managed: &Managed,
    findings: &Findings,
    outcome: &Outcome<'_, Bound<'_>>,
    report: &mut Report<Stored>,
) -> Duration {
    let (Scene { settings, now, .. }, about) =
        (scene, |reason, note: String| Warning::new(managed.id(), reason, note));
    let removed = findings.removed.iter().filter(|node| outcome.latest(&***node).is_none());
    report.deeds.extend(
        removed.map(|node| about("NodeRemoved", format!("The node {} is removed.", node.name()))),
    );
    let latest = outcome.latest(&managed.stored);
    if managed.intent == Intent::Release
        && latest.as_ref().is_none_or(|latest| !has_finalizer(&latest.object.metadata))
    {
        report.deeds.push(about(
            "Released",
            "Orlop has let go of it. Its cloud groups keep running.".into(),
        ));
    }
    let Some(mut latest) = latest else { return settings.resync_interval };
    if managed.intent == Intent::Release {
        ["Ready", "Reconciling", "Stalled", SUPPORTED, UPDATING]
            .into_iter()
            .for_each(|type_| latest.set_condition(type_, None, now));
        report.subjects.push((latest, None));
        return settings.poll_interval;
    }

    if let Some(spec) = &managed.spec {
        let ignored = format!("These fields have no effect: {}.", spec.ignored.join(", "));
        let supported = match spec.ignored.is_empty() {
            true => (Truth::True, "AllSupported", "Every field is honoured."),
            false => (Truth::False, "FieldsIgnored", &*ignored),
        };
        latest.set_condition(SUPPORTED, Some(supported), now);
        report.warnings.extend((!spec.ignored.is_empty()).then(|| about("FieldsIgnored", ignored)));
    }
    if managed.is_surveyed {
        count(&mut latest, managed);
        let (truth, reason, message) = updating(managed);
        latest.set_condition(UPDATING, Some((truth, reason, &message)), now);
    }
    let refused = findings.memory.writes.values().find_map(|(_, refusal)| refusal.as_ref());
    let work = findings.work.first_key_value().map(|(work, message)| work.verdict(message));
    let ready = || Verdict::ready("Provisioned", "Every zone has its group and its nodes.");
    let is_busy =
        managed.refusal.is_none() && (work.is_some() || !findings.memory.writes.is_empty());
    report.subjects.push((
        latest,
        Some(managed.refusal.as_ref().or(refused).cloned().or(work).unwrap_or_else(ready)),
    ));
    if is_busy { settings.poll_interval } else { settings.resync_interval }
}

fn count(stored: &mut Stored, managed: &Managed) {
    let sum = |of: &dyn Fn(&Zone) -> usize| managed.zones.values().map(of).sum::<usize>();
    let with_nodes = |zone: &Zone, is_counted: &dyn Fn(Option<&String>) -> bool| {
        zone.members()
            .filter(|one| one.node.is_some() && is_counted(one.instance.boot.revision.as_ref()))
            .count()
    };
    let status = stored.status();
    status["desired"] = json!(
        managed
            .zones
            .values()
            .flat_map(|zone| &zone.group)
            .map(|(_, roster)| i64::from(roster.size))
            .sum::<i64>()
    );
    status["instances"] = json!(sum(&|zone| zone.members().count()));
    status["nodes"] = json!(sum(&|zone| with_nodes(zone, &|_| true)));
    status["ready"] = json!(sum(&Zone::ready));
    status["upToDate"] = json!(sum(
        &|zone| with_nodes(zone, &|revision| revision.is_some() && revision == zone.revision())
    ));
    if let Some(spec) = managed.spec.as_ref().filter(|_| managed.refusal.is_none()) {
        let zones = sum(&|zone| zone.blueprint.iter().count()) as i64;
        (status["min"], status["max"]) =
            (json!(zones * i64::from(spec.min)), json!(zones * i64::from(spec.max)));
    }
}

fn updating(managed: &Managed) -> (Truth, &str, String) {
    let members =
        || managed.zones.values().flat_map(|zone| zone.members().map(move |one| (zone, one)));
    let (outdated, all) =
        (members().filter(|(zone, one)| zone.is_outdated(one)).count(), members().count());
    if outdated == 0 {
        return (Truth::False, "UpToDate", "No node is outdated.".into());
    }
    let statuses = managed
        .zones
        .values()
        .flat_map(|zone| &zone.scaling_group)
        .filter_map(|one| Some((one, one.status.as_ref()?)));
    let rollouts = statuses.filter_map(|(object, status)| {
        Some((object, find_condition(&status.conditions, NODES_UP_TO_DATE)?))
    });
    let worst = rollouts.min_by_key(|(_, one)| {
        (
            !ROLLOUT_STALLS.contains(&&*one.reason),
            one.status != "Unknown",
            one.status == "True",
            !["Canary", "Rolling"].contains(&&*one.reason),
        )
    });
    let behind = format!("{outdated} of {all} nodes are outdated.");
    match worst {
        None => (
            Truth::True,
            NOT_RUNNING,
            format!("{behind} To have them replaced, run the controller node-rollout."),
        ),
        Some((_, rollout)) if rollout.status == "True" => (Truth::True, "Rolling", behind),
        Some((object, rollout)) => {
            let name = object.metadata.name.as_deref().unwrap_or_default();
            (
                Truth::True,
                &rollout.reason,
                format!("{behind} The ScalingGroup {name} says: {}", rollout.message),
            )
        }
    }
}
