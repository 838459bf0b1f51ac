//! What came of a cloud write, and when it may be sent again.

use std::time::Duration;

use jiff::Timestamp;
use orlop_cloud::ErrorKind;
use orlop_reconcile::{Error, ObjectId, Progress, Step, StepResult, Verdict, short_hash};
use serde::{Deserialize, Serialize};

use crate::{Eviction, Removal, after};

/// What came of a cloud write or an eviction.
#[derive(Debug)]
#[non_exhaustive]
pub enum Effect {
    /// The cloud has taken the write. Later reads show what came of it.
    Accepted,
    /// The cloud has said no, so the write has no effect. That concerns its subject alone.
    Declined(orlop_cloud::Error),
    /// It was an eviction.
    Removal(Removal),
}

impl Effect {
    /// Of a write for `subject`. Only a failure that may pass by itself fails the pass.
    pub fn of(written: Result<(), orlop_cloud::Error>, subject: &ObjectId) -> Result<Self, Error> {
        match written {
            Ok(()) => Ok(Self::Accepted),
            Err(error) if error.is_transient() => Err(unavailable(error, false)),
            Err(error) => {
                tracing::info!(object = %subject, "not done: {error}");
                Ok(Self::Declined(error))
            }
        }
    }

    /// Whether anything has changed.
    pub fn is_change(&self) -> bool {
        match self {
            Self::Removal(removal) => Eviction::took_effect(removal),
            effect => matches!(effect, Self::Accepted),
        }
    }
}

/// A cloud's failure as that of a pass. If it asks for that or `is_down`, it is left alone for the backoff.
pub fn unavailable(failure: orlop_cloud::Error, is_down: bool) -> Error {
    let message = format!("A call to the cloud failed: {}.", failure.summary());
    let wait =
        (is_down || failure.asks_to_wait()).then(|| failure.retry_after().unwrap_or_default());
    let error = Error::other(failure).reported_as(Verdict::new(
        Progress::Unknown,
        "CloudUnavailable",
        message,
    ));
    wait.into_iter().fold(error, Error::hold_off)
}

/// The attempts at one write. It is noted before each is made.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Sent<C> {
    /// Which write it is. A repeat is of an equal one.
    pub call: C,
    /// When the latest attempt was made.
    pub at: Timestamp,
    /// Until then, we only look for its effect.
    again: Timestamp,
    /// The UUID that the cloud is given.
    pub request: String,
    /// How many attempts the cloud has not turned down.
    undeclined: u32,
    /// Why it refused the latest, if a person has to mend that.
    pub refusal: Option<String>,
}

impl<C: PartialEq> Sent<C> {
    /// An attempt at `call`, unless it is too soon after an `earlier` one. `salt` is unique to it.
    pub fn attempt(
        earlier: Option<&Self>,
        (call, salt): (C, &str),
        visibility_delay: Duration,
        now: Timestamp,
    ) -> Option<Self> {
        let earlier = earlier.filter(|earlier| earlier.call == call);
        // A repeated ID gets the first answer again. That tells of a late failure, but only once is it news.
        let is_spent = |sent: &Self| {
            sent.refusal.is_some() || (sent.undeclined > 0 && sent.undeclined.is_multiple_of(2))
        };
        let repeated = earlier.filter(|earlier| !is_spent(earlier));
        earlier.is_none_or(|earlier| now >= earlier.again).then(|| Self {
            call,
            at: now,
            again: after(now, visibility_delay),
            request: repeated.map_or_else(|| uuid(salt), |earlier| earlier.request.clone()),
            undeclined: earlier.map_or(0, |earlier| earlier.undeclined).saturating_add(1),
            refusal: None,
        })
    }

    /// Takes in what came of the latest attempt. A cloud that was only busy is asked again after `poll`.
    pub fn settle(&mut self, result: &StepResult<Effect>, poll: Duration) {
        match result {
            StepResult::NotSent => self.again = self.at,
            StepResult::Done(Effect::Declined(error)) if error.kind() == ErrorKind::Conflict => {
                self.again = after(self.at, poll);
            }
            StepResult::Done(Effect::Declined(error)) => {
                self.refusal = Some(error.summary().into())
            }
            _ => return,
        }
        self.undeclined = self.undeclined.saturating_sub(1);
    }

    /// Whether any attempt may have taken effect.
    pub fn may_have_landed(&self) -> bool {
        self.undeclined > 0
    }

    /// Whether its effect may be yet to show.
    pub fn is_in_flight(&self, now: Timestamp) -> bool {
        self.may_have_landed() && now < self.again
    }
}

fn uuid(salt: &str) -> String {
    let digits = short_hash(salt) + &short_hash(format!("{salt}."));
    let part = |range| digits.get(range).unwrap_or_default();
    format!("{}-{}-4{}-8{}-{}", part(0..8), part(8..12), part(13..16), part(17..20), part(20..32))
}
