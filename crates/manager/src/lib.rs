//! Runs controllers as a process: flags, logs, probes, metrics, Leases and shutdown.
//!
//! It knows no controller. Globals are installed only where the caller asks, by
//! [`LogFlags::install`] and [`stop_on_signals`].
//!
//! ```no_run
//! # use std::sync::Arc;
//! # use orlop_manager::{ClusterFlags, Error, RunFlags};
//! # use orlop_reconcile::Controller;
//! async fn serve(
//!     cluster: ClusterFlags,
//!     flags: RunFlags,
//!     controllers: Vec<Arc<dyn Controller>>,
//! ) -> Result<(), Error> {
//!     orlop_manager::run(&cluster, &flags, controllers, orlop_manager::stop_on_signals()?).await
//! }
//! ```

mod client;
mod cluster;
mod error;
mod flags;
mod logging;
mod object_counts;
mod run;
mod server;
mod signals;

pub use cluster::{ClusterFlags, parse_namespace};
pub use error::Error;
pub use flags::{RunFlags, parse_duration};
pub use logging::LogFlags;
pub use run::run;
pub use signals::stop_on_signals;
