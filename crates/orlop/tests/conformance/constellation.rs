use orlop_testkit::clouds::{Aws, Azure, TestCloud};
use orlop_testkit::manifests::{self, DEPLOYMENTS, NODE_VERSIONS, SCALING_GROUPS, STRATEGIES};
use orlop_testkit::{Result, eventually_eq, name_of};
use serde_json::json;

use crate::common::{AUTOSCALER, SCALING_GROUP, World, our_crds};
use crate::{narrower, upstream};

#[tokio::test]
async fn our_crds_accept_whatever_theirs_do() -> Result<()> {
    let ours = our_crds("scaling-group").await?;
    for theirs in upstream("constellation/crds")? {
        let ours =
            ours.iter().find(|crd| name_of(crd) == name_of(&theirs)).expect("a CRD is missing");
        let [ours, theirs] = [ours, &theirs].map(|crd| &crd["spec"]);
        assert_eq!(
            [&ours["scope"], &ours["names"]["kind"]],
            [&theirs["scope"], &theirs["names"]["kind"]]
        );
        let [ours, theirs] = [ours, theirs].map(|spec| &spec["versions"][0]);
        assert_eq!(
            [&ours["name"], &ours["subresources"]],
            [&theirs["name"], &theirs["subresources"]]
        );
        let [ours, theirs] = [ours, theirs].map(|version| &version["schema"]["openAPIV3Schema"]);
        assert_eq!(narrower("", ours, theirs), [""; 0]);
    }
    Ok(())
}

#[tokio::test]
async fn their_samples_are_stored_whole_and_explained() -> Result<()> {
    let world = World::start(Aws::start()).await?;
    for sample in upstream("constellation/samples")? {
        let collection = match sample["kind"].as_str() {
            Some("ScalingGroup") => SCALING_GROUPS,
            Some("NodeVersion") => NODE_VERSIONS,
            _ => STRATEGIES,
        };
        assert_eq!(world.cluster.create(collection, sample.clone()).await?["spec"], sample["spec"]);
    }
    let mut bare = manifests::update_object("ScalingGroup", "bare", json!({}));
    bare.as_object_mut().map(|fields| fields.remove("spec"));
    world.cluster.create(SCALING_GROUPS, bare).await?;

    let running = world.orlop.run().await?;
    world.expect_groups(&["bare", "scalinggroup-worker-azure", "scalinggroup-worker-gcp"]).await?;
    assert!(
        world
            .cluster
            .event("scalinggroup-worker-gcp", "NotAutoscaled")
            .await?
            .contains("spec.role")
    );
    assert!(!running.log().contains("Undecodable"));
    Ok(())
}

#[tokio::test]
async fn it_works_and_rests_on_their_crds() -> Result<()> {
    let world = World::without_crds(Aws::start()).await?;
    world.cluster.install_crds(upstream("constellation/crds")?).await?;
    world.add_workers(&["a", "b"]).await?;
    world.add_autoscaler(&[]).await?;
    world.cluster.create(NODE_VERSIONS, manifests::node_version(&world.cloud.image(1))).await?;
    let running = world.orlop.run().await?;
    world.expect_condition("a", "Outdated", "False/ScalingGroupNodeImageUpToDate").await?;
    world.edit("a", json!({ "autoscaling": true })).await?;
    world.expect_nodes(&[("a", 1, 10)]).await?;
    world.cloud.delete("b").await?;
    world.expect_groups(&["a"]).await?;
    world.expect_quiet(running).await
}

#[tokio::test]
async fn a_blocked_strategy_is_not_ready_though_their_crd_has_no_conditions() -> Result<()> {
    let world = World::without_crds(Azure::start()).await?;
    let (cluster, name) = (&world.cluster, "autoscalingstrategy");
    cluster.install_crds(upstream("constellation/crds")?).await?;
    let mut theirs = manifests::autoscaler(AUTOSCALER, &["./cluster-autoscaler", "--expander=x"]);
    theirs["spec"]["replicas"] = json!(1);
    cluster.create(DEPLOYMENTS, theirs).await?;
    let running = world.orlop.run().await?;
    cluster.expect_unready(SCALING_GROUP, name, "FlagsWouldBeLost").await?;

    // What their CRD prunes must not be written again and again.
    running.passes("autoscaling-strategy", 2).await?;
    let before = cluster.writes()?.len();
    running.passes("autoscaling-strategy", 2).await?;
    assert_eq!(cluster.writes()?[before..], []);
    cluster.expect_unready(SCALING_GROUP, name, "FlagsWouldBeLost").await?;

    let adopt = json!({ "metadata": { "annotations": { "orlop.dev/adopt": "true" } } });
    cluster.patch(&format!("{DEPLOYMENTS}/{AUTOSCALER}"), adopt).await?;
    let state = async || cluster.state_of(SCALING_GROUP, name).await;
    eventually_eq("it is ready once it may drop the flag", "Ready/Enabled", state).await
}
