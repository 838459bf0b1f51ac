//! Runs the steps of a plan, and keeps the record true to what may have happened.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;
use orlop_cloud::network::{Kind, Network, Write};
use orlop_cloud::{self as cloud, ErrorKind};
use orlop_reconcile::{Error, ObjectId, Pass, Verdict};

use crate::NAME;
use crate::plan::{PartVerdicts, Step};
use crate::record::{Intent, Record};

/// The runnable steps of one pass.
pub(crate) struct Batch {
    /// Each with the intent that its own has replaced.
    pending: VecDeque<(Step, Option<Intent>)>,
    pub(crate) applied: usize,
}

impl Batch {
    /// Puts the intents of the creates into `record`, which must be stored before `run`.
    pub(crate) fn prepare(steps: &[Step], record: &mut Record, now: Timestamp) -> Self {
        let declare = |step: &Step| {
            let replaced = step.intent.clone().and_then(|(slot, attempt)| {
                record
                    .intents
                    .insert(slot, Intent { at: now.as_second(), attempt, id: String::new() })
            });
            (step.clone(), replaced)
        };
        Self {
            pending: steps.iter().filter(|step| step.runnable).map(declare).collect(),
            applied: 0,
        }
    }

    /// One failure does not stop the steps after it, as all of them are independent.
    pub(crate) async fn run(&mut self, effects: Effects<'_>) -> Result<(), Error> {
        let Effects { aws, pass, object, deleting, record, unready } = effects;
        let mut errors = Vec::new();
        while pass.check().is_ok()
            && let Some((step, replaced)) = self.pending.pop_front()
        {
            let failure = match pass.apply(async { Ok(aws.write(&step.write).await) }).await? {
                Ok(id) => {
                    step.change(object, deleting).log_applied(NAME);
                    self.applied += 1;
                    succeeded(&step, id.unwrap_or_default(), record);
                    continue;
                }
                Err(failure) => failure,
            };
            if failure.kind() != ErrorKind::Unavailable {
                withdraw(&step, replaced, record);
            }
            if let Some(typed) =
                step.typed.as_ref().filter(|_| failure.code() == "InvalidGroup.NotFound")
            {
                unready.note(
                    step.part,
                    Verdict::stalled(
                        "InvalidSpec",
                        format!("AWS does not know {typed}. Correct it."),
                    ),
                );
                continue;
            }
            // That is how AWS refuses to release an address twice.
            let released = step.kind == Kind::Address
                && step.intent.is_none()
                && failure.code() == "AuthFailure";
            if released || means_later(failure.code()) {
                tracing::debug!(controller = NAME, %object, "{failure}");
                let message = format!(
                    "{:?} {}: {}. It is tried again.",
                    step.kind,
                    step.title,
                    failure.summary()
                );
                unready.note(step.part, Verdict::waiting("AwaitingAws", message));
                continue;
            }
            unready.note(step.part, verdict(&failure));
            let hopeless = failure.asks_to_wait() || failure.kind() == ErrorKind::Unavailable;
            errors.push(error(failure));
            if hopeless {
                break;
            }
        }
        Error::join(errors)
            .and_then(|()| if self.pending.is_empty() { Ok(()) } else { pass.check() })
    }

    /// Takes back the intents of the steps that were never sent.
    pub(crate) fn abandon(&mut self, record: &mut Record) {
        self.pending.drain(..).for_each(|(step, replaced)| withdraw(&step, replaced, record));
    }
}

/// What steps act on.
pub(crate) struct Effects<'a> {
    pub(crate) aws: &'a dyn Network,
    pub(crate) pass: &'a Pass,
    pub(crate) object: &'a ObjectId,
    pub(crate) deleting: bool,
    pub(crate) record: &'a mut Record,
    pub(crate) unready: &'a mut PartVerdicts,
}

fn succeeded(step: &Step, id: String, record: &mut Record) {
    if let Some(intent) = step.intent.as_ref().and_then(|(slot, _)| record.intents.get_mut(slot)) {
        if step.kind == Kind::Vpc {
            record.vpc.clone_from(&id);
        }
        intent.id = id;
    } else if let Write::Delete { id, .. } = &step.write {
        record.intents.retain(|_, intent| intent.id != *id);
    }
}

fn withdraw(step: &Step, replaced: Option<Intent>, record: &mut Record) {
    if let Some((slot, _)) = &step.intent {
        record.intents.remove(slot);
        record.balancer.take_if(|_| step.kind == Kind::Balancer && replaced.is_none());
        record.intents.extend(replaced.map(|intent| (slot.clone(), intent)));
    }
}

/// Whether the write met a state that a later read will show, or that passes by itself.
fn means_later(code: &str) -> bool {
    let endings =
        ["NotFound", ".Duplicate", ".Conflict", "AlreadyExists", "AlreadyAssociated", "InUse"];
    let codes = [
        "DependencyViolation",
        "DuplicateListener",
        "DuplicateLoadBalancerName",
        "DuplicateTargetGroupName",
        "Gateway.NotAttached",
        "IncorrectState",
        "InvalidSecurityGroup",
    ];
    codes.contains(&code) || endings.iter().any(|ending| code.ends_with(ending))
}

fn is_quota(failure: &cloud::Error) -> bool {
    let code = failure.code();
    !failure.is_transient() && (code.ends_with("LimitExceeded") || code.starts_with("TooMany"))
}

/// How a failed call shows in conditions.
pub(crate) fn verdict(failure: &cloud::Error) -> Verdict {
    let summary = failure.summary();
    match failure.kind() {
        _ if is_quota(failure) => Verdict::stalled(
            "QuotaExceeded",
            format!("{summary}. Raise the quota, or free some of it."),
        ),
        ErrorKind::Denied => Verdict::stalled("AwsDenied", format!("{summary}.")),
        ErrorKind::Invalid => {
            Verdict::stalled("AwsRefused", format!("{summary}. The log has AWS's own words."))
        }
        _ => Verdict::waiting("AwsUnavailable", format!("{summary}.")),
    }
}

/// How it paces the next pass.
pub(crate) fn error(failure: cloud::Error) -> Error {
    let least = match failure.retry_after() {
        _ if is_quota(&failure) => Some(Duration::from_secs(60)),
        None if failure.asks_to_wait() => Some(Duration::from_secs(1)),
        wait => wait,
    };
    least.into_iter().fold(Error::other(failure), Error::hold_off)
}
