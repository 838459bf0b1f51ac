//! What Orlop's controllers share.
//!
//! A controller observes, plans, applies and reports. This crate gives it the parts around that:
//!
//! | Part | Job |
//! |---|---|
//! | [`Controller`], [`Context`] | The outside of a controller, and what it is given to run |
//! | [`Watch`], [`Tasks`] | Says what changed, through bad objects, outages and missing CRDs |
//! | [`Queue`], [`Pass`] | Runs passes, with per-key backoff and a deadline |
//! | [`Scope`] | Edits one object and sends only what changed |
//! | [`Child`], [`References`] | Keeps owned objects in line, and follows what a pass read |
//! | [`Plan`], [`Change`], [`Warning`] | What a pass would do, as printable values |
//! | [`Conditions`], [`Events`], [`Status`] | Tells the user |
//! | [`Lease`] | Lets one replica act |
//!
//! Nothing here spawns a task or installs a global, so dropping a controller's future stops it.
//!
//! ```no_run
//! use orlop_reconcile::{CancellationToken, Context, Controller, Error};
//!
//! async fn embed(controller: &dyn Controller, client: kube::Client) -> Result<(), Error> {
//!     let stop = CancellationToken::new();
//!     controller.run(Context::new(client, stop)).await
//! }
//! ```

mod backoff;
mod children;
mod conditions;
mod context;
mod controller;
mod decoded;
mod discovery;
mod error;
mod events;
mod glimpse;
mod hash;
mod lease;
mod listen;
mod metrics;
mod object;
mod pass;
mod plan;
mod queue;
mod receipt;
mod references;
mod schedule;
mod scope;
mod status;
mod tasks;
mod validation;
mod watch;

pub use async_trait::async_trait;
pub use tokio_util::sync::CancellationToken;

pub use backoff::Backoff;
pub use children::{
    Child, ChildStep, NotOurs, controller_reference, has_old_pods, is_controlled_by, is_rolled_out,
    is_taken_over, unprivileged,
};
pub use conditions::{Conditions, Progress, Truth, Verdict, find_condition};
pub use context::{Context, Readiness, Unready};
pub use controller::{Controller, Permission};
pub use decoded::{Decoded, Undecodable, list, list_all};
pub use discovery::Discovery;
pub use error::{Error, ErrorKind};
pub use events::Events;
pub use glimpse::Glimpse;
pub use hash::{json_hash, short_hash};
pub use lease::{InvalidLeaseTiming, Lease, LeaseTiming, Term};
pub use listen::listen;
pub use metrics::Metrics;
pub use object::{
    MANAGED_BY, MANAGER, ObjectId, PAUSED, create_params, has_flag, is_dns_label, is_dns_subdomain,
    is_managed, is_paused,
};
pub use pass::{Next, Pass};
pub use plan::{Action, Change, Plan, Warning};
pub use queue::{Queue, QueueSettings};
pub use references::References;
pub use scope::Scope;
pub use status::{State, Status};
pub use tasks::Tasks;
pub use validation::{Problem, check_as};
pub use watch::{Cache, Phase, Update, Watch};

/// Locks a mutex, even after a panic: a queue outlives a pass that panics, and so must its state.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
