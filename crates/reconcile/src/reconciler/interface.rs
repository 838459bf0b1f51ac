use async_trait::async_trait;
use jiff::Timestamp;

use crate::{
    Context, Decision, Error, ObjectKey, Outcome, Reader, Report, Step, StoredObject, SubjectKind,
    Subjects, Writer,
};

/// What a [`Loop`](crate::Loop) needs to reconcile one kind of object.
///
/// A pass is for one key, and its *subjects* are the objects that the key stands for: one, several
/// or all of the kind. For a pass that is about one object, implement
/// [`ObjectReconciler`](crate::ObjectReconciler) instead.
#[async_trait]
pub trait Reconciler: Send + Sync {
    /// The kind of its subjects.
    type Object: StoredObject;
    /// All that a pass plans from.
    type Observed: Send + Sync;
    /// What the plan has learnt, for the report.
    type Findings: Send;
    /// Its own kind of step, or `Infallible` if it only writes objects.
    type Step: Step;

    /// How the loop is to treat its subjects.
    fn kind(&self) -> SubjectKind<Self::Object> {
        SubjectKind::default()
    }

    /// The keys that `orlop plan` runs a pass for. By default one key stands for all of the kind.
    async fn keys(&self, _context: &Context) -> Result<Vec<ObjectKey>, Error> {
        Ok(vec![ObjectKey::new(&Self::Object::key_kind(), "", "")])
    }

    /// Makes all the reads of a pass. It sets `subjects` first, so that they hear of a failure.
    async fn observe(
        &self,
        key: &ObjectKey,
        subjects: &mut Subjects<Self::Object>,
        read: &Reader<'_>,
    ) -> Result<Self::Observed, Error>;

    /// Decides what to do. No client, no clock, no await.
    fn plan(
        &self,
        observed: &Self::Observed,
        now: Timestamp,
    ) -> (Decision<Self::Step>, Self::Findings);

    /// Says what came of it, after a failed step too. No client, no clock, no await.
    fn report(
        &self,
        observed: &Self::Observed,
        findings: Self::Findings,
        outcome: &Outcome<'_, Self::Step>,
        now: Timestamp,
    ) -> Report<Self::Object>;

    /// For one that observes from watches, which may not show this pass's writes before the next.
    fn remember_writes(&self, _observed: &Self::Observed, _writer: &Writer<'_>) {}

    /// Ends a pass that got to its report, for one who keeps something until it is stored.
    fn after_pass(&self, _observed: &Self::Observed, _all_written: bool) {}
}
