//! Runs the fault schedules of `crates/orlop/tests/integration/chaos/` at length.

use anyhow::Result;

use crate::cargo;

/// One for each controller but `node-rollout` and `node-group`, whose own tests disturb them.
const SCENARIOS: usize = 5;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// How many schedules in all
    #[arg(long, default_value_t = 500)]
    schedules: usize,
    /// Replay only this seed
    #[arg(long)]
    seed: Option<u64>,
    /// Only the tests whose names start with this, such as pxe
    filter: Option<String>,
}

pub(crate) fn run(flags: &Flags) -> Result<()> {
    orlop_testkit::tool("python")?;
    let mut command = cargo::workspace("test");
    // They mostly wait out backoffs, so all run at once.
    let filter = format!("chaos::{}", flags.filter.as_deref().unwrap_or_default());
    command.args(["--lib", "--test=integration", "--", "--nocapture", "--test-threads=9", &filter]);
    // The tests that crash aws-cluster at each call to AWS.
    command.args(flags.filter.is_none().then_some("tests::crashes::"));
    command.env("ORLOP_CHAOS_SCHEDULES", flags.schedules.div_ceil(SCENARIOS).to_string());
    command.envs(flags.seed.map(|seed| ("ORLOP_CHAOS_SEED", seed.to_string())));
    // Failures in a row lead to long backoffs.
    cargo::run(command.env("ORLOP_TEST_PATIENCE", "300"))
}
