//! Records on each InstanceClass, in `status.nodeGroupConsumers`, the NodeGroups that use it.
//!
//! Which kind of class a cluster uses is read from a Secret, and followed without a restart.
//!
//! ```no_run
//! use orlop_instance_class::InstanceClassController;
//! use orlop_reconcile::{Context, Controller, Error};
//!
//! async fn embed(context: Context) -> Result<(), Error> {
//!     InstanceClassController::default().run(context).await
//! }
//! ```

mod apply;
mod controller;
mod kinds;
mod observe;
mod plan;
mod provider;
mod reconciler;
mod report;
mod status;
#[cfg(test)]
mod tests;
mod usage;
mod validate;

pub use orlop_api::deckhouse::crds;

pub use controller::{InstanceClassController, rbac};
pub use status::status;
pub use validate::validate;

/// The controller's name.
pub const NAME: &str = "instance-class";
