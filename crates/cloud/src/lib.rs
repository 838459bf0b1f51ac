//! Cloud providers for Orlop's controllers. This crate knows nothing of Kubernetes.
//!
//! A provider implements [`NodeGroups`], [`members::Members`] and [`provision::Provisioner`], and
//! for AWS also [`network::Network`]. Ours are behind Cargo features, each with its vendor's SDK; with none turned
//! on, the crate holds only traits and types.
//!
//! ```
//! use orlop_cloud::{Error, NodeGroups, Tag};
//!
//! async fn names(cloud: &dyn NodeGroups) -> Result<Vec<String>, Error> {
//!     let listing = cloud.list(&Tag::new("cluster", "demo")).await?;
//!     Ok(listing.groups.into_iter().map(|group| group.name).collect())
//! }
//! ```

#[cfg(feature = "aws")]
pub mod aws;
#[cfg(feature = "azure")]
pub mod azure;
#[cfg(feature = "gcp")]
pub mod gcp;
pub mod members;
pub mod network;
pub mod provision;

#[cfg(any(feature = "azure", feature = "gcp"))]
mod access;
mod error;
#[cfg(any(feature = "aws", feature = "azure", feature = "gcp"))]
mod memo;
mod node_groups;
#[cfg(any(feature = "aws", feature = "azure", feature = "gcp"))]
mod requests;
mod tags;

pub use async_trait::async_trait;

pub use error::{Error, ErrorKind};
pub use node_groups::{Conventions, Gap, Group, Image, Listing, NodeGroups};
pub use tags::{Tag, Tags};
