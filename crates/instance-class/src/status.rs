use orlop_api::deckhouse::NodeGroup;
use orlop_reconcile::{Context, Error, ErrorKind, State, Status, list_all};
use serde_json::Value;

use crate::kinds;
use crate::provider::Provider;
use crate::usage::{CLASS_NOT_FOUND, ClassName, Consumer, Uses};

/// How each of this controller's objects fares.
pub async fn status(context: &Context) -> Result<Vec<Status>, Error> {
    let (mut all, mut unread) = (Vec::new(), Vec::new());
    for served in kinds::discover(&context.client, &Provider::default()).await?.values() {
        match Status::of_all(&context.client, &served.resource(), usage).await {
            // The controller skips such a kind too.
            Err(error) if error.kind() == ErrorKind::Forbidden => unread.push(served.kind.clone()),
            classes => all.extend(classes?),
        }
    }
    let exists = |class: &ClassName| {
        unread.contains(&class.kind)
            || all
                .iter()
                .any(|Status { object, .. }| object.kind == class.kind && object.name == class.name)
    };
    let groups = stalled_groups(context, exists).await?;
    Ok([all, groups].concat())
}

/// NodeGroups are Deckhouse's to report on, so only those are listed that lack their class.
async fn stalled_groups(
    context: &Context,
    exists: impl Fn(&ClassName) -> bool,
) -> Result<Vec<Status>, Error> {
    let groups = match list_all::<NodeGroup>(&context.client).await {
        Err(error) if error.kind() == ErrorKind::MissingCrd => Vec::new(),
        groups => groups?,
    };
    let stall = |Consumer { object, uses }| match uses {
        Uses::Class(class) if !exists(&class) => {
            Some(Status::new(object, State::Stalled, CLASS_NOT_FOUND, class.not_found()))
        }
        Uses::Invalid(why) | Uses::Unknown(why) => {
            Some(Status::new(object, State::Stalled, why.reason, why.note))
        }
        _ => None,
    };
    Ok(groups.into_iter().map(Consumer::from).filter_map(stall).collect())
}

fn usage(status: &mut Status, stored: &Value) {
    match stored["nodeGroupConsumers"].as_array() {
        Some(groups) if groups.is_empty() => status.set(State::Ready, "Unused", ""),
        Some(groups) => status.set(
            State::Ready,
            "InUse",
            groups.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(", "),
        ),
        None => status.set(
            State::Unknown,
            "NotReported",
            "Its kind is not the active one, or no controller runs.",
        ),
    }
}
