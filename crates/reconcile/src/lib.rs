//! What Orlop's controllers share.
//!
//! A controller observes, plans, applies and reports. This crate gives it the parts around that:
//!
//! | Part | Job |
//! |---|---|
//! | [`Controller`], [`Context`] | The outside of a controller, and what it is given to run |
//! | [`Watch`], [`KeyedTasks`] | Says what changed, through bad objects, outages and missing CRDs |
//! | [`Queue`], [`Pass`] | Runs passes, with per-key backoff and a deadline |
//! | [`Scope`] | Edits one object and sends only what changed |
//! | [`Child`], [`Dependencies`] | Keeps owned objects in line, and follows what a pass read |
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

mod controller;
mod error;
mod hash;
mod object;
mod queue;
mod read;
mod report;
mod util;
mod validation;
mod write;

pub use async_trait::async_trait;
pub use tokio_util::sync::CancellationToken;

pub use controller::context::{Context, Readiness, Unready};
pub use controller::interface::Controller;
pub use controller::lease::{InvalidLeaseTiming, Lease, LeaseTiming, Term};
pub use controller::metrics::Metrics;
pub use controller::permission::Permission;
pub use error::{Error, ErrorKind};
pub use hash::{json_hash, short_hash};
pub use object::{
    MANAGED_BY, MANAGER, ObjectId, PAUSED, create_params, has_flag, is_dns_label, is_dns_subdomain,
    is_managed, is_paused,
};
pub use queue::backoff::Backoff;
pub use queue::pass::{Next, Pass};
pub use queue::workers::{Queue, QueueSettings};
pub use read::decoded::{Decoded, Undecodable, list, list_all};
pub use read::dependencies::Dependencies;
pub use read::discovery::Discovery;
pub use read::identity::Identity;
pub use read::tasks::KeyedTasks;
pub use read::watch::{Cache, Phase, Update, Watch};
pub use report::conditions::{Conditions, Progress, Truth, Verdict, find_condition};
pub use report::events::Events;
pub use report::plan::{Action, Change, Plan, Warning};
pub use report::status::{State, Status};
pub use util::{listen, lock};
pub use validation::{Problem, check_as};
pub use write::children::{
    Child, ChildStep, NotOurs, controller_reference, has_old_pods, is_controlled_by, is_rolled_out,
    is_taken_over, unprivileged,
};
pub use write::scope::Scope;

/// The earlier name of [`Dependencies`].
#[deprecated = "renamed to `Dependencies`"]
pub type References<K, T> = Dependencies<K, T>;
/// The earlier name of [`Identity`].
#[deprecated = "renamed to `Identity`"]
pub type Glimpse<K> = Identity<K>;
/// The earlier name of [`KeyedTasks`].
#[deprecated = "renamed to `KeyedTasks`"]
pub type Tasks<K> = KeyedTasks<K>;
