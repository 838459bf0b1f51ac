//! The instances of a group, and the calls that add and end them.

use std::ops::RangeInclusive;

use async_trait::async_trait;

use crate::{Error, NodeGroups, Tags};

/// The tag of a group whose template and bounds belong to a NodeGroup.
pub const OWNER_TAG: &str = "orlop-owner";
/// The tag that names the revision of such a group's template.
pub const REVISION_TAG: &str = "orlop-revision";

/// Lists a group's instances, and changes the group.
///
/// Instances are ended on the strength of these answers, so an implementation must never pass off
/// a failed or partial read as an absence, and must never repeat a write by itself.
#[async_trait]
pub trait Members: NodeGroups {
    /// One group with all its instances. `None` only if the cloud says that this very group is absent.
    async fn roster(&self, id: &str) -> Result<Option<Roster>, Error>;

    /// How to spell an image, unless `image` is one that an instance would report just so.
    fn how_to_pin(&self, image: &str) -> Option<&'static str>;

    /// Checks `image` where that takes only reads, and lists the other groups that
    /// [`Write::SetImage`] would change too.
    async fn check_image(&self, _group: &Roster, _image: &str) -> Result<Vec<String>, Error> {
        Ok(Vec::new())
    }

    /// Makes one change to a group that was read as `group`. Only later reads show what came of it.
    ///
    /// `request` is a UUID, which a repeat after an unknown outcome keeps. The outcome is unknown
    /// exactly if the error is [`Unavailable`](crate::ErrorKind::Unavailable).
    async fn write(&self, group: &Roster, write: &Write, request: &str) -> Result<(), Error>;

    /// Why the group's latest launch failed, if it did, in the cloud's words.
    async fn launch_failure(&self, group: &Roster) -> Result<Option<String>, Error> {
        Ok(group.instances.iter().find_map(|instance| instance.failure.clone()))
    }
}

/// A group with its instances.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Roster {
    /// The group's ID.
    pub id: String,
    /// Its tags.
    pub tags: Tags,
    /// How many instances it is meant to have now.
    pub size: i32,
    /// The sizes that the cloud itself allows it, if it has any such setting.
    pub bounds: Option<RangeInclusive<i32>>,
    /// What a new instance would boot.
    pub launches: Boot,
    /// All that it lists, those on their way out too.
    pub instances: Vec<Instance>,
    /// Why its instances cannot be replaced safely, and the fix, as sentences.
    pub unsupported: Option<String>,
    /// The cloud may end its instances to even out its zones.
    pub rebalances: bool,
    /// If the caller names new instances, what their names begin with.
    pub name_prefix: Option<String>,
    /// What makes a write conditional, on a cloud that has such writes.
    pub etag: Option<String>,
}

impl Roster {
    /// The instances that are not on their way out.
    pub fn members(&self) -> impl Iterator<Item = &Instance> {
        self.instances.iter().filter(|instance| instance.state != State::Leaving)
    }

    /// The instance with this ID, a member or not.
    pub fn instance(&self, id: &str) -> Option<&Instance> {
        self.instances.iter().find(|instance| instance.id == id)
    }

    /// Whether its template and bounds belong to a NodeGroup.
    pub fn is_owned(&self) -> bool {
        self.tags.get(OWNER_TAG).is_some()
    }
}

/// What an instance boots. A part that could not be read is `None`.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Boot {
    /// The image.
    pub image: Option<String>,
    /// The value of [`REVISION_TAG`].
    pub revision: Option<String>,
    /// The name of the template, on a cloud where that must outlast its instances.
    pub template: Option<String>,
}

/// One machine of a group.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Instance {
    /// Its ID in the group.
    pub id: String,
    /// What its Node has as `spec.providerID`.
    pub provider_id: String,
    /// Empty if the cloud names none.
    pub zone: String,
    /// Its host names and addresses, as far as they are known.
    pub addresses: Vec<String>,
    /// Where it is in its life.
    pub state: State,
    /// What it has booted.
    pub boot: Boot,
    /// Why it could not be launched.
    pub failure: Option<String>,
}

/// Where an instance is in its life.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub enum State {
    /// It is being launched.
    Starting,
    /// It has been launched.
    #[default]
    Running,
    /// Someone has set it aside.
    Standby,
    /// The cloud is removing it from the group.
    Leaving,
}

/// One change to a group. Each that sets a size fails with
/// [`Conflict`](crate::ErrorKind::Conflict) rather than undo a change since the read.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Write {
    /// Has new instances boot this image. It may take several calls, with conflicts between them.
    SetImage(String),
    /// Raises the size by one, and the maximum with it unless the group is owned.
    Grow {
        /// The new instance's name, if the group has a [`name_prefix`](Roster::name_prefix).
        name: Option<String>,
    },
    /// Ends the instance with this ID, and lowers the size by one.
    Terminate(String),
    /// Lowers by one a size that exceeds the number of members.
    Shrink,
    /// Lowers the maximum to this, which is not below the size.
    LowerMax(i32),
}
