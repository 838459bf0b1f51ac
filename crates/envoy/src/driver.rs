//! One pass over one object of any of our kinds, and the same pass as a preview.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::{Resource, ResourceExt};
use orlop_reconcile::{
    Action, Context, Decoded, Error, ErrorKind, Events, Next, ObjectId, Pass, Plan, Verdict,
    is_paused,
};
use tokio::sync::Mutex;

use crate::decision::{Decision, Reconciled, Step};
use crate::reader::{ObjectKey, Reader};
use crate::recent::Recent;
use crate::report::{own_change, record, warning};
use crate::{NAME, Settings};

const RESYNC: Duration = Duration::from_secs(10 * 60);

pub(crate) struct Driver<'a> {
    context: &'a Context,
    settings: &'a Settings,
    events: Events,
    rollouts: Mutex<()>,
}

impl<'a> Driver<'a> {
    pub(crate) fn new(context: &'a Context, settings: &'a Settings) -> Self {
        Self { context, settings, events: Events::new(context, NAME), rollouts: Mutex::default() }
    }

    async fn decide<K: Reconciled>(
        &self,
        object: &K,
        reader: &Reader<'_>,
    ) -> Result<(Decision<K>, Option<K::Seen>), Error> {
        let problems: Vec<_> = object.problems().iter().map(ToString::to_string).collect();
        if !problems.is_empty() {
            let verdict = Verdict::stalled("InvalidSpec", problems.join(" "));
            return Ok((Decision::new(object, verdict), None));
        }
        let seen = Box::pin(object.observe(reader, self.settings)).await?;
        Ok((object.decide(&seen, self.settings, Timestamp::now()), Some(seen)))
    }

    pub(crate) async fn reconcile<K: Reconciled>(
        &self,
        reader: &Reader<'_>,
        recent: &Recent,
        name: &str,
        pass: &Pass,
    ) -> Result<Next, Error> {
        let address = ObjectKey::of::<K>(reader.namespace, name);
        if let Some(object) = recent.take_newborn::<K>(&address) {
            match self.first_pass(&*object, &address, reader, recent, pass).await {
                Ok(Some(next)) => return Ok(next),
                Err(error) if error.kind() != ErrorKind::Conflict => return Err(error),
                _ => {}
            }
        }
        recent.expect_nothing(&address);

        let found = pass.observe(reader.get::<K>(name)).await?.filter(is_active);
        let Some(Decoded(Ok(mut object))) = found else {
            let warning = found.as_ref().and_then(Decoded::warning);
            self.events.report(&address.to_string(), warning.as_slice()).await;
            return Ok(Next::Idle);
        };
        object.meta_mut().managed_fields = None;
        let (mut decision, mut seen) = pass.observe(self.decide(&object, reader)).await?;
        let mut turn = None;
        if decision.exclusive {
            turn = Some(self.rollouts.lock().await);
            (decision, seen) = pass.observe(self.decide(&object, reader)).await?;
        }
        let written = pass.apply(self.apply(&decision.steps, pass)).await;
        drop(turn);
        self.report(&object, &address, decision, seen, written).await
    }

    /// Creates a new object's children from what is [`Recent`]. `None` if there is more to it.
    async fn first_pass<K: Reconciled>(
        &self,
        object: &K,
        address: &ObjectKey,
        reader: &Reader<'_>,
        recent: &Recent,
        pass: &Pass,
    ) -> Result<Option<Next>, Error> {
        if !is_active(object) || !object.problems().is_empty() {
            return Ok(None);
        }
        let Some(seen) = pass.observe(Box::pin(object.presume(reader, recent))).await? else {
            return Ok(None);
        };
        let mut decision = object.decide(&seen, self.settings, Timestamp::now());
        let creates = |step: &Step| step.change().action == Action::Create;
        if decision.steps.is_empty() || !decision.steps.iter().all(creates) {
            return Ok(None);
        }
        for step in &mut decision.steps {
            step.unless_present();
            let ObjectId { kind, name, .. } = step.change().object.clone();
            recent.expect(ObjectKey { kind, name, namespace: address.namespace.clone() }, address);
        }
        // After a failure, what was presumed may be false, and must not get into the status.
        let Ok(written) = pass.apply(self.apply(&decision.steps, pass)).await else {
            return Ok(None);
        };
        self.report(object, address, decision, Some(seen), Ok(written)).await.map(Some)
    }

    /// Takes the steps, and returns the Secret if one was written.
    async fn apply(&self, steps: &[Step], pass: &Pass) -> Result<Option<Secret>, Error> {
        let mut written = None;
        for step in steps {
            pass.check()?;
            written = Box::pin(step.apply(&self.context.client)).await?.or(written);
            step.change().log_applied(NAME);
        }
        Ok(written)
    }

    async fn report<K: Reconciled>(
        &self,
        object: &K,
        address: &ObjectKey,
        mut decision: Decision<K>,
        seen: Option<K::Seen>,
        written: Result<Option<Secret>, Error>,
    ) -> Result<Next, Error> {
        let outcome = written.map(|secret| {
            // What was issued is checked and reported as if it had been read.
            if let Some((secret, mut seen)) = secret.zip(seen) {
                K::absorb(&mut seen, secret);
                decision = object.decide(&seen, self.settings, Timestamp::now());
                if !decision.steps.is_empty() {
                    decision.again = Some(Duration::from_secs(1));
                }
            }
        });
        if let Err(error) = &outcome {
            decision.verdict = match error.kind() {
                // What was decided no longer holds, and is not worth recording.
                ErrorKind::Conflict | ErrorKind::Stopped => return outcome.map(|()| Next::Idle),
                ErrorKind::Invalid | ErrorKind::Forbidden => {
                    Verdict::stalled("Refused", error.to_string())
                }
                _ => Verdict::waiting("WriteFailed", error.to_string()),
            };
        }
        let warning = warning(object, &decision.verdict);
        self.events.report(&address.to_string(), warning.as_slice()).await;

        let scope = record(&self.context.client, object, &decision);
        let change = own_change(&scope, &decision.verdict);
        scope.close(outcome).await?;
        change.inspect(|change| change.log_applied(NAME));
        Ok(Next::After(decision.again.map_or(RESYNC, |again| again.min(RESYNC))))
    }

    pub(crate) async fn preview<K: Reconciled>(&self, report: &mut Plan) -> Result<(), Error> {
        let client = &self.context.client;
        for api in self.context.apis::<Decoded<K>>() {
            for decoded in orlop_reconcile::list(&api).await?.into_iter().filter(is_active) {
                report.warnings.extend(decoded.warning());
                let Ok(object) = decoded.0 else { continue };
                let namespace = object.namespace().unwrap_or_default();
                let (decision, _) = self
                    .decide(&object, &Reader { client, namespace: &namespace, note: &drop })
                    .await?;
                report.changes.extend(decision.steps.iter().map(|step| step.change().clone()));
                report
                    .changes
                    .extend(own_change(&record(client, &object, &decision), &decision.verdict));
                report.warnings.extend(warning(&object, &decision.verdict));
            }
        }
        Ok(())
    }
}

fn is_active(object: &impl Resource) -> bool {
    object.meta().deletion_timestamp.is_none() && !is_paused(object.meta())
}
