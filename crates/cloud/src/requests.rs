//! What the providers' requests have in common.

use std::collections::BTreeSet;
use std::error::Error as StdError;
use std::time::Duration;

use crate::{Error, ErrorKind};

/// The limit on one attempt at one request.
pub(crate) const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(20);

/// Catches a listing that would never end.
#[derive(Default)]
pub(crate) struct PageTokens(BTreeSet<String>);

impl PageTokens {
    /// The token to ask with next, or `None` after the last page.
    pub(crate) fn next(
        &mut self,
        call: &str,
        token: Option<&str>,
    ) -> Result<Option<String>, Error> {
        match token.filter(|token| !token.is_empty()) {
            Some(token) if !self.0.insert(token.into()) => {
                Err(Error::new(ErrorKind::Unavailable, format!("{call} repeated a page token")))
            }
            token => Ok(token.map(String::from)),
        }
    }
}

/// A call that the cloud answered with an error.
pub(crate) fn refusal(kind: ErrorKind, call: &str, code: &str) -> Error {
    let fix = match kind {
        ErrorKind::Denied => "; check the credentials and their permissions",
        _ => "",
    };
    Error::new(kind, format!("{call} failed with {code}{fix}"))
}

/// A write that was held back, as its group is no longer what was read.
pub(crate) fn changed() -> Error {
    Error::new(ErrorKind::Conflict, "the group has changed since it was read")
}

/// What an HTTP status means where the cloud says nothing more exact.
pub(crate) fn kind_of_status(status: u16) -> ErrorKind {
    match status {
        429 => ErrorKind::Throttled,
        401 | 403 => ErrorKind::Denied,
        400..500 if status != 408 => ErrorKind::Invalid,
        _ => ErrorKind::Unavailable,
    }
}

/// A call that got no answer that could be read.
pub(crate) fn no_answer(call: &str, error: &(dyn StdError + 'static)) -> Error {
    let root = causes(error).last().unwrap_or(error);
    Error::new(ErrorKind::Unavailable, format!("{call} got no usable answer"))
        .with_detail(&root.to_string())
}

/// `error` and all below it.
pub(crate) fn causes<'a>(
    error: &'a (dyn StdError + 'static),
) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}
