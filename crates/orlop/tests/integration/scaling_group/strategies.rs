//! A strategy that may not drive its Deployment.

use orlop_testkit::clouds::Azure;
use orlop_testkit::manifests::{self, DEPLOYMENTS, STRATEGIES};
use orlop_testkit::{Result, eventually_eq};
use serde_json::json;

use crate::common::{AUTOSCALER, SCALING_GROUP, World};

const STRATEGY: &str = "autoscalingstrategy";

async fn add_rival(world: &World<Azure>) -> Result<()> {
    let spec = json!({ "enabled": false, "deploymentName": AUTOSCALER, "deploymentNamespace": "kube-system" });
    let rival = manifests::update_object("AutoscalingStrategy", "rival", spec);
    world.cluster.create(STRATEGIES, rival).await.map(drop)
}

async fn allow_adoption(world: &World<Azure>) -> Result<()> {
    let adopt = json!({ "metadata": { "annotations": { "orlop.dev/adopt": "true" } } });
    world.cluster.patch(&format!("{DEPLOYMENTS}/{AUTOSCALER}"), adopt).await.map(drop)
}

#[tokio::test]
async fn a_blocked_strategy_is_not_ready_and_status_says_why() -> Result<()> {
    let world = World::start(Azure::start()).await?;
    let cluster = &world.cluster;
    let mut theirs = manifests::autoscaler(AUTOSCALER, &["./cluster-autoscaler", "--expander=x"]);
    theirs["spec"]["replicas"] = json!(1);
    cluster.create(DEPLOYMENTS, theirs).await?;
    let conditions = cluster.watch_conditions().await?;
    let _running = world.orlop.clone().without("poll-interval").run().await?;
    cluster.expect_unready(SCALING_GROUP, STRATEGY, "FlagsWouldBeLost").await?;

    allow_adoption(&world).await?;
    let state = async || cluster.state_of(SCALING_GROUP, STRATEGY).await;
    eventually_eq("it is ready once it may drop the flag", "Ready/Enabled", state).await?;

    add_rival(&world).await?;
    cluster.expect_unready(SCALING_GROUP, "rival", "DeploymentContested").await?;
    let malformed = json!({ "spec": { "autoscalerExtraArgs": { "--v": "2" } } });
    cluster.patch(&format!("{STRATEGIES}/{STRATEGY}"), malformed).await?;
    cluster.expect_unready(SCALING_GROUP, STRATEGY, "InvalidSpec").await?;
    conditions.check()
}

#[tokio::test]
async fn a_terminating_strategy_gives_way_to_its_replacement() -> Result<()> {
    let world = World::start(Azure::start()).await?;
    let (cluster, first) = (&world.cluster, format!("{STRATEGIES}/{STRATEGY}"));
    world.add_autoscaler(&[]).await?;
    allow_adoption(&world).await?;
    let _running = world.orlop.clone().without("poll-interval").run().await?;
    world.expect_nodes(&[]).await?;
    add_rival(&world).await?;
    cluster.event("rival", "DeploymentContested").await?;

    cluster.patch(&first, json!({ "metadata": { "finalizers": ["example.com/hold"] } })).await?;
    cluster.delete(&first).await?;
    let replicas = async || Ok(world.autoscaler().await?["spec"]["replicas"].take());
    eventually_eq("the replacement scales the autoscaler down", 0, replicas).await?;
    assert_eq!(manifests::command(&world.autoscaler().await?), ["./cluster-autoscaler"]);
    Ok(())
}
