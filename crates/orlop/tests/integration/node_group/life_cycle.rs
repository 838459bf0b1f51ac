//! From a new NodeGroup to its deletion.

use orlop_testkit::clouds::{Azure, TestFleet};
use orlop_testkit::manifests::{self, DEPLOYMENTS, SCALING_GROUPS, SECRETS};
use orlop_testkit::node_groups::{Kit, SECRET, SECRET_WORD};
use orlop_testkit::{Result, eventually_eq};
use serde_json::json;

use super::site::{Site, WEB};
use crate::common::{AUTOSCALER, NODE_GROUP};
use crate::node_rollout::lab::{BUDGETS, PODS, node};

super::on_every_cloud! {
    two_zones_give_two_groups_that_the_autoscaler_knows
    a_class_edit_replaces_every_node_and_undoing_a_broken_one_ends_the_halt
    a_token_a_label_or_a_size_replaces_no_node
    a_budget_blocks_a_lower_maximum_a_dropped_zone_and_the_deletion
}

async fn two_zones_give_two_groups_that_the_autoscaler_knows(
    site: &Site<impl TestFleet + 'static>,
) -> Result<()> {
    let (lab, cluster) = (&site.lab, &site.lab.cluster);
    cluster.create(DEPLOYMENTS, manifests::autoscaler(AUTOSCALER, &[])).await?;
    site.add("web", 0, 3).await?;
    let plan = site.orlop.output(&["plan"]).await?;
    let shown = ["CloudGroup ng-web-<new>", "ScalingGroup ng-web-<new>"]
        .map(|name| plan.stdout.matches(name).count());
    assert_eq!((plan.code, shown, lab.cloud_writes()), (Some(2), [2, 2], 0), "{plan:?}");

    let (running, _neighbours) = (site.orlop.run().await?, site.neighbours().await?);
    site.expect("Provisioned", "").await?;
    site.expect_groups(2).await?;
    let flag = |name: &String| format!("--nodes=0:3:{}", lab.cloud.autoscaler_name(name));
    let configured = async || {
        let mut command =
            manifests::command(&cluster.get(&format!("{DEPLOYMENTS}/{AUTOSCALER}")).await?);
        command.retain(|argument| argument.starts_with("--nodes"));
        command.sort();
        Ok(command)
    };
    let mut expected = Vec::from_iter(site.groups().iter().map(flag));
    expected.sort();
    eventually_eq("the autoscaler's groups", expected, configured).await?;
    for name in site.groups() {
        // `scaling-group` finds it by its tags.
        cluster
            .expect_condition(&format!("{SCALING_GROUPS}/{name}"), "Ready", "True/Found")
            .await?;
    }
    assert_eq!(cluster.state_of(NODE_GROUP, "web").await?, "Ready/Provisioned");
    cluster.event("web", "GroupCreated").await?;

    lab.expect_quiet_in("node-group", &running).await?;
    site.expect_no_secret(&running).await?;
    let before = (cluster.writes()?.len(), lab.cloud_writes());
    running.stop().await?;
    let restarted = site.orlop.run().await?;
    restarted.passes("node-group", 3).await?;
    assert_eq!((&cluster.writes()?[before.0..], lab.cloud_writes()), (&[][..], before.1));
    assert!(site.orlop.output(&["plan"]).await?.success()?.ends_with("No changes.\n"));

    let groups = site.groups();
    lab.cloud.delete(&groups[0]).await?;
    eventually_eq("a deleted group is made again", groups, async || Ok(site.groups())).await
}

async fn a_class_edit_replaces_every_node_and_undoing_a_broken_one_ends_the_halt(
    site: &Site<impl TestFleet + 'static>,
) -> Result<()> {
    let lab = &site.lab;
    site.add("web", 1, 1).await?;
    let running = site.orlop.run().await?;
    let old = site.expect_nodes(2, 1).await?;
    lab.add_pod("app", &old[0], json!({})).await?;
    lab.kubelets.keep_between(2, 4);
    running.stop().await?;

    site.want_image(2).await?;
    let plan = site.orlop.output(&["plan"]).await?.stdout;
    assert_eq!(plan.matches("with another image: 1 nodes will be replaced").count(), 2, "{plan}");
    let running = site.orlop.run().await?;
    site.expect_in("Updating", "RolloutNotRunning", "2 of 2").await?;
    let patient = site.neighbours().await?;
    let good = site.expect_nodes(2, 2).await?;
    site.expect_groups(2).await?;
    patient.stop().await?;

    let _neighbours = site.neighbours_with("rollout-join-timeout", "2s").await?;
    lab.kubelets.break_images(&[&lab.cloud.image(3)]);
    site.want_image(3).await?;
    site.expect_in("Updating", "Halted", "").await?;
    assert_eq!(lab.cluster.state_of(NODE_GROUP, "web").await?, "Stalled/Halted");
    site.want_image(2).await?;
    assert_eq!(site.expect_nodes(2, 2).await?, good);
    site.expect_in("Updating", "UpToDate", "").await?;
    site.expect_no_secret(&running).await
}

async fn a_token_a_label_or_a_size_replaces_no_node(
    site: &Site<impl TestFleet + 'static>,
) -> Result<()> {
    let (lab, cluster) = (&site.lab, &site.lab.cluster);
    site.add("web", 1, 3).await?;
    let (running, _neighbours) = (site.orlop.run().await?, site.neighbours().await?);
    site.expect_nodes(2, 1).await?;
    lab.cloud.resize(&site.groups()[0], 2).await?;
    let nodes = site.expect_nodes(3, 1).await?;

    let token = json!({ "stringData": { "token": format!("{SECRET_WORD}.2") } });
    cluster.patch(&format!("{SECRETS}/{SECRET}"), token).await?;
    assert!(cluster.event("web", "TemplateChanged").await?.contains("no node is replaced"));
    for (labels, taints) in [
        (json!({ "team": "a" }), json!([{ "key": "gpu", "effect": "NoSchedule" }])),
        (json!(null), json!(null)),
    ] {
        cluster
            .patch(
                WEB,
                json!({ "spec": { "nodeTemplate": { "labels": labels, "taints": taints } } }),
            )
            .await?;
        let found = async || {
            let node = cluster.get(&node(&nodes[0])).await?;
            let labels = &node["metadata"]["labels"];
            Ok(json!([labels["team"], labels["node.deckhouse.io/group"], node["spec"]["taints"]]))
        };
        eventually_eq("a Node follows the template", json!([labels["team"], "web", taints]), found)
            .await?;
    }
    running.passes("node-group", 6).await?;
    assert_eq!(site.expect_nodes(3, 1).await?, nodes);
    site.expect_no_secret(&running).await
}

async fn a_budget_blocks_a_lower_maximum_a_dropped_zone_and_the_deletion(
    site: &Site<impl TestFleet + 'static>,
) -> Result<()> {
    let (lab, cluster) = (&site.lab, &site.lab.cluster);
    site.add("web", 2, 2).await?;
    lab.annotate(WEB, "rollout-drain-timeout", "1s").await?;
    let (_running, _neighbours) = (site.orlop.run().await?, site.neighbours().await?);
    for (before, after) in [(4, 2), (2, 1), (1, 0)] {
        let nodes = site.expect_nodes(before, 1).await?;
        for name in &nodes {
            lab.add_protected_pod(&format!("{name}-{before}"), name).await?;
        }
        match after {
            2 => site.edit(json!({ "minPerZone": 1, "maxPerZone": 1 })).await?,
            1 => site.edit(json!({ "zones": [site.kit.zones[0]] })).await?,
            _ => cluster.delete(WEB).await.map(drop)?,
        }
        site.expect("DrainBlocked", "").await?;
        assert!(
            lab.cloud.machines().await?.iter().filter(|one| !one.is_leaving()).count() == before
        );
        cluster.delete(BUDGETS).await?;
        if after > 0 {
            site.expect_nodes(after, 1).await?;
            site.expect_groups(after).await?;
        }
    }
    site.expect_gone().await?;
    assert_eq!(cluster.names(PODS).await?, [""; 0]);
    Ok(())
}

#[tokio::test]
async fn a_paused_node_is_not_drained_further() -> Result<()> {
    let site = Site::start(Azure::start(), Kit::AZURE).await?;
    let (lab, cluster) = (&site.lab, &site.lab.cluster);
    site.add("web", 1, 1).await?;
    site.edit(json!({ "zones": ["1"] })).await?;
    lab.annotate(WEB, "rollout-drain-timeout", "1s").await?;
    let running = site.orlop.run().await?;
    let name = site.expect_nodes(1, 1).await?.remove(0);
    lab.add_protected_pod("app", &name).await?;
    cluster.delete(WEB).await?;
    site.expect("DrainBlocked", "app").await?;

    lab.annotate(&node(&name), "paused", "true").await?;
    site.expect("Deleting", "paused").await?;
    cluster.delete(BUDGETS).await?;
    running.passes("node-group", 3).await?;
    assert_eq!(cluster.names(PODS).await?, ["app"]);
    lab.annotate(&node(&name), "paused", "").await?;
    site.expect_gone().await?;
    lab.expect_no_harm()
}
