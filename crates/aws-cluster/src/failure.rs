//! What a failed call to AWS means.

use std::time::Duration;

use orlop_cloud::{self as cloud, ErrorKind};
use orlop_reconcile::{Error, Verdict};

fn is_quota(failure: &cloud::Error) -> bool {
    let code = failure.code();
    !failure.is_transient() && (code.ends_with("LimitExceeded") || code.starts_with("TooMany"))
}

fn verdict(failure: &cloud::Error) -> Verdict {
    let summary = failure.summary();
    match failure.kind() {
        _ if is_quota(failure) => Verdict::stalled(
            "QuotaExceeded",
            format!("{summary}. Raise the quota, or free some of it."),
        ),
        ErrorKind::Denied => Verdict::stalled("AwsDenied", format!("{summary}.")),
        ErrorKind::Invalid => {
            Verdict::stalled("AwsRefused", format!("{summary}. The log has AWS's own words."))
        }
        _ => Verdict::waiting("AwsUnavailable", format!("{summary}.")),
    }
}

/// How a failed call shows in conditions, and paces the next pass.
pub(crate) fn error(failure: cloud::Error) -> Error {
    let least = match failure.retry_after() {
        _ if is_quota(&failure) => Some(Duration::from_secs(60)),
        None if failure.asks_to_wait() => Some(Duration::from_secs(1)),
        wait => wait,
    };
    let verdict = verdict(&failure);
    least.into_iter().fold(Error::other(failure).reported_as(verdict), Error::hold_off)
}
