//! When a cloud write may be sent again.

use jiff::Timestamp;
use orlop_cloud::ErrorKind;
use orlop_drain::Removal;
use orlop_reconcile::{StepResult, short_hash};
use serde::{Deserialize, Serialize};

use crate::{Settings, after};

/// Which write it is. A repeat is of an equal one.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Call {
    SetImage(String),
    Grow,
    /// With the instance's ID.
    Terminate(String),
    /// With the size before.
    Shrink(i32),
    /// With the new maximum.
    LowerMax(i32),
}

/// What came of a step.
#[derive(Debug)]
pub(crate) enum Effect {
    Accepted,
    /// The cloud has said no, so the write has no effect. That concerns its group alone.
    Declined(orlop_cloud::Error),
    Removal(Removal),
}

/// The attempts at one write. It is noted before each is made.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Sent {
    pub(crate) call: Call,
    /// When the latest attempt was made.
    pub(crate) at: Timestamp,
    /// Until then, we only look for its effect.
    again: Timestamp,
    pub(crate) request: String,
    /// How many attempts the cloud has not turned down.
    undeclined: u32,
    /// Why it refused the latest, if a person has to mend that.
    pub(crate) refusal: Option<String>,
}

impl Sent {
    /// An attempt at `call`, unless it is too soon after an `earlier` one. `salt` is unique to it.
    pub(crate) fn attempt(
        earlier: Option<&Self>,
        (call, salt): (Call, &str),
        settings: &Settings,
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
            again: after(now, settings.visibility_delay),
            request: repeated.map_or_else(|| uuid(salt), |earlier| earlier.request.clone()),
            undeclined: earlier.map_or(0, |earlier| earlier.undeclined).saturating_add(1),
            refusal: None,
        })
    }

    /// Takes in what came of the latest attempt.
    pub(crate) fn settle(&mut self, result: &StepResult<Effect>, settings: &Settings) {
        match result {
            StepResult::NotSent => self.again = self.at,
            StepResult::Done(Effect::Declined(error)) if error.kind() == ErrorKind::Conflict => {
                self.again = after(self.at, settings.poll_interval);
            }
            StepResult::Done(Effect::Declined(error)) => {
                self.refusal = Some(error.summary().into())
            }
            _ => return,
        }
        self.undeclined = self.undeclined.saturating_sub(1);
    }

    /// Whether any attempt may have taken effect.
    pub(crate) fn may_have_landed(&self) -> bool {
        self.undeclined > 0
    }

    /// Whether its effect may be yet to show.
    pub(crate) fn is_in_flight(&self, now: Timestamp) -> bool {
        self.may_have_landed() && now < self.again
    }
}

fn uuid(salt: &str) -> String {
    let digits = short_hash(salt) + &short_hash(format!("{salt}."));
    let part = |range| digits.get(range).unwrap_or_default();
    format!("{}-{}-4{}-8{}-{}", part(0..8), part(8..12), part(13..16), part(17..20), part(20..32))
}
