//! Google Cloud, on its own SDK.

mod api;
mod config;
mod credentials;
mod group_image;
mod instance_groups;
mod link;
mod members;
mod provision;

pub use config::Options;
pub use instance_groups::InstanceGroups;
