//! What the suite must be told about a loop.

use std::path::PathBuf;

use orlop_reconcile::async_trait;
use orlop_testkit::clouds::Server;
use orlop_testkit::{Cluster, Orlop, Result};

/// The name of the object that [`Subject::add_another`] makes.
pub(super) const ANOTHER: &str = "another";

/// A loop, with a cluster of its own and one object in it. Its `set_up()` makes those.
#[async_trait(?Send)]
pub(super) trait Subject {
    fn terms(&self) -> Terms<'_>;

    /// Makes an edit that needs a step, and no more than one pass plans. Rounds count from 1.
    async fn edit(&self, round: u16) -> Result<()>;

    /// Whether the step of that round has been taken.
    async fn is_done(&self, round: u16) -> Result<bool>;

    /// Makes [`ANOTHER`], which `orlop status` should come to call ready.
    async fn add_another(&self) -> Result<()>;

    /// Whether all is as it should be for a terminating object, edited in this round.
    async fn has_wound_down(&self, round: u16) -> Result<bool> {
        Ok(!self.is_done(round).await?)
    }

    /// The path of a child that the loop would make again if it were deleted.
    fn child(&self) -> Option<String> {
        None
    }

    /// The path of the object to make undecodable, and the reason of its Event.
    fn undecodable(&self) -> (String, &'static str) {
        (self.terms().object, "Undecodable")
    }

    /// A kind of the same loop that is served whatever becomes of the object.
    fn independent_kind(&self) -> Option<&'static str> {
        None
    }

    /// The calls so far that changed something in the cloud.
    fn cloud_writes(&self) -> Vec<String> {
        Vec::new()
    }

    /// For a loop in a generated pod: its subcommand, and the kubeconfig of the pod's account.
    /// `orlop plan` does not cover such a loop.
    fn workload(&self) -> Option<(&'static str, PathBuf)> {
        None
    }
}

pub(super) struct Terms<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) orlop: &'a Orlop,
    /// The loop's `controller` label in metrics.
    pub(super) queue: &'static str,
    /// The path of the object.
    pub(super) object: String,
    /// A field of the spec that a list does not fit.
    pub(super) field: &'static str,
    /// A read that the pass after an edit makes.
    pub(super) read: Refusal<'a>,
    /// The step that an edit needs.
    pub(super) step: Refusal<'a>,
}

/// What to refuse, and the reason that `Ready` must then have.
#[derive(Clone, Copy)]
pub(super) struct Refusal<'a> {
    /// A kind, or with a `cloud` one of its actions. The Event must name it.
    pub(super) what: &'static str,
    pub(super) cloud: Option<&'a Server>,
    pub(super) reason: &'static str,
}

impl Refusal<'_> {
    pub(super) fn of(what: &'static str) -> Self {
        Self { what, cloud: None, reason: "ReconcileFailed" }
    }

    pub(super) fn reported_as(self, reason: &'static str) -> Self {
        Self { reason, ..self }
    }
}
