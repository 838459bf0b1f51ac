//! All checks of one object by itself.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use orlop_reconcile::Problem;
use serde_json::{Value, json};

use super::metadata;
use super::schema::Schema;
use crate::controllers::{Entry, Validator};
use crate::manifests::{group_of, text_at};

pub(super) struct Judge {
    validators: Vec<Validator>,
    advisers: Vec<Validator>,
    crds: Vec<CustomResourceDefinition>,
    /// By `apiVersion` and kind. Compiling rules takes time, so it is done for the kinds that occur.
    schemas: BTreeMap<(String, String), Schema>,
}

impl Judge {
    pub(super) fn new(entries: &[Entry]) -> Self {
        Self {
            validators: entries.iter().map(|entry| (entry.validator)()).collect(),
            advisers: entries.iter().filter_map(|entry| Some(entry.extras?.adviser?())).collect(),
            crds: entries.iter().flat_map(|entry| (entry.crds)()).collect(),
            schemas: BTreeMap::new(),
        }
    }

    pub(super) fn has_group(&self, api_version: &str) -> bool {
        self.crds.iter().any(|crd| crd.spec.group == group_of(api_version))
    }

    /// What makes it invalid, or `None` if it is of another kind.
    pub(super) fn problems(&mut self, object: &mut Value) -> Option<Vec<Problem>> {
        let of_metadata = metadata::check(object);
        let of_schema = self.schema(object).map(|schema| schema.check(object));
        let own = Vec::from_iter(self.validators.iter().filter_map(|validator| validator(object)));
        if own.is_empty() && of_schema.is_none() {
            return self.mistyped_kind(object).map(|problem| vec![problem]);
        }
        // The checks overlap, and the earlier has the better words.
        let mut problems = of_metadata;
        for later in own.into_iter().chain(of_schema) {
            let told = BTreeSet::from_iter(problems.iter().map(|problem| dotted(&problem.field)));
            problems.extend(
                later.into_iter().filter(|problem| !overlaps(&told, &dotted(&problem.field))),
            );
        }
        Some(problems)
    }

    /// What may be wrong with a valid object.
    pub(super) fn warnings(&self, object: &Value) -> Vec<Problem> {
        self.advisers.iter().find_map(|adviser| adviser(object)).unwrap_or_default()
    }

    fn schema(&mut self, object: &Value) -> Option<&mut Schema> {
        let (api_version, kind) = (text_at(object, "/apiVersion"), text_at(object, "/kind"));
        let (group, version) = api_version.split_once('/')?;
        let crd =
            self.crds.iter().find(|crd| crd.spec.group == group && crd.spec.names.kind == kind)?;
        let version = crd.spec.versions.iter().find(|served| served.name == version)?;
        let compile = || Schema::new(json!(version.schema)["openAPIV3Schema"].take());
        Some(self.schemas.entry((api_version.into(), kind.into())).or_insert_with(compile))
    }

    /// In a group that has other projects' kinds too, it would pass for one of those.
    fn mistyped_kind(&self, object: &Value) -> Option<Problem> {
        let (group, kind) = (group_of(text_at(object, "/apiVersion")), text_at(object, "/kind"));
        let names =
            self.crds.iter().filter(|crd| crd.spec.group == group).map(|crd| &crd.spec.names);
        let meant = names.filter(|names| names.kind != kind).find(|names| {
            [&names.kind, &names.plural].iter().any(|name| name.eq_ignore_ascii_case(kind))
        })?;
        Some(Problem::new("kind", format!("is not in {group}. Spell it {}.", meant.kind)))
    }
}

fn dotted(field: &str) -> String {
    format!("{}.", field.replace('[', ".").replace(']', "").trim_matches('.'))
}

/// Whether `field` is one of `told`, or above or below one.
fn overlaps(told: &BTreeSet<String>, field: &str) -> bool {
    told.range(field.to_owned()..).next().is_some_and(|next| next.starts_with(field))
        || field.match_indices('.').any(|(end, _)| told.contains(&field[..=end]))
}
