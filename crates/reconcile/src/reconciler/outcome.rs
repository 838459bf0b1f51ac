//! What came of a decision, and what is to be said about it.

use super::failure::{Failure, Stage};
use crate::{Error, Next, ObjectStep, Step, StoredObject, Verdict, Warning, Writer};

/// What became of one step.
#[derive(Debug)]
pub enum StepResult<E> {
    /// It was taken.
    Done(E),
    /// It failed, and may have taken effect all the same.
    Failed(Error),
    /// It was never sent. In a plan, no step is.
    NotSent,
}

/// What came of a [`Decision`](crate::Decision).
pub struct Outcome<'a, S: Step> {
    pub(super) writer: &'a Writer<'a>,
    pub(super) is_recorded: bool,
    /// Those of `first` and `writes`.
    pub(super) failures: Vec<Failure>,
    pub(super) steps: Vec<(S, StepResult<S::Effect>)>,
}

impl<S: Step> Outcome<'_, S> {
    /// Each step with its result, those of the fallback too if it was taken.
    pub fn steps(&self) -> &[(S, StepResult<S::Effect>)] {
        &self.steps
    }

    /// The effect of the last step that was taken.
    pub fn effect(&self) -> Option<&S::Effect> {
        self.steps.iter().rev().find_map(|(_, result)| match result {
            StepResult::Done(effect) => Some(effect),
            _ => None,
        })
    }

    /// Whether all that had to be stored first was.
    pub fn is_recorded(&self) -> bool {
        self.is_recorded
    }

    /// Whether a write or a step failed, other than one that is apart, or by a conflict or the stop.
    pub fn has_failed(&self) -> bool {
        let is_fault = |error: &Error| !error.is_routine();
        self.failures
            .iter()
            .any(|failure| matches!(failure.stage, Stage::Write(_)) && is_fault(&failure.error))
            || self
                .steps
                .iter()
                .any(|(_, result)| matches!(result, StepResult::Failed(error) if is_fault(error)))
    }

    /// `object` as this pass has left it. `None` if it was deleted, or could not be created.
    pub fn latest<K: StoredObject>(&self, object: &K) -> Option<K> {
        self.writer.latest(object)
    }
}

/// What a pass has to say. The loop writes `in_order`, then `writes`, then `subjects`.
#[non_exhaustive]
pub struct Report<K> {
    /// Writes to other objects, each made only if those before it were.
    pub in_order: Vec<ObjectStep>,
    /// Writes to other objects that depend on nothing. Several are sent at once.
    pub writes: Vec<ObjectStep>,
    /// Subjects as they should be, edited from [`Outcome::latest`], and how each fares.
    ///
    /// The loop sets `Ready` from the verdict, or from a failure of the pass.
    pub subjects: Vec<(K, Option<Verdict>)>,
    /// Each is an Event once, for as long as it stands.
    pub warnings: Vec<Warning>,
    /// What has gone well. Each is a Normal Event, unless the pass fails.
    pub news: Vec<Warning>,
    /// What the outcome shows to be done. Each is a Normal Event, even if the pass fails.
    pub deeds: Vec<Warning>,
    /// Warnings that only `orlop plan` shows.
    pub hints: Vec<Warning>,
    /// When to look again if no watch says so. No backoff is longer.
    pub next: Next,
}

impl<K> Report<K> {
    /// Reports on one subject.
    pub fn on(subject: K, verdict: Option<Verdict>, next: Next) -> Self {
        Self { subjects: vec![(subject, verdict)], next, ..Self::default() }
    }
}

impl<K> Default for Report<K> {
    fn default() -> Self {
        let (in_order, writes, subjects, warnings, news, deeds, hints) = Default::default();
        Self { in_order, writes, subjects, warnings, news, deeds, hints, next: Next::Idle }
    }
}
