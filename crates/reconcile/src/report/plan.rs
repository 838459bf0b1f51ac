use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use crate::{Edit, ObjectId};

/// What a controller would do now.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// The writes.
    pub changes: Vec<Change>,
    /// What the user should look into.
    pub warnings: Vec<Warning>,
    /// Reads that failed, for want of which the plan may be incomplete.
    pub errors: Vec<String>,
    /// Where in the cloud it has looked, such as an account and a region.
    pub scopes: Vec<String>,
}

/// What a step does to its object.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Action {
    /// Makes it.
    Create,
    /// Edits it.
    Update,
    /// Removes it.
    Delete,
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Delete => "delete",
        })
    }
}

/// Why a change deserves a second look.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Impact {
    /// Something goes for good.
    Destroys,
    /// Traffic loses a way that it has now.
    Revokes,
    /// Pods are replaced.
    Restarts,
}

/// One step, in words. It is printed and logged, so it must hold no secret.
#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Change {
    /// What is done.
    pub action: Action,
    /// To what.
    pub object: ObjectId,
    /// Why.
    pub reason: String,
    /// The fields that change, one to an entry.
    pub details: Vec<String>,
    /// The same with values, if they are known. Only a plan shows them, and no log.
    pub edits: Vec<Edit>,
    /// The harm that it may do.
    pub impact: Option<Impact>,
    /// The names of the cloud resources that it mentions by ID.
    pub names: BTreeMap<String, String>,
    /// It is one of the calls that set up a new resource, or that prepare one for its deletion.
    pub is_part: bool,
}

impl Change {
    /// Describes a step.
    pub fn new(
        action: Action,
        object: ObjectId,
        reason: impl Into<String>,
        details: Vec<String>,
    ) -> Self {
        let (edits, names, impact) =
            (Vec::new(), BTreeMap::new(), (action == Action::Delete).then_some(Impact::Destroys));
        Self {
            action,
            object,
            reason: reason.into(),
            details,
            edits,
            impact,
            names,
            is_part: false,
        }
    }

    /// Adds the values that change. Those of a Deployment can restart its pods, or end them all.
    #[must_use]
    pub fn with_edits(mut self, edits: Vec<Edit>) -> Self {
        let impact = |edit: &Edit| match (&*edit.field, edit.new.as_deref()) {
            ("spec.replicas", Some("0")) => Some(Impact::Destroys),
            (field, _) => field.starts_with("spec.template.").then_some(Impact::Restarts),
        };
        if self.action == Action::Update && self.object.kind == "Deployment" {
            self.impact = self.impact.or(edits.iter().filter_map(impact).min());
        }
        Self { edits, ..self }
    }

    /// Logs that `controller` has made this change.
    pub fn log_applied(&self, controller: &str) {
        let Self { action, object, reason, details, .. } = self;
        tracing::info!(controller, %action, %object, reason, details = details.join("; "), "applied");
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}: {}", self.action, self.object, self.reason)?;
        self.details.iter().try_for_each(|detail| write!(f, "\n    {detail}"))
    }
}

/// Something wrong that the controller will not mend by itself.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[non_exhaustive]
pub struct Warning {
    /// What it is about.
    pub object: ObjectId,
    /// The cause in one PascalCase word.
    pub reason: &'static str,
    /// The field and the fix. A changed note is published again, so keep it steady.
    pub note: String,
}

impl Warning {
    /// Describes a problem.
    pub fn new(object: ObjectId, reason: &'static str, note: impl Into<String>) -> Self {
        Self { object, reason, note: note.into() }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "warning {}: {}: {}", self.object, self.reason, self.note)
    }
}

/// At most `bytes` of `text`, cut between characters.
pub(crate) fn truncate(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
