//! The writes of a pass that are not to objects.

use std::sync::Arc;

use orlop_cloud::members::{Roster, Write};
use orlop_cloud::provision::{Order, Provisioner};
use orlop_drain::{Effect, Eviction, Sent};
use orlop_reconcile::{Change, Error, ObjectId, Writer, async_trait};

/// A cloud may quote the value that it refuses.
const BOOTSTRAP_WORDS: [&str; 6] =
    ["userdata", "user-data", "user data", "customdata", "custom data", "metadata"];

/// A step, as the planner gives it.
#[derive(Debug)]
pub(crate) struct Step {
    pub(crate) node_group: ObjectId,
    pub(crate) act: Act,
}

#[derive(Debug)]
pub(crate) enum Act {
    Cloud(Box<CloudWrite>),
    Evict(Eviction),
    /// What a plan shows of later passes.
    Later(Box<Change>),
}

#[derive(Debug)]
pub(crate) struct CloudWrite {
    /// Names the resource, in the memory of attempts.
    pub(crate) key: String,
    pub(crate) call: Call,
    pub(crate) sent: Sent<String>,
    pub(crate) change: Change,
    /// The Event's reason and note, once the cloud has taken it.
    pub(crate) news: Option<(&'static str, String)>,
}

#[derive(Debug)]
pub(crate) enum Call {
    Provision(Order),
    /// With the instance's ID.
    Terminate(Arc<Roster>, String),
}

/// A step with the cloud that it is for.
pub(crate) struct Bound<'a> {
    pub(crate) cloud: &'a dyn Provisioner,
    pub(crate) step: Step,
}

#[async_trait]
impl orlop_reconcile::Step for Bound<'_> {
    type Effect = Effect;

    fn change(&self) -> Option<Change> {
        match &self.step.act {
            Act::Cloud(write) => Some(write.change.clone()),
            Act::Evict(eviction) => eviction.change(),
            Act::Later(change) => Some((**change).clone()),
        }
    }

    fn is_runnable(&self) -> bool {
        !matches!(self.step.act, Act::Later(_))
    }

    fn subject(&self) -> Option<ObjectId> {
        Some(self.step.node_group.clone())
    }

    async fn apply(&self, writer: &Writer<'_>) -> Result<Effect, Error> {
        let CloudWrite { call, sent, .. } = match &self.step.act {
            Act::Cloud(write) => &**write,
            Act::Evict(eviction) => return eviction.apply(writer).await.map(Effect::Removal),
            Act::Later(change) => {
                return Err(Error::stale(format!("{} is for a later pass", change.object)));
            }
        };
        let written = match call {
            Call::Provision(order) => self.cloud.provision(order, &sent.request).await,
            Call::Terminate(roster, id) => {
                self.cloud.write(roster, &Write::Terminate(id.clone()), &sent.request).await
            }
        };
        Effect::of(
            written.map_err(|error| error.without_detail_on(&BOOTSTRAP_WORDS)),
            &self.step.node_group,
        )
    }

    fn took_effect(effect: &Effect) -> bool {
        effect.is_change()
    }
}
