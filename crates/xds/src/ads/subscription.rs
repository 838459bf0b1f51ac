//! What one stream has asked for, been sent and answered, of one type.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use envoy_types::pb::envoy::service::discovery::v3::DiscoveryRequest;
use orlop_api::marin3r::ResourceType as Type;
use tokio::time::Instant;

use super::rejection::reason_in;
use crate::snapshot::{Encoded, Set};

/// One rejection may be bad luck, such as a port that is about to be freed.
const REJECTIONS: u32 = 5;
const FIRST_RETRY: Duration = Duration::from_millis(100);

/// What a client makes of the current version of one type.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum AckState {
    Accepted,
    Pending,
    /// It has rejected it as often as we offer it. This is its reason, as a sentence.
    Rejected(String),
    /// It cannot start without the resource of this name, and there is none.
    Lacks(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Counts {
    pub(crate) requests: u64,
    pub(crate) acks: u64,
    pub(crate) nacks: u64,
    pub(crate) accepted_version: Option<String>,
}

/// `None` is the wildcard.
type Names = Option<Arc<BTreeSet<String>>>;

/// The part of a set that a response held.
#[derive(Clone)]
pub(super) struct Payload {
    pub(super) set: Arc<Set>,
    pub(super) names: Names,
}

impl Payload {
    fn get(&self, name: &str) -> Option<&Arc<Encoded>> {
        let is_named = self.names.as_ref().is_none_or(|names| names.contains(name));
        self.set.resources.get(name).filter(|_| is_named)
    }

    fn has(&self, resource: &Encoded) -> bool {
        self.get(&resource.name).is_some_and(|own| own.hash == resource.hash)
    }
}

pub(super) struct Sent {
    payload: Payload,
    nonce: String,
    pub(super) at: Instant,
    pub(super) answer: Option<Result<(), String>>,
}

/// Secrets of which Envoy has rejected at least one. It does not say which.
struct Refusal {
    suspects: Vec<Arc<Encoded>>,
    reason: String,
}

#[derive(Default)]
pub(super) struct Subscription {
    pub(super) names: Names,
    /// Once it has, an empty list means nothing, and no longer everything.
    has_named: bool,
    /// It has named more, and has not been answered yet.
    has_grown: bool,
    pub(super) sent: Option<Sent>,
    pub(super) accepted: Option<Payload>,
    /// The version that it had when it connected, until that is looked up.
    pub(super) quoted: Option<String>,
    pub(super) rejections: u32,
    refusal: Option<Refusal>,
    /// When to send again, even at the same version.
    pub(super) resend: Option<Instant>,
    pub(super) counts: Counts,
}

impl Subscription {
    pub(super) fn receive(&mut self, type_: Type, request: DiscoveryRequest, now: Instant) {
        self.counts.requests += 1;
        // The names count whatever the nonce. Having dropped the last, Envoy says no more.
        let has_same_names = self.rename(request.resource_names);
        if !self.is_active() {
            (self.sent, self.resend, self.rejections) = (None, None, 0);
        }
        // With an older nonce it has not seen our last response yet, and will ask again when it has.
        let Some(sent) = self.sent.as_mut().filter(|sent| sent.nonce == request.response_nonce)
        else {
            return;
        };
        match (request.error_detail, sent.answer.is_none()) {
            (Some(error), true) => {
                let reason = reason_in(&error.message);
                sent.answer = Some(Err(reason.clone()));
                self.counts.nacks += 1;
                self.rejections = REJECTIONS.min(self.rejections + 1);
                let pause = FIRST_RETRY * 2u32.pow(self.rejections - 1);
                self.resend = self.resend.or((self.rejections < REJECTIONS).then(|| now + pause));
                if type_ == Type::Secret {
                    self.suspect_secrets(reason);
                }
            }
            (None, true) => {
                sent.answer = Some(Ok(()));
                self.counts.acks += 1;
                self.counts.accepted_version = Some(sent.payload.set.version.clone());
                (self.accepted, self.rejections) = (Some(sent.payload.clone()), 0);
            }
            // It looks like a repeated ACK, and is something that warms and waits for these resources.
            (None, false) if has_same_names && self.names.is_some() && self.rejections == 0 => {
                self.resend = Some(now);
            }
            (_, false) => {}
        }
        if self.has_grown {
            self.resend = Some(now);
        }
    }

    /// Returns whether they are as before.
    fn rename(&mut self, names: Vec<String>) -> bool {
        let names = BTreeSet::from_iter(names);
        self.has_named |= !names.is_empty();
        let names = (self.has_named && !names.contains("*")).then(|| Arc::new(names));
        self.has_grown |= match (&self.names, &names) {
            (Some(old), Some(new)) => !new.is_subset(old),
            (old, new) => old.is_some() || new.is_some(),
        };
        std::mem::replace(&mut self.names, names) == self.names
    }

    /// Envoy stops at the first bad secret of a response. Offered them again, it loads the rest and
    /// acknowledges all, without the bad one. So the rejection has to be remembered.
    fn suspect_secrets(&mut self, reason: String) {
        let Some(Sent { payload, .. }) = &self.sent else { return };
        let known = self.refusal.iter().flat_map(|refusal| &refusal.suspects);
        let is_suspect = |secret: &&Arc<Encoded>| {
            self.accepted.as_ref().is_none_or(|accepted| !accepted.has(secret))
                || known.clone().any(|other| other.hash == secret.hash)
        };
        let sent = payload.set.resources.values().filter(|secret| payload.has(secret));
        self.refusal =
            Some(Refusal { suspects: sent.filter(is_suspect).cloned().collect(), reason });
    }

    pub(super) fn send(&mut self, set: Arc<Set>, nonce: String, now: Instant) {
        if !self.was_sent(&set) {
            self.rejections = 0;
        }
        let payload = Payload { set, names: self.names.clone() };
        self.sent = Some(Sent { payload, nonce, at: now, answer: None });
        (self.resend, self.has_grown) = (None, false);
    }

    pub(super) fn is_active(&self) -> bool {
        self.names.as_ref().is_none_or(|names| !names.is_empty())
    }

    /// A rejected response may be applied in part, so what counts is what was sent, not accepted.
    pub(super) fn was_sent(&self, set: &Set) -> bool {
        self.sent.as_ref().is_some_and(|sent| sent.payload.set.version == set.version)
    }

    pub(super) fn ack_state(&self, type_: Type, wanted: &Arc<Set>, is_starting: bool) -> AckState {
        let answer = self.sent.as_ref().filter(|_| self.was_sent(wanted)).map(|sent| &sent.answer);
        match answer {
            Some(Some(Ok(()))) if self.resend.is_none() => self
                .standing_refusal(wanted, is_starting)
                .map_or(AckState::Accepted, AckState::Rejected),
            // An Envoy that no longer follows them asks as one that follows all, and answers no empty list.
            Some(None) if type_ == Type::ScopedRoute && wanted.resources.is_empty() => {
                AckState::Accepted
            }
            Some(Some(Err(reason))) if self.rejections >= REJECTIONS => {
                AckState::Rejected(reason.clone())
            }
            _ => AckState::Pending,
        }
    }

    fn standing_refusal(&self, wanted: &Arc<Set>, is_starting: bool) -> Option<String> {
        let Refusal { suspects, reason } = self.refusal.as_ref()?;
        let current = Payload { set: wanted.clone(), names: self.names.clone() };
        let unchanged: Vec<_> =
            suspects.iter().filter(|s| current.has(s)).map(|s| &*s.name).collect();
        // When one of several changes, a running Envoy gets the benefit of the doubt. A starting one does not.
        let stands = !unchanged.is_empty() && (is_starting || unchanged.len() == suspects.len());
        stands.then(|| {
            format!("{reason} It is {}.", unchanged[..unchanged.len().min(10)].join(" or "))
        })
    }
}
