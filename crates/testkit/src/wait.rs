use std::fmt::Debug;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// Generous, since it is reached only by a test that fails. `ORLOP_TEST_PATIENCE` gives it in seconds.
pub fn patience() -> Duration {
    let seconds = std::env::var("ORLOP_TEST_PATIENCE").ok().and_then(|text| text.parse().ok());
    Duration::from_secs(seconds.unwrap_or(120))
}

/// Repeats `check` until it succeeds, or fails with its last error.
pub async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        let attempt = Instant::now();
        match check().await {
            Ok(value) => return Ok(value),
            Err(error) if started.elapsed() > patience() => {
                return Err(error.context(format!("gave up waiting: {what}")));
            }
            Err(_) => {}
        }
        // A costly check or a long wait must leave the machine to what it waits for.
        let pause =
            (started.elapsed() / 10).clamp(Duration::from_millis(50), Duration::from_secs(1));
        tokio::time::sleep(pause.max(attempt.elapsed())).await;
    }
}

/// Repeats `read` until it gives `expected`.
pub async fn eventually_eq<T: Debug + PartialEq<E>, E: Debug>(
    what: &str,
    expected: E,
    mut read: impl AsyncFnMut() -> Result<T>,
) -> Result<()> {
    let equal = async || {
        let found = read().await?;
        ensure!(found == expected, "expected {expected:?}, found {found:?}");
        Ok(())
    };
    eventually(what, equal).await
}
