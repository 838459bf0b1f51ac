//! Lists the chart's values.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::Value;

use super::List;

/// Each value that the chart's schema accepts, with its types and choices.
pub fn chart_values(checkout: &Path) -> Result<List> {
    let schema = fs::read(checkout.join("deploy/helm/orlop/values.schema.json"))?;
    let (schema, mut list): (Value, _) = (serde_json::from_slice(&schema)?, List::new());
    walk(&schema, &schema, "", &mut list)?;
    Ok(list)
}

fn walk(schema: &Value, node: &Value, path: &str, list: &mut List) -> Result<()> {
    if let Some(reference) = node["$ref"].as_str() {
        let target = schema.pointer(reference.trim_start_matches('#'));
        return walk(schema, target.with_context(|| format!("no {reference}"))?, path, list);
    }
    let types = each(&node["type"]).filter_map(Value::as_str).filter(|_| !path.is_empty());
    list.extend(types.map(|type_| format!("{path}: {type_}")));
    list.extend(each(&node["enum"]).map(|choice| format!("{path} = {choice}")));
    for (name, property) in node["properties"].as_object().into_iter().flatten() {
        walk(schema, property, &format!("{path}.{name}"), list)?;
    }
    for (key, step) in [("items", "[]"), ("additionalProperties", ".*")] {
        if node[key].is_object() {
            walk(schema, &node[key], &format!("{path}{step}"), list)?;
        }
    }
    Ok(())
}

/// The items of a list, or else the one value.
fn each(value: &Value) -> impl Iterator<Item = &Value> {
    match value {
        Value::Null => [].iter(),
        Value::Array(items) => items.iter(),
        one => std::slice::from_ref(one).iter(),
    }
}
