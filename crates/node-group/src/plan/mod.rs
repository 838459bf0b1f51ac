//! Decides what a pass does. No client, no clock, no await.

mod nodes;
mod provision;
mod removal;
mod scaling_group;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use kube::ResourceExt;
use orlop_cloud::provision::{Cloud, Order};
use orlop_drain::{Mark, Node, Sent, after};
use orlop_reconcile::{Action, Change, ObjectId, ObjectStep, Verdict};

use crate::Settings;
use crate::apply::{Act, Call, CloudWrite, Step};
use crate::managed::{Intent, Managed, Memory};
use crate::object::{FINALIZER, RECORD, Record, TOKEN, has_finalizer};
use crate::observe::Observed;

/// What every part of the planner works from.
#[derive(Clone, Copy)]
pub(crate) struct Scene<'a> {
    pub(crate) seen: &'a Observed,
    pub(crate) settings: &'a Settings,
    pub(crate) cloud: Cloud,
    pub(crate) place: &'a str,
    pub(crate) now: Timestamp,
}

#[derive(Default)]
pub(crate) struct Plan {
    pub(crate) writes: Vec<ObjectStep>,
    pub(crate) steps: Vec<Step>,
    /// One for each NodeGroup, in their order.
    pub(crate) findings: Vec<Findings>,
}

/// What is under way. The first that applies is reported.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Work {
    DrainBlocked,
    Deleting,
    Provisioning,
    Scaling,
    AwaitingNodes,
}

#[derive(Debug, Default)]
pub(crate) struct Findings {
    /// Each as sentences.
    pub(crate) work: BTreeMap<Work, String>,
    /// What the next pass should know, before the outcome of this one.
    pub(crate) memory: Memory,
    /// The Nodes that are deleted.
    pub(crate) removed: Vec<Arc<Node>>,
}

/// Plans for one NodeGroup.
struct Planner<'a> {
    scene: Scene<'a>,
    managed: &'a Managed,
    record: Record,
    findings: Findings,
    /// By name, the marks that its Nodes should have. `None` leaves them as they are.
    marks: BTreeMap<&'a str, Option<Vec<Mark>>>,
    plan: &'a mut Plan,
}

pub(crate) fn plan(scene: Scene<'_>) -> Plan {
    let mut plan = Plan::default();
    let mut marked = nodes::marked(scene.seen);
    for managed in &scene.seen.managed {
        let (record, marked) =
            (managed.record.clone(), marked.remove(managed.name()).unwrap_or_default());
        let mut planner = Planner {
            scene,
            managed,
            record,
            findings: Findings::default(),
            marks: BTreeMap::new(),
            plan: &mut plan,
        };
        match managed.intent {
            Intent::Release => planner.release(&marked),
            _ if managed.refusal.is_some() => {
                planner.findings.memory.writes = managed.memory.writes.clone()
            }
            _ => planner.converge(&marked),
        }
        let findings = planner.findings;
        plan.findings.push(findings);
    }
    // Their NodeGroups have lost our finalizer to someone else, and no one would lift their cordons.
    marked.retain(|name, _| !scene.seen.paused.contains(*name));
    plan.writes.extend(marked.into_values().flatten().filter_map(|node| nodes::unmark(node)));
    plan
}

impl<'a> Planner<'a> {
    fn converge(&mut self, marked: &[&'a Arc<Node>]) {
        let (managed, now, delay) =
            (self.managed, self.scene.now, self.scene.settings.visibility_delay);
        let wanted =
            Vec::from_iter(managed.zones.iter().filter(|(_, zone)| zone.blueprint.is_some()));
        self.record.zones.extend(managed.zones.keys().cloned());
        (self.record.cluster_uid, self.record.place) =
            (managed.owner.cluster.clone(), self.scene.place.into());
        let min = managed.spec.as_ref().map_or(0, |spec| spec.min.unsigned_abs() as usize);
        let short = wanted.iter().find(|(_, zone)| zone.ready() < min);
        if let Some((name, zone)) = short {
            let cause = zone
                .launch_failure
                .as_ref()
                .map(|cause| format!(" The cloud says: {cause:.300}"))
                .unwrap_or_default();
            self.note(
                Work::AwaitingNodes,
                format!(
                    "The zone {name} has {} Ready nodes, and needs {min}.{cause}",
                    zone.ready()
                ),
            );
        }

        // A cloud may list an instance as running for a while after it has agreed to end it.
        for member in managed.zones.values().flat_map(|zone| &zone.instances) {
            let sent = managed.memory.writes.get_key_value(&member.instance.provider_id);
            let sent = sent.filter(|_| managed.is_ending(member, now));
            self.findings.memory.writes.extend(sent.map(|(key, sent)| (key.clone(), sent.clone())));
        }
        let has_left_overs = self.see_off(marked);
        let is_quiet = self.record.creates.values().all(|sent| now >= after(*sent, delay));
        for (name, zone) in &managed.zones {
            match (&zone.blueprint, short) {
                (Some(blueprint), _) => self.provide(name, zone, blueprint),
                (None, Some((other, _))) if zone.group.is_some() => {
                    self.leave_marks(zone);
                    self.note(
                        Work::Deleting,
                        format!("The zone {name} is retired once {other} has {min} Ready nodes."),
                    );
                }
                (None, _) => {
                    // A create whose reply was lost may be yet to show.
                    if self.retire(name, zone) && is_quiet && !has_left_overs {
                        self.record.zones.remove(name);
                    } else {
                        self.note(
                            Work::Deleting,
                            format!("The group of the zone {name} is being deleted."),
                        );
                    }
                }
            }
        }
        self.keep_nodes();
        if managed.intent == Intent::Delete {
            self.note(Work::Deleting, "The cloud is being checked for anything that is left.");
        }
        let is_clean = self.record.zones.is_empty()
            && is_quiet
            && !has_left_overs
            && !self.scene.seen.has_gaps;
        self.store(managed.intent == Intent::Keep || !is_clean);
    }

    fn release(&mut self, marked: &[&Arc<Node>]) {
        self.plan.writes.extend(marked.iter().filter_map(|node| nodes::unmark(node)));
        self.store(!marked.is_empty());
    }

    /// The token and the record stay on a NodeGroup that is released, so that it can be handed back.
    fn store(&mut self, keeps_finalizer: bool) {
        let (managed, mut wanted) = (self.managed, self.managed.stored.clone());
        if managed.intent != Intent::Release {
            if !self.findings.work.contains_key(&Work::Provisioning)
                && managed.intent == Intent::Keep
            {
                let tags = managed
                    .zones
                    .values()
                    .flat_map(|zone| &zone.blueprint)
                    .flat_map(|one| one.group_tags.keys());
                (self.record.tag_keys, self.record.inputs) =
                    (BTreeSet::from_iter(tags.cloned()), managed.inputs.clone());
            }
            let annotations = wanted.object.annotations_mut();
            annotations.entry(TOKEN.into()).or_insert_with(|| managed.owner.token.clone());
            annotations
                .insert(RECORD.into(), serde_json::to_string(&self.record).unwrap_or_default());
        }
        match (keeps_finalizer, has_finalizer(&wanted.object.metadata)) {
            (true, false) => wanted.object.finalizers_mut().push(FINALIZER.into()),
            (false, true) => wanted.object.finalizers_mut().retain(|name| name != FINALIZER),
            _ => {}
        }
        let reason = if keeps_finalizer {
            "it records what is made for it"
        } else {
            "nothing more is to be done for it"
        };
        self.plan.writes.extend(
            ObjectStep::update(&managed.stored, &wanted, &[]).map(|step| step.because(reason)),
        );
    }

    fn note(&mut self, work: Work, message: impl Into<String>) {
        self.findings.work.entry(work).or_insert(message.into());
    }

    /// Sends a write, unless it is too soon after the same one. `key` names its resource.
    fn send(
        &mut self,
        key: &str,
        call: Call,
        change: Change,
        news: Option<(&'static str, String)>,
    ) {
        let (Scene { seen, settings, now, .. }, earlier) =
            (self.scene, self.managed.memory.writes.get(key));
        self.findings.memory.writes.extend(earlier.map(|earlier| (key.into(), earlier.clone())));
        // Until the finalizer is read back, the NodeGroup could go and leave the resource behind.
        if !has_finalizer(&self.managed.stored.object.metadata) {
            return self.foresee(change);
        }
        let (what, salt) =
            (format!("{} {}", change.action, identity_of(&call)), format!("{} {key}", seen.seed));
        let is_create = change.action == Action::Create;
        // Before a restart, only the record knows of it.
        let recorded = self.record.creates.get(key).filter(|_| is_create && earlier.is_none());
        if recorded.is_some_and(|sent| now < after(*sent, settings.visibility_delay)) {
            return;
        }
        let Some(sent) = Sent::attempt(
            earlier.map(|(sent, _)| sent),
            (what, &salt),
            settings.visibility_delay,
            now,
        ) else {
            return;
        };
        if is_create {
            self.record.creates.retain(|_, sent| now < after(*sent, settings.visibility_delay));
            self.record.creates.insert(key.into(), now);
        }
        self.push(Act::Cloud(CloudWrite { key: key.into(), call, sent, change, news }.into()));
    }

    /// Shows in a plan what a later pass will do.
    fn foresee(&mut self, change: Change) {
        if self.scene.seen.is_plan {
            self.push(Act::Later(change.into()));
        }
    }

    fn push(&mut self, act: Act) {
        self.plan.steps.push(Step { node_group: self.managed.id(), act });
    }

    fn change(
        &self,
        action: Action,
        (kind, name): (&str, &str),
        reason: &str,
        details: Vec<String>,
    ) -> Change {
        Change::new(
            action,
            ObjectId::external(kind, name),
            format!("NodeGroup {}: {reason}", self.managed.name()),
            details,
        )
    }
}

/// What tells apart two writes of one kind to one resource.
fn identity_of(call: &Call) -> String {
    match call {
        Call::Provision(Order::CreateGroup(blueprint, _) | Order::Update { blueprint, .. }) => {
            format!("{} {:?}", blueprint.template, blueprint.group_tags)
        }
        Call::Provision(Order::SetBounds(_, min, max)) => format!("{min} {max}"),
        Call::Provision(Order::Resize(_, size)) => size.to_string(),
        _ => String::new(),
    }
}

impl Work {
    pub(crate) fn verdict(self, message: &str) -> Verdict {
        match self {
            Self::DrainBlocked => Verdict::stalled("DrainBlocked", message),
            Self::Deleting => Verdict::waiting("Deleting", message),
            Self::Provisioning => Verdict::waiting("Provisioning", message),
            Self::Scaling => Verdict::waiting("Scaling", message),
            Self::AwaitingNodes => Verdict::waiting("AwaitingNodes", message),
        }
    }
}
