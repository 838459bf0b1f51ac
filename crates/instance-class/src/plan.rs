//! Decides one class's list. No client, no clock, no await.

use std::collections::BTreeSet;

use kube::api::DynamicObject;
use orlop_reconcile::{Action, Change, StoredObject};
use serde_json::{Value, json};

use crate::kinds::ServedKind;
use crate::observe::Class;
use crate::usage::Usage;

/// Writes a class's list.
#[derive(Debug, PartialEq)]
pub(crate) struct SetConsumers {
    pub(crate) kind: ServedKind,
    /// Of the class, as it was planned from.
    pub(crate) resource_version: Option<String>,
    pub(crate) consumers: BTreeSet<String>,
    pub(crate) change: Change,
}

pub(crate) fn stored_list(class: &DynamicObject) -> &Value {
    &class.data["status"]["nodeGroupConsumers"]
}

pub(crate) fn plan(
    class: &Class,
    active_kind: Option<&str>,
    usage: &Usage,
) -> Option<SetConsumers> {
    let (name, stored) = (class.name(), stored_list(&class.object));
    let listed = stored.as_array().into_iter().flatten().filter_map(Value::as_str);
    let in_doubt = listed.filter(|group| usage.is_unknown(group));
    let using = usage.consumers(&name).map(|group| group.name.as_str());
    let consumers: BTreeSet<_> = using.chain(in_doubt).map(String::from).collect();

    let stays_absent = stored.is_null() && consumers.is_empty() && active_kind != Some(&name.kind);
    if stays_absent || *stored == json!(consumers) {
        return None;
    }
    let details = vec![format!("status.nodeGroupConsumers: {stored} -> {}", json!(consumers))];
    let reason = "its list of consumers is out of date";
    Some(SetConsumers {
        kind: class.kind.clone(),
        resource_version: class.object_meta().resource_version.clone(),
        consumers,
        change: Change::new(Action::Update, class.object_id(), reason, details),
    })
}
