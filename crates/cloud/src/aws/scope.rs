//! Which account and region the credentials lead to.

use std::time::Duration;

/// STS needs no permission for this, but a private network may have no way to it.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) async fn scope(sts: &aws_sdk_sts::Client) -> Option<String> {
    let identity = tokio::time::timeout(PATIENCE, Box::pin(sts.get_caller_identity().send())).await;
    let account = identity.ok().and_then(|identity| identity.ok()?.account);
    Some(format!(
        "AWS account {}, region {}",
        account.as_deref().unwrap_or("unknown"),
        sts.config().region()?
    ))
}
