use std::time::Duration;

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::{Error, ErrorKind};

/// What follows a pass that succeeded.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Next {
    /// Nothing, until a trigger.
    Idle,
    /// Another pass after this long, or at a trigger.
    After(Duration),
}

/// The limits on one pass: its deadline, and the controller's stop.
///
/// Wrap reads in [`observe`](Self::observe) and writes in [`apply`](Self::apply), and close a
/// [`Scope`](crate::Scope) outside both, so that progress is saved even when time runs out.
#[derive(Clone, Debug)]
pub struct Pass {
    limit: Duration,
    deadline: Instant,
    stop: CancellationToken,
    /// Whether the key's last pass failed.
    pub(crate) is_retry: bool,
}

impl Pass {
    /// A pass that starts now and may take `limit`.
    pub fn new(limit: Duration, stop: CancellationToken) -> Self {
        Self { limit, deadline: Instant::now() + limit, stop, is_retry: false }
    }

    /// Runs `reads` until the deadline or the stop.
    pub async fn observe<T>(
        &self,
        reads: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        self.stop.run_until_cancelled(self.apply(reads)).await.unwrap_or_else(|| Err(stopped()))
    }

    /// Runs `write` until the deadline. A stop keeps it from starting, but lets it finish.
    pub async fn apply<T>(
        &self,
        write: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        self.check()?;
        tokio::time::timeout_at(self.deadline, write).await.unwrap_or_else(|_| Err(self.overdue()))
    }

    /// Fails if no further step should start.
    pub fn check(&self) -> Result<(), Error> {
        if self.stop.is_cancelled() {
            Err(stopped())
        } else if Instant::now() >= self.deadline {
            Err(self.overdue())
        } else {
            Ok(())
        }
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.stop.is_cancelled()
    }

    pub(crate) fn overdue(&self) -> Error {
        Error::new(ErrorKind::Deadline, format!("the pass took longer than {:?}", self.limit))
    }
}

fn stopped() -> Error {
    Error::new(ErrorKind::Stopped, "the controller is stopping")
}
