//! `orlop status`.

use kube::Api;
use kube::api::DynamicObject;
use orlop_api::update::ROLLOUT_STALLS;
use orlop_reconcile::{
    Context, Error, ErrorKind, ObjectId, PAUSED, State, Status, is_paused, list,
};

use crate::object::{condition, is_handed_over, node_groups};
use crate::report::{NOT_RUNNING, UPDATING};

/// How each managed NodeGroup fares.
pub async fn status(context: &Context) -> Result<Vec<Status>, Error> {
    let objects =
        match list(&Api::<DynamicObject>::all_with(context.client.clone(), &node_groups())).await {
            Err(error) if error.kind() == ErrorKind::MissingCrd => Vec::new(),
            objects => objects?,
        };
    Ok(objects.iter().filter(|object| is_handed_over(&object.metadata)).map(judge).collect())
}

fn judge(object: &DynamicObject) -> Status {
    let (paused, holds) = (format!("It has the annotation {PAUSED}."), |type_| {
        condition(object, type_).filter(|one| one.0 == "True")
    });
    let (state, reason, message) = match (condition(object, "Ready"), holds(UPDATING)) {
        _ if is_paused(&object.metadata) => (State::Paused, "Paused", &*paused),
        (None, _) => (State::Unknown, "NotReported", "No controller has reported on it."),
        (Some(("True", reason, message)), None) => (State::Ready, reason, message),
        (Some(("True", ..)), Some((_, reason, message))) => {
            let is_stalled = reason == NOT_RUNNING || ROLLOUT_STALLS.contains(&reason);
            (if is_stalled { State::Stalled } else { State::Progressing }, reason, message)
        }
        (Some((_, reason, message)), _) => {
            (holds("Stalled").map_or(State::Progressing, |_| State::Stalled), reason, message)
        }
    };
    let kind = node_groups();
    Status::new(
        ObjectId::new(&kind.api_version, &kind.kind, &object.metadata),
        state,
        reason,
        message,
    )
}
