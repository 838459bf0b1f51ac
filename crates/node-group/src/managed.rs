//! A NodeGroup as a pass sees it, with all that is its own in the cloud and in the cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use kube::{Resource, ResourceExt};
use orlop_api::update::ScalingGroup;
use orlop_cloud::members::{Instance, Roster, State};
use orlop_cloud::provision::{Blueprint, Owner, Provisioned, Template};
use orlop_drain::{Drain, Node, Sent};
use orlop_reconcile::{ObjectId, StoredObject, Verdict};

use crate::object::{Record, Stored};
use crate::spec::{Draining, Spec};

pub(crate) const REMOVING: &str = "orlop.dev/removing";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Intent {
    Keep,
    Delete,
    /// We let go of it, and leave its groups running.
    Release,
}

#[derive(Debug)]
pub(crate) struct Managed {
    pub(crate) stored: Stored,
    pub(crate) intent: Intent,
    pub(crate) owner: Owner,
    /// The token is drawn in this pass, and nothing may be made with it until it is stored.
    pub(crate) is_new: bool,
    pub(crate) record: Record,
    pub(crate) spec: Option<Spec>,
    pub(crate) draining: Draining,
    /// Why nothing is done for it.
    pub(crate) refusal: Option<Verdict>,
    /// All that is ours in the cloud was read.
    pub(crate) is_surveyed: bool,
    /// By the zone's name.
    pub(crate) zones: BTreeMap<String, Zone>,
    /// The hashes that the blueprints' revision is made of.
    pub(crate) inputs: BTreeMap<String, String>,
    pub(crate) memory: Memory,
}

/// What passes tell later ones about a NodeGroup. A restart loses it, and at worst waits a little more.
#[derive(Clone, Debug, Default)]
pub(crate) struct Memory {
    /// By the resource that it is for, each write that is still wanted, with how it was refused.
    pub(crate) writes: BTreeMap<String, (Sent<String>, Option<Verdict>)>,
    /// By the Node's name.
    pub(crate) drains: BTreeMap<String, Drain>,
}

#[derive(Debug, Default)]
pub(crate) struct Zone {
    /// The name and the ID that its group has or would have.
    pub(crate) name: String,
    pub(crate) id: String,
    /// Another's group has that name.
    pub(crate) is_taken: bool,
    /// `None` if the zone is retired, or its NodeGroup refused.
    pub(crate) blueprint: Option<Arc<Blueprint>>,
    pub(crate) group: Option<(Provisioned, Arc<Roster>)>,
    pub(crate) templates: Vec<Template>,
    /// All that the cloud lists in the group.
    pub(crate) instances: Vec<Member>,
    pub(crate) scaling_group: Option<ScalingGroup>,
    pub(crate) has_open_replacement: bool,
    pub(crate) launch_failure: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Member {
    pub(crate) instance: Instance,
    pub(crate) node: Option<Arc<Node>>,
}

impl Managed {
    pub(crate) fn name(&self) -> &str {
        &self.owner.node_group
    }

    pub(crate) fn id(&self) -> ObjectId {
        self.stored.object_id()
    }

    pub(crate) fn is_accepted(&self) -> bool {
        self.refusal.is_none() && self.intent != Intent::Release
    }

    /// Whether the cloud may be about to end this instance on our word.
    pub(crate) fn is_ending(&self, member: &Member, now: Timestamp) -> bool {
        self.memory
            .writes
            .get(&member.instance.provider_id)
            .is_some_and(|(sent, _)| sent.is_in_flight(now))
    }

    /// How many members the zone has too many.
    pub(crate) fn surplus(&self, zone: &Zone) -> usize {
        let Some((_, roster)) = &zone.group else { return 0 };
        let members = zone.members().count();
        match self.spec.as_ref().filter(|_| zone.blueprint.is_some()) {
            // A cloud may lower the size only when the instance has gone, or list that a little longer.
            Some(spec) => members
                .min(roster.size.unsigned_abs() as usize)
                .saturating_sub(spec.max.unsigned_abs() as usize),
            None => members,
        }
    }

    /// The zone's members, in the order in which they would be removed.
    pub(crate) fn by_precedence<'a>(&self, zone: &'a Zone, now: Timestamp) -> Vec<&'a Member> {
        let mut members = Vec::from_iter(zone.members());
        members.sort_by_key(|&member| {
            let created = member.node.as_ref().map(|node| &node.meta().creation_timestamp);
            (
                !self.is_ending(member, now),
                !member.is_marked(),
                member.node.is_some(),
                !zone.is_outdated(member),
                created,
                &member.instance.id,
            )
        });
        members
    }
}

impl Zone {
    /// The instances that are not on their way out.
    pub(crate) fn members(&self) -> impl Iterator<Item = &Member> {
        self.instances.iter().filter(|member| member.instance.state != State::Leaving)
    }

    pub(crate) fn ready(&self) -> usize {
        self.members()
            .filter(|member| member.node.as_ref().is_some_and(|node| node.is_ready()))
            .count()
    }

    pub(crate) fn revision(&self) -> Option<&String> {
        let launched = || self.group.as_ref()?.1.launches.revision.as_ref();
        self.blueprint.as_ref().map(|blueprint| &blueprint.revision).or_else(launched)
    }

    pub(crate) fn is_outdated(&self, member: &Member) -> bool {
        member
            .instance
            .boot
            .revision
            .as_ref()
            .zip(self.revision())
            .is_some_and(|(own, wanted)| own != wanted)
    }
}

impl Member {
    /// Whether we have begun to remove it.
    pub(crate) fn is_marked(&self) -> bool {
        self.node.as_ref().is_some_and(|node| node.annotations().contains_key(REMOVING))
    }
}
