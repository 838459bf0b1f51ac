//! Whether the boot services should be up, and the steps that get them there. No client, no clock, no await.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use kube::api::DynamicObject;
use orlop_api::pxe::{InventoryEntry, PXE};
use orlop_reconcile::{
    ChildStep, Progress, Truth, Verdict, find_condition, is_paused, is_rolled_out, is_taken_over,
};

use crate::boot_entry::BootEntry;
use crate::children::DNSMASQ;
use crate::observe::{Children, STOPPED, is_leaving};
use crate::options::{BootOptions, CONFIG_MAP};
use crate::{SCALER, Settings, children};

pub(crate) const FINALIZER: &str = "pxe.orlop.dev/pxe";
const PATIENCE: Duration = Duration::from_secs(5 * 60);

pub(crate) struct ObservedServices<'a> {
    pub(crate) settings: &'a Settings,
    pub(crate) namespace: &'a str,
    pub(crate) pxe: &'a PXE,
    pub(crate) options: &'a BootOptions,
    pub(crate) served: &'a [&'a BootEntry],
    pub(crate) children: &'a Children,
    pub(crate) now: Timestamp,
}

#[derive(Debug)]
pub(crate) struct ServicesPlan {
    pub(crate) steps: Vec<ChildStep>,
    /// All that is ours now, or will be. It is stored before the steps.
    pub(crate) inventory: BTreeSet<InventoryEntry>,
    pub(crate) verdict: Verdict,
    /// `None` leaves the condition as it is.
    pub(crate) serving: Option<Truth>,
    /// Whether the PXE should have our finalizer.
    pub(crate) needs_finalizer: bool,
    /// When to look again, if no watch will say.
    pub(crate) again: Option<Duration>,
}

/// Why nobody is served, whoever is waiting.
pub(crate) fn why_nobody_is_served(pxe: Option<&PXE>, options: &BootOptions) -> Option<String> {
    let why = match (pxe, options) {
        (None, _) => format!("There is no PXE named {SCALER}. Create it."),
        (Some(pxe), _) if is_paused(&pxe.metadata) || pxe.spec.suspend && !is_leaving(pxe) => {
            return Some(
                "The PXE is suspended or paused, so it is served only if it was before.".into(),
            );
        }
        (Some(pxe), _) if is_leaving(pxe) => "The PXE is being deleted, or is stopped.".into(),
        (_, BootOptions::Disabled(why)) => why.clone(),
        (_, BootOptions::Invalid(_)) => {
            format!("The ConfigMap {CONFIG_MAP} is invalid. See the PXE's Ready condition.")
        }
        (_, BootOptions::Enabled(_)) => return None,
    };
    Some(format!("It is not being served. {why}"))
}

pub(crate) fn plan(seen: &ObservedServices<'_>) -> ServicesPlan {
    let ObservedServices { settings, namespace, pxe, options, served, children, .. } = *seen;
    let owned = |entry: &InventoryEntry| {
        children.get(entry)?.as_ref().filter(|live| is_ours(pxe, entry, live))
    };
    let places = children::places(namespace);
    let deployments = || places.iter().filter(|entry| entry.kind == "Deployment");
    let deleting = is_leaving(pxe);
    let mut plan = ServicesPlan {
        steps: Vec::new(),
        inventory: children.keys().filter(|entry| owned(entry).is_some()).cloned().collect(),
        verdict: Verdict::ready("Idle", "No machine awaits installation."),
        serving: Some(Truth::False),
        needs_finalizer: true,
        again: None,
    };
    let mut bodies = None;
    match options {
        _ if deleting => {
            plan.needs_finalizer = !plan.inventory.is_empty();
            plan.verdict = match plan.needs_finalizer {
                true => Verdict::waiting("Deleting", "The boot services are being removed."),
                false => Verdict::ready(
                    "Stopped",
                    format!("There are no boot services until the annotation {STOPPED} goes."),
                ),
            };
        }
        _ if pxe.spec.suspend => {
            let suspended = |message| Verdict::new(Progress::Unknown, "Suspended", message);
            plan.verdict = match deployments()
                .filter_map(owned)
                .any(|live| live.data["spec"]["replicas"] != 0)
            {
                true => suspended(FROZEN).notable(),
                false => suspended("The boot services are down, and stay so."),
            };
            plan.serving = None;
            return plan;
        }
        BootOptions::Disabled(why) => plan.verdict = Verdict::ready("Disabled", why),
        BootOptions::Invalid(problems) => {
            let problems: Vec<_> = problems.iter().map(ToString::to_string).collect();
            let message =
                format!("In the ConfigMap {namespace}/{CONFIG_MAP}: {}", problems.join(" "));
            plan.verdict = Verdict::stalled("InvalidBootOptions", message);
        }
        BootOptions::Enabled(_) if served.is_empty() => {}
        BootOptions::Enabled(options) => {
            plan.verdict = Verdict::ready("Serving", "The boot services are up.");
            bodies = Some(children::bodies(settings, namespace, options, served));
        }
    }

    if let Some(former) = pxe
        .status
        .iter()
        .flat_map(|status| &status.inventory)
        .find(is_out_of_reach(children))
        .filter(|_| !deleting)
    {
        let message = format!(
            "The namespace {} may still have boot services, and cannot be read. Delete the PXE and create it again, which removes them.",
            former.namespace
        );
        plan.inventory.insert(former.clone());
        plan.verdict = Verdict::stalled("LeftBehind", message);
    }
    let (elsewhere, mut options_are_stuck) =
        (children.keys().filter(|entry| !places.contains(entry)), false);
    for (index, entry) in places.iter().chain(elsewhere).enumerate() {
        let (Some(child), Some(live)) = (children::child(pxe, entry), children.get(entry)) else {
            continue;
        };
        // dnsmasq must not run on a list of machines that we cannot change.
        let body = bodies
            .as_ref()
            .and_then(|bodies| bodies.get(index))
            .filter(|_| !(options_are_stuck && entry.name == DNSMASQ));
        if let Some(verdict) =
            live.as_ref().and_then(|live| why_child_is_blocked(pxe, entry, live, body.is_some()))
        {
            options_are_stuck |= index == 0;
            if plan.needs_finalizer {
                plan.verdict = verdict;
            }
            continue;
        }
        plan.inventory.extend(body.map(|_| entry.clone()));
        plan.steps.extend(match body {
            Some(body) => child.with(body.clone()).plan(live.as_ref()).ok().flatten(),
            None if !deleting && deployments().any(|place| place == entry) => {
                child.scale_to_zero(live.as_ref())
            }
            None => child.plan(live.as_ref()).ok().flatten(),
        });
    }
    if plan.verdict.progress == Progress::Ready {
        let replicas = i64::from(bodies.is_some());
        let settled =
            |live: &DynamicObject| live.data["spec"]["replicas"] == replicas && is_rolled_out(live);
        let changed = |entry: &InventoryEntry| {
            plan.steps.iter().any(|step| step.change().object.name == entry.name)
        };
        match deployments()
            .find(|entry| changed(entry) || owned(entry).is_some_and(|live| !settled(live)))
        {
            Some(entry) => {
                (plan.verdict, plan.again) = progress(seen, &entry.name, replicas, changed(entry))
            }
            None if bodies.is_some() => plan.serving = Some(Truth::True),
            None => {}
        }
    }
    plan
}

fn is_ours(pxe: &PXE, entry: &InventoryEntry, live: &DynamicObject) -> bool {
    children::child(pxe, entry).is_some_and(|child| child.owns(&live.metadata))
}

fn is_out_of_reach(children: &Children) -> impl Fn(&&InventoryEntry) -> bool {
    |entry| children::kind_of(entry).is_some() && !children.contains_key(entry)
}

/// Why what is in a child's place cannot be changed, if that matters.
fn why_child_is_blocked(
    pxe: &PXE,
    entry: &InventoryEntry,
    live: &DynamicObject,
    wanted: bool,
) -> Option<Verdict> {
    let name = format!("The {} {}/{}", entry.kind, entry.namespace, entry.name);
    if is_ours(pxe, entry, live) {
        let message = format!(
            "{name} is paused, and may go on serving. Remove its annotation orlop.dev/paused."
        );
        return is_paused(&live.metadata).then(|| Verdict::stalled("ChildPaused", message));
    }
    // One that has lost its owner and its labels may still be serving.
    (wanted || is_taken_over(&live.metadata))
        .then(|| Verdict::stalled("NameConflict", format!("{name} is not this PXE's. Delete it.")))
}

const FROZEN: &str = "The boot services are up and their list of machines is frozen, so one that is installed meanwhile \
                                 can be installed again. Set spec.suspend to false.";

fn progress(
    seen: &ObservedServices<'_>,
    deployment: &str,
    replicas: i64,
    just_changed: bool,
) -> (Verdict, Option<Duration>) {
    let conditions = seen.pxe.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let since = find_condition(conditions, "Reconciling")
        .map_or(seen.now, |condition| condition.last_transition_time.0);
    let left =
        PATIENCE.saturating_sub(seen.now.duration_since(since).try_into().unwrap_or_default());
    let gave_up =
        find_condition(conditions, "Ready").is_some_and(|condition| condition.reason == "NotReady");
    let message = format!(
        "The Deployment {}/{deployment} has yet to reach {replicas} replicas.",
        seen.namespace
    );
    if !just_changed && (gave_up || left.is_zero()) {
        return (
            Verdict::stalled("NotReady", format!("{message} See its Events and its pod's.")),
            None,
        );
    }
    (Verdict::waiting("Progressing", message), Some(left.max(Duration::from_secs(1))))
}
