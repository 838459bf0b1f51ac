//! The calls that create, change and delete groups and their templates.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;

use crate::members::{Members, OWNER_TAG, Roster};
use crate::{Error, Tags};

/// The tag that names the zone of a group or a template.
pub const ZONE_TAG: &str = "orlop-zone";

/// Creates and removes groups. Its rules are those of [`Members`].
#[async_trait]
pub trait Provisioner: Members {
    /// Which cloud it is.
    fn cloud(&self) -> Cloud;

    /// The region, resource group or project that it works in. It is stored, so its form is fixed.
    fn place(&self) -> Result<String, Error>;

    /// The ID that a group of this name would have in a zone.
    async fn group_id(&self, name: &str, zone: &str) -> Result<String, Error>;

    /// The groups and templates that a NodeGroup of this cluster owns, from all pages.
    async fn inventory(&self, keys: &OwnerKeys, cluster_uid: &str) -> Result<Inventory, Error>;

    /// One group, whoever owns it. `None` only if the cloud says that this very group is absent.
    async fn provisioned(&self, id: &str, keys: &OwnerKeys) -> Result<Option<Provisioned>, Error>;

    /// The same for a template, on a cloud that has them.
    async fn template(&self, _name: &str, _keys: &OwnerKeys) -> Result<Option<Template>, Error> {
        Ok(None)
    }

    /// By subnet, its zone, on a cloud where a subnet has one. One that does not exist is left out.
    async fn subnet_zones(&self, _subnets: &[String]) -> Result<BTreeMap<String, String>, Error> {
        Ok(BTreeMap::new())
    }

    /// Fails with [`UnknownImage`](crate::ErrorKind::UnknownImage) if a read can show that.
    async fn find_image(&self, _image: &str) -> Result<(), Error> {
        Ok(())
    }

    /// Makes one change. `request` and the errors are as in [`Members::write`].
    async fn provision(&self, order: &Order, request: &str) -> Result<(), Error>;
}

/// A cloud whose instance classes we know.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Cloud {
    /// Amazon Web Services.
    Aws,
    /// Microsoft Azure.
    Azure,
    /// Google Cloud.
    Gcp,
}

/// The keys of the two ownership tags that users choose.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OwnerKeys {
    /// It holds the cluster's UID.
    pub cluster: String,
    /// It holds the NodeGroup's name.
    pub node_group: String,
}

impl OwnerKeys {
    /// These keys.
    pub fn new(cluster: &str, node_group: &str) -> Self {
        Self { cluster: cluster.into(), node_group: node_group.into() }
    }

    /// Who owns a resource with these tags.
    pub fn owner(&self, tags: &Tags) -> Option<Owner> {
        Some(Owner::new(
            tags.get(&self.cluster)?,
            tags.get(&self.node_group)?,
            tags.get(OWNER_TAG)?,
        ))
    }
}

/// A resource belongs to a NodeGroup only if all three are that NodeGroup's.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub struct Owner {
    /// The cluster's UID.
    pub cluster: String,
    /// The NodeGroup's name.
    pub node_group: String,
    /// The NodeGroup's token.
    pub token: String,
}

impl Owner {
    /// This owner.
    pub fn new(cluster: &str, node_group: &str, token: &str) -> Self {
        Self { cluster: cluster.into(), node_group: node_group.into(), token: token.into() }
    }
}

/// What NodeGroups own.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Inventory {
    /// The groups.
    pub groups: Vec<Provisioned>,
    /// The templates.
    pub templates: Vec<Template>,
    /// Part of the cloud could not be listed, so there may be more.
    pub has_gaps: bool,
}

/// A group, as far as its owner sets it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Provisioned {
    /// Its ID.
    pub id: String,
    /// How the cluster-autoscaler addresses it.
    pub autoscaler_name: String,
    /// Its owner, if it is a NodeGroup's.
    pub owner: Option<Owner>,
    /// Its zone.
    pub zone: String,
    /// Its subnet, if that is known.
    pub subnet: Option<String>,
    /// Its tags, on a cloud whose groups have any.
    pub tags: Option<Tags>,
    /// The [`reference`](Template::reference) of its template. On a cloud without templates, the
    /// [`template`](Blueprint::template) that it was last given.
    pub template: String,
    /// On a cloud without templates, its machines' type, image, disk and networking.
    pub machine: Option<Machine>,
    /// The cloud is removing it.
    pub is_deleting: bool,
}

/// A launch template or an instance template. It is never edited.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Template {
    /// Its name.
    pub name: String,
    /// How a group names it.
    pub reference: String,
    /// Its owner, if it is a NodeGroup's.
    pub owner: Option<Owner>,
    /// The zone of the group that it was made for.
    pub zone: String,
}

/// What cannot change on a running machine. A cloud ignores the fields that it does not have.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Machine {
    /// Its type or size.
    pub kind: String,
    /// Its image, as an instance class spells it.
    pub image: String,
    /// The size of its root disk.
    pub disk_gb: i32,
    /// The type of that disk.
    pub disk_type: String,
    /// The operations a second that the disk is to have.
    pub iops: Option<i32>,
    /// It is spot or preemptible.
    pub is_spare: bool,
    /// Its security groups or network tags.
    pub firewalls: Vec<String>,
    /// It has accelerated networking.
    pub is_accelerated: bool,
    /// It has an external address.
    pub is_public: bool,
    /// Its instance profile, managed identity or service account.
    pub identity: Option<String>,
}

/// All that one zone's group should be.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Blueprint {
    /// The group's name.
    pub name: String,
    /// The name of its template, which changes with all that goes into that.
    pub template: String,
    /// Its owner.
    pub owner: Owner,
    /// Its zone.
    pub zone: String,
    /// Its subnet.
    pub subnet: String,
    /// Its size when it is created, which is also its least.
    pub min: i32,
    /// Its greatest size, on a cloud that has such a setting.
    pub max: i32,
    /// Its machines.
    pub machine: Machine,
    /// What they were made from, as a hash.
    pub revision: String,
    /// What joins them to the cluster. It is a secret.
    pub user_data: Vec<u8>,
    /// The public key of their login.
    pub ssh_key: String,
    /// The metadata item `kube-env`.
    pub kube_env: String,
    /// The group's tags.
    pub group_tags: BTreeMap<String, String>,
    /// The tags of its template, and of the machines and disks that come from that.
    pub instance_tags: BTreeMap<String, String>,
}

impl fmt::Debug for Blueprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Blueprint").field("template", &self.template).finish_non_exhaustive()
    }
}

/// One change. Each that depends on a size fails with [`Conflict`](crate::ErrorKind::Conflict) if
/// that has changed since its group was read.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Order {
    /// Creates the blueprint's template.
    CreateTemplate(Arc<Blueprint>),
    /// Creates its group, from the template with this reference.
    CreateGroup(Arc<Blueprint>, String),
    /// Gives a group its blueprint's template and tags, and never a size.
    Update {
        /// The group's ID.
        id: String,
        /// What it should be.
        blueprint: Arc<Blueprint>,
        /// The template's reference.
        template: String,
        /// The keys of the tags to remove.
        removed: Vec<String>,
    },
    /// Sets a group's least and greatest size. The latter is not below its size.
    SetBounds(Arc<Roster>, i32, i32),
    /// Sets a group's size, but never below the number of its instances.
    Resize(Arc<Roster>, i32),
    /// Deletes a group that has the size 0 and no instance.
    DeleteGroup(Arc<Roster>),
    /// Deletes a template.
    DeleteTemplate(Template),
}

/// Reads a group again just before its size is set to `size`, as the cloud would choose what to end.
#[cfg(any(feature = "aws", feature = "azure", feature = "gcp"))]
pub(crate) async fn with_room(
    cloud: &dyn Members,
    read: &Roster,
    size: i32,
) -> Result<Roster, Error> {
    let now = cloud.roster(&read.id).await?.filter(|now| now.size == read.size);
    let fits =
        |now: &Roster| size >= now.size || now.instances.len() <= size.unsigned_abs() as usize;
    let is_same = |now: &Roster| now.tags.get(OWNER_TAG) == read.tags.get(OWNER_TAG);
    now.filter(|now| fits(now) && is_same(now)).ok_or_else(crate::requests::changed)
}

/// The same before it is deleted, which would take any instance with it.
#[cfg(any(feature = "aws", feature = "azure", feature = "gcp"))]
pub(crate) async fn check_empty(cloud: &dyn Members, read: &Roster) -> Result<(), Error> {
    let now = with_room(cloud, read, 0).await?;
    (now.size == 0 && now.instances.is_empty()).then_some(()).ok_or_else(crate::requests::changed)
}
