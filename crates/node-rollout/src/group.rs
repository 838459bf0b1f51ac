//! A group as a pass sees it: its settings, its instances, and how each stands to the target.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::{Resource, ResourceExt};
use orlop_api::update::{NodeRole, ScalingGroup};
use orlop_cloud::Conventions;
use orlop_cloud::members::{Boot, Instance, Roster, State};
use orlop_drain::{Directory, Node};
use serde::{Deserialize, Serialize};

use crate::policy::Policy;

pub(crate) const REPLACE: &str = "orlop.dev/replace";

/// What a group's instances should have booted.
#[derive(Clone, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Target {
    /// By its identity.
    Image(String),
    Revision(String),
}

impl Target {
    /// `None` if that could not be read.
    fn is_booted_by(&self, boot: &Boot, conventions: &Conventions) -> Option<bool> {
        Some(match self {
            Self::Image(image) => conventions.image_identity(boot.image.as_ref()?) == *image,
            Self::Revision(revision) => boot.revision.as_ref()? == revision,
        })
    }
}

/// Why nothing may start in a group. The first that applies is reported.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Refusal {
    CloudUnavailable,
    InvalidSpec,
    NodeVersionUnavailable,
    ImageNotPinned,
    ImageNotFound,
    NotTagged,
    UnsupportedGroup,
    SharedTemplate,
    ControlPlaneRefused,
    CloudRefused,
    ForeignRollout,
}

impl Refusal {
    pub(crate) fn reason(self) -> &'static str {
        match self {
            Self::CloudUnavailable => "CloudUnavailable",
            Self::InvalidSpec => "InvalidSpec",
            Self::NodeVersionUnavailable => "NodeVersionUnavailable",
            Self::ImageNotPinned => "ImageNotPinned",
            Self::ImageNotFound => "ImageNotFound",
            Self::NotTagged => "NotTagged",
            Self::UnsupportedGroup => "UnsupportedGroup",
            Self::SharedTemplate => "SharedTemplate",
            Self::ControlPlaneRefused => "ControlPlaneRefused",
            Self::CloudRefused => "CloudRefused",
            Self::ForeignRollout => "ForeignRollout",
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Group {
    /// Its ScalingGroup's name.
    pub(crate) name: String,
    /// Its ID in the cloud, as the object spells it.
    pub(crate) id: String,
    /// `None` if it does not decode, or the group has left.
    pub(crate) object: Option<ScalingGroup>,
    /// It has opted out or was deleted, and is here for its open replacements.
    pub(crate) has_left: bool,
    /// It is not read, and nothing about it is written.
    pub(crate) is_paused: bool,
    pub(crate) policy: Policy,
    /// Each with its cause and its fix, as sentences.
    pub(crate) refusals: BTreeMap<Refusal, String>,
    pub(crate) roster: Option<Arc<Roster>>,
    /// The cloud says that it does not exist.
    pub(crate) is_absent: bool,
    pub(crate) target: Option<Target>,
    /// The target as its NodeVersion spells it, if it is an image.
    pub(crate) image: Option<String>,
    pub(crate) launches_target: bool,
    /// All that the cloud lists in it, by ID.
    pub(crate) instances: BTreeMap<String, Member>,
    /// Read only for a replacement that is near its deadline.
    pub(crate) launch_failure: Option<String>,
}

/// An instance, with its Node.
#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub(crate) instance: Instance,
    /// It may be a namesake: a Node with the instance's name or address, and not its provider ID.
    pub(crate) node: Option<Arc<Node>>,
    /// `None` if that could not be read.
    pub(crate) is_on_target: Option<bool>,
    /// Why it may not be chosen, as a clause.
    pub(crate) hold: Option<String>,
    /// Whether a budget would refuse to let one of its pods go.
    pub(crate) is_protected: bool,
}

impl Member {
    /// Whether its Node asks to be replaced.
    pub(crate) fn is_asked_for(&self) -> bool {
        let value = self.node.as_ref().and_then(|node| node.annotations().get(REPLACE));
        value.is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
    }

    pub(crate) fn is_outdated(&self) -> bool {
        self.is_on_target.is_some_and(|is_on_target| !is_on_target || self.is_asked_for())
    }

    pub(crate) fn is_up_to_date(&self) -> bool {
        self.is_on_target.is_some() && !self.is_outdated()
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.node.as_ref().is_some_and(|node| node.is_ready())
    }

    /// Its name for people.
    pub(crate) fn name(&self) -> &str {
        self.node.as_ref().map_or(&self.instance.id, |node| node.name())
    }
}

impl Group {
    pub(crate) fn refuse(&mut self, refusal: Refusal, message: impl Into<String>) {
        self.refusals.entry(refusal).or_insert(message.into());
    }

    /// Whether we cannot tell what is wanted, or what is there. Then no Node's marks change.
    pub(crate) fn is_in_doubt(&self) -> bool {
        self.is_paused || self.refusals.keys().any(|refusal| *refusal <= Refusal::ImageNotPinned)
    }

    /// Whether its open replacements stay as they are. An image that cannot be set does not stop them.
    pub(crate) fn is_frozen(&self) -> bool {
        use Refusal::{CloudRefused, ImageNotFound, SharedTemplate};
        let stops = |refusal| !matches!(refusal, &(ImageNotFound | SharedTemplate | CloudRefused));
        self.is_paused || self.refusals.keys().any(stops)
    }

    /// Whether anything new may be done in it.
    pub(crate) fn is_accepted(&self) -> bool {
        !self.has_left && !self.is_paused && self.refusals.is_empty()
    }

    pub(crate) fn is_control_plane(&self) -> bool {
        self.object.as_ref().is_some_and(|object| object.spec.role == Some(NodeRole::ControlPlane))
    }

    /// The instances that are not on their way out.
    pub(crate) fn members(&self) -> impl Iterator<Item = &Member> {
        self.instances.values().filter(|member| member.instance.state != State::Leaving)
    }

    pub(crate) fn member(&self, id: &str) -> Option<&Member> {
        self.instances.get(id).filter(|member| member.instance.state != State::Leaving)
    }

    /// The outdated members that its mode lets us replace, held ones too.
    pub(crate) fn due(&self) -> impl Iterator<Item = &Member> {
        let is_approved = |member: &Member| !self.policy.is_manual || member.is_asked_for();
        self.members().filter(move |member| member.is_outdated() && is_approved(member))
    }

    /// Those that may be chosen, in the order in which they would be.
    pub(crate) fn choices(&self) -> Vec<&Member> {
        let mut choices = Vec::from_iter(self.due().filter(|member| member.hold.is_none()));
        choices.sort_by_key(|&member| {
            let created = member.node.as_ref().map(|node| &node.meta().creation_timestamp);
            (member.is_ready(), member.is_protected, created)
        });
        choices
    }

    /// Matches the instances to `nodes`, and compares them with the target.
    pub(crate) fn take_census(&mut self, nodes: &Directory<'_>, conventions: &Conventions) {
        let Some(roster) = &self.roster else { return };
        let is_on_target = |boot| self.target.as_ref()?.is_booted_by(boot, conventions);
        let member = |instance: &'_ Instance| {
            let own = nodes.by_provider_id(&instance.provider_id);
            let namesake = own.is_none().then(|| nodes.namesake(instance)).flatten();
            let hold = match namesake {
                Some(_) => Some(format!("lacks the provider ID {}", instance.provider_id)),
                None => own.and_then(|node| node.hold()),
            };
            let node = own.or(namesake).cloned();
            Member {
                instance: instance.clone(),
                node,
                is_on_target: None,
                hold,
                is_protected: false,
            }
        };
        let entry = |instance: &'_ Instance, is_on_target| {
            (instance.id.clone(), Member { is_on_target, ..member(instance) })
        };
        self.instances =
            roster.instances.iter().map(|one| entry(one, is_on_target(&one.boot))).collect();
        self.launches_target = is_on_target(&roster.launches) == Some(true);
    }
}
