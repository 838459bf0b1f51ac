//! AutoscalingStrategy and the Deployment that it configures.

use orlop_testkit::clouds::{Aws, NewGroup, TestCloud};
use orlop_testkit::manifests::{self, DEPLOYMENTS, STRATEGIES};
use orlop_testkit::{Result, eventually_eq};
use serde_json::{Value, json};

use crate::common::{AUTOSCALER, UID, World};

const STRATEGY: &str = "autoscalingstrategy";

async fn expect_status(world: &World<Aws>, status: Value) -> Result<()> {
    let read =
        async || Ok(world.cluster.get(&format!("{STRATEGIES}/{STRATEGY}")).await?["status"].take());
    eventually_eq("the strategy's status", status, read).await
}

// No poll comes in these tests, so every reaction is to a watch.

#[tokio::test]
async fn the_command_follows_the_groups_and_drift_is_repaired() -> Result<()> {
    let world = World::start(Aws::start()).await?;
    let (cluster, deployment) = (&world.cluster, format!("{DEPLOYMENTS}/{AUTOSCALER}"));
    world.add_workers(&["w"]).await?;
    world.cloud.create(NewGroup::of_cluster("control", UID, "control-plane")).await?;
    let _running = world.orlop.clone().without("poll-interval").run().await?;
    world.expect_groups(&["control", "w"]).await?;
    assert!(cluster.event(STRATEGY, "DeploymentNotFound").await?.contains(AUTOSCALER));

    world.add_autoscaler(&[]).await?;
    expect_status(&world, json!({ "enabled": true, "replicas": 1 })).await?;
    world.edit("control", json!({ "autoscaling": true })).await?;
    world.edit("w", json!({ "autoscaling": true })).await?;
    world.expect_nodes(&[("w", 1, 10)]).await?;
    let configured = world.autoscaler().await?;
    let expected = "./cluster-autoscaler --cloud-provider=aws --logtostderr=true --namespace=kube-system \
                    --nodes=1:10:w --stderrthreshold=info --v=2";
    assert_eq!(manifests::command(&configured).join(" "), expected);
    assert_eq!(
        configured["spec"]["template"]["spec"]["containers"][0]["args"],
        json!(["--theirs"])
    );
    assert!(cluster.event("control", "NotAutoscaled").await?.contains("spec.role"));
    world.expect_condition("control", "Stalled", "True/NotAutoscaled").await?;

    let drift = json!([
        { "op": "replace", "path": "/spec/replicas", "value": 3 },
        { "op": "replace", "path": "/spec/template/spec/containers/0/command", "value": ["x", "--stray"] },
    ]);
    cluster.patch(&deployment, drift).await?;
    let spec = async || Ok(world.autoscaler().await?["spec"].take());
    eventually_eq("the drift is repaired", configured["spec"].clone(), spec).await?;

    world.edit("w", json!({ "min": 2, "max": 4 })).await?;
    world.expect_nodes(&[("w", 2, 4)]).await?;
    world.cloud.delete("w").await?;
    cluster.create("/api/v1/nodes", json!({ "metadata": { "name": "trigger" } })).await?;
    world.expect_nodes(&[]).await?;

    cluster
        .patch(&format!("{STRATEGIES}/{STRATEGY}"), json!({ "spec": { "enabled": false } }))
        .await?;
    expect_status(&world, json!({ "enabled": false, "replicas": 0 })).await?;
    assert_eq!(world.autoscaler().await?["spec"]["replicas"], 0);
    assert_eq!(cluster.events("control", "NotAutoscaled").await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn someone_elses_autoscaler_is_left_alone_until_adopted_and_has_one_master() -> Result<()> {
    let world = World::start(Aws::start()).await?;
    let cluster = &world.cluster;
    world.add_autoscaler(&["./cluster-autoscaler", "--expander=hunter2"]).await?;
    let theirs = world.autoscaler().await?;
    let running = world.orlop.clone().without("poll-interval").run().await?;
    assert!(cluster.event(STRATEGY, "FlagsWouldBeLost").await?.ends_with("--expander"));
    assert_eq!(world.autoscaler().await?, theirs);

    let adopt = json!({ "metadata": { "annotations": { "orlop.dev/adopt": "true" } } });
    cluster.patch(&format!("{DEPLOYMENTS}/{AUTOSCALER}"), adopt).await?;
    world.expect_nodes(&[]).await?;
    assert!(!running.log().contains("hunter2"));

    let spec = json!({ "enabled": false, "deploymentName": AUTOSCALER, "deploymentNamespace": "kube-system" });
    cluster
        .create(STRATEGIES, manifests::update_object("AutoscalingStrategy", "rival", spec))
        .await?;
    assert!(cluster.event("rival", "DeploymentContested").await?.contains(STRATEGY));
    assert_eq!(world.autoscaler().await?["spec"]["replicas"], 1);

    cluster.delete(&format!("{STRATEGIES}/{STRATEGY}")).await?;
    let command = async || Ok(manifests::command(&world.autoscaler().await?));
    eventually_eq("the rival takes over", ["./cluster-autoscaler"], command).await?;
    assert_eq!(cluster.names(STRATEGIES).await?, ["rival"]);
    Ok(())
}

#[tokio::test]
async fn the_autoscalers_limits_outlast_a_take_over_and_the_loss_of_their_objects() -> Result<()> {
    let world = World::start(Aws::start()).await?;
    let cluster = &world.cluster;
    world.add_workers(&["a", "b"]).await?;
    world
        .add_autoscaler(&[
            "./cluster-autoscaler",
            "--nodes=3:30:a",
            "--nodes=0:200:b",
            "--nodes=1:2:stranger",
        ])
        .await?;
    let plan = world.orlop.output(&["plan"]).await?.stdout;
    for said in [
        "min 3, max 30, autoscaling",
        "drop them: --nodes=1:2:stranger",
        "changes so: - command: --nodes=1:2:stranger",
    ] {
        assert!(plan.contains(said), "{plan}");
    }
    let (theirs, orlop) = (world.autoscaler().await?, world.orlop.clone().without("poll-interval"));
    let running = orlop.run().await?;
    cluster.event(STRATEGY, "FlagsWouldBeLost").await?;
    assert!(cluster.event("b", "OutsideCloudBounds").await?.contains("between 0 and 100"));
    assert_eq!(world.autoscaler().await?, theirs);

    let adopt = json!({ "metadata": { "annotations": { "orlop.dev/adopt": "true" } } });
    cluster.patch(&format!("{DEPLOYMENTS}/{AUTOSCALER}"), adopt).await?;
    world.expect_nodes(&[("b", 0, 200), ("a", 3, 30)]).await?;
    let taken = world.autoscaler().await?;

    // As in a restore that has not come to them yet, and as in a deletion by hand.
    running.stop().await?;
    cluster.delete(manifests::SCALING_GROUPS).await?;
    let running = orlop.run().await?;
    world.expect_groups(&["a", "b"]).await?;
    cluster.delete(manifests::SCALING_GROUPS).await?;
    world.expect_groups(&["a", "b"]).await?;
    running.settled(1).await?;
    assert_eq!(world.group("a").await?["spec"]["max"], 30);
    assert_eq!(world.autoscaler().await?, taken);
    Ok(())
}
