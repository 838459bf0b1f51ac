//! What must hold of the conditions of every object that Orlop reports on, at every moment.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::{Cluster, lock, name_of};

/// Checks that an object's conditions are well-formed and do not contradict each other.
pub fn check_conditions(object: &Value) -> Result<()> {
    let (kind, status) = (&object["kind"], &object["status"]);
    check(status, object["metadata"]["generation"].as_i64())
        .with_context(|| format!("the conditions of {kind} {}: {}", name_of(object), status))
}

fn check(status: &Value, generation: Option<i64>) -> Result<()> {
    let all = status["conditions"].as_array().map_or(&[][..], Vec::as_slice);
    let observed = |of: &Value| of["observedGeneration"].as_i64();
    ensure!(observed(status) <= generation, "the status is ahead of the object");
    let mut types = BTreeSet::new();
    for condition in all {
        let text = |field: &str| condition[field].as_str().unwrap_or_default();
        let (type_, reason) = (text("type"), text("reason"));
        ensure!(types.insert(type_), "{type_} is there twice");
        ensure!(["True", "False", "Unknown"].contains(&text("status")), "{type_} has no status");
        let is_one_word = reason.starts_with(|first: char| first.is_ascii_uppercase())
            && reason.chars().all(|letter| letter.is_ascii_alphanumeric());
        ensure!(is_one_word, "the reason of {type_} is not one word in PascalCase");
        ensure!(!text("lastTransitionTime").is_empty(), "{type_} has no time");
        ensure!(observed(condition) <= generation, "{type_} is ahead of the object");
    }

    let find = |type_: &str| all.iter().find(|condition| condition["type"] == type_);
    let ready = find("Ready").unwrap_or_default();
    match (find("Reconciling"), find("Stalled")) {
        (None, None) => {
            ensure!(ready["status"] != "False", "Ready is False, with no Reconciling or Stalled")
        }
        (Some(cause), None) | (None, Some(cause)) => {
            let type_ = &cause["type"];
            ensure!(cause["status"] == "True", "{type_} is there without being True");
            ensure!(ready["status"] == "False", "{type_} is True, and Ready is not False");
            ensure!(ready["reason"] == cause["reason"], "{type_} and Ready differ in their reason");
            ensure!(ready["message"].as_str() > Some(""), "Ready does not say why it is False");
        }
        _ => anyhow::bail!("it is both Reconciling and Stalled"),
    }
    let generations = observed(ready).zip(observed(status));
    ensure!(generations.is_none_or(|(a, b)| a == b), "Ready is of another generation");
    Ok(())
}

/// Applies [`check_conditions`] to each version of each custom object that is stored while it lives.
pub struct ConditionWatch {
    violations: Arc<Mutex<Vec<anyhow::Error>>>,
    _watches: JoinSet<()>,
}

impl Cluster {
    /// Starts checking the kinds whose CRDs are installed now.
    pub async fn watch_conditions(&self) -> Result<ConditionWatch> {
        let (violations, mut watches) = (Arc::<Mutex<Vec<_>>>::default(), JoinSet::new());
        for crd in self.list("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").await? {
            let text = |path| crd.pointer(path).and_then(Value::as_str).unwrap_or_default();
            let (group, version) = (text("/spec/group"), text("/spec/versions/0/name"));
            let kind = GroupVersionKind::gvk(group, version, text("/spec/names/kind"));
            let resource = ApiResource::from_gvk_with_plural(&kind, text("/spec/names/plural"));
            let api = Api::<DynamicObject>::all_with(self.client(), &resource);
            let versions = watcher(api, Default::default()).default_backoff().applied_objects();
            let violations = violations.clone();
            watches.spawn(versions.for_each(move |version| {
                if let Ok(object) = version {
                    lock(&violations).extend(check_conditions(&json!(object)).err());
                }
                std::future::ready(())
            }));
        }
        Ok(ConditionWatch { violations, _watches: watches })
    }
}

impl ConditionWatch {
    /// Fails with the first violation since the last call.
    pub fn check(&self) -> Result<()> {
        lock(&self.violations).drain(..).next().map_or(Ok(()), Err)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each condition is `type/status/reason/observedGeneration`, and the object is at generation 2.
    fn violation(conditions: &str) -> String {
        let condition = |text: &str| {
            let parts: Vec<_> = text.split('/').collect();
            json!({
                "type": parts[0], "status": parts[1], "reason": parts[2], "message": "Because.",
                "observedGeneration": parts[3].parse::<i64>().unwrap(),
                "lastTransitionTime": "2026-01-01T00:00:00Z",
            })
        };
        let conditions: Vec<_> = conditions.split_whitespace().map(condition).collect();
        let status = json!({ "observedGeneration": 2, "conditions": conditions });
        check(&status, Some(2)).err().map(|error| error.to_string()).unwrap_or_default()
    }

    #[test]
    fn what_is_consistent_passes_and_each_contradiction_is_named() {
        for sound in ["", "Ready/True/A/2 Old/False/B/1", "Ready/False/A/2 Stalled/True/A/2"] {
            assert_eq!(violation(sound), "", "{sound}");
        }
        for (conditions, expected) in [
            ("Ready/True/A/2 Ready/True/A/2", "twice"),
            ("Ready/Yes/A/2", "no status"),
            ("Ready/True/all-good/2", "PascalCase"),
            ("Other/True/A/3", "ahead"),
            ("Ready/True/A/1", "another generation"),
            ("Ready/False/A/2", "no Reconciling or Stalled"),
            ("Ready/True/A/2 Stalled/True/A/2", "Ready is not False"),
            ("Ready/False/A/2 Stalled/False/A/2", "without being True"),
            ("Ready/False/A/2 Reconciling/True/B/2", "differ"),
            ("Ready/False/A/2 Reconciling/True/A/2 Stalled/True/A/2", "both"),
        ] {
            assert!(violation(conditions).contains(expected), "{conditions}");
        }
    }
}
