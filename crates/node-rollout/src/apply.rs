//! The writes of a pass that are not to objects.

use std::sync::Arc;

use orlop_api::update::ScalingGroup;
use orlop_cloud::members::{Members, Roster, Write};
use orlop_drain::{Effect, Eviction};
use orlop_reconcile::{Action, Change, Error, ObjectId, Writer, async_trait};

use crate::group::Group;
use crate::record::Sent;

/// A step, as the planner gives it.
#[derive(Clone, Debug)]
pub(crate) struct Step {
    /// The ScalingGroup.
    pub(crate) group: ObjectId,
    pub(crate) act: Act,
}

#[derive(Clone, Debug)]
pub(crate) enum Act {
    Cloud(Box<CloudWrite>),
    Evict(Eviction),
}

#[derive(Clone, Debug)]
pub(crate) struct CloudWrite {
    pub(crate) roster: Arc<Roster>,
    pub(crate) write: Write,
    pub(crate) sent: Sent,
    /// The PendingNode that records it. Setting an image has none.
    pub(crate) replacement: Option<String>,
    pub(crate) reason: String,
    pub(crate) details: Vec<String>,
}

impl Step {
    pub(crate) fn new(group: &Group, act: Act) -> Self {
        let unstored = || ObjectId::of(&ScalingGroup::new(&group.name, Default::default()));
        Self { group: group.object.as_ref().map_or_else(unstored, ObjectId::of), act }
    }

    pub(crate) fn change(&self) -> Option<Change> {
        let CloudWrite { roster, write, reason, details, .. } = match &self.act {
            Act::Cloud(write) => &**write,
            Act::Evict(eviction) => return orlop_reconcile::Step::change(eviction),
        };
        let (size, max) = (roster.size, roster.bounds.as_ref().map(|bounds| *bounds.end()));
        let mut said = match write {
            Write::SetImage(image) => {
                vec![format!(
                    "image: {} -> {image}",
                    roster.launches.image.as_deref().unwrap_or("none")
                )]
            }
            Write::Grow { .. } => {
                let raised = max
                    .filter(|max| *max <= size)
                    .map(|max| format!("maximum: {max} -> {}", size + 1));
                [format!("size: {size} -> {}", size + 1)].into_iter().chain(raised).collect()
            }
            Write::LowerMax(to) => vec![format!("maximum: {} -> {to}", max.unwrap_or_default())],
            _ => vec![format!("size: {size} -> {}", size - 1)],
        };
        said.extend(details.iter().cloned());
        let (action, object) = match write {
            Write::Terminate(id) => (Action::Delete, ObjectId::external("Instance", id)),
            _ => (Action::Update, ObjectId::external("CloudGroup", &self.group.name)),
        };
        Some(Change::new(action, object, reason, said))
    }
}

/// A step with the cloud that it is for.
pub(crate) struct Bound<'a> {
    pub(crate) cloud: &'a dyn Members,
    pub(crate) step: Step,
}

#[async_trait]
impl orlop_reconcile::Step for Bound<'_> {
    type Effect = Effect;

    fn change(&self) -> Option<Change> {
        self.step.change()
    }

    fn subject(&self) -> Option<ObjectId> {
        Some(self.step.group.clone())
    }

    async fn apply(&self, writer: &Writer<'_>) -> Result<Effect, Error> {
        let CloudWrite { roster, write, sent, .. } = match &self.step.act {
            Act::Cloud(write) => &**write,
            Act::Evict(eviction) => return eviction.apply(writer).await.map(Effect::Removal),
        };
        Effect::of(self.cloud.write(roster, write, &sent.request).await, &self.step.group)
    }

    fn took_effect(effect: &Effect) -> bool {
        effect.is_change()
    }
}
