//! One pass over one cluster, and the same pass as a preview.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::{Api, Client, ResourceExt};
use orlop_cloud::network::Network;
use orlop_reconcile::{
    Action, Change, Error, ErrorKind, MANAGER, Next, ObjectId, Pass, Plan, Problem, Progress,
    Verdict, Warning, is_paused,
};

use crate::apply::{self, Batch, Effects};
use crate::cluster_api::{self, MANAGED_BY, Owner, PAUSED};
use crate::kinds::{ClusterKind, Object};
use crate::model::{ApiFamily, Model};
use crate::plan::{self, Input, NetworkPlan, Part};
use crate::record::{RECORD, Record, TOKEN};
use crate::report::Report;
use crate::scope::ClusterScope;
use crate::unsupported::{self, Unsupported};
use crate::{Clients, Mode, NAME, Settings, observe, validate};

/// Cluster API sets an owner within moments, so only a longer wait is worth a warning.
const OWNER_PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Driver<'a> {
    pub(crate) client: &'a Client,
    pub(crate) clients: &'a Clients,
    pub(crate) settings: &'a Settings,
    pub(crate) clock: &'a (dyn Fn() -> Timestamp + Sync),
}

/// How far a pass goes.
#[expect(clippy::large_enum_variant, reason = "there is one for each pass")]
enum Course {
    /// It writes nothing.
    Skip,
    /// It only reports.
    Report,
    /// It drops the finalizer.
    Release,
    Act(Arc<dyn Network>, Model, NetworkPlan),
}

impl Driver<'_> {
    /// `warnings` gets all that now stand against the object.
    pub(crate) async fn reconcile<F: ClusterKind>(
        &self,
        object: Object<F>,
        pass: &Pass,
        warnings: &mut Vec<Warning>,
    ) -> Result<Next, Error> {
        let (mut scope, mut report) = (self.open(object), Report::default());
        let id = scope.id();
        let outcome = match pass.observe(Box::pin(self.decide(&scope, &mut report))).await {
            Ok(Course::Skip) => {
                let waits = !report.warnings.is_empty();
                let created = scope.object().creation_timestamp().map_or(0, |at| at.0.as_second());
                let overdue =
                    (self.clock)().as_second() - created >= OWNER_PATIENCE.as_secs() as i64;
                warnings.extend(all_warnings(&id, &report).filter(|_| overdue));
                return Ok(if waits && !overdue {
                    Next::After(OWNER_PATIENCE)
                } else {
                    Next::Idle
                });
            }
            Ok(Course::Release) => {
                scope.release();
                scope.close(Ok(())).await?;
                released(id).log_applied(NAME);
                return Ok(Next::Idle);
            }
            Ok(Course::Report) => Ok(0),
            Ok(Course::Act(aws, model, decision)) => {
                Box::pin(self.act(&mut scope, &*aws, &model, decision, pass, &mut report)).await
            }
            // Nothing was learnt.
            Err(error) if report.verdict.is_none() => return Err(error),
            Err(error) => Err(error),
        };
        warnings.extend(all_warnings(&id, &report));
        // After a conflict the object must be read again, and every further write would fail alike.
        if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::Conflict) {
            return outcome.map(|_| Next::Idle);
        }
        let is_repair = !scope.is_deleting()
            && Record::read(&scope.object().metadata).is_ok_and(|record| record.endpoint.is_some());
        scope.set_conditions(&report, (self.clock)());
        let applied = scope.close(outcome).await?;

        let Settings { poll_interval, resync_interval, .. } = *self.settings;
        Ok(Next::After(match report.verdict.map(|verdict| verdict.progress) {
            // Once built, a write that someone keeps undoing must not become a hot loop.
            _ if applied > 0 && !is_repair => poll_interval / 10,
            _ if applied > 0 => poll_interval,
            Some(Progress::Reconciling) => poll_interval,
            _ => resync_interval,
        }))
    }

    pub(crate) async fn preview<F: ClusterKind>(&self, object: Object<F>, plan: &mut Plan) {
        let (mut scope, mut report) = (self.open(object), Report::default());
        let id = scope.id();
        if !self.is_ours(scope.object())
            && self.settings.mode == Mode::Alongside
            && !scope.object().annotations().contains_key(MANAGED_BY)
        {
            let note = format!(
                "It is left alone. To hand it over, annotate it {MANAGED_BY}={MANAGER}, or run standalone."
            );
            report.warnings.push(("NotHandedOver", note));
        }
        let course = self.decide(&scope, &mut report).await;
        let reports = matches!(course, Ok(Course::Report | Course::Act(..)));
        match course {
            Err(error) => plan.errors.push(format!("{id}: {error}")),
            Ok(Course::Release) => plan.changes.push(released(id.clone())),
            Ok(Course::Act(_, model, mut decision)) => {
                plan.changes.extend(
                    decision.steps.iter().map(|step| step.change(&id, scope.is_deleting())),
                );
                record(&mut scope, &model, &mut decision);
                conclude(&mut scope, decision, &mut report);
            }
            Ok(Course::Skip | Course::Report) => {}
        }
        if reports {
            scope.set_conditions(&report, (self.clock)());
        }
        if scope.is_edited() {
            let details = report
                .verdict
                .iter()
                .map(|verdict| format!("{}: {}", verdict.reason, verdict.message));
            plan.changes.push(Change::new(
                Action::Update,
                id.clone(),
                "what it records is out of date",
                details.collect(),
            ));
        }
        plan.warnings.extend(all_warnings(&id, &report));
    }

    fn open<F: ClusterKind>(&self, object: Object<F>) -> ClusterScope<F> {
        ClusterScope::open(
            Api::namespaced(self.client.clone(), &object.namespace().unwrap_or_default()),
            object,
        )
    }

    fn is_ours<F: ClusterKind>(&self, object: &Object<F>) -> bool {
        let manager = object.annotations().get(MANAGED_BY);
        match self.settings.mode {
            Mode::Standalone => manager.is_none(),
            Mode::Alongside => manager.is_some_and(|manager| manager == MANAGER),
        }
    }

    /// Decides from Kubernetes whether to go on, and then from AWS what to do. Writes nothing.
    async fn decide<F: ClusterKind>(
        &self,
        scope: &ClusterScope<F>,
        report: &mut Report,
    ) -> Result<Course, Error> {
        let (object, deleting) = (scope.object(), scope.is_deleting());
        if !self.is_ours(object)
            || is_paused(&object.metadata)
            || deleting && !scope.has_finalizer()
        {
            return Ok(Course::Skip);
        }
        let mut owner = None;
        if F::FAMILY == ApiFamily::Current {
            owner = Owner::read(self.client, &object.metadata).await?;
            let known = owner.as_ref().is_some_and(|owner| owner.exists || deleting);
            if !(known || deleting && object.annotations().contains_key(RECORD)) {
                let note = "Nothing is done until a Cluster of cluster.x-k8s.io owns it. Name it in that \
                            Cluster's spec.infrastructureRef, and check that Cluster API is running.";
                report.warnings.push(("AwaitingOwner", note.into()));
                return Ok(Course::Skip);
            }
            report.paused = owner.as_ref().is_some_and(|owner| owner.paused)
                || object.annotations().contains_key(PAUSED);
            if report.paused {
                return Ok(Course::Report);
            }
        }

        let (model, record) = match scope.decode(owner.as_ref()) {
            Ok(decoded) => decoded,
            Err(problem) => return Ok(stop(report, plan::invalid([problem]))),
        };
        if ![String::new(), format!("{}/{}", scope.namespace(), scope.name())]
            .contains(&record.object)
        {
            // All that the record names belongs to the original.
            let message = format!(
                "Its annotations were copied from {}. Remove {TOKEN} and {RECORD}.",
                record.object
            );
            return Ok(if deleting {
                Course::Release
            } else {
                stop(report, Verdict::stalled("CopiedObject", message))
            });
        }
        let unsupported = report.unsupported.insert(Unsupported::find(&model, &object.spec));
        if let Some(verdict) = refusal::<F>(&model, &record, unsupported, deleting) {
            return Ok(stop(report, verdict));
        }
        if deleting
            && F::FAMILY == ApiFamily::Current
            && let Some(machine) =
                cluster_api::any_machine(self.client, &model.namespace, &model.cluster).await?
        {
            let message = format!(
                "The teardown waits until the cluster's AWSMachines, such as {machine}, are gone."
            );
            return Ok(stop(report, Verdict::waiting("AwaitingMachines", message)));
        }
        self.consult_aws::<F>(model, &record, deleting, report).await.map_err(|failure| {
            report.verdict = Some(apply::verdict(&failure));
            apply::error(failure)
        })
    }

    async fn consult_aws<F: ClusterKind>(
        &self,
        model: Model,
        record: &Record,
        deleting: bool,
        report: &mut Report,
    ) -> Result<Course, orlop_cloud::Error> {
        let aws = ClusterScope::<F>::aws(self.clients, &model, record).await?;
        // Taken first, so that an intent is not judged by reads that are older than it seems.
        let now = (self.clock)();
        let seen = observe::observe(&*aws, &model, record, deleting).await?;
        let input = Input {
            model: &model,
            record,
            seen: &seen,
            now,
            visibility_delay: self.settings.visibility_delay,
        };
        let mut decision = match if deleting { plan::tear_down(input) } else { plan::build(input) }
        {
            Ok(decision) if deleting && decision.unready.is_empty() => return Ok(Course::Release),
            Ok(decision) => decision,
            Err(verdict) => return Ok(stop(report, verdict)),
        };

        let is_new = record.endpoint.is_none() && model.spec.control_plane_endpoint.host.is_empty();
        let checks =
            is_new && !model.is_legacy() && model.balancer().dns_resolution_check != "None";
        if let Some((resolver, endpoint)) =
            self.settings.resolver.as_ref().zip(decision.findings.endpoint.as_ref())
            && checks
            && !resolver.resolves(&endpoint.host).await
        {
            let verdict =
                Verdict::waiting("AwaitingDns", format!("{} does not resolve yet.", endpoint.host));
            decision.unready.note(Part::LoadBalancer, verdict);
            decision.findings.endpoint = None;
        }
        Ok(Course::Act(aws, model, decision))
    }

    /// Returns how many steps were applied.
    async fn act<F: ClusterKind>(
        &self,
        scope: &mut ClusterScope<F>,
        aws: &dyn Network,
        model: &Model,
        mut decision: NetworkPlan,
        pass: &Pass,
        report: &mut Report,
    ) -> Result<usize, Error> {
        let mut batch = Batch::prepare(&decision.steps, &mut decision.record, (self.clock)());
        record(scope, model, &mut decision);
        let mut outcome = scope.checkpoint().await;
        if outcome.is_ok() {
            let NetworkPlan { record, unready, .. } = &mut decision;
            let (object, deleting) = (&scope.id(), scope.is_deleting());
            outcome = batch.run(Effects { aws, pass, object, deleting, record, unready }).await;
        }
        batch.abandon(&mut decision.record);
        decision.record.write(&mut scope.object_mut().metadata);
        conclude(scope, decision, report);
        outcome.map(|()| batch.applied)
    }
}

/// Why AWS may not even be asked.
fn refusal<F: ClusterKind>(
    model: &Model,
    record: &Record,
    unsupported: &Unsupported,
    deleting: bool,
) -> Option<Verdict> {
    let blocked = |fields: &[String]| {
        Verdict::stalled(
            "FieldsUnsupported",
            format!("Orlop does not implement {}. Remove what is listed.", fields.join(", ")),
        )
    };
    if !deleting {
        let problems = validate::problems(model);
        let invalid = || (!problems.is_empty()).then(|| plan::invalid(problems.clone()));
        return (!unsupported.blocking.is_empty())
            .then(|| blocked(&unsupported.blocking))
            .or_else(invalid);
    }
    // In the wrong account or region, everything would look gone already.
    if unsupported::has_foreign_identity(&model.spec) {
        return Some(blocked(&[F::FAMILY.path("identityRef")]));
    }
    let problem = || {
        Problem::new(
            F::FAMILY.path("region"),
            "is not a region. Give the one that the cluster is in.",
        )
    };
    (!validate::is_region(ClusterScope::<F>::region(model, record)))
        .then(|| plan::invalid([problem()]))
}

fn stop(report: &mut Report, verdict: Verdict) -> Course {
    report.verdict = Some(verdict);
    Course::Report
}

/// Puts into the scope all that must be stored before the first step.
fn record<F: ClusterKind>(scope: &mut ClusterScope<F>, model: &Model, decision: &mut NetworkPlan) {
    let NetworkPlan { record, findings, unready, .. } = decision;
    if !scope.is_deleting() {
        record.endpoint = record.endpoint.take().or(findings.endpoint.clone());
        scope.set_vpc(&model.spec.network.vpc, &findings.vpc);
        scope.set_subnets(&model.spec.network.subnets, &findings.subnets);
        scope.set_findings(findings);
        F::publish(scope.object_mut(), findings, unready.is_empty());
    }
    scope.claim(model, record);
}

fn conclude<F: ClusterKind>(
    scope: &mut ClusterScope<F>,
    decision: NetworkPlan,
    report: &mut Report,
) {
    let ready =
        || Verdict::ready("Provisioned", "The network and the API endpoint are as the spec asks.");
    report.verdict = Some(decision.unready.worst().cloned().unwrap_or_else(ready));
    report.parts = Some(decision.unready).filter(|_| !scope.is_deleting());
    report.warnings.extend(decision.warnings);
}

fn all_warnings(id: &ObjectId, report: &Report) -> impl Iterator<Item = Warning> {
    let notable = |verdict: &&Verdict| {
        verdict.progress == Progress::Stalled || verdict.reason == "NatGatewayFailed"
    };
    let verdict =
        report.verdict.iter().filter(notable).map(|verdict| (verdict.reason, &verdict.message));
    let others = report.warnings.iter().map(|(reason, note)| (*reason, note));
    verdict.chain(others).map(|(reason, note)| Warning::new(id.clone(), reason, note))
}

fn released(id: ObjectId) -> Change {
    Change::new(
        Action::Update,
        id,
        "nothing of it is left in AWS",
        vec!["remove the finalizer".into()],
    )
}
