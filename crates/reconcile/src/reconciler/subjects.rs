//! The objects that a pass is about, and which of them it may act on.

use jiff::Timestamp;
use kube::Resource;
use serde_json::json;

use crate::{Conditions, Decoded, Error, StoredObject, Verdict, Warning, is_paused};

/// How the loop treats the subjects of one kind.
#[non_exhaustive]
pub struct SubjectKind<K> {
    /// While a terminating object has it, that object is still reconciled.
    pub finalizer: Option<&'static str>,
    /// Whether a terminating object is reconciled without that too.
    pub while_terminating: bool,
    /// The status fields that another project's CRD for this kind would prune.
    ///
    /// Our own CRD must give each a default. Then an object without one shows that the installed
    /// CRD prunes it, and it is not written.
    pub prunable: &'static [&'static str],
    /// Puts a verdict into an object. The default sets `status.conditions` and
    /// `status.observedGeneration`, if the type has them.
    pub set_verdict: fn(&mut K, &Verdict, Timestamp),
    /// How a failed read shows, for a kind that has reasons of its own.
    pub read_failure: fn(&Error) -> Verdict,
    /// The same for a failed write.
    pub write_failure: fn(&Error) -> Verdict,
    /// What a plan says of the edit from one object to the other. With nothing, it gives the verdict.
    pub differences: fn(&K, &K) -> Vec<String>,
    /// A plan does without its CRD, as long as the loop has another kind.
    pub optional: bool,
}

impl<K: StoredObject> Default for SubjectKind<K> {
    fn default() -> Self {
        Self {
            finalizer: None,
            while_terminating: false,
            prunable: &[],
            set_verdict,
            read_failure: Error::verdict,
            write_failure: Error::verdict,
            differences: |_, _| Vec::new(),
            optional: false,
        }
    }
}

fn set_verdict<K: StoredObject>(object: &mut K, verdict: &Verdict, now: Timestamp) {
    let (generation, mut edited) = (object.object_meta().generation, json!(object));
    let status = &mut edited["status"];
    let mut conditions = serde_json::from_value(status["conditions"].clone()).unwrap_or_default();
    Conditions::new(&mut conditions, generation, now).report(
        verdict.progress,
        verdict.reason,
        &verdict.message,
    );
    (status["conditions"], status["observedGeneration"]) = (json!(conditions), json!(generation));
    if let Ok(edited) = serde_json::from_value(edited) {
        *object = edited;
    }
}

/// The objects that a pass is about.
#[derive(Clone, Debug)]
pub struct Subjects<K> {
    finalizer: Option<&'static str>,
    while_terminating: bool,
    all: Vec<Decoded<K>>,
    /// One for each that does not decode.
    pub(super) warnings: Vec<Warning>,
}

impl<K> Default for Subjects<K> {
    fn default() -> Self {
        Self { finalizer: None, while_terminating: false, all: Vec::new(), warnings: Vec::new() }
    }
}

impl<K: StoredObject> Subjects<K> {
    pub(super) fn of_kind(kind: &SubjectKind<K>) -> Self {
        Self {
            finalizer: kind.finalizer,
            while_terminating: kind.while_terminating,
            ..Self::default()
        }
    }

    /// Adds objects as they were read.
    pub fn add(&mut self, objects: impl IntoIterator<Item = Decoded<K>>)
    where
        K: Resource<DynamicType = ()>,
    {
        for object in objects {
            self.warnings.extend(object.warning());
            self.all.push(object);
        }
    }

    /// Adds objects of a type that any object decodes as.
    pub fn add_decoded(&mut self, objects: impl IntoIterator<Item = K>) {
        self.all.extend(objects.into_iter().map(|object| Decoded(Ok(object))));
    }

    /// Every one that exists. Nothing may take the place of one, or clean up after it.
    pub fn all(&self) -> &[Decoded<K>] {
        &self.all
    }

    /// Those to reconcile: they decode, are not paused, and are not terminating unless their kind asks for that.
    pub fn active(&self) -> impl Iterator<Item = &K> {
        self.all.iter().flat_map(|object| &object.0).filter(|object| self.is_active(object))
    }

    /// Whether an object of this kind is one to reconcile.
    pub fn is_active(&self, object: &K) -> bool {
        let meta = object.object_meta();
        let is_ours = |finalizer: &String| Some(finalizer.as_str()) == self.finalizer;
        let held = self.while_terminating || meta.finalizers.iter().flatten().any(is_ours);
        !is_paused(meta) && (meta.deletion_timestamp.is_none() || held)
    }
}

/// Which of several objects that want the same thing gets it: the oldest that is not terminating.
///
/// Times are whole seconds. Of two as old, the one that has it already wins, and then the first by name.
pub fn oldest<'a, K: Resource + 'a>(
    rivals: impl IntoIterator<Item = &'a K>,
    has_it: impl Fn(&K) -> bool,
) -> Option<&'a K> {
    let living = rivals.into_iter().filter(|rival| rival.meta().deletion_timestamp.is_none());
    living.min_by_key(|&rival| {
        let created = &rival.meta().creation_timestamp;
        // One that is yet to be created will be the youngest.
        (created.is_none(), created, !has_it(rival), &rival.meta().name)
    })
}
