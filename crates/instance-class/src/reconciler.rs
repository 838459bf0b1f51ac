//! One pass serves all classes, from live reads: a partial view would empty lists and lift their protection.

use jiff::Timestamp;
use orlop_reconcile::{
    Decision, Error, KeyedTasks, ObjectKey, Outcome, Reader, Reconciler, Report, SubjectKind,
    Subjects, async_trait,
};

use crate::kinds::ServedKind;
use crate::observe::{Class, Observed, observe};
use crate::plan::{SetConsumers, plan};
use crate::report::report;

#[derive(Default)]
pub(crate) struct ClassReconciler {
    /// The active kind, which alone is watched.
    pub(crate) watched: KeyedTasks<ServedKind>,
}

#[async_trait]
impl Reconciler for ClassReconciler {
    type Object = Class;
    type Observed = Observed;
    type Findings = ();
    type Step = SetConsumers;

    fn kind(&self) -> SubjectKind<Class> {
        let mut kind = SubjectKind::default();
        // A class is in use for as long as it exists.
        kind.while_terminating = true;
        kind.set_verdict = |_, _, _| {};
        kind
    }

    async fn observe(
        &self,
        _: &ObjectKey,
        classes: &mut Subjects<Class>,
        read: &Reader<'_>,
    ) -> Result<Observed, Error> {
        let seen = observe(classes, read).await?;
        self.watched.replace(|_| true, seen.active.clone());
        Ok(seen)
    }

    fn plan(&self, seen: &Observed, _: Timestamp) -> (Decision<SetConsumers>, ()) {
        let step = |class| plan(class, seen.provider.kind.as_deref(), &seen.usage);
        let mut decision = Decision::of(seen.classes.active().filter_map(step));
        decision.halts = |_| false;
        (decision, ())
    }

    fn report(
        &self,
        seen: &Observed,
        (): (),
        outcome: &Outcome<'_, SetConsumers>,
        _: Timestamp,
    ) -> Report<Class> {
        report(seen, outcome)
    }
}
