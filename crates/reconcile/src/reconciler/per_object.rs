use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::Serialize;

use crate::{
    Context, Decision, Decoded, Error, Identity, Namespaced, Next, ObjectId, ObjectKey, Outcome,
    Problem, Reader, Reconciler, Report, Step, SubjectKind, Subjects, Verdict, list,
};

/// An edit starts a pass by itself. This is for a status that someone has wiped.
const INVALID_RESYNC: Duration = Duration::from_secs(10 * 60);

/// A [`Reconciler`] whose passes are about one object each.
///
/// The loop reads the object live, and calls this only for one that is active and has no problems.
#[async_trait]
pub trait ObjectReconciler: Send + Sync {
    /// The kind that it reconciles.
    type Object: Namespaced + Serialize;
    /// All that a pass plans from, besides the object.
    type Observed: Send + Sync;
    /// What the plan has learnt, for the report.
    type Findings: Send;
    /// Its own kind of step, or `Infallible` if it only writes objects.
    type Step: Step;

    /// How the loop is to treat its objects.
    fn kind(&self) -> SubjectKind<Self::Object> {
        SubjectKind::default()
    }

    /// What is wrong with the object by itself. With any problem it is stalled as `InvalidSpec`.
    fn problems(_object: &Self::Object) -> Vec<Problem> {
        Vec::new()
    }

    /// Makes all the other reads of a pass.
    async fn observe(
        &self,
        object: &Self::Object,
        read: &Reader<'_>,
    ) -> Result<Self::Observed, Error>;

    /// Decides what to do. No client, no clock, no await.
    fn plan(
        &self,
        object: &Self::Object,
        observed: &Self::Observed,
        now: Timestamp,
    ) -> (Decision<Self::Step>, Self::Findings);

    /// Says what came of it, after a failed step too. `object` is as the decision has left it.
    fn report(
        &self,
        object: Self::Object,
        observed: &Self::Observed,
        findings: Self::Findings,
        outcome: &Outcome<'_, Self::Step>,
        now: Timestamp,
    ) -> Report<Self::Object>;
}

pub(super) struct PerObject<R>(pub(super) R);

#[async_trait]
impl<R: ObjectReconciler> Reconciler for PerObject<R> {
    type Object = R::Object;
    /// The object if it is active, with what was read for it or why it is invalid.
    type Observed = Option<(R::Object, Result<R::Observed, Verdict>)>;
    type Findings = Option<R::Findings>;
    type Step = R::Step;

    fn kind(&self) -> SubjectKind<R::Object> {
        self.0.kind()
    }

    async fn keys(&self, context: &Context) -> Result<Vec<ObjectKey>, Error> {
        let mut keys = Vec::new();
        for api in context.apis::<Identity<R::Object>>() {
            keys.extend(
                list(&api).await?.iter().map(|object| ObjectKey::from(&ObjectId::of(object))),
            );
        }
        Ok(keys)
    }

    async fn observe(
        &self,
        key: &ObjectKey,
        subjects: &mut Subjects<R::Object>,
        read: &Reader<'_>,
    ) -> Result<Self::Observed, Error> {
        subjects.add(read.get::<Decoded<R::Object>>(&key.name).await?);
        let Some(object) = subjects.active().next().cloned() else { return Ok(None) };
        let observed = match &R::problems(&object)[..] {
            [] => Ok(self.0.observe(&object, read).await?),
            problems => Err(Problem::verdict(problems)),
        };
        Ok(Some((object, observed)))
    }

    fn plan(
        &self,
        observed: &Self::Observed,
        now: Timestamp,
    ) -> (Decision<R::Step>, Self::Findings) {
        let Some((object, Ok(observed))) = observed else { return Default::default() };
        let (decision, findings) = self.0.plan(object, observed, now);
        (decision, Some(findings))
    }

    fn report(
        &self,
        observed: &Self::Observed,
        findings: Self::Findings,
        outcome: &Outcome<'_, R::Step>,
        now: Timestamp,
    ) -> Report<R::Object> {
        let Some((object, observed)) = observed else { return Report::default() };
        match (outcome.latest(object), observed, findings) {
            (Some(object), Ok(observed), Some(findings)) => {
                self.0.report(object, observed, findings, outcome, now)
            }
            (Some(object), Err(invalid), _) => {
                Report::on(object, Some(invalid.clone()), Next::After(INVALID_RESYNC))
            }
            _ => Report::default(),
        }
    }
}
