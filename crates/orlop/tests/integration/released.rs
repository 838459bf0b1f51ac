//! This build keeps what each release offered and stored. `cargo xtask compat` checks the libraries.

use std::fs;
use std::path::Path;

use orlop_testkit::Result;
use orlop_testkit::generated::root;
use orlop_testkit::released::{
    CHART_VALUES, COMMAND_LINE, Cloud, EXAMPLES, METRICS, Release, World, chart_values,
    command_line,
};

use crate::common::ALL_IN_ONE;

/// The workspace builds and runs them, so they compile unchanged.
#[test]
fn the_examples_are_as_they_were_released() -> Result<()> {
    for release in Release::all()? {
        for released in release.files("examples")? {
            let name = Path::new(EXAMPLES).join(released.file_name().unwrap());
            assert!(
                fs::read(root().join(&name)).ok() == Some(fs::read(&released)?),
                "{} is not as in the release {}; put new code in a new example",
                name.display(),
                release.name()
            );
        }
    }
    Ok(())
}

#[tokio::test]
async fn no_subcommand_flag_or_variable_is_gone() -> Result<()> {
    let current = command_line(Path::new(ALL_IN_ONE)).await?;
    Release::all()?.iter().try_for_each(|release| release.ensure_kept(COMMAND_LINE, &current))
}

#[test]
fn no_chart_value_is_gone() -> Result<()> {
    let current = chart_values(&root())?;
    Release::all()?.iter().try_for_each(|release| release.ensure_kept(CHART_VALUES, &current))
}

#[tokio::test]
async fn an_upgrade_of_all_controllers_writes_nothing_and_keeps_every_metric() -> Result<()> {
    upgrade(Cloud::Aws).await
}

#[tokio::test]
async fn an_upgrade_on_azure_writes_nothing() -> Result<()> {
    upgrade(Cloud::Azure).await
}

#[tokio::test]
async fn an_upgrade_on_gcp_writes_nothing() -> Result<()> {
    upgrade(Cloud::Gcp).await
}

async fn upgrade(cloud: Cloud) -> Result<()> {
    for release in Release::all()? {
        let (name, world) = (release.name(), World::start(Path::new(ALL_IN_ONE), cloud).await?);
        world.restore(&release).await?;
        let plan = world.orlop.output(&["plan"]).await?;
        assert_eq!(plan.code, Some(0), "the plan after {name}:\n{}{}", plan.stdout, plan.stderr);

        let metrics = world.run_until_settled().await?;
        assert_eq!(world.writes()?, [""; 0], "the writes after {name}");
        if cloud == Cloud::Aws {
            release.ensure_kept(METRICS, &metrics)?;
        }
    }
    Ok(())
}
