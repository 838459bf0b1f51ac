use jiff::Timestamp;
use orlop_api::marin3r::EnvoyConfig;
use orlop_api::operator::{DiscoveryService, DiscoveryServiceCertificate, EnvoyDeployment};
use orlop_reconcile::{Context, Error, State, Status};
use serde_json::Value;

use crate::unserved::NO_SERVER;
use crate::{pods, pruned};

/// How each of this controller's objects fares.
pub async fn status(context: &Context) -> Result<Vec<Status>, Error> {
    let mut all = Status::of_watched::<DiscoveryService>(context, workload).await?;
    all.extend(Status::of_watched::<EnvoyConfig>(context, config).await?);
    all.extend(Status::of_watched::<EnvoyDeployment>(context, workload).await?);
    all.extend(Status::of_watched::<DiscoveryServiceCertificate>(context, certificate).await?);
    Ok(all)
}

/// marin3r's CRDs prune the conditions of these kinds.
fn workload(status: &mut Status, stored: &Value) {
    if status.state != State::Unknown {
        return;
    }
    let copy = &stored["deploymentStatus"];
    if let Some((state, reason, message)) = pruned::verdict_in(stored) {
        status.set(state, reason, message);
    } else if copy.is_object() {
        let [all, available] =
            ["replicas", "availableReplicas"].map(|field| copy[field].as_i64().unwrap_or_default());
        let (state, reason) = if available > 0 && available == all {
            (State::Ready, "Available")
        } else {
            (State::Progressing, pods::ROLLING_OUT)
        };
        status.set(state, reason, format!("{available} of {all} pods are available."));
    }
}

fn config(status: &mut Status, stored: &Value) {
    let mut conditions = stored["conditions"].as_array().into_iter().flatten();
    if let Some(ready) = conditions.find(|c| c["type"] == "Ready" && c["reason"] == NO_SERVER) {
        status.set(State::Stalled, NO_SERVER, ready["message"].as_str().unwrap_or_default());
    } else if stored["cacheState"] == "Rollback" {
        status.state = State::RolledBack;
    }
}

/// It is renewed with a fifth of its life left, so with a sixth that is overdue.
fn certificate(status: &mut Status, stored: &Value) {
    let time = |field: &str| stored[field].as_str()?.parse::<Timestamp>().ok();
    let Some((from, until)) = time("notBefore").zip(time("notAfter")) else { return };
    let left = until.duration_since(Timestamp::now());
    if left < until.duration_since(from) / 6 {
        let (reason, verb) =
            if left.is_negative() { ("Expired", "expired") } else { ("NotRenewed", "expires") };
        let why = if status.state == State::Ready { "" } else { &status.message };
        status.set(
            State::Expiring,
            reason,
            format!("It {verb} at {until}. {why}").trim_end().to_owned(),
        );
    }
}
