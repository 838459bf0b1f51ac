//! Each controller's life under crashes and faults. `cargo xtask chaos` runs many more schedules.

pub(crate) mod harness;
mod outages;
mod planted;
pub(crate) mod scenarios;

use harness::{Campaign, Scenario};
use orlop_testkit::Result;

async fn survives<S: Scenario>() -> Result<()> {
    Campaign::<S>::start().await?.run_all().await
}

#[tokio::test]
async fn scaling_group() -> Result<()> {
    survives::<scenarios::ScalingGroups>().await
}

#[tokio::test]
async fn instance_class() -> Result<()> {
    survives::<scenarios::InstanceClasses>().await
}

#[tokio::test]
async fn envoy() -> Result<()> {
    survives::<scenarios::Envoy>().await
}

#[tokio::test]
async fn aws_cluster() -> Result<()> {
    survives::<scenarios::AwsCluster>().await
}

#[tokio::test]
async fn pxe() -> Result<()> {
    survives::<scenarios::Pxe>().await
}
