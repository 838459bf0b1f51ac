use std::ops::RangeInclusive;

use async_trait::async_trait;

use crate::{Error, Tag, Tags};

/// Reads a cloud's groups of identical machines. Nothing here writes to the cloud.
///
/// Objects are deleted on the strength of these answers, so an implementation must never pass off
/// a failed or partial read as an absence. Each request needs a timeout.
#[async_trait]
pub trait NodeGroups: Send + Sync {
    /// How this cloud spells and compares things.
    fn conventions(&self) -> Conventions;

    /// Where it looks, in words for a plan.
    async fn scope(&self) -> Option<String> {
        None
    }

    /// Every group that carries `owner`, from all pages, with a [`Gap`] wherever one may be hiding.
    async fn list(&self, owner: &Tag) -> Result<Listing, Error>;

    /// One group, whatever its tags. `None` only if the cloud says that this very group is absent.
    ///
    /// `id` comes from users, and may be any text.
    async fn get(&self, id: &str) -> Result<Option<Group>, Error>;

    /// Follows the reference of an [`Image::Deferred`] that this provider made.
    async fn resolve_image(&self, reference: &str) -> Result<String, Error> {
        Err(Error::new(crate::ErrorKind::Invalid, format!("cannot resolve the image {reference}")))
    }
}

/// What differs between clouds, as data, so that no controller needs to know a cloud's name.
#[derive(Clone, Debug, Default, Eq, PartialEq)]
#[non_exhaustive]
pub struct Conventions {
    /// The cluster-autoscaler's `--cloud-provider`.
    pub autoscaler_provider: &'static str,
    /// One group's ID may come back in differing letter case.
    pub ids_ignore_case: bool,
    /// Node-group names are lower-cased.
    pub lowercase_node_groups: bool,
    /// A group with nothing to give it a role is not mirrored.
    pub role_required: bool,
    /// An image may be spelt with or without this prefix.
    pub image_prefix: &'static str,
}

impl Conventions {
    /// The plainest conventions.
    pub fn new(autoscaler_provider: &'static str) -> Self {
        Self { autoscaler_provider, ..Self::default() }
    }

    /// The form of `id` that is equal exactly for the same group.
    pub fn identity(&self, id: &str) -> String {
        if self.ids_ignore_case { id.to_lowercase() } else { id.into() }
    }

    /// Whether two spellings name one image.
    pub fn same_image(&self, a: &str, b: &str) -> bool {
        self.image_identity(a) == self.image_identity(b)
    }

    /// The form of `image` that is equal exactly for the same image.
    pub fn image_identity(&self, image: &str) -> String {
        image.strip_prefix(self.image_prefix).unwrap_or(image).to_lowercase()
    }
}

/// A group of identical machines.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Group {
    /// What [`NodeGroups::get`] takes.
    pub id: String,
    /// Its short name, which need not be unique.
    pub name: String,
    /// How the cluster-autoscaler addresses it, if it can.
    pub autoscaler_name: Option<String>,
    /// What the cluster-autoscaler needs for it beyond that name, as sentences.
    pub autoscaler_caveat: Option<String>,
    /// The sizes that the cloud itself allows it, if it has any such setting.
    pub bounds: Option<RangeInclusive<i32>>,
    /// Its tags.
    pub tags: Tags,
    /// How many machines it is meant to have now.
    pub size: Option<i64>,
    /// The cloud is removing it.
    pub deleting: bool,
    /// What a new machine would boot.
    pub image: Image,
}

impl Group {
    /// An untagged group that the cluster-autoscaler addresses by `name`.
    pub fn new(id: impl Into<String>, name: impl Into<String>, image: Image) -> Self {
        let name = name.into();
        Self {
            id: id.into(),
            autoscaler_name: Some(name.clone()),
            name,
            autoscaler_caveat: None,
            bounds: None,
            tags: Tags::default(),
            size: None,
            deleting: false,
            image,
        }
    }
}

/// What a group's new machines boot.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Image {
    /// This image.
    Known(String),
    /// No single image, for this reason.
    Unavailable(String),
    /// It takes another call: see [`NodeGroups::resolve_image`].
    Deferred {
        /// The references to resolve. Groups that share one share the call.
        references: Vec<String>,
        /// Images that some of the machines boot instead.
        known: Vec<String>,
    },
}

/// The result of [`NodeGroups::list`].
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Listing {
    /// The groups found.
    pub groups: Vec<Group>,
    /// Where there may be more.
    pub gaps: Vec<Gap>,
}

/// A part of the cloud that a listing could not see into.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Gap {
    /// A group's ID, or its leading `/`-separated segments. Empty for everything.
    pub scope: String,
    /// Why.
    pub cause: Error,
}

impl Gap {
    /// A gap over `scope`.
    pub fn new(scope: impl Into<String>, cause: Error) -> Self {
        Self { scope: scope.into(), cause }
    }

    /// Whether the group with this ID may be hiding here.
    pub fn covers(&self, id: &str) -> bool {
        let rest = id.strip_prefix(&self.scope);
        self.scope.is_empty() || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}
