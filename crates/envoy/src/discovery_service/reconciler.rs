use jiff::Timestamp;
use orlop_api::operator::{DiscoveryService, WorkloadStatus};
use orlop_reconcile::{
    ChildStep, Decision, Error, ObjectReconciler, Outcome, Problem, Reader, Report, SubjectKind,
    async_trait,
};

use super::observe::{Observed, observe};
use super::plan::plan;
use super::validate::problems;
use crate::report::Findings;
use crate::{Settings, pruned};

pub(crate) struct DiscoveryServiceReconciler<'a>(pub(crate) &'a Settings);

#[async_trait]
impl ObjectReconciler for DiscoveryServiceReconciler<'_> {
    type Object = DiscoveryService;
    type Observed = Observed;
    type Findings = Findings<WorkloadStatus>;
    type Step = ChildStep;

    fn kind(&self) -> SubjectKind<Self::Object> {
        pruned::kind()
    }

    fn problems(object: &Self::Object) -> Vec<Problem> {
        problems(object)
    }

    async fn observe(&self, object: &Self::Object, read: &Reader<'_>) -> Result<Observed, Error> {
        observe(object, read, self.0).await
    }

    fn plan(
        &self,
        object: &Self::Object,
        seen: &Observed,
        _: Timestamp,
    ) -> (Decision<ChildStep>, Self::Findings) {
        plan(object, seen, self.0)
    }

    fn report(
        &self,
        object: Self::Object,
        _: &Observed,
        findings: Self::Findings,
        _: &Outcome<'_, ChildStep>,
        _: Timestamp,
    ) -> Report<Self::Object> {
        findings.report(object, |object| &mut object.status)
    }
}
