//! What a decision tells users, in the object's status and as an Event.

use jiff::Timestamp;
use kube::{Api, Client, ResourceExt};
use orlop_reconcile::{Action, Change, Conditions, ObjectId, Progress, Scope, Verdict, Warning};
use serde_json::json;

use crate::decision::{Decision, Reconciled};

/// A scope in which the object is as the decision wants it.
pub(crate) fn record<K: Reconciled>(
    client: &Client,
    object: &K,
    decision: &Decision<K>,
) -> Scope<K> {
    let api = Api::namespaced(client.clone(), &object.namespace().unwrap_or_default());
    let mut scope = Scope::open(api, object.clone()).prunable_status(K::PRUNABLE);
    *scope.object_mut() = decision.wanted.clone();
    // The spec is written first, and the status must describe what that makes.
    let edits_spec = json!(object)["spec"] != json!(decision.wanted)["spec"];
    let generation = object.meta().generation.map(|current| current + i64::from(edits_spec));
    let (conditions, observed) = scope.object_mut().report_fields();
    let Verdict { progress, reason, message, .. } = &decision.verdict;
    Conditions::new(conditions.get_or_insert_default(), generation, Timestamp::now())
        .report(*progress, reason, message);
    *observed = generation;
    scope
}

/// On marin3r's CRDs, which prune conditions, this is all that a user gets to see.
pub(crate) fn warning<K: Reconciled>(object: &K, verdict: &Verdict) -> Option<Warning> {
    let held_up = ["AwaitingDiscoveryService", "AwaitingTurn"].contains(&verdict.reason);
    (held_up || verdict.progress == Progress::Stalled)
        .then(|| Warning::new(ObjectId::of(object), verdict.reason, &verdict.message))
}

pub(crate) fn own_change<K: Reconciled>(scope: &Scope<K>, verdict: &Verdict) -> Option<Change> {
    let details = vec![format!("{}: {}", verdict.reason, verdict.message)];
    let object = ObjectId::of(scope.object());
    scope
        .is_edited()
        .then(|| Change::new(Action::Update, object, "its status is out of date", details))
}
