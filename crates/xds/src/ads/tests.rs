//! The protocol, against a scripted client.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use envoy_types::pb::envoy::service::discovery::v3::{DiscoveryRequest, DiscoveryResponse};
use envoy_types::pb::google::rpc::Status;
use orlop_api::marin3r::ResourceType::{self as Type, Cluster, Endpoint, Listener, Route};
use prost::Message;
use tokio::time::Instant;

use super::session::{AckState, Session};
use crate::snapshot::{Encoded, Snapshot, list_name, type_of, type_url};

struct Script {
    session: Session,
    now: Instant,
    nonces: BTreeMap<Type, String>,
    names: BTreeMap<Type, Vec<String>>,
}

impl Script {
    /// A client that has all of `resources`, and follows the endpoints `a` and the routes `r`.
    fn settled(resources: &[(Type, &str)]) -> Self {
        let mut script = Self {
            session: Session::default(),
            now: Instant::now(),
            nonces: BTreeMap::new(),
            names: BTreeMap::new(),
        };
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

    /// A resource's name is its first letter, and its content all of them.
    fn offer(&mut self, revision: &str, resources: &[(Type, &str)]) {
        let encode = |&(type_, text): &(Type, &str)| {
            Arc::new(Encoded {
                type_,
                name: text[..1].into(),
                bytes: text.into(),
                hash: text.into(),
                generated: false,
            })
        };
        self.session.offer(
            Arc::new(Snapshot::new(revision, &Vec::from_iter(resources.iter().map(encode)))),
            self.now,
        );
    }

    fn subscribe(&mut self, type_: Type, names: &[&str]) {
        self.names.insert(type_, names.iter().map(ToString::to_string).collect());
        self.answer(type_, None);
    }

    fn answer(&mut self, type_: Type, error: Option<&str>) {
        let request = DiscoveryRequest {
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
        ("", &AckState::Rejected("no".into()))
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
