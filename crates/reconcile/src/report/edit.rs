//! Old and new values, for people to review.

use std::collections::BTreeSet;
use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use super::plan::truncate;
use super::secrecy::{self, HIDDEN};

const SHOWN_BYTES: usize = 400;

/// One value that changes. One that may be a secret reads `(hidden)`.
#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Edit {
    /// Its path. An item of a list goes by its name, if it has one.
    pub field: String,
    /// `None` if it is added.
    pub old: Option<String>,
    /// `None` if it is removed.
    pub new: Option<String>,
}

impl Edit {
    /// All that differs between two values, whose own path is `field`.
    pub fn between(field: &str, old: &Value, new: &Value) -> Vec<Self> {
        let mut edits = Vec::new();
        Place { path: field.into(), key: "", is_secret: false }.compare(old, new, &mut edits);
        edits
    }

    /// The same for two states of an object of `kind`.
    pub fn of_object(kind: &str, old: &Value, new: &Value) -> Vec<Self> {
        let mut edits = Self::between("", old, new);
        let is_data = |edit: &&mut Self| {
            kind == "Secret" && ["data", "stringData"].iter().any(|key| edit.field.starts_with(key))
        };
        for edit in edits.iter_mut().filter(is_data) {
            [&mut edit.old, &mut edit.new]
                .into_iter()
                .flatten()
                .for_each(|value| *value = HIDDEN.into());
        }
        edits
    }
}

impl fmt::Display for Edit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.old, &self.new) {
            (Some(old), Some(new)) => write!(f, "~ {}: {old} -> {new}", self.field),
            (Some(old), None) => write!(f, "- {}: {old}", self.field),
            (None, new) => write!(f, "+ {}: {}", self.field, new.as_deref().unwrap_or_default()),
        }
    }
}

struct Place<'a> {
    path: String,
    key: &'a str,
    is_secret: bool,
}

impl Place<'_> {
    fn compare(&self, old: &Value, new: &Value, edits: &mut Vec<Edit>) {
        let both =
            |is: fn(&Value) -> bool| [old, new].iter().all(|value| value.is_null() || is(value));
        let before = edits.len();
        if old == new {
            return;
        } else if both(Value::is_object) {
            let keys = [old, new]
                .into_iter()
                .filter_map(Value::as_object)
                .flat_map(|fields| fields.keys());
            for key in BTreeSet::from_iter(keys) {
                let path =
                    if self.path.is_empty() { key.clone() } else { format!("{}.{key}", self.path) };
                let is_secret = self.is_secret
                    || [old, new]
                        .iter()
                        .any(|object| secrecy::is_secret_field(self.key, object, key));
                Place { path, key, is_secret }.compare(&old[key], &new[key], edits);
            }
        } else if both(Value::is_array) {
            let [old, new] = [old, new].map(|list| list.as_array().map_or(&[][..], Vec::as_slice));
            self.compare_lists(old, new, edits);
        }
        if edits.len() == before {
            edits.push(Edit { field: self.path.clone(), old: self.show(old), new: self.show(new) });
        }
    }

    fn compare_lists(&self, old: &[Value], new: &[Value], edits: &mut Vec<Edit>) {
        let item =
            |label: &dyn fmt::Display| Place { path: format!("{}[{label}]", self.path), ..*self };
        if let Some((old_names, new_names)) = names(old).zip(names(new)) {
            let find = |names: &[String], items, name| -> &Value {
                names
                    .iter()
                    .zip(items)
                    .find(|(known, _)| *known == name)
                    .map_or(&Value::Null, |(_, item)| item)
            };
            for name in
                old_names.iter().chain(new_names.iter().filter(|name| !old_names.contains(name)))
            {
                item(name).compare(find(&old_names, old, name), find(&new_names, new, name), edits);
            }
            let order = |names: &[String], others: &[String]| {
                json!(Vec::from_iter(names.iter().filter(|name| others.contains(name))))
            };
            let [old, new] = [order(&old_names, &new_names), order(&new_names, &old_names)];
            if old != new {
                edits.push(Edit {
                    field: format!("{} (order)", self.path),
                    old: Some(old.to_string()),
                    new: Some(new.to_string()),
                });
            }
        } else if old.iter().chain(new).any(|item| item.is_object() || item.is_array()) {
            // One that is inserted must not read as a change to all that follow it.
            let same_end =
                old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count();
            let [old, new] = [old, new].map(|list| &list[..list.len() - same_end]);
            for index in 0..old.len().max(new.len()) {
                item(&index).compare(
                    old.get(index).unwrap_or_default(),
                    new.get(index).unwrap_or_default(),
                    edits,
                );
            }
        } else {
            let field = || self.path.clone();
            edits.extend(self.only_in(old, new).map(|old| Edit { field: field(), old, new: None }));
            edits.extend(self.only_in(new, old).map(|new| Edit { field: field(), old: None, new }));
        }
    }

    fn only_in(&self, list: &[Value], other: &[Value]) -> impl Iterator<Item = Option<String>> {
        let lacking = list.iter().enumerate().filter(|(_, item)| !other.contains(item));
        lacking.map(|(index, item)| {
            match list[..index].last().is_some_and(secrecy::announces_secret) {
                true => Some(HIDDEN.into()),
                false => self.show(item),
            }
        })
    }

    fn show(&self, value: &Value) -> Option<String> {
        let text = match value {
            Value::Null => return None,
            Value::Bool(_) => value.to_string(),
            _ if self.is_secret => HIDDEN.into(),
            Value::String(text) if !text.is_empty() => secrecy::shown(text),
            Value::Array(items) if !items.is_empty() => format!("({} items)", items.len()),
            Value::Object(fields) if !fields.is_empty() => "(an object)".into(),
            _ => value.to_string(),
        };
        Some(if text.len() > SHOWN_BYTES {
            format!("{}…", truncate(&text, SHOWN_BYTES))
        } else {
            text
        })
    }
}

/// The name of each item, if each has its own. An Envoy resource has it in its value.
fn names(items: &[Value]) -> Option<Vec<String>> {
    let name = |item: &Value| match (item["name"].as_str(), item["type"].as_str()) {
        (Some(name), _) => Some(name.to_owned()),
        (None, type_) => {
            let places = [
                "/value/name",
                "/value/cluster_name",
                "/generateFromTlsSecret",
                "/generateFromOpaqueSecret/alias",
                "/generateFromEndpointSlices/clusterName",
            ];
            Some(format!(
                "{} {}",
                type_?,
                places.iter().find_map(|place| item.pointer(place)?.as_str())?
            ))
        }
    };
    let names: Vec<_> = items.iter().map(name).collect::<Option<_>>()?;
    (BTreeSet::from_iter(&names).len() == names.len()).then_some(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(kind: &str, old: &Value, new: &Value) -> Vec<String> {
        Edit::of_object(kind, old, new).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn each_change_is_one_line() {
        let named = |name: &str, port: u8| json!({ "name": name, "port": port });
        for (old, new, expected) in [
            (
                json!({ "a": 1, "b": "x" }),
                json!({ "a": 2, "c": { "d": "" } }),
                &["~ l.a: 1 -> 2", "- l.b: x", "+ l.c.d: \"\""][..],
            ),
            (json!(["--v=4", "-x"]), json!(["-x", "--v=2"]), &["- l: --v=4", "+ l: --v=2"]),
            (
                json!([named("a", 1), named("b", 1)]),
                json!([named("b", 2), named("a", 1)]),
                &["~ l[b].port: 1 -> 2", r#"~ l (order): ["a","b"] -> ["b","a"]"#],
            ),
            (
                json!([{ "a": 1 }, { "a": 2 }]),
                json!([{ "a": 0 }, { "a": 1 }, { "a": 2 }]),
                &["+ l[0].a: 0"],
            ),
            (json!({}), json!({ "ads": {} }), &["+ l.ads: {}"]),
            (
                json!({ "secretName": "a" }),
                json!({ "secretName": "b" }),
                &["~ l.secretName: a -> b"],
            ),
        ] {
            assert_eq!(lines("Any", &json!({ "l": old }), &json!({ "l": new })), expected);
        }
    }

    #[test]
    fn a_secret_is_said_to_change_and_is_not_shown() {
        for (kind, object) in [
            ("Secret", json!({ "data": { "a": "hunter2" } })),
            ("Any", json!({ "tags": { "API_KEY": "hunter2" } })),
            ("Any", json!({ "private_key": { "any": ["hunter2"] } })),
            ("Any", json!({ "users": { "inline_string": "hunter2" } })),
            ("Any", json!({ "env": [{ "name": "DB_PASSWORD", "value": "hunter2" }] })),
            ("Any", json!({ "header": { "key": "Authorization", "value": "hunter2" } })),
            (
                "Any",
                json!({ "headers": [{ "name": "x-api-key", "string_match": { "exact": "hunter2" } }] }),
            ),
            (
                "Any",
                json!({ "args": ["--token=hunter2", "--password", "hunter2", "--url=https://a:hunter2@b/"] }),
            ),
            ("Any", json!({ "value": "users: {inline_string: hunter2}" })),
            ("Any", json!({ "cmdline": "quiet k3s.token=hunter2" })),
            ("Any", json!({ "value": r#"{"password":"hunter2"}"# })),
        ] {
            for [old, new] in [[&json!({}), &object], [&object, &json!({})]] {
                let said = lines(kind, old, new).concat();
                assert!(said.contains(HIDDEN) && !said.contains("hunter2"), "{said}");
            }
        }
    }
}
