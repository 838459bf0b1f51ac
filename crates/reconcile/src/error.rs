use std::error::Error as StdError;
use std::fmt;
use std::time::Duration;

use crate::Verdict;

/// Why a pass failed. It prints as one whole line: what was attempted, and what happened.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    messages: Vec<String>,
    unshown: usize,
    retry: Retry,
    already_exists: bool,
    verdict: Option<Box<Verdict>>,
    source: Option<Box<dyn StdError + Send + Sync>>,
}

/// The bounds that a failure puts on the backoff after it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Retry {
    pub(crate) hold_off: Option<Duration>,
    pub(crate) within: Option<Duration>,
}

/// The classes of failure that are handled differently.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The object changed after it was read. The next pass plans from the new one.
    Conflict,
    /// The object is gone.
    NotFound,
    /// RBAC does not allow it.
    Forbidden,
    /// The API server finds the object invalid.
    Invalid,
    /// The kind is not installed.
    MissingCrd,
    /// The pass ran out of time.
    Deadline,
    /// The controller is stopping.
    Stopped,
    /// Anything else.
    Other,
    /// The API server asks for fewer requests.
    Throttled,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            messages: vec![message.into()],
            unshown: 0,
            retry: Retry::default(),
            already_exists: false,
            verdict: None,
            source: None,
        }
    }

    /// A failure outside Kubernetes. `error` must print as a whole sentence.
    pub fn other(error: impl StdError + Send + Sync + 'static) -> Self {
        let described = Self::new(ErrorKind::Other, error.to_string());
        Self { source: Some(Box::new(error)), ..described }
    }

    /// What was read is at odds with itself or a watch lags, so the pass is quietly tried again.
    pub fn stale(what: impl Into<String>) -> Self {
        Self::new(ErrorKind::Conflict, what)
    }

    /// A failed call to the API server. `action` completes "cannot …".
    pub fn api(action: impl fmt::Display, error: kube::Error) -> Self {
        let (kind, cause) = match &error {
            kube::Error::Api(status) => {
                let (kind, fix) = match status.code {
                    401 => (ErrorKind::Other, "; check the credentials in the kubeconfig"),
                    403 => (ErrorKind::Forbidden, ""),
                    404 => (ErrorKind::NotFound, ""),
                    409 => (ErrorKind::Conflict, ""),
                    422 => (ErrorKind::Invalid, ""),
                    429 => (ErrorKind::Throttled, ""),
                    _ => (ErrorKind::Other, ""),
                };
                (kind, format!("{}{fix}", status.message.trim()))
            }
            _ if is_auth(&error) => (ErrorKind::Other, AUTH_FAILED.into()),
            kube::Error::Service(_) | kube::Error::HyperError(_) => {
                let fix = "check that the API server is up and the kubeconfig points at it";
                (ErrorKind::Other, format!("{}; {fix}", root_cause(&error)))
            }
            _ => (ErrorKind::Other, error.to_string()),
        };
        let hold_off = match &error {
            kube::Error::Api(status) if kind == ErrorKind::Throttled => {
                let asked =
                    status.details.as_ref().map_or(0, |details| details.retry_after_seconds);
                Some(Duration::from_secs(asked.max(1).into()))
            }
            _ => None,
        };
        Self {
            retry: Retry { hold_off, within: None },
            already_exists: matches!(&error, kube::Error::Api(status) if status.is_already_exists()),
            source: Some(Box::new(error)),
            ..Self::new(kind, format!("cannot {action}: {cause}"))
        }
    }

    /// A failed list of `resource`, given as `plural.group`. Here 404 means a missing CRD.
    pub fn listing(resource: &str, error: kube::Error) -> Self {
        let error = Self::api(format_args!("list {resource}"), error);
        if error.kind != ErrorKind::NotFound {
            return error;
        }
        let message = format!(
            "the CRD {resource} is not installed; install it with `orlop crds --controllers <controller> \
             --only-missing | kubectl apply -f -`"
        );
        Self { kind: ErrorKind::MissingCrd, messages: vec![message], ..error }
    }

    /// Makes triggers wait out the backoff, which lasts `at_least` this long.
    ///
    /// For a service that is down or throttling, where an early retry does harm.
    #[must_use]
    pub fn hold_off(mut self, at_least: Duration) -> Self {
        self.retry.hold_off = self.retry.hold_off.max(Some(at_least));
        self
    }

    /// Keeps the backoff from delaying other work that is due in `wait`. A hold-off overrides it.
    #[must_use]
    pub fn retry_within(mut self, wait: Duration) -> Self {
        self.retry.within = Some(self.retry.within.map_or(wait, |known| known.min(wait)));
        self
    }

    /// Says how it reads in a status, for an error whose own text differs from call to call.
    #[must_use]
    pub fn reported_as(mut self, verdict: Verdict) -> Self {
        self.verdict = Some(Box::new(verdict));
        self
    }

    /// How it reads in a status.
    pub fn verdict(&self) -> Verdict {
        match &self.verdict {
            Some(verdict) => (**verdict).clone(),
            None if self.is_refusal() => Verdict::stalled(Verdict::FAILED, self.to_string()),
            None => Verdict::waiting(Verdict::FAILED, self.to_string()),
        }
    }

    fn is_refusal(&self) -> bool {
        self.already_exists || matches!(self.kind, ErrorKind::Forbidden | ErrorKind::Invalid)
    }

    /// Reports all of `errors` as one, or succeeds if there are none.
    pub fn join(errors: impl IntoIterator<Item = Self>) -> Result<(), Self> {
        errors.into_iter().reduce(Self::and).map_or(Ok(()), Err)
    }

    pub(crate) fn and(mut self, other: Self) -> Self {
        const SHOWN: usize = 3;
        if other.kind != self.kind {
            self.kind = ErrorKind::Other;
        }
        self.already_exists |= other.already_exists;
        self.retry.hold_off = self.retry.hold_off.max(other.retry.hold_off);
        self.retry.within = self.retry.within.into_iter().chain(other.retry.within).min();
        for message in other.messages {
            if self.messages.len() < SHOWN {
                self.messages.push(message);
            } else {
                self.unshown += 1;
            }
        }
        self.unshown += other.unshown;
        self
    }

    /// Its class.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Whether it is the conflict of a create whose name is taken, which reading again may not cure.
    pub fn is_already_exists(&self) -> bool {
        self.already_exists
    }

    /// Whether it is no fault: the next pass will plan from newer objects, or there is none to come.
    pub(crate) fn is_routine(&self) -> bool {
        matches!(self.kind, ErrorKind::Conflict | ErrorKind::Stopped) && !self.already_exists
    }

    pub(crate) fn retry(&self) -> Retry {
        self.retry
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.messages.join("; "))?;
        if self.unshown > 0 {
            write!(f, "; and {} more", self.unshown)?;
        }
        Ok(())
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.source.as_deref().map(|source| source as _)
    }
}

/// Stands in for kube's own message, which holds all that a credential plugin printed.
const AUTH_FAILED: &str =
    "the kubeconfig's credential plugin or token file failed; try `kubectl version` with it";

fn is_auth(error: &kube::Error) -> bool {
    causes(error).any(|cause| cause.is::<kube::client::AuthError>())
}

fn root_cause(error: &kube::Error) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

fn causes(error: &kube::Error) -> impl Iterator<Item = &(dyn StdError + 'static)> {
    std::iter::successors(Some(error as &(dyn StdError + 'static)), |error| (*error).source())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn joined_errors_keep_the_longest_hold_and_do_not_pass_for_a_conflict() {
        let conflict = || Error::new(ErrorKind::Conflict, "c");
        let held =
            |seconds| Error::new(ErrorKind::Other, "h").hold_off(Duration::from_secs(seconds));
        let joined = Error::join([conflict(), held(9), conflict(), held(60), held(1)]).unwrap_err();
        assert_eq!(joined.to_string(), "c; h; c; and 2 more");
        assert_eq!(joined.kind(), ErrorKind::Other);
        assert_eq!(joined.retry().hold_off, Some(Duration::from_secs(60)));
        assert_eq!(Error::join([conflict(), conflict()]).unwrap_err().kind(), ErrorKind::Conflict);
    }
}
