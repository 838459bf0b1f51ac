//! The API server's checks of an object against its CRD: the schema, and then the CEL rules.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use kube_cel::{CompiledSchema, Validator, apply_defaults, compile_schema};
use orlop_reconcile::Problem;
use regex::Regex;
use serde_json::Value;

/// One version of one kind.
pub(super) struct Schema {
    root: Value,
    rules: CompiledSchema,
    patterns: BTreeMap<String, Option<Regex>>,
}

impl Schema {
    pub(super) fn new(root: Value) -> Self {
        Self { rules: compile_schema(&root), root, patterns: BTreeMap::new() }
    }

    /// Also takes out the nulls that are dropped on the way to storage.
    pub(super) fn check(&mut self, object: &mut Value) -> Vec<Problem> {
        // A create stores no status.
        object.as_object_mut().map(|fields| fields.remove("status"));
        drop_nulls(object, &self.root);
        let (defaulted, mut walk) = (
            apply_defaults(&self.root, object),
            Walk { patterns: &mut self.patterns, problems: Vec::new() },
        );
        walk.value("", &defaulted, &self.root);
        // Rules may assume the types.
        if walk.problems.is_empty()
            && let Err(broken) = Validator::new().validate_compiled(&self.rules, &defaulted, None)
        {
            let problem = |error: kube_cel::ValidationError| {
                let field =
                    if error.field_path.is_empty() { "The object" } else { &error.field_path };
                Problem::new(
                    field,
                    format!("breaks a rule: {}.", error.message.trim_end_matches('.')),
                )
            };
            return broken.into_vec().into_iter().map(problem).collect();
        }
        walk.problems
    }
}

fn of_field<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    schema["properties"]
        .get(key)
        .or(schema.get("additionalProperties"))
        .filter(|inner| inner.is_object())
}

fn drop_nulls(value: &mut Value, schema: &Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| drop_nulls(item, &schema["items"])),
        Value::Object(fields) => fields.retain(|key, field| {
            let inner = of_field(schema, key).inspect(|inner| drop_nulls(field, inner));
            inner.is_none() || !field.is_null()
        }),
        _ => {}
    }
}

struct Walk<'a> {
    patterns: &'a mut BTreeMap<String, Option<Regex>>,
    problems: Vec<Problem>,
}

impl Walk<'_> {
    fn value(&mut self, path: &str, value: &Value, schema: &Value) {
        let fault = wrong_type(value, schema)
            .or_else(|| out_of_bounds(value, schema))
            .or_else(|| self.misspelt(value.as_str()?, schema));
        self.problems.extend(fault.map(|fault| Problem::new(path, fault)));
        let below = |key: &str| if path.is_empty() { key.into() } else { format!("{path}.{key}") };
        match value {
            Value::Object(fields) => {
                let required =
                    schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
                let missing = required.filter(|key| !fields.contains_key(*key));
                self.problems
                    .extend(missing.map(|key| Problem::new(below(key), "is missing. Set it.")));
                for (key, field) in fields {
                    match of_field(schema, key) {
                        Some(inner) => self.value(&below(key), field, inner),
                        None if is_open(path, key, schema) => {}
                        None => self.problems.push(Problem::new(
                            below(key),
                            "is not a field of this kind. Check its spelling.",
                        )),
                    }
                }
            }
            Value::Array(items) if schema["items"].is_object() => {
                let (keys, mut seen) =
                    (schema["x-kubernetes-list-map-keys"].as_array(), BTreeSet::new());
                for (index, item) in items.iter().enumerate() {
                    let path = format!("{path}[{index}]");
                    self.value(&path, item, &schema["items"]);
                    let identity = keys.map(|keys| {
                        Value::from_iter(
                            keys.iter().filter_map(|key| item.get(key.as_str()?).cloned()),
                        )
                    });
                    if let Some(identity) =
                        identity.filter(|identity| !seen.insert(identity.to_string()))
                    {
                        self.problems.push(Problem::new(
                            path,
                            format!("is the second entry for {identity}. Remove one."),
                        ));
                    }
                }
            }
            _ => {}
        }
    }

    fn misspelt(&mut self, text: &str, schema: &Value) -> Option<String> {
        if schema["format"] == "ipv4" && text.parse::<Ipv4Addr>().is_err() {
            return Some("is not an IPv4 address. Correct it.".into());
        }
        let pattern = schema["pattern"].as_str()?;
        let compiled =
            self.patterns.entry(pattern.into()).or_insert_with(|| Regex::new(pattern).ok());
        (!compiled.as_ref()?.is_match(text))
            .then(|| format!("does not match {pattern}. Correct it."))
    }
}

/// Whether a field that the schema does not describe is stored. `metadata` has checks of its own.
fn is_open(path: &str, key: &str, schema: &Value) -> bool {
    schema["x-kubernetes-preserve-unknown-fields"] == true
        || schema["additionalProperties"] == true
        || schema["type"] != "object"
        || path == "metadata"
        || (path.is_empty() && ["apiVersion", "kind", "metadata"].contains(&key))
}

fn wrong_type(value: &Value, schema: &Value) -> Option<String> {
    let is_integer =
        value.as_i64().is_some_and(|n| schema["format"] != "int32" || i32::try_from(n).is_ok());
    let (fits, wanted) = match schema["type"].as_str() {
        _ if value.is_null() && schema["nullable"] == true => return None,
        _ if schema["x-kubernetes-int-or-string"] == true => {
            (is_integer || value.is_string(), "a whole number or a string. Put it in quotes")
        }
        Some("string") => (value.is_string(), "a string. Put it in quotes"),
        Some("integer") => (is_integer, "a whole number in range. Correct it"),
        Some("number") => (value.is_number(), "a number. Correct it"),
        Some("boolean") => (value.is_boolean(), "true or false. Give one of them, without quotes"),
        Some("array") => (value.is_array(), "a list. Correct it"),
        Some("object") => (value.is_object(), "an object. Correct it"),
        _ => return None,
    };
    (!fits).then(|| format!("is not {wanted}."))
}

fn out_of_bounds(value: &Value, schema: &Value) -> Option<String> {
    if let Some(all) = schema["enum"].as_array().filter(|all| !all.contains(value)) {
        return Some(format!(
            "is not one of {}. Correct it.",
            Vec::from_iter(all.iter().filter_map(Value::as_str)).join(", ")
        ));
    }
    let (size, least, most, unit) = match value {
        Value::Number(number) => (number.as_f64()?, "minimum", "maximum", ""),
        Value::String(text) => {
            (text.chars().count() as f64, "minLength", "maxLength", " characters")
        }
        Value::Array(items) => (items.len() as f64, "minItems", "maxItems", " items"),
        _ => return None,
    };
    let low = schema[least]
        .as_f64()
        .filter(|least| size < *least)
        .map(|least| format!("is too small. Give at least {least}{unit}."));
    low.or_else(|| {
        schema[most]
            .as_f64()
            .filter(|most| size > *most)
            .map(|most| format!("is too large. Give at most {most}{unit}."))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    const CHECKED: &str = "additionalProperties default description enum format items maxItems maxLength maximum minItems \
        minLength minimum nullable pattern properties required title type x-kubernetes-int-or-string x-kubernetes-list-map-keys \
        x-kubernetes-list-type x-kubernetes-preserve-unknown-fields x-kubernetes-validations";

    fn check(schema: &Value) {
        for (keyword, inner) in schema.as_object().into_iter().flatten() {
            assert!(CHECKED.split_whitespace().any(|known| known == keyword), "teach it {keyword}");
            match keyword.as_str() {
                "properties" => inner.as_object().unwrap().values().for_each(check),
                "items" | "additionalProperties" => check(inner),
                _ => {}
            }
        }
    }

    #[test]
    fn our_crds_use_no_keyword_that_it_would_pass_over() {
        for crd in crate::controllers::ALL.iter().flat_map(|entry| (entry.crds)()) {
            crd.spec
                .versions
                .iter()
                .for_each(|version| check(&json!(version.schema)["openAPIV3Schema"]));
        }
    }
}
