//! Mirrors a cluster's cloud node groups as ScalingGroups, and configures the cluster-autoscaler
//! from them. It only ever reads the cloud.
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use orlop_cloud::NodeGroups;
//! use orlop_reconcile::{Context, Controller};
//! use orlop_scaling_group::{ScalingGroupController, Settings};
//!
//! # async fn embed(cloud: Arc<dyn NodeGroups>, context: Context) -> Result<(), Box<dyn std::error::Error>> {
//! let mut settings = Settings::new("my-cluster");
//! settings.uid_tag = "eks:cluster-name".into();
//! ScalingGroupController::new(cloud, settings)?.run(context).await?;
//! # Ok(())
//! # }
//! ```

mod controller;
mod eligibility;
#[cfg(test)]
mod fixtures;
mod flags;
mod listed;
mod mirror;
mod settings;
mod status;
mod strategy;
mod validate;

pub use orlop_api::update::{NodeRole, crds};

pub use controller::{ScalingGroupController, rbac};
pub use settings::{DeploymentName, InvalidSetting, Settings};
pub use status::status;
pub use validate::validate;

/// The controller's name.
pub const NAME: &str = "scaling-group";

/// The condition that says whether an object's group is in the cloud.
const CLOUD_GROUP_PRESENT: &str = "CloudGroupPresent";
