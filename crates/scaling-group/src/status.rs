//! `orlop status`.

use std::collections::BTreeMap;

use kube::api::ApiResource;
use kube::{Client, ResourceExt};
use orlop_api::update::{AutoscalingStrategy, NODES_UP_TO_DATE, ROLLOUT_STALLS, ScalingGroup};
use orlop_reconcile::{Context, Decoded, Error, ErrorKind, Progress, State, Status, list_all};
use serde_json::Value;

use crate::strategy::{self, Observed};

/// How each of this controller's objects fares.
pub async fn status(context: &Context) -> Result<Vec<Status>, Error> {
    let client = &context.client;
    let with_rollout = |status: &mut Status, stored: &Value| {
        let mut rollout = status.clone();
        rollout.follow(stored, NODES_UP_TO_DATE, ROLLOUT_STALLS);
        if status.state == State::Ready && rollout.state != State::Ready {
            *status = rollout;
        }
    };
    let mut all =
        Status::of_all(client, &ApiResource::erase::<ScalingGroup>(&()), with_rollout).await?;
    let troubles = troubles(client).await?;
    let refine = |status: &mut Status, stored: &Value| {
        match (troubles.get(&status.object.name), stored["enabled"].as_bool()) {
            // Many clusters run no autoscaler, and leave the start-up strategy as it is.
            (None | Some((_, "DeploymentNotFound", _)), None) => status.set(
                State::Unknown,
                "NotStarted",
                "Its Deployment is missing, or not taken over. See its Events.",
            ),
            (Some((state, reason, message)), _) => status.set(*state, *reason, message),
            (None, Some(on)) => {
                status.set(State::Ready, if on { "Enabled" } else { "Disabled" }, "")
            }
        }
    };
    all.extend(
        Status::of_all(client, &ApiResource::erase::<AutoscalingStrategy>(&()), refine).await?,
    );
    Ok(all)
}

type Trouble = (State, &'static str, String);

/// By name, the strategies that are not ready. They have no conditions, so each is planned anew.
async fn troubles(client: &Client) -> Result<BTreeMap<String, Trouble>, Error> {
    let mut seen = match tokio::try_join!(list_all(client), list_all(client)) {
        Ok((strategies, groups)) => Observed { strategies, groups, ..Observed::default() },
        Err(error) if error.kind() == ErrorKind::MissingCrd => Observed::default(),
        Err(error) => return Err(error),
    };
    let mut troubles = BTreeMap::new();
    for strategy in seen.strategies.clone() {
        troubles
            .extend(trouble(client, &strategy, &mut seen).await.map(|t| (strategy.name_any(), t)));
    }
    Ok(troubles)
}

async fn trouble(
    client: &Client,
    decoded: &Decoded<AutoscalingStrategy>,
    seen: &mut Observed,
) -> Option<Trouble> {
    let Ok(strategy) = &decoded.0 else {
        return decoded.warning().map(|warning| (State::Stalled, warning.reason, warning.note));
    };
    if strategy.metadata.deletion_timestamp.is_some() {
        return Some((
            State::Progressing,
            "Deleting",
            "It no longer drives its Deployment.".into(),
        ));
    }
    if let Err(error) = seen.read_deployment(client, strategy).await {
        return Some((State::Unknown, "DeploymentUnreadable", error.to_string()));
    }
    let plan = strategy::plan(strategy, seen);
    let pending = || {
        (
            State::Progressing,
            "Outdated",
            "Its Deployment is not as it asks. See `orlop plan`.".into(),
        )
    };
    let state =
        |progress| if progress == Progress::Stalled { State::Stalled } else { State::Paused };
    let blocked =
        plan.blocked.map(|verdict| (state(verdict.progress), verdict.reason, verdict.message));
    blocked.or_else(|| plan.configure.map(|_| pending()))
}
