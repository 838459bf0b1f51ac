//! The xDS protocol on one stream. No clock and no I/O.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use envoy_types::pb::envoy::service::discovery::v3::{DiscoveryRequest, DiscoveryResponse};
use orlop_api::marin3r::ResourceType as Type;
use tokio::time::Instant;

use super::gate::{self, Gate};
use super::grpc::Response;
use super::subscription::{AckState, Counts, Payload, Subscription};
use super::transition;
use crate::snapshot::{Set, Snapshot, TYPES, type_of, type_url};

/// Envoy itself gives up on a cluster's endpoints after 15 s.
const WARMING_LIMIT: Duration = Duration::from_secs(20);
/// The types that can send traffic to a cluster.
const USE_CLUSTERS: [Type; 4] =
    [Type::ExtensionConfig, Type::Listener, Type::ScopedRoute, Type::Route];

pub(super) struct Session {
    is_envoy: bool,
    /// Until then, an Envoy may be warming clusters, and ask for more types afterwards.
    warm_by: Instant,
    /// It has quoted a version from an earlier stream.
    is_resumed: bool,
    gate: Gate,
    snapshot: Option<Arc<Snapshot>>,
    subscriptions: BTreeMap<Type, Subscription>,
    nonces: u64,
    /// Since the clusters were last sent.
    warming_in_vain: bool,
}

impl Session {
    pub(super) fn new(is_envoy: bool, now: Instant) -> Self {
        Self {
            is_envoy,
            warm_by: now + WARMING_LIMIT,
            is_resumed: false,
            gate: Gate::Open,
            snapshot: None,
            subscriptions: BTreeMap::new(),
            nonces: 0,
            warming_in_vain: false,
        }
    }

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
        if subscription.counts.requests == 0 {
            self.is_resumed |= !request.version_info.is_empty();
            subscription.quoted = Some(request.version_info.clone());
            if type_ == Type::Listener && self.is_envoy {
                self.gate = Gate::for_envoy(&request.version_info, self.is_resumed);
            }
        }
        let is_new =
            |name: &&String| subscription.names.as_ref().is_none_or(|old| !old.contains(*name));
        let is_absent =
            |name: &String| self.snapshot.as_ref().is_some_and(|s| s.find(type_, name).is_none());
        // A cluster that warms on something that we lack would only make everything else wait.
        self.warming_in_vain |= matches!(type_, Type::Secret | Type::Endpoint)
            && request.resource_names.iter().filter(is_new).any(is_absent);
        subscription.receive(type_, request, now);
        let answer = subscription.sent.as_ref().and_then(|sent| sent.answer.as_ref());
        if let (Type::Listener, Gate::Closing, Some(answer)) = (type_, self.gate, answer) {
            // An Envoy that cannot take the gate must not blame the revision for it.
            self.gate = if answer.is_ok() { Gate::Closed } else { Gate::Open };
        }
    }

    /// The next response that is due. Make before break: new clusters go first, and old ones last.
    pub(super) fn respond(&mut self, now: Instant) -> Option<Response> {
        self.look_up_quoted_versions();
        if self.gate == Gate::Closed && self.ack_states().values().all(|s| *s == AckState::Accepted)
        {
            self.gate = Gate::Open;
        }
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
        let response = Response { head, resources: set.encoded(subscription.names.as_deref()) };
        subscription.send(set, response.head.nonce.clone(), now);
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
        let asking = self.may_ask_for_more(now).then_some(self.warm_by);
        let resends = self.subscriptions.values().filter_map(|s| s.resend);
        resends.chain(warming).chain(asking).filter(|at| *at > now).min()
    }

    pub(super) fn revision(&self) -> Option<&String> {
        self.snapshot.as_ref().map(|snapshot| &snapshot.revision)
    }

    /// It is an Envoy that has never accepted all that it needs to serve.
    pub(super) fn is_starting(&self) -> bool {
        let has_listeners = self.subscriptions.contains_key(&Type::Listener);
        self.gate != Gate::Open || (self.is_envoy && !self.is_resumed && !has_listeners)
    }

    /// It is an Envoy that has yet to ask for the clusters or listeners that there are.
    pub(super) fn may_ask_for_more(&self, now: Instant) -> bool {
        [Type::Cluster, Type::Listener].iter().any(|type_| self.may_ask_for(*type_, now))
    }

    pub(super) fn ack_states(&self) -> BTreeMap<Type, AckState> {
        let active = self.subscriptions.iter().filter(|(_, subscription)| subscription.is_active());
        active
            .map(|(type_, _)| (*type_, self.ack_state(*type_).unwrap_or(AckState::Pending)))
            .collect()
    }

    pub(super) fn counts(&self) -> BTreeMap<Type, Counts> {
        self.subscriptions
            .iter()
            .map(|(type_, subscription)| (*type_, subscription.counts.clone()))
            .collect()
    }

    fn ack_state(&self, type_: Type) -> Option<AckState> {
        let (subscription, wanted) = (self.subscriptions.get(&type_)?, self.wanted(type_)?);
        let is_gated = self.gate != Gate::Open;
        let state = subscription.ack_state(type_, &wanted, is_gated);
        // A running Envoy also asks for what its draining listeners had.
        if is_gated && state == AckState::Accepted && matches!(type_, Type::Route | Type::Secret) {
            let mut names = subscription.names.iter().flat_map(|names| names.iter());
            let lacking =
                names.find(|name| *name != gate::NAME && !wanted.resources.contains_key(*name));
            return Some(lacking.cloned().map_or(state, AckState::Lacks));
        }
        Some(state)
    }

    fn look_up_quoted_versions(&mut self) {
        let Some(snapshot) = &self.snapshot else { return };
        for (type_, subscription) in &mut self.subscriptions {
            if let Some(version) = subscription.quoted.take() {
                let set = transition::quoted(snapshot, *type_, &version);
                subscription.accepted = set.map(|set| Payload { set, names: None });
            }
        }
    }

    /// The snapshot's set, or a step on the way to it.
    fn wanted(&self, type_: Type) -> Option<Arc<Set>> {
        let snapshot = self.snapshot.as_ref()?;
        let (set, subscription) = (snapshot.sets.get(&type_)?, self.subscriptions.get(&type_)?);
        let before = subscription.accepted.as_ref().map(|accepted| &accepted.set);
        // By its first answer, a client that reconnects has asked for all the types that it follows.
        let routes_have_moved = || {
            subscription.counts.acks > 0
                && USE_CLUSTERS.iter().all(|type_| self.has_settled(*type_))
        };
        let step = match (type_, before.filter(|before| before.version != set.version)) {
            (Type::Listener, _) if self.gate != Gate::Open => {
                snapshot.gate.as_ref().and_then(|gate| self.gate.around(set, gate))
            }
            (Type::Listener, Some(before)) => transition::listeners(before, set),
            (Type::Cluster, Some(before)) if !routes_have_moved() => {
                transition::clusters(before, set)
            }
            _ => None,
        };
        Some(step.unwrap_or_else(|| set.clone()))
    }

    fn has_settled(&self, type_: Type) -> bool {
        !self.subscriptions.get(&type_).is_some_and(Subscription::is_active)
            || self.ack_state(type_) == Some(AckState::Accepted)
    }

    fn may_ask_for(&self, type_: Type, now: Instant) -> bool {
        self.is_envoy
            && now < self.warm_by
            && !self.subscriptions.contains_key(&type_)
            && self.snapshot.as_ref().is_some_and(|snapshot| snapshot.has_any(type_))
    }

    /// A route to a cluster that is still warming, or was rejected, would fail requests.
    fn awaits_clusters(&self, now: Instant) -> bool {
        // An Envoy that reconnects while a cluster warms asks for clusters only afterwards.
        if self.is_resumed && self.may_ask_for(Type::Cluster, now) {
            return true;
        }
        let sent = self.subscriptions.get(&Type::Cluster).and_then(|s| s.sent.as_ref());
        sent.is_some_and(|sent| match &sent.answer {
            None => now < sent.at + WARMING_LIMIT && !self.warming_in_vain,
            Some(answer) => answer.is_err(),
        })
    }
}
