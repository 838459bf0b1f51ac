//! What to send, so that only what changed is sent.

use serde_json::{Map, Value, json};

/// The merge patches for the object and then for its status, where they differ.
pub(super) fn patches(stored: &Value, working: &Value, prunable: &[&str]) -> Vec<Value> {
    let Some(Value::Object(mut body)) = diff(stored, working) else { return Vec::new() };
    let pruned =
        |field: &String| prunable.contains(&field.as_str()) && stored["status"][field].is_null();
    let status = match body.remove("status") {
        Some(Value::Object(mut fields)) => {
            fields.retain(|field, _| !pruned(field));
            (!fields.is_empty()).then_some(Value::Object(fields))
        }
        other => other,
    };
    let body = (!body.is_empty()).then_some(Value::Object(body));
    body.into_iter().chain(status.map(|status| json!({ "status": status }))).collect()
}

/// The JSON merge patch that turns `from` into `to`, unless they are equal.
fn diff(from: &Value, to: &Value) -> Option<Value> {
    let (Value::Object(from), Value::Object(to)) = (from, to) else {
        return (from != to).then(|| to.clone());
    };
    let removed = from.keys().filter(|key| !to.contains_key(*key));
    let changed = to.iter().filter_map(|(key, value)| {
        Some((key.clone(), diff(from.get(key).unwrap_or(&Value::Null), value)?))
    });
    let patch: Map<_, _> = removed.map(|key| (key.clone(), Value::Null)).chain(changed).collect();
    (!patch.is_empty()).then_some(Value::Object(patch))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_changed_is_sent_and_status_goes_apart() {
        let stored = json!({ "spec": { "a": 1, "b": 2, "c": [1] }, "status": { "x": 1, "y": 1 } });
        assert_eq!(patches(&stored, &stored, &[]), Vec::<Value>::new());
        let working = json!({ "spec": { "a": 1, "c": [1, 2] }, "status": { "x": 0, "y": 1 } });
        assert_eq!(
            patches(&stored, &working, &[]),
            [json!({ "spec": { "b": null, "c": [1, 2] } }), json!({ "status": { "x": 0 } })]
        );
    }

    #[test]
    fn a_field_that_the_crd_prunes_is_no_change() {
        let working = json!({ "status": { "x": 1, "extra": 2 } });
        let pruned = json!({ "status": { "x": 1 } });
        assert_eq!(patches(&pruned, &working, &["extra"]), Vec::<Value>::new());
        let defaulted = json!({ "status": { "x": 1, "extra": -1 } });
        assert_eq!(
            patches(&defaulted, &working, &["extra"]),
            [json!({ "status": { "extra": 2 } })]
        );
    }
}
