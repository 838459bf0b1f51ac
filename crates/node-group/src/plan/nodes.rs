//! What a NodeGroup's Nodes should have from it: its node template, and the marks of a removal.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Taint;
use kube::ResourceExt;
use orlop_cloud::members::State;
use orlop_drain::{Ledger, Mark, Node};
use orlop_reconcile::ObjectStep;
use serde::{Deserialize, Serialize};

use super::Planner;
use crate::managed::REMOVING;
use crate::observe::Observed;
use crate::spec::NodeTemplate;

const LEDGER: Ledger = Ledger::new("orlop.dev/removal-marks");
const CORDONED: &str = "orlop.dev/cordoned";
const APPLIED: &str = "orlop.dev/node-template";

/// The keys that we have set on a Node from its template.
#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Applied {
    labels: Vec<String>,
    annotations: Vec<String>,
    /// Each as `<key>:<effect>`.
    taints: Vec<String>,
}

/// By the NodeGroup's name, the Nodes that have its marks.
pub(super) fn marked(seen: &Observed) -> BTreeMap<&str, Vec<&Arc<Node>>> {
    let mut marked = BTreeMap::<_, Vec<_>>::new();
    for (name, node) in seen.nodes.values().filter_map(|node| Some((LEDGER.group(node)?, node))) {
        marked.entry(name).or_default().push(node);
    }
    marked
}

pub(super) fn cordon(node: &Node) -> Vec<Mark> {
    let says_so =
        LEDGER.would_own(node, &Mark::Cordon).then(|| Mark::Annotation(CORDONED, "true".into()));
    [Mark::Cordon].into_iter().chain(says_so).collect()
}

pub(super) fn unmark(node: &Node) -> Option<ObjectStep> {
    let (wanted, changes) = LEDGER.mark(node, "", &[]);
    Some(
        ObjectStep::update(node, &wanted, &[])?
            .because("it is no longer being removed")
            .detailed(changes)
            .apart(),
    )
}

impl<'a> Planner<'a> {
    /// Deletes the Nodes of terminated instances, which no kubelet can register again. Says whether there are any.
    pub(super) fn see_off(&mut self, marked: &[&'a Arc<Node>]) -> bool {
        let instances = self.managed.zones.values().flat_map(|zone| &zone.instances);
        let listed =
            BTreeSet::from_iter(instances.flat_map(|member| &member.node).map(|node| node.name()));
        let gone = Vec::from_iter(marked.iter().filter(|node| !listed.contains(node.name())));
        for node in &gone {
            // One that was only cordoned has left in some other way, and may still run.
            if node.annotations().contains_key(REMOVING) || !node.is_ready() {
                let step = ObjectStep::delete(&****node);
                self.plan
                    .writes
                    .extend(step.map(|step| step.because("its instance has gone").apart()));
                self.findings.removed.push(Arc::clone(node));
            } else {
                self.plan.writes.extend(unmark(node));
            }
        }
        !gone.is_empty()
    }

    pub(super) fn keep_nodes(&mut self) {
        let managed = self.managed;
        let members = managed
            .zones
            .values()
            .flat_map(|zone| &zone.instances)
            .filter(|one| one.instance.state != State::Leaving);
        for (member, node) in members.filter_map(|member| Some((member, member.node.as_ref()?))) {
            let (mut wanted, mut changes) = match self.marks.get(node.name()) {
                Some(Some(marks)) => LEDGER.mark(node, managed.name(), marks),
                None if !managed.is_ending(member, self.scene.now) => {
                    LEDGER.mark(node, managed.name(), &[])
                }
                _ => (Node::clone(node), Vec::new()),
            };
            if let Some(spec) = &managed.spec {
                let before = wanted.clone();
                apply(&mut wanted, &spec.node_template);
                changes.extend(
                    (wanted != before)
                        .then(|| "the labels, annotations and taints of spec.nodeTemplate".into()),
                );
            }
            if wanted != **node {
                let reason = format!("it belongs to the NodeGroup {}", managed.name());
                let step = ObjectStep::update(&**node, &wanted, &[]);
                self.plan
                    .writes
                    .extend(step.map(|step| step.because(reason).detailed(changes).apart()));
            }
        }
    }
}

/// Sets what the template has, and removes only what an earlier one had.
fn apply(node: &mut Node, template: &NodeTemplate) {
    let before: Applied = node
        .annotations()
        .get(APPLIED)
        .and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default();
    let name = |taint: &Taint| format!("{}:{}", taint.key, taint.effect);
    let applied = Applied {
        labels: template.labels.keys().cloned().collect(),
        annotations: template.annotations.keys().cloned().collect(),
        taints: template.taints.iter().map(name).collect(),
    };
    node.labels_mut().retain(|key, _| !before.labels.contains(key));
    node.labels_mut().extend(template.labels.clone());
    node.annotations_mut().retain(|key, _| !before.annotations.contains(key));
    node.annotations_mut().extend(template.annotations.clone());
    node.annotations_mut()
        .insert(APPLIED.into(), serde_json::to_string(&applied).unwrap_or_default());

    let taints = node.taints_mut();
    taints.retain(|taint| {
        applied.taints.contains(&name(taint)) || !before.taints.contains(&name(taint))
    });
    for wanted in &template.taints {
        let value = wanted.value.clone().filter(|value| !value.is_empty());
        match taints.iter_mut().find(|taint| name(taint) == name(wanted)) {
            Some(taint) => taint.value = value,
            None => taints.push(Taint { value, time_added: None, ..wanted.clone() }),
        }
    }
}
