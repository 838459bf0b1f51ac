//! Decides whether a namespace has a server, and what its EnvoyConfigs should say. No client, no
//! clock, no await.
//!
//! A live server overwrites a `Ready` that is Unknown. So that we never fight one, a condition of
//! our own remembers the outage, and `Ready` is taken at most twice for each.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;
use kube::api::{DynamicObject, ObjectMeta};
use orlop_reconcile::{Conditions, Progress, Truth, find_condition};
use serde_json::Value;

use super::observe::Servers;
use crate::discovery_service::workload_name;

/// The reason of an EnvoyConfig that no server serves.
pub(crate) const NO_SERVER: &str = "NoServer";
/// The reason of our own condition once we have taken `Ready` for the second time.
const STILL_NO_SERVER: &str = "StillNoServer";
const OURS: &str = "ServerAvailable";
/// How long a server may take to start, or to move to another Node.
const GRACE: SignedDuration = SignedDuration::from_secs(60);
/// How long a server that was told to stop may go on writing.
const LAST_WRITE: SignedDuration = SignedDuration::from_secs(45);

#[derive(Debug, PartialEq)]
pub(super) enum Health {
    Up,
    /// It is not up, and has until then.
    Starting(Timestamp),
    Down(Outage),
}

#[derive(Debug, PartialEq)]
pub(super) struct Outage {
    pub(super) cause: String,
    /// What has become of the pods. It changes whenever a server's process ends, and that process
    /// may have written last, so it makes a new outage.
    pods: String,
}

pub(super) fn health(servers: &Servers, now: Timestamp) -> Health {
    let serves = |pod: &DynamicObject| {
        pod.metadata.deletion_timestamp.is_none() && condition(pod, "Ready")["status"] == "True"
    };
    let since = servers.services.iter().map(|(service, deployment)| {
        Some((down_since(service, deployment.as_ref())?, service.name.as_deref()?))
    });
    let since = since.collect::<Option<Vec<_>>>().filter(|_| !servers.pods.iter().any(serves));
    let Some(since) = since else { return Health::Up };
    let cause = match since.into_iter().max() {
        None => "this namespace has no DiscoveryService. Create one.".into(),
        Some((since, _)) if now < after(since, GRACE) => {
            return Health::Starting(after(since, GRACE));
        }
        Some((_, name)) => format!(
            "the Deployment {} has no available pod. See the DiscoveryService {name}.",
            workload_name(name)
        ),
    };
    let mut pods = Vec::from_iter(&servers.pods);
    pods.sort_by_key(|pod| (pod.creation_timestamp(), pod.name_any()));
    Health::Down(Outage {
        cause: format!("No xDS server serves it, as {cause}"),
        pods: pods.into_iter().rev().take(3).map(describe).collect(),
    })
}

/// A Deployment that has no status yet is not known to be down.
fn down_since(service: &ObjectMeta, deployment: Option<&DynamicObject>) -> Option<Timestamp> {
    match deployment.filter(|deployment| deployment.data["spec"]["replicas"] != 0) {
        None => Some(service.creation_timestamp.as_ref()?.0),
        Some(deployment) => {
            let available = Some(condition(deployment, "Available"));
            available.filter(|c| c["status"] == "False")?["lastTransitionTime"]
                .as_str()?
                .parse()
                .ok()
        }
    }
}

fn describe(pod: &DynamicObject) -> String {
    let container = &pod.data["status"]["containerStatuses"][0];
    let ended = ["state", "lastState"]
        .iter()
        .find_map(|s| container[s]["terminated"]["finishedAt"].as_str());
    let name = pod.name_any();
    match ended {
        _ if pod.metadata.deletion_timestamp.is_some() => format!(" The pod {name} is stopping."),
        Some(time) => format!(" The server in the pod {name} last ended at {time}."),
        None => format!(" The pod {name} is not ready."),
    }
}

fn condition<'a>(object: &'a DynamicObject, type_: &str) -> &'a Value {
    let mut all = object.data["status"]["conditions"].as_array().into_iter().flatten();
    all.find(|condition| condition["type"] == type_).unwrap_or_default()
}

fn after(time: Timestamp, wait: SignedDuration) -> Timestamp {
    time.checked_add(wait).unwrap_or(Timestamp::MAX)
}

pub(super) fn is_marked(conditions: &[Condition]) -> bool {
    find_condition(conditions, "Ready").is_some_and(|ready| ready.reason == NO_SERVER)
}

/// Brings an EnvoyConfig's conditions in line, and says when to look at them again.
pub(super) fn revise(
    conditions: &mut Vec<Condition>,
    health: &Health,
    now: Timestamp,
) -> Option<Timestamp> {
    let (is_marked, ours) = (is_marked(conditions), find_condition(conditions, OURS).cloned());
    // Without a server, no later generation has been acted on.
    let generation = find_condition(conditions, "Ready").map(|ready| ready.observed_generation);
    let Health::Down(Outage { cause, pods }) = health else {
        conditions.retain(|condition| condition.type_ != OURS);
        if is_marked {
            let message = "The xDS server has not reported on it since it came back.";
            Conditions::new(conditions, generation?, now).report(
                Progress::Unknown,
                "AwaitingServer",
                message,
            );
        }
        return None;
    };
    // One that no server of ours has reported on claims nothing.
    let (generation, message) = (generation?, format!("{cause}{pods}"));
    let (reason, again) = match ours.filter(|ours| ours.message == message) {
        None => {
            conditions.retain(|condition| condition.type_ != OURS);
            (NO_SERVER, Some(after(now, LAST_WRITE)))
        }
        Some(ours) => {
            let due = after(ours.last_transition_time.0, LAST_WRITE);
            if is_marked || now < due || ours.reason == STILL_NO_SERVER {
                return Some(due).filter(|due| now < *due);
            }
            (STILL_NO_SERVER, None)
        }
    };
    let mut conditions = Conditions::new(conditions, generation, now);
    conditions.report(Progress::Unknown, NO_SERVER, &message);
    conditions.set(OURS, Truth::False, reason, &message);
    again
}
