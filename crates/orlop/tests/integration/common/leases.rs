//! Leader election whose outcome does not depend on the machine's speed.

use anyhow::ensure;
use orlop_testkit::{Orlop, Result, Running, eventually, eventually_eq};

/// A Lease that outlasts the test, so that it changes hands only if it is given up.
pub(crate) fn long_lease(orlop: &Orlop) -> Orlop {
    with_timing(orlop, "1h", "50m")
}

/// A Lease that runs out in seconds. A busy machine may lose it and win it back at any time.
pub(crate) fn short_lease(orlop: &Orlop) -> Orlop {
    with_timing(orlop, "8s", "5s")
}

fn with_timing(orlop: &Orlop, duration: &str, renew_deadline: &str) -> Orlop {
    (orlop.clone().flag("leader-elect", "true"))
        .flag("leader-election-lease-duration", duration)
        .flag("leader-election-renew-deadline", renew_deadline)
        .flag("leader-election-retry-period", "500ms")
}

/// Stops the process at a moment when it holds all its `leases`.
pub(crate) async fn freeze_while_leading(replica: &mut Running, leases: usize) -> Result<()> {
    let freeze = async || {
        replica.signal("STOP")?;
        let status = format!("/proc/{}/status", replica.id());
        let stopped = async || Ok(std::fs::read_to_string(&status)?.contains("(stopped)"));
        eventually_eq("it is stopped", true, stopped).await?;
        let log = replica.log();
        let held = log.matches(r#""leading""#).count() - log.matches("lost the Lease").count();
        if held != leases {
            replica.signal("CONT")?;
        }
        ensure!(held == leases, "it holds {held}");
        Ok(())
    };
    eventually("it is frozen as the leader", freeze).await
}
