use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use orlop_reconcile::{Conditions, Progress};
use serde_json::{Value, from_value, json};

use super::observe::{Brief, Servers};
use super::plan::{Health, health, revise};

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// With a DiscoveryService that was created at second 0.
fn servers(deployment: Value, pods: Value) -> Servers {
    let service = from_value(json!({ "name": "ds", "creationTimestamp": at(0).to_string() }));
    Servers {
        services: vec![(service.unwrap(), from_value(deployment).unwrap())],
        pods: from_value(pods).unwrap(),
    }
}

fn with_condition(type_: &str, status: &str, since: i64) -> Value {
    let condition =
        json!({ "type": type_, "status": status, "lastTransitionTime": at(since).to_string() });
    json!({ "metadata": { "name": "a" }, "status": { "conditions": [condition] } })
}

fn server_reports(conditions: &mut Vec<Condition>) {
    Conditions::new(conditions, Some(1), at(0)).report(Progress::Ready, "InSync", "");
}

fn shown(conditions: &[Condition]) -> String {
    Vec::from_iter(conditions.iter().map(|c| format!("{}={}/{}", c.type_, c.status, c.reason)))
        .join(" ")
}

#[test]
fn a_server_is_down_only_on_evidence_that_has_lasted() {
    let unavailable = |since| with_condition("Available", "False", since);
    let mut scaled_to_zero = with_condition("Available", "True", 0);
    scaled_to_zero["spec"] = json!({ "replicas": 0 });
    let mut stopping = with_condition("Ready", "True", 0);
    stopping["metadata"]["deletionTimestamp"] = json!(at(0).to_string());
    let orphans = |pods| Servers { services: Vec::new(), ..servers(Value::Null, pods) };
    for (servers, expected) in [
        (servers(json!({ "metadata": {} }), json!([])), "Up"),
        (servers(with_condition("Available", "True", 0), json!([])), "Up"),
        (servers(unavailable(90), json!([])), "Starting"),
        (servers(unavailable(0), json!([])), "Down"),
        (servers(Value::Null, json!([])), "Down"),
        (servers(scaled_to_zero, json!([])), "Down"),
        (orphans(json!([])), "Down"),
        (orphans(json!([with_condition("Ready", "True", 0)])), "Up"),
        (orphans(json!([stopping])), "Down"),
    ] {
        let found = format!("{:?}", health(&servers, at(100)));
        assert!(found.starts_with(expected), "{found} is not {expected}");
    }
}

#[test]
fn a_live_server_is_contradicted_twice_and_then_left_alone() {
    let (down, mut conditions) = (health(&Servers::default(), at(0)), Vec::new());
    let marks = (0..1000).filter(|second| {
        server_reports(&mut conditions);
        revise(&mut conditions, &down, at(*second));
        conditions[0].status == "Unknown"
    });
    assert_eq!(Vec::from_iter(marks), [0, 45]);
}

#[test]
fn the_last_write_of_a_server_that_crashes_does_not_stand() {
    let mut conditions = Vec::new();
    for crash in [100, 200, 300] {
        let state =
            json!({ "lastState": { "terminated": { "finishedAt": at(crash).to_string() } } });
        let pod =
            json!({ "metadata": { "name": "a" }, "status": { "containerStatuses": [state] } });
        let servers = servers(with_condition("Available", "False", 0), json!([pod]));
        server_reports(&mut conditions);
        revise(&mut conditions, &health(&servers, at(crash)), at(crash));
        assert_eq!(shown(&conditions), "Ready=Unknown/NoServer ServerAvailable=False/NoServer");

        let marked = conditions.clone();
        assert_eq!(revise(&mut conditions, &health(&servers, at(crash)), at(crash + 50)), None);
        assert_eq!(conditions, marked);
    }
    revise(&mut conditions, &Health::Up, at(400));
    assert_eq!(shown(&conditions), "Ready=Unknown/AwaitingServer");
}

#[test]
fn a_config_that_no_server_has_reported_on_is_left_alone() {
    let mut conditions = Vec::new();
    assert_eq!(revise(&mut conditions, &health(&Servers::default(), at(0)), at(0)), None);
    assert_eq!(conditions, []);
}

#[test]
fn nothing_of_a_spec_is_kept() {
    let annotations = json!({ "last-applied": "large", "orlop.dev/paused": "true" });
    let metadata = json!({ "annotations": annotations, "managedFields": [{ "manager": "large" }] });
    let brief: Brief =
        from_value(json!({ "metadata": metadata, "spec": { "a": "large" } })).unwrap();
    assert!(orlop_reconcile::is_paused(&brief.metadata) && !format!("{brief:?}").contains("large"));
}
