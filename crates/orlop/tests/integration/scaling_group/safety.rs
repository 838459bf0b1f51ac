//! Bad objects, refused writes and crashes.

use orlop_testkit::clouds::{Aws, Azure, TestCloud};
use orlop_testkit::manifests::{self, SCALING_GROUPS};
use orlop_testkit::{Result, eventually, eventually_eq};
use serde_json::json;

use crate::common::{World, our_crds};

#[tokio::test]
async fn an_undecodable_or_paused_object_is_left_alone_and_holds_up_no_other() -> Result<()> {
    let world = World::without_crds(Aws::start()).await?;
    let cluster = &world.cluster;
    let mut crds = our_crds("scaling-group").await?;
    let min = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/min";
    for min in crds.iter_mut().filter_map(|crd| crd.pointer_mut(min)) {
        *min = json!({ "x-kubernetes-int-or-string": true });
    }
    cluster.install_crds(crds).await?;
    world.add_workers(&["bad", "good", "paused"]).await?;
    world.add_autoscaler(&["--nodes=3:4:bad"]).await?;
    let spec = json!({ "groupId": "bad", "autoscalerGroupName": "bad", "min": "many" });
    let bad = cluster
        .create(SCALING_GROUPS, manifests::update_object("ScalingGroup", "broken", spec))
        .await?;

    let running = world.orlop.run().await?;
    running.ready().await?;
    assert!(cluster.event("broken", "Undecodable").await?.starts_with("spec.min"));
    world.expect_groups(&["(no status)", "good", "paused"]).await?;
    world.edit("good", json!({ "autoscaling": true })).await?;
    world.expect_nodes(&[("good", 1, 10), ("bad", 3, 4)]).await?;

    let pause = |value| json!({ "metadata": { "annotations": { "orlop.dev/paused": value } } });
    let paused = cluster.patch(&format!("{SCALING_GROUPS}/paused"), pause(Some("true"))).await?;
    world.cloud.delete("paused").await?;
    running.passes("scaling-group", 3).await?;
    assert_eq!([world.group("broken").await?, world.group("paused").await?], [bad, paused]);
    cluster.patch(&format!("{SCALING_GROUPS}/paused"), pause(None)).await?;
    world.expect_groups(&["(no status)", "good"]).await
}

#[tokio::test]
async fn a_refused_write_holds_up_no_other_and_is_retried() -> Result<()> {
    let world = World::without_crds(Azure::start()).await?;
    let mut crds = our_crds("scaling-group").await?;
    let root = "/spec/versions/0/schema/openAPIV3Schema";
    for root in crds.iter_mut().filter_map(|crd| crd.pointer_mut(root)) {
        root["x-kubernetes-validations"] = json!([{ "rule": "self.metadata.name != 'a'" }]);
    }
    world.cluster.install_crds(crds).await?;
    world.add_workers(&["a", "b"]).await?;
    let running = world.orlop.clone().without("poll-interval").run().await?;
    world.expect_groups(&["b"]).await?;
    running.logged("cannot create ScalingGroup a").await?;

    let crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/scalinggroups.update.edgeless.systems";
    let lift = json!([{ "op": "remove", "path": format!("{root}/x-kubernetes-validations") }]);
    world.cluster.patch(crd, lift).await?;
    world.expect_groups(&["a", "b"]).await
}

#[tokio::test]
async fn killed_again_and_again_mid_pass_it_reaches_the_same_end() -> Result<()> {
    let world = World::start(Azure::start()).await?;
    let names: Vec<_> = (0..60).map(|number| format!("g{number:02}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    world.add_workers(&names).await?;
    world.add_autoscaler(&[]).await?;
    let in_a_pass = r#"controller_runtime_active_workers{controller="scaling-group"}"#;
    for _ in 0..5 {
        // The proxy holds the pass at its eleventh write, so five lives cannot finish 60 groups.
        let proxy = world.cluster.proxy().await?;
        proxy.crash_after(11);
        let doomed = world.orlop.clone().flag("kubeconfig", proxy.kubeconfig()).run().await?;
        eventually_eq("it is held", true, async || Ok(proxy.has_crashed())).await?;
        doomed.metric_reaches(in_a_pass, 1.0).await?;
        let made = async || Result::<_>::Ok(world.cluster.names(SCALING_GROUPS).await?.len());
        eventually_eq("it has begun", true, async || Ok(made().await? > 0)).await?;
        drop(doomed);
        assert!(made().await? < names.len());
    }
    let running = world.orlop.run().await?;
    world.expect_groups(&names).await?;
    eventually("the plan is empty", async || world.orlop.output(&["plan"]).await?.success())
        .await?;
    world.expect_quiet(running).await
}
