//! The protocol, against a scripted client.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use envoy_types::pb::envoy::service::discovery::v3::{DiscoveryRequest, DiscoveryResponse};
use envoy_types::pb::google::rpc::Status;
use orlop_api::marin3r::ResourceType::{self as Type, Cluster, Endpoint, Listener, Route, Secret};
use prost::Message;
use tokio::time::Instant;

use super::session::Session;
use super::subscription::AckState;
use crate::snapshot::{Encoded, Snapshot, Sockets, list_name, sets_of, type_of, type_url};

struct Script {
    session: Session,
    now: Instant,
    nonces: BTreeMap<Type, String>,
    names: BTreeMap<Type, Vec<String>>,
    /// Those that were last sent, and those that it quotes.
    sent: BTreeMap<Type, String>,
    versions: BTreeMap<Type, String>,
    served: Snapshot,
}

/// A resource's name is its first letter, and its content all of them. A listener's port follows a colon.
fn encoded(&(type_, text): &(Type, &str)) -> Arc<Encoded> {
    let port = text.split_once(':').map_or("", |(_, port)| port);
    let sockets = Sockets { settings: port.into(), ports: port.parse().into_iter().collect() };
    let (name, bytes, hash) = (text[..1].into(), text.into(), text.into());
    Arc::new(Encoded { type_, name, bytes, hash, generated: false, sockets })
}

impl Script {
    fn new(is_envoy: bool) -> Self {
        let (now, (nonces, names, sent, versions, served)) = (Instant::now(), Default::default());
        Self { session: Session::new(is_envoy, now), now, nonces, names, sent, versions, served }
    }

    /// A client that has all of `resources`, and follows the endpoints `a` and the routes `r`.
    fn settled(resources: &[(Type, &str)]) -> Self {
        let mut script = Self::new(false);
        for (type_, names) in
            [(Cluster, &[][..]), (Endpoint, &["a"]), (Listener, &[]), (Route, &["r"])]
        {
            script.subscribe(type_, names);
        }
        assert_eq!(script.drain(), "", "an unknown node is sent nothing");
        script.offer("first", resources);
        for types in [[Cluster, Endpoint], [Listener, Route]] {
            assert_eq!(script.drain().matches('[').count(), 2, "even an empty type is answered");
            types.into_iter().for_each(|type_| script.answer(type_, None));
        }
        assert_eq!(script.drain(), "");
        script
    }

    fn offer(&mut self, revision: &str, resources: &[(Type, &str)]) {
        let sets = sets_of(&Vec::from_iter(resources.iter().map(encoded)));
        self.served.earlier.extend(sets.clone());
        (self.served.revision, self.served.sets) = (revision.into(), sets);
        self.served.gate = Some(encoded(&(Listener, "GATE")));
        self.session.offer(Arc::new(self.served.clone()), self.now);
    }

    /// As an Envoy, to a new server that offers the same, asking for these types.
    fn reconnect(&mut self, types: &[Type]) {
        (self.session, self.nonces) = (Session::new(true, self.now), BTreeMap::new());
        self.session.offer(Arc::new(self.served.clone()), self.now);
        types.iter().for_each(|type_| self.answer(*type_, None));
    }

    /// Accepts all that it was sent of these types, and returns what it is sent next.
    fn accept(&mut self, types: &[Type]) -> String {
        types.iter().for_each(|type_| self.answer(*type_, None));
        self.drain()
    }

    fn subscribe(&mut self, type_: Type, names: &[&str]) {
        self.names.insert(type_, names.iter().map(ToString::to_string).collect());
        self.answer(type_, None);
    }

    fn answer(&mut self, type_: Type, error: Option<&str>) {
        if let Some(version) =
            self.sent.get(&type_).filter(|_| error.is_none() && self.nonces.contains_key(&type_))
        {
            self.versions.insert(type_, version.clone());
        }
        let request = DiscoveryRequest {
            version_info: self.versions.get(&type_).cloned().unwrap_or_default(),
            type_url: type_url(type_),
            resource_names: self.names[&type_].clone(),
            response_nonce: self.nonces.get(&type_).cloned().unwrap_or_default(),
            error_detail: error
                .map(|message| Status { message: message.into(), ..Status::default() }),
            ..DiscoveryRequest::default()
        };
        self.session.receive(request, self.now);
    }

    fn drain(&mut self) -> String {
        let mut sent = Vec::new();
        while let Some(response) = self.session.respond(self.now) {
            let message = response.into_chunks().concat();
            let ([compressed, length @ ..], content) = message.split_first_chunk::<5>().unwrap();
            assert_eq!((*compressed, u32::from_be_bytes(*length) as usize), (0, content.len()));
            let response = DiscoveryResponse::decode(content).unwrap();
            let type_ = type_of(&response.type_url).unwrap();
            assert!(!response.version_info.is_empty());
            let contents: Vec<_> =
                response.resources.iter().map(|any| String::from_utf8_lossy(&any.value)).collect();
            sent.push(format!("{}[{}]", list_name(type_), contents.join(" ")));
            self.nonces.insert(type_, response.nonce);
            self.sent.insert(type_, response.version_info);
        }
        sent.join(" ")
    }
}

#[test]
fn a_cluster_is_made_before_routes_lead_to_it_and_removed_after_they_stop() {
    let mut script = Script::settled(&[(Cluster, "a"), (Endpoint, "a"), (Route, "r-to-a")]);
    script.offer("second", &[(Cluster, "b"), (Endpoint, "b"), (Route, "r-to-b")]);
    assert_eq!(script.drain(), "clusters[a b] endpoints[]");
    script.subscribe(Endpoint, &["a", "b"]);
    assert_eq!(script.drain(), "endpoints[b]", "they do not wait for the clusters' ACK");
    script.answer(Cluster, None);
    assert_eq!(script.drain(), "routes[r-to-b]");
    script.answer(Route, None);
    assert_eq!(script.drain(), "clusters[b] endpoints[b]");
}

#[test]
fn only_changed_types_and_newly_named_resources_are_sent() {
    let mut script = Script::settled(&[(Cluster, "a"), (Route, "r"), (Route, "s")]);
    script.offer("second", &[(Cluster, "a"), (Route, "r2"), (Route, "s")]);
    let stale = script.nonces.clone();
    assert_eq!(script.drain(), "routes[r2]");
    let current = std::mem::replace(&mut script.nonces, stale);
    script.subscribe(Route, &["r", "s", "unknown"]);
    assert_eq!(script.drain(), "", "a request with an old nonce is not answered");
    script.nonces = current;
    script.answer(Route, None);
    assert_eq!(script.drain(), "routes[r2 s]");
    script.subscribe(Route, &[]);
    script.offer("third", &[(Cluster, "a"), (Route, "r3")]);
    assert_eq!(script.drain(), "", "after names, an empty list means none");
}

#[test]
fn a_repeated_request_for_endpoints_is_answered_once() {
    let mut script = Script::settled(&[(Endpoint, "a")]);
    script.answer(Endpoint, None);
    assert_eq!(script.drain(), "endpoints[a]");
    script.answer(Endpoint, None);
    assert_eq!(script.drain(), "");
}

#[test]
fn a_rejected_version_is_offered_five_times_and_its_rollback_is_sent() {
    let mut script = Script::settled(&[(Listener, "l-good")]);
    script.offer("second", &[(Listener, "l-bad")]);
    for _ in 0..5 {
        assert_eq!(
            (script.drain().as_str(), &script.session.ack_states()[&Listener]),
            ("listeners[l-bad]", &AckState::Pending)
        );
        script.answer(Listener, Some("no"));
        assert_eq!(script.drain(), "");
        script.now =
            script.session.next_time(script.now).unwrap_or(script.now + Duration::from_secs(3600));
    }
    assert_eq!(
        (script.drain().as_str(), &script.session.ack_states()[&Listener]),
        ("", &AckState::Rejected("no.".into()))
    );

    // The next revision has a fresh chance, even with the same listener.
    script.offer("third", &[(Listener, "l-bad"), (Route, "r")]);
    assert_eq!(script.session.ack_states()[&Listener], AckState::Pending);
    assert_eq!(script.drain(), "listeners[l-bad] routes[r]");
    script.offer("first", &[(Listener, "l-good"), (Route, "r")]);
    assert_eq!(script.drain(), "listeners[l-good]");
}

#[test]
fn routes_wait_for_rejected_clusters_and_not_for_ever_for_warming_ones() {
    let mut script = Script::settled(&[(Cluster, "a"), (Route, "r-to-a")]);
    script.offer("second", &[(Cluster, "bad"), (Route, "r-to-b")]);
    assert_eq!(script.drain(), "clusters[a bad] endpoints[]");
    script.answer(Cluster, Some("no"));
    assert_eq!(script.drain(), "");
    script.offer("third", &[(Cluster, "a"), (Cluster, "cold"), (Route, "r-to-c")]);
    assert_eq!(script.drain(), "clusters[a cold] endpoints[]");
    script.now = script.session.next_time(script.now).unwrap();
    assert_eq!(script.drain(), "routes[r-to-c]");
}

#[test]
fn a_client_that_does_not_read_gets_only_the_latest() {
    let mut script = Script::settled(&[(Route, "r")]);
    (0..100)
        .for_each(|number| script.offer(&number.to_string(), &[(Route, &format!("r{number}"))]));
    assert_eq!(script.drain(), "routes[r99]");
}

#[test]
fn a_cluster_that_warms_on_a_missing_secret_holds_up_no_route() {
    let mut script = Script::settled(&[(Route, "r")]);
    script.offer("second", &[(Cluster, "tls"), (Route, "r2")]);
    assert_eq!(script.drain(), "clusters[tls] endpoints[]");
    script.subscribe(Type::Secret, &["missing"]);
    assert_eq!(script.drain(), "secrets[] routes[r2]");
}

#[test]
fn dropping_the_last_name_counts_with_an_old_nonce_too() {
    let mut script = Script::settled(&[(Cluster, "a"), (Endpoint, "a")]);
    let stale = script.nonces[&Endpoint].clone();
    script.offer("second", &[(Cluster, "a2")]);
    assert_eq!(script.drain(), "clusters[a2] endpoints[]");
    script.nonces.insert(Endpoint, stale);
    script.subscribe(Endpoint, &[]);
    assert_eq!(script.accept(&[Cluster]), "");
    assert!(script.session.ack_states().values().all(|state| *state == AckState::Accepted));
    script.subscribe(Endpoint, &["b"]);
    assert_eq!(script.drain(), "endpoints[]", "it never saw a later nonce");
}

#[test]
fn a_client_that_reconnects_keeps_its_clusters_until_its_routes_have_moved() {
    for was_sent_the_new_cluster in [false, true] {
        let mut script = Script::settled(&[(Cluster, "a"), (Route, "r-to-a")]);
        script.offer("second", &[(Cluster, "b"), (Route, "r-to-b")]);
        if was_sent_the_new_cluster {
            script.drain();
            script.answer(Cluster, None);
        }
        // While a cluster warms, Envoy asks for the other types first.
        script.reconnect(&[Listener, Route]);
        assert_eq!(script.drain(), "");
        assert_eq!(script.accept(&[Cluster]), "clusters[a b]");
        assert_eq!(script.accept(&[Cluster]), "listeners[] routes[r-to-b]");
        assert_eq!(script.accept(&[Listener, Route]), "clusters[b]");
    }
}

#[test]
fn no_listener_is_removed_before_the_others_have_been_accepted() {
    for (after, trial) in [
        (&["n:80"][..], Some("n:80\n\u{1}l m:81")),
        (&["l2:80"], Some("l2:80 m:81")),
        (&["l:81"], Some("l:81")),
        (&["l:80"], None),
    ] {
        let mut script = Script::settled(&[(Listener, "l:80"), (Listener, "m:81")]);
        script.offer("second", &Vec::from_iter(after.iter().map(|text| (Listener, *text))));
        if let Some(trial) = trial {
            assert_eq!(script.drain(), format!("listeners[{trial}]"));
            script.answer(Listener, None);
        }
        assert_eq!(script.drain(), format!("listeners[{}]", after.join(" ")));
        assert_eq!(script.accept(&[Listener]), "");
    }
}

#[test]
fn a_starting_envoy_is_held_until_it_has_all_that_it_needs() {
    let mut script = Script::new(true);
    script.offer("first", &[(Listener, "l")]);
    script.subscribe(Listener, &[]);
    assert_eq!(script.drain(), "listeners[GATE]");
    assert_eq!(script.accept(&[Listener]), "listeners[GATE l]");
    script.answer(Listener, Some("no"));
    script.reconnect(&[Listener]);
    assert_eq!(script.drain(), "listeners[GATE l]", "a new server holds it too");

    script.subscribe(Secret, &["s"]);
    assert_eq!(script.accept(&[Listener]), "secrets[]");
    assert_eq!(script.accept(&[Secret]), "");
    assert_eq!(script.session.ack_states()[&Secret], AckState::Lacks("s".into()));
    assert!(script.session.is_starting());

    script.offer("first", &[(Listener, "l"), (Secret, "s")]);
    assert_eq!(script.drain(), "secrets[s]");
    assert_eq!(script.accept(&[Secret]), "listeners[l]");
    script.answer(Listener, None);
    script.reconnect(&[Listener]);
    assert_eq!((script.drain().as_str(), script.session.is_starting()), ("listeners[l]", false));
}

#[test]
fn a_rejected_secret_holds_up_no_other_and_stays_rejected_until_it_changes() {
    let mut script = Script::settled(&[(Secret, "a"), (Secret, "b")]);
    script.subscribe(Secret, &["a", "b"]);
    script.drain();
    script.answer(Secret, None);
    script.offer("first", &[(Secret, "a-bad"), (Secret, "b")]);
    script.drain();
    script.answer(Secret, Some("no"));
    script.now = script.session.next_time(script.now).unwrap();
    let rejected = AckState::Rejected("no. It is a.".into());
    for (a, b, state) in
        [("a-bad", "b", &rejected), ("a-bad", "b2", &rejected), ("a2", "b2", &AckState::Accepted)]
    {
        script.offer("first", &[(Secret, a), (Secret, b)]);
        assert_eq!(script.drain(), format!("secrets[{a} {b}]"));
        script.answer(Secret, None);
        assert_eq!(&script.session.ack_states()[&Secret], state);
    }
}
