//! `orlop status`.

use kube::Resource;
use orlop_api::update::{NODES_UP_TO_DATE, PendingNode, ROLLOUT_STALLS, ScalingGroup};
use orlop_reconcile::{
    Context, Decoded, Error, ErrorKind, ObjectId, State, Status, is_paused, list_all,
};
use serde_json::json;

use crate::policy::has_opted_in;
use crate::record::{Ending, Machine, Phase, Record};

/// How each opted-in group and each replacement fares.
pub async fn status(context: &Context) -> Result<Vec<Status>, Error> {
    let groups = unless_missing(list_all::<ScalingGroup>(&context.client).await)?;
    let pending = unless_missing(list_all::<PendingNode>(&context.client).await)?;
    let groups = groups.iter().filter(|group| has_opted_in(group.meta()));
    Ok(groups
        .map(|one| judge(one, of_group))
        .chain(pending.iter().map(|one| judge(one, of_pending)))
        .collect())
}

fn unless_missing<K>(listed: Result<Vec<K>, Error>) -> Result<Vec<K>, Error> {
    listed.or_else(
        |error| if error.kind() == ErrorKind::MissingCrd { Ok(Vec::new()) } else { Err(error) },
    )
}

fn judge<K: Resource<DynamicType = ()>>(
    object: &Decoded<K>,
    refine: fn(&K, &mut Status),
) -> Status {
    let mut status = Status::new(
        ObjectId::of(object),
        State::Unknown,
        "NotReported",
        "No controller has reported on it.",
    );
    object.0.iter().for_each(|object| refine(object, &mut status));
    if let Some(warning) = object.warning() {
        status.set(State::Stalled, warning.reason, warning.note);
    } else if is_paused(object.meta()) {
        status.set(
            State::Paused,
            "Paused",
            format!("It has the annotation {}.", orlop_reconcile::PAUSED),
        );
    }
    status
}

fn of_group(group: &ScalingGroup, status: &mut Status) {
    status.follow(&json!(group.status), NODES_UP_TO_DATE, ROLLOUT_STALLS);
}

fn of_pending(object: &PendingNode, status: &mut Status) {
    let Some(record) = Record::of(object) else {
        return status.set(
            State::Stalled,
            "ForeignRollout",
            "It has no record of Orlop's, and is left alone.",
        );
    };
    let (old, new) = (record.old.name(), record.new.as_ref().map_or("a new node", Machine::name));
    let message = match &record.ending {
        None => format!("It replaces {old} with {new}."),
        Some(Ending::Cancelled(why)) => format!("The replacement of {old} is cancelled, as {why}."),
        Some(Ending::Failed(why)) => {
            format!("The replacement of {old} failed: {why}. To try again, delete this object.")
        }
    };
    let state = if record.phase == Phase::Failed { State::Stalled } else { State::Progressing };
    status.set(state, format!("{:?}", record.phase), message);
}
