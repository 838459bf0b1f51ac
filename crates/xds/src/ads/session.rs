//! The xDS protocol on one stream. No clock and no I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use envoy_types::pb::envoy::service::discovery::v3::{DiscoveryRequest, DiscoveryResponse};
use orlop_api::marin3r::ResourceType as Type;
use tokio::time::Instant;

use super::grpc::Response;
use crate::snapshot::{Set, Snapshot, TYPES, type_of, type_url};

/// One rejection may be bad luck, such as a port that is about to be freed.
const REJECTIONS: u32 = 5;
const FIRST_RETRY: Duration = Duration::from_millis(100);
/// Envoy itself gives up on a cluster's endpoints after 15 s.
const WARMING_LIMIT: Duration = Duration::from_secs(20);
/// The types that can send traffic to a cluster.
const USE_CLUSTERS: [Type; 4] =
    [Type::ExtensionConfig, Type::Listener, Type::ScopedRoute, Type::Route];

/// What a client makes of the current version of one type.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum AckState {
    Accepted,
    Pending,
    /// It has rejected it as often as we offer it. This is its message.
    Rejected(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Counts {
    pub(crate) requests: u64,
    pub(crate) acks: u64,
    pub(crate) nacks: u64,
    pub(crate) accepted_version: Option<String>,
}

struct Sent {
    set: Arc<Set>,
    nonce: String,
    at: Instant,
    answer: Option<Result<(), String>>,
}

#[derive(Default)]
struct Subscription {
    /// `None` is the wildcard.
    names: Option<BTreeSet<String>>,
    /// Once it has, an empty list means nothing, and no longer everything.
    has_named: bool,
    sent: Option<Sent>,
    accepted: Option<Arc<Set>>,
    rejections: u32,
    /// When to send again, even at the same version.
    resend: Option<Instant>,
    counts: Counts,
}

#[derive(Default)]
pub(super) struct Session {
    snapshot: Option<Arc<Snapshot>>,
    subscriptions: BTreeMap<Type, Subscription>,
    nonces: u64,
    /// Since the clusters were last sent.
    warming_in_vain: bool,
}

impl Session {
    pub(super) fn offer(&mut self, snapshot: Arc<Snapshot>, now: Instant) {
        // A change to one type can mend another, as a new cluster or secret mends a listener.
        let secrets =
            |snapshot: &Snapshot| snapshot.sets.get(&Type::Secret).map(|set| set.version.clone());
        if self.snapshot.as_ref().is_none_or(|old| {
            old.revision != snapshot.revision || secrets(old) != secrets(&snapshot)
        }) {
            let own = self.subscriptions.iter_mut().filter(|(type_, _)| **type_ != Type::Secret);
            for (_, subscription) in own.filter(|(_, s)| s.rejections > 0) {
                (subscription.rejections, subscription.resend) = (0, Some(now));
            }
        }
        self.snapshot = Some(snapshot);
    }

    pub(super) fn receive(&mut self, request: DiscoveryRequest, now: Instant) {
        let Some(type_) = type_of(&request.type_url) else { return };
        let subscription = self.subscriptions.entry(type_).or_default();
        subscription.counts.requests += 1;
        // It has not seen our last response yet, and will ask again when it has.
        if subscription.sent.as_ref().is_some_and(|sent| sent.nonce != request.response_nonce) {
            return;
        }
        let names = BTreeSet::from_iter(request.resource_names);
        subscription.has_named |= !names.is_empty();
        let names = (subscription.has_named && !names.contains("*")).then_some(names);
        let (grown, same) = match (&subscription.names, &names) {
            (Some(old), Some(new)) => (!new.is_subset(old), old == new),
            (old, new) => (old.is_some() || new.is_some(), old == new),
        };
        let is_new =
            |name: &&String| subscription.names.as_ref().is_none_or(|old| !old.contains(*name));
        let is_absent =
            |name: &String| self.snapshot.as_ref().is_some_and(|s| s.find(type_, name).is_none());
        // A cluster that warms on something that we lack would only make everything else wait.
        self.warming_in_vain |= matches!(type_, Type::Secret | Type::Endpoint)
            && names.iter().flatten().filter(is_new).any(is_absent);
        subscription.names = names;
        let Some(sent) = &mut subscription.sent else { return };

        match (request.error_detail, sent.answer.is_none()) {
            (Some(error), true) => {
                sent.answer = Some(Err(error.message));
                subscription.counts.nacks += 1;
                // Offered a bad secret again, Envoy acknowledges it without loading it.
                let count =
                    if type_ == Type::Secret { REJECTIONS } else { subscription.rejections + 1 };
                subscription.rejections = count.min(REJECTIONS);
                let pause = FIRST_RETRY * 2u32.pow(subscription.rejections - 1);
                subscription.resend = subscription
                    .resend
                    .or((subscription.rejections < REJECTIONS).then(|| now + pause));
            }
            (None, true) => {
                sent.answer = Some(Ok(()));
                subscription.counts.acks += 1;
                subscription.counts.accepted_version = Some(sent.set.version.clone());
                (subscription.accepted, subscription.rejections) = (Some(sent.set.clone()), 0);
            }
            // It looks like a repeated ACK, and is something that warms and waits for these resources.
            (None, false)
                if same && subscription.names.is_some() && subscription.rejections == 0 =>
            {
                subscription.resend = Some(now);
            }
            (_, false) => {}
        }
        if grown {
            subscription.resend = Some(now);
        }
    }

    /// The next response that is due. Make before break: new clusters go first, and old ones last.
    pub(super) fn respond(&mut self, now: Instant) -> Option<Response> {
        let held = self.awaits_clusters(now);
        let (type_, set) = TYPES.iter().find_map(|(type_, ..)| {
            let (subscription, set) = (self.subscriptions.get(type_)?, self.wanted(*type_)?);
            let due =
                !subscription.was_sent(&set) || subscription.resend.is_some_and(|at| at <= now);
            (due && subscription.is_active() && !(held && USE_CLUSTERS.contains(type_)))
                .then_some((*type_, set))
        })?;

        self.nonces += 1;
        self.warming_in_vain &= type_ != Type::Cluster;
        let subscription = self.subscriptions.get_mut(&type_)?;
        let head = DiscoveryResponse {
            version_info: set.version.clone(),
            type_url: type_url(type_),
            nonce: self.nonces.to_string(),
            ..DiscoveryResponse::default()
        };
        let response = Response { head, resources: set.encoded(subscription.names.as_ref()) };
        if !subscription.was_sent(&set) {
            subscription.rejections = 0;
        }
        subscription.sent =
            Some(Sent { set, nonce: response.head.nonce.clone(), at: now, answer: None });
        subscription.resend = None;
        // A changed cluster warms until its endpoints are sent again, and is not acknowledged before.
        if let (Type::Cluster, Some(endpoints)) =
            (type_, self.subscriptions.get_mut(&Type::Endpoint))
            && endpoints.rejections == 0
        {
            endpoints.resend = Some(now);
        }
        Some(response)
    }

    /// When [`respond`](Self::respond) may have something that it has not now.
    pub(super) fn next_time(&self, now: Instant) -> Option<Instant> {
        let clusters =
            self.subscriptions.get(&Type::Cluster).and_then(|clusters| clusters.sent.as_ref());
        let warming =
            clusters.filter(|sent| sent.answer.is_none()).map(|sent| sent.at + WARMING_LIMIT);
        self.subscriptions
            .values()
            .filter_map(|s| s.resend)
            .chain(warming)
            .filter(|at| *at > now)
            .min()
    }

    pub(super) fn revision(&self) -> Option<&String> {
        self.snapshot.as_ref().map(|snapshot| &snapshot.revision)
    }

    pub(super) fn ack_states(&self) -> BTreeMap<Type, AckState> {
        let ack_state = |type_, subscription: &Subscription| {
            let current = self.wanted(type_).is_some_and(|set| subscription.was_sent(&set));
            match subscription.sent.as_ref().and_then(|sent| sent.answer.as_ref()) {
                Some(Ok(())) if current => AckState::Accepted,
                Some(Err(message)) if current && subscription.rejections >= REJECTIONS => {
                    AckState::Rejected(message.clone())
                }
                _ => AckState::Pending,
            }
        };
        let active = self.subscriptions.iter().filter(|(_, subscription)| subscription.is_active());
        active.map(|(type_, subscription)| (*type_, ack_state(*type_, subscription))).collect()
    }

    pub(super) fn counts(&self) -> BTreeMap<Type, Counts> {
        self.subscriptions
            .iter()
            .map(|(type_, subscription)| (*type_, subscription.counts.clone()))
            .collect()
    }

    /// The snapshot's set; for clusters, also the removed ones that routes may still lead to.
    fn wanted(&self, type_: Type) -> Option<Arc<Set>> {
        let set = self.snapshot.as_ref()?.sets.get(&type_)?;
        let before =
            self.subscriptions.get(&type_).and_then(|subscription| subscription.accepted.as_ref());
        let before =
            before.filter(|before| type_ == Type::Cluster && before.version != set.version);
        let removed = before.iter().flat_map(|before| before.resources.values());
        let removed: Vec<_> =
            removed.filter(|cluster| !set.resources.contains_key(&cluster.name)).collect();
        if removed.is_empty() || USE_CLUSTERS.iter().all(|type_| self.has_settled(*type_)) {
            return Some(set.clone());
        }
        Some(Set::new(set.resources.values().chain(removed).cloned()))
    }

    fn has_settled(&self, type_: Type) -> bool {
        let Some(subscription) = self.subscriptions.get(&type_).filter(|s| s.is_active()) else {
            return true;
        };
        let accepted = subscription.sent.as_ref().is_some_and(|sent| sent.answer == Some(Ok(())));
        accepted
            && subscription.resend.is_none()
            && self.wanted(type_).is_some_and(|set| subscription.was_sent(&set))
    }

    /// A route to a cluster that is still warming, or was rejected, would fail requests.
    fn awaits_clusters(&self, now: Instant) -> bool {
        let sent = self
            .subscriptions
            .get(&Type::Cluster)
            .filter(|s| s.is_active())
            .and_then(|s| s.sent.as_ref());
        sent.is_some_and(|sent| match &sent.answer {
            None => now < sent.at + WARMING_LIMIT && !self.warming_in_vain,
            Some(answer) => answer.is_err(),
        })
    }
}

impl Subscription {
    fn is_active(&self) -> bool {
        self.names.as_ref().is_none_or(|names| !names.is_empty())
    }

    /// A rejected response may be applied in part, so what counts is what was sent, not accepted.
    fn was_sent(&self, set: &Set) -> bool {
        self.sent.as_ref().is_some_and(|sent| sent.set.version == set.version)
    }
}
