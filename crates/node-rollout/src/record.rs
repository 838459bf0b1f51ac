//! One replacement, as it is stored in its PendingNode.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use orlop_api::update::{Goal, PendingNode};
use orlop_drain::Drain;
use orlop_reconcile::{MANAGED_BY, MANAGER};
use serde::{Deserialize, Serialize};

use crate::group::{Member, Target};

const FINALIZER: &str = "orlop.dev/node-rollout";
const PHASE: &str = "orlop.dev/phase";
pub(crate) const RECORD: &str = "orlop.dev/rollout-record";

/// Which cloud write it is.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Call {
    SetImage(String),
    Grow,
    /// With the instance's ID.
    Terminate(String),
    /// With the size before.
    Shrink(i32),
    /// With the new maximum.
    LowerMax(i32),
}

pub(crate) type Sent = orlop_drain::Sent<Call>;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) enum Phase {
    Surging,
    Joining,
    Draining,
    Terminating,
    Undoing,
    Failed,
}

/// Why a replacement is undone, as a clause.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Ending {
    Cancelled(String),
    Failed(String),
}

/// All that a restart needs to carry on. Later releases must read it, so a new field needs a default.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Record {
    /// The ScalingGroup's name.
    pub(crate) group: String,
    /// That of the PendingNode that it was first stored in. One from a backup has another.
    pub(crate) uid: Option<String>,
    pub(crate) target: Target,
    /// What the old instance has booted.
    pub(crate) earlier_image: Option<String>,
    pub(crate) phase: Phase,
    pub(crate) ending: Option<Ending>,
    pub(crate) began: Timestamp,
    pub(crate) deadline: Timestamp,
    pub(crate) old: Machine,
    pub(crate) new: Option<Machine>,
    /// What the new instance is called, on a cloud that lets us choose.
    pub(crate) new_name: Option<String>,
    /// The group's size before the surge.
    pub(crate) size: i32,
    /// The IDs of the instances that cannot be the new one.
    pub(crate) members: BTreeSet<String>,
    pub(crate) max: Option<Maximum>,
    /// The latest cloud write.
    pub(crate) sent: Option<Sent>,
    pub(crate) drain: Option<Drain>,
    /// Since when the new node has not been Ready during the drain.
    pub(crate) unready_since: Option<Timestamp>,
    /// The instance that had to go has gone, and the surge with it.
    pub(crate) is_removed: bool,
}

/// The group's maximum size. Replacements that overlap copy it from each other.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Maximum {
    /// Before any surge.
    pub(crate) before: i32,
    /// The most that a surge may have raised it to. Any higher, it is someone else's doing.
    pub(crate) raised: i32,
}

/// An instance of a replacement.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Machine {
    pub(crate) id: String,
    pub(crate) provider_id: String,
    /// Its Node's name and UID.
    pub(crate) node: Option<(String, String)>,
}

impl Machine {
    pub(crate) fn of(member: &Member) -> Self {
        let node =
            member.node.as_ref().map(|node| (node.name().into(), node.uid().unwrap_or_default()));
        Self {
            id: member.instance.id.clone(),
            provider_id: member.instance.provider_id.clone(),
            node,
        }
    }

    pub(crate) fn node_name(&self) -> Option<&str> {
        self.node.as_ref().map(|(name, _)| name.as_str())
    }

    /// Its name for people.
    pub(crate) fn name(&self) -> &str {
        self.node_name().unwrap_or(&self.id)
    }
}

impl Record {
    pub(crate) fn of(object: &PendingNode) -> Option<Self> {
        let record: Self = serde_json::from_str(object.annotations().get(RECORD)?).ok()?;
        Some(Self { uid: record.uid.or(object.uid()), ..record })
    }

    /// Gives back the time for which it has stood still.
    pub(crate) fn postpone(&mut self, by: SignedDuration) {
        for time in [&mut self.deadline].into_iter().chain(&mut self.unready_since) {
            *time = time.checked_add(by).unwrap_or(*time);
        }
        self.drain.iter_mut().for_each(|drain| drain.postpone(by));
    }

    pub(crate) fn is_open(&self) -> bool {
        self.phase != Phase::Failed
    }

    pub(crate) fn machines(&self) -> impl Iterator<Item = &Machine> {
        [&self.old].into_iter().chain(&self.new)
    }

    /// The instance that is to be drained and terminated.
    pub(crate) fn departing(&self) -> Option<&Machine> {
        match self.phase {
            Phase::Surging | Phase::Joining => None,
            Phase::Draining | Phase::Terminating => Some(&self.old),
            Phase::Undoing | Phase::Failed => self.new.as_ref(),
        }
    }

    /// The instance that the PendingNode's own fields describe.
    pub(crate) fn awaited(&self) -> (Goal, Option<&Machine>) {
        match self.phase {
            Phase::Surging | Phase::Joining => (Goal::Join, self.new.as_ref()),
            _ => (Goal::Leave, self.departing()),
        }
    }

    pub(crate) fn may_have_terminated(&self, id: &str) -> bool {
        (self.sent.as_ref())
            .is_some_and(|sent| sent.may_have_landed() && sent.call == Call::Terminate(id.into()))
    }

    /// `object` with this record, and all that follows from it but the status.
    pub(crate) fn stored_in(&self, mut object: PendingNode) -> PendingNode {
        let (goal, awaited) = self.awaited();
        object.spec.goal = Some(goal);
        object.spec.provider_id = awaited.map(|one| one.provider_id.clone()).unwrap_or_default();
        object.spec.node_name = awaited.and_then(Machine::node_name).unwrap_or_default().into();
        // The API server stores whole seconds.
        object.spec.deadline = Timestamp::from_second(self.deadline.as_second()).ok().map(Time);
        let labels = [(MANAGED_BY, MANAGER.into()), (PHASE, format!("{:?}", self.phase))];
        object.labels_mut().extend(labels.map(|(key, value)| (key.into(), value)));
        let text = serde_json::to_string(self).unwrap_or_default();
        object.annotations_mut().insert(RECORD.into(), text);
        object
    }
}

/// A PendingNode of ours, and what it records.
#[derive(Clone, Debug)]
pub(crate) struct Replacement {
    pub(crate) object: PendingNode,
    pub(crate) record: Record,
}

impl Replacement {
    pub(crate) fn new(name: &str, group_id: &str, record: Record) -> Self {
        let mut object = PendingNode::new(name, Default::default());
        object.spec.group_id = group_id.into();
        object.finalizers_mut().push(FINALIZER.into());
        Self { object, record }
    }

    pub(crate) fn name(&self) -> &str {
        self.object.metadata.name.as_deref().unwrap_or_default()
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.object.metadata.deletion_timestamp.is_some()
    }

    /// Whether we are done with it, and only another's finalizer keeps it.
    pub(crate) fn is_released(&self) -> bool {
        self.is_deleted() && !self.object.finalizers().iter().any(|name| name == FINALIZER)
    }

    /// Why it halts its group, if it does.
    pub(crate) fn failure(&self) -> Option<&str> {
        match &self.record.ending {
            Some(Ending::Failed(why)) if !self.is_deleted() => Some(why),
            _ => None,
        }
    }

    pub(crate) fn wanted(&self) -> PendingNode {
        self.record.stored_in(self.object.clone())
    }

    pub(crate) fn without_finalizer(&self) -> PendingNode {
        let mut object = self.wanted();
        object.metadata.finalizers.iter_mut().for_each(|all| all.retain(|name| name != FINALIZER));
        object
    }
}
