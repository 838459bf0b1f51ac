//! Which NodeGroups use which class.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use orlop_api::deckhouse::{ClassReference, NodeGroup};
use orlop_reconcile::{Decoded, ObjectId, Problem, Warning, is_dns_subdomain};

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) struct ClassName {
    pub(crate) kind: String,
    pub(crate) name: String,
}

pub(crate) const CLASS_NOT_FOUND: &str = "InstanceClassNotFound";

impl ClassName {
    /// What to tell a group that names it in vain.
    pub(crate) fn not_found(&self) -> String {
        format!(
            "spec.cloudInstances.classReference names the {self}, which does not exist. Create it, or name another."
        )
    }
}

impl fmt::Display for ClassName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

/// All that we keep of a NodeGroup.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Consumer {
    pub(crate) object: ObjectId,
    pub(crate) uses: Uses,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Uses {
    Nothing,
    Class(ClassName),
    /// Its reference cannot name a class.
    Invalid(Warning),
    /// It does not decode, so it may use any class that lists it.
    Unknown(Warning),
}

impl From<Decoded<NodeGroup>> for Consumer {
    fn from(group: Decoded<NodeGroup>) -> Self {
        let object = ObjectId::of(&group);
        let uses = match (group.warning(), group.0) {
            (Some(warning), _) => Uses::Unknown(warning),
            (None, Ok(group)) => match class_of(&group) {
                Ok(class) => class.map_or(Uses::Nothing, Uses::Class),
                Err(problem) => Uses::Invalid(Warning::new(
                    object.clone(),
                    "InvalidClassReference",
                    problem.to_string(),
                )),
            },
            (None, _) => Uses::Nothing,
        };
        Self { object, uses }
    }
}

pub(crate) fn is_class_kind(kind: &str) -> bool {
    kind.strip_suffix("InstanceClass").is_some_and(|prefix| {
        prefix.starts_with(|first: char| first.is_ascii_uppercase())
            && prefix.chars().all(|c| c.is_ascii_alphanumeric())
    })
}

pub(crate) fn class_of(group: &NodeGroup) -> Result<Option<ClassName>, Problem> {
    if group.spec.node_type != "CloudEphemeral" {
        return Ok(None);
    }
    let ClassReference { kind, name, .. } =
        group.spec.cloud_instances.clone().unwrap_or_default().class_reference;
    let invalid = |field, fix| {
        Err(Problem::new(
            format!("spec.cloudInstances.classReference.{field}"),
            format!("is missing or malformed. Set it to {fix}."),
        ))
    };
    if !is_class_kind(&kind) {
        invalid("kind", "a kind such as AWSInstanceClass")
    } else if !is_dns_subdomain(&name) {
        invalid("name", "the name of an instance class")
    } else {
        Ok(Some(ClassName { kind, name }))
    }
}

/// The NodeGroups, indexed by class.
#[derive(Debug, Default)]
pub(crate) struct Usage {
    by_class: BTreeMap<ClassName, BTreeSet<ObjectId>>,
    unknown: BTreeSet<String>,
    /// About the groups that name no class, and should.
    pub(crate) warnings: Vec<Warning>,
}

impl Usage {
    pub(crate) fn add(&mut self, consumer: &Consumer) {
        match &consumer.uses {
            Uses::Class(class) => {
                _ = self.by_class.entry(class.clone()).or_default().insert(consumer.object.clone())
            }
            Uses::Unknown(warning) => {
                self.unknown.insert(consumer.object.name.clone());
                self.warnings.push(warning.clone());
            }
            Uses::Invalid(warning) => self.warnings.push(warning.clone()),
            Uses::Nothing => {}
        }
    }

    pub(crate) fn classes(&self) -> impl Iterator<Item = &ClassName> {
        self.by_class.keys()
    }

    pub(crate) fn consumers(&self, class: &ClassName) -> impl Iterator<Item = &ObjectId> {
        self.by_class.get(class).into_iter().flatten()
    }

    pub(crate) fn is_unknown(&self, group: &str) -> bool {
        self.unknown.contains(group)
    }
}
