use kube::api::ApiResource;
use serde_json::{Value, json};

use super::diff::patches;
use crate::{Action, Change, ObjectId, StoredObject, is_paused};

/// A write to one object, conditional on its being as it was read. None is made for a paused object.
#[derive(Clone)]
pub struct ObjectStep {
    pub(super) resource: ApiResource,
    pub(super) change: Change,
    /// As it was read, or is to be created.
    pub(super) object: Value,
    /// What a create sends, if that is more than `object`.
    pub(super) whole: Option<String>,
    /// Only an update has any.
    pub(super) patches: Vec<Value>,
    pub(super) has_status_subresource: bool,
    pub(crate) is_apart: bool,
    pub(crate) subject: Option<ObjectId>,
}

impl ObjectStep {
    /// Creates `object`, without a status.
    pub fn create(object: &impl StoredObject) -> Self {
        Self::new(Action::Create, object, "it is missing")
    }

    /// Creates an object that is too large to decode. `whole` is its JSON, and the pass knows only `brief`.
    pub fn create_from_text(brief: &impl StoredObject, whole: String) -> Self {
        Self { whole: Some(whole), ..Self::create(brief) }
    }

    /// Makes the edits that turn `stored` into `wanted`, if there are any. Other fields survive.
    ///
    /// `prunable` is as in [`SubjectKind`](crate::SubjectKind).
    pub fn update<K: StoredObject>(stored: &K, wanted: &K, prunable: &[&str]) -> Option<Self> {
        Self::update_even_if_paused(stored, wanted, prunable)
            .filter(|_| !is_paused(stored.object_meta()))
    }

    /// The same, for a record that could not be made up for after the pause.
    pub fn update_even_if_paused<K: StoredObject>(
        stored: &K,
        wanted: &K,
        prunable: &[&str],
    ) -> Option<Self> {
        let mut step = Self::new(Action::Update, stored, "its status is out of date");
        step.patches = patches(&step.object, &json!(wanted), prunable);
        if step.patches.first()?.get("status").is_none() {
            step.change.reason = "what it records is out of date".into();
        }
        Some(step)
    }

    /// Deletes `object`.
    pub fn delete(object: &impl StoredObject) -> Option<Self> {
        let step = || Self::new(Action::Delete, object, "it is no longer needed");
        (!is_paused(object.object_meta())).then(step)
    }

    /// Says why, in plans and logs.
    #[must_use]
    pub fn because(mut self, reason: impl Into<String>) -> Self {
        self.change.reason = reason.into();
        self
    }

    /// Says what changes, in plans and logs.
    #[must_use]
    pub fn detailed(mut self, details: Vec<String>) -> Self {
        self.change.details = details;
        self
    }

    /// Has a failure reported on its own object, and not on the subjects of the pass.
    #[must_use]
    pub fn apart(self) -> Self {
        Self { is_apart: true, ..self }
    }

    /// Has a failure count as that of a write to one subject of the pass.
    #[must_use]
    pub fn on_behalf_of(self, subject: ObjectId) -> Self {
        Self { subject: Some(subject), ..self }
    }

    /// The step in words.
    pub fn change(&self) -> &Change {
        &self.change
    }

    fn new(action: Action, object: &impl StoredObject, reason: &str) -> Self {
        Self {
            resource: object.api_resource(),
            change: Change::new(action, object.object_id(), reason, Vec::new()),
            object: json!(object),
            whole: None,
            patches: Vec::new(),
            has_status_subresource: object.has_status_subresource(),
            is_apart: false,
            subject: None,
        }
    }
}
