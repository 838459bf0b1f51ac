//! What a controller puts on a Node, and takes off again.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Taint;

use crate::Node;

/// One thing that can be put on a Node.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Mark {
    /// `spec.unschedulable`.
    Cordon,
    /// A label with the value `true`.
    Label(&'static str),
    /// An annotation and its value.
    Annotation(&'static str, String),
    /// A taint with the effect `PreferNoSchedule`.
    SoftTaint(&'static str),
}

impl Mark {
    /// The label that takes a Node out of cloud load balancers.
    pub const UNBALANCED: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
    /// Those of a Node that is being drained.
    pub const DRAINING: [Self; 2] = [Self::Cordon, Self::Label(Self::UNBALANCED)];

    fn name(&self) -> String {
        match self {
            Self::Cordon => "cordon".into(),
            Self::Label(key) => format!("label:{key}"),
            Self::Annotation(key, _) => format!("annotation:{key}"),
            Self::SoftTaint(key) => format!("taint:{key}"),
        }
    }

    fn is_on(&self, node: &Node) -> bool {
        let has = |map: &Option<BTreeMap<String, String>>, key: &str| {
            map.as_ref().is_some_and(|map| map.contains_key(key))
        };
        match self {
            Self::Cordon => node.spec.unschedulable,
            Self::Label(key) => has(&node.metadata.labels, key),
            Self::Annotation(key, _) => has(&node.metadata.annotations, key),
            Self::SoftTaint(key) => node.taints().any(|own| own == *key),
        }
    }

    fn put_on(&self, node: &mut Node) {
        let (is_on, meta) = (self.is_on(node), &mut node.metadata);
        match self {
            Self::Cordon => node.spec.unschedulable = true,
            Self::Label(key) => {
                meta.labels.get_or_insert_default().insert((*key).into(), "true".into());
            }
            Self::Annotation(key, value) => {
                meta.annotations.get_or_insert_default().insert((*key).into(), value.clone());
            }
            Self::SoftTaint(_) if is_on => {}
            Self::SoftTaint(key) => {
                let (key, effect) = ((*key).into(), "PreferNoSchedule".into());
                node.spec.taints.push(Taint { key, effect, ..Taint::default() });
            }
        }
    }
}

/// The annotation in which a controller lists its marks on a Node, as `<group> <mark> <mark> …`.
///
/// It changes in the same write as they do. So no crash can orphan a mark, and what was there
/// before is never taken off.
#[derive(Clone, Copy, Debug)]
pub struct Ledger(&'static str);

impl Ledger {
    /// The one with this key.
    pub const fn new(key: &'static str) -> Self {
        Self(key)
    }

    /// The group for which `node` is marked, if it is.
    pub fn group(self, node: &Node) -> Option<&str> {
        self.words(node).next()
    }

    /// Whether `mark` would be ours on `node`: it is not there, or we have put it there.
    pub fn would_own(self, node: &Node, mark: &Mark) -> bool {
        !mark.is_on(node) || self.words(node).skip(1).any(|name| name == mark.name())
    }

    /// `node` with just these marks of ours, and what changes in words.
    pub fn mark(self, node: &Node, group: &str, wanted: &[Mark]) -> (Node, Vec<String>) {
        let (mut marked, before) = (node.clone(), Vec::from_iter(self.words(node).skip(1)));
        let (mut names, mut changes) = (Vec::new(), Vec::new());
        for mark in wanted {
            let name = mark.name();
            changes.extend((!mark.is_on(node)).then(|| format!("+ {name}")));
            if self.would_own(node, mark) {
                mark.put_on(&mut marked);
                names.push(name);
            }
        }
        for name in before.into_iter().filter(|name| !names.iter().any(|kept| kept == name)) {
            take_off(&mut marked, name);
            changes.push(format!("- {name}"));
        }
        match names.is_empty() {
            true => take_off(&mut marked, &format!("annotation:{}", self.0)),
            false => {
                Mark::Annotation(self.0, format!("{group} {}", names.join(" ")))
                    .put_on(&mut marked);
            }
        }
        (marked, changes)
    }

    fn words(self, node: &Node) -> impl Iterator<Item = &str> {
        let text = node.metadata.annotations.as_ref().and_then(|all| all.get(self.0));
        text.into_iter().flat_map(|text| text.split_whitespace())
    }
}

/// An emptied map stays. A patch without it would remove the keys that a cache has left out.
fn take_off(node: &mut Node, name: &str) {
    match name.split_once(':') {
        Some(("label", key)) => node.metadata.labels.iter_mut().for_each(|all| _ = all.remove(key)),
        Some(("annotation", key)) => {
            node.metadata.annotations.iter_mut().for_each(|all| _ = all.remove(key));
        }
        Some(("taint", key)) => node.spec.taints.retain(|taint| taint.key != key),
        _ => node.spec.unschedulable &= name != "cordon",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const LEDGER: Ledger = Ledger::new("marks");

    #[test]
    fn only_what_we_put_on_is_taken_off() {
        let theirs = json!({
            "metadata": { "labels": { "a": "theirs" }, "annotations": {} },
            "spec": { "unschedulable": true, "taints": [{ "key": "x", "effect": "NoExecute" }] },
        });
        let node: Node = serde_json::from_value(theirs).unwrap();
        let all = [Mark::Cordon, Mark::Label("a"), Mark::Label("b"), Mark::SoftTaint("t")];
        let (marked, changes) = LEDGER.mark(&node, "group", &all);
        assert_eq!(changes, ["+ label:b", "+ taint:t"]);
        assert_eq!(LEDGER.group(&marked), Some("group"));
        assert_eq!(LEDGER.mark(&marked, "group", &all), (marked.clone(), vec![]));
        assert_eq!(LEDGER.mark(&marked, "group", &[]).0, node);
    }

    #[test]
    fn a_cordon_of_ours_that_someone_lifts_is_set_again() {
        let (mut marked, _) = LEDGER.mark(&Node::default(), "group", &Mark::DRAINING);
        marked.spec.unschedulable = false;
        let (again, _) = LEDGER.mark(&marked, "group", &Mark::DRAINING);
        assert!(again.is_cordoned());
        let (lifted, _) = LEDGER.mark(&again, "group", &[]);
        assert!(!lifted.is_cordoned());
        assert_eq!(json!(lifted)["metadata"], json!({ "labels": {}, "annotations": {} }));
    }
}
