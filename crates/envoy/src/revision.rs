//! Lets revisions go once no xDS server is left to do it, or their namespace could never be deleted.

use std::convert::Infallible;

use jiff::Timestamp;
use kube::Resource;
use kube::core::finalizers::FinalizerExt;
use orlop_api::marin3r::{EnvoyConfigRevision as Revision, FINALIZER};
use orlop_api::operator::DiscoveryService;
use orlop_reconcile::{
    Decision, Error, Next, ObjectReconciler, ObjectStep, Outcome, Reader, Report, SubjectKind,
    async_trait,
};

pub(crate) struct RevisionReconciler;

pub(crate) fn is_terminating(object: &impl Resource) -> bool {
    object.meta().deletion_timestamp.is_some()
}

#[async_trait]
impl ObjectReconciler for RevisionReconciler {
    type Object = Revision;
    /// Whether it is terminating, with no server left.
    type Observed = bool;
    type Findings = ();
    type Step = Infallible;

    fn kind(&self) -> SubjectKind<Revision> {
        let mut kind = SubjectKind::default();
        kind.finalizer = Some(FINALIZER);
        // Its status is the server's.
        kind.set_verdict = |_, _, _| {};
        kind
    }

    async fn observe(&self, revision: &Revision, read: &Reader<'_>) -> Result<bool, Error> {
        Ok(is_terminating(revision)
            && read.all::<DiscoveryService>().await?.iter().all(is_terminating))
    }

    fn plan(
        &self,
        revision: &Revision,
        abandoned: &bool,
        now: Timestamp,
    ) -> (Decision<Infallible>, ()) {
        let (mut decision, mut wanted) = (Decision::default(), revision.clone());
        if *abandoned
            && revision.awaits_restore(now).is_none()
            && wanted.remove_finalizer(FINALIZER)
        {
            let reason = "no DiscoveryService is left to remove its finalizer";
            decision
                .writes
                .extend(ObjectStep::update(revision, &wanted, &[]).map(|s| s.because(reason)));
        }
        (decision, ())
    }

    fn report(
        &self,
        revision: Revision,
        _: &bool,
        (): (),
        _: &Outcome<'_, Infallible>,
        now: Timestamp,
    ) -> Report<Revision> {
        let mut report = Report::default();
        report.next = revision.awaits_restore(now).map_or(Next::Idle, Next::After);
        report
    }
}
