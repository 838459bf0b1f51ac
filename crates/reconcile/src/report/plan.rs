use std::fmt;

use serde::Serialize;

use crate::ObjectId;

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

/// One step, in words. It is printed and logged, so it must hold no secret.
#[derive(Clone, Debug, Eq, PartialEq, Serialize)]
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
}

impl Change {
    /// Describes a step.
    pub fn new(
        action: Action,
        object: ObjectId,
        reason: impl Into<String>,
        details: Vec<String>,
    ) -> Self {
        Self { action, object, reason: reason.into(), details }
    }

    /// Logs that `controller` has made this change.
    pub fn log_applied(&self, controller: &str) {
        let Self { action, object, reason, details } = self;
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
