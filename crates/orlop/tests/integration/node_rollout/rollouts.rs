//! Rollouts that run to their end.

use orlop_testkit::clouds::{Call, NewGroup, TestFleet};
use orlop_testkit::manifests::PENDING_NODES;
use orlop_testkit::{Orlop, Result, eventually_eq};
use serde_json::json;

use super::lab::{BUDGETS, Lab, PODS, VERSION, group, node};
use crate::common::{ALL_IN_ONE, worker};

super::on_every_cloud! {
    two_groups_are_rolled_as_planned_and_only_when_the_controller_is_named
    a_blocked_drain_is_reported_outlasts_a_scale_up_and_can_be_forced
    a_group_with_an_owner_follows_its_revision_within_its_bounds
}

fn of_daemon_set() -> serde_json::Value {
    json!({ "ownerReferences": [{ "apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "1", "controller": true }] })
}

async fn two_groups_are_rolled_as_planned_and_only_when_the_controller_is_named(
    lab: &Lab<impl TestFleet + 'static>,
) -> Result<()> {
    let (cluster, image) = (&lab.cluster, lab.cloud.image(2));
    let (a, _) = (lab.add_group("a", 3).await?, lab.add_group("b", 1).await?);
    let sizes = [lab.cloud.sizes("a").await?, lab.cloud.sizes("b").await?];
    lab.annotate(&group("a"), "rollout-max-surge", "50%").await?;
    lab.add_protected_pod("db", &a[0]).await?;
    lab.add_pod("web", &a[1], json!({})).await?;
    lab.add_pod("agent", &a[1], of_daemon_set()).await?;
    lab.want(&image).await?;
    // The canary, and once it has proven the image two in `a` and one in `b`.
    lab.kubelets.keep_between(4, 7);

    cluster.grant(orlop_scaling_group::rbac()).await?;
    let all_in_one = lab.orlop.clone().binary(ALL_IN_ONE).flag("min-pass-gap", "200ms");
    let unnamed = all_in_one
        .clone()
        .flag("controllers", "all")
        .flag("kubeconfig", cluster.admin_kubeconfig());
    let unnamed = unnamed.run().await?;
    cluster
        .expect_condition(&group("a"), "Outdated", "True/ScalingGroupNodeImageOutOfDate")
        .await?;
    assert!(!unnamed.metrics().await?.contains("node-rollout"));
    unnamed.stop().await?;

    let plan = lab.orlop.output(&["plan"]).await?;
    let order = format!(
        "1. replace {}\n    2. replace {}\n    3. replace {}, which has a pod",
        a[1], a[2], a[0]
    );
    for part in [
        "update CloudGroup a",
        &order,
        &format!("update Node {}", a[0]),
        "ScalingGroup b: NodesOutdated",
    ] {
        assert!(plan.code == Some(2) && plan.stdout.contains(part), "{part}: {plan:?}");
    }
    assert_eq!((lab.cloud_writes(), lab.marks(&a[0]).await?.len()), (0, 0));

    let running = all_in_one.flag("controllers", "scaling-group,node-rollout").run().await?;
    lab.expect(
        "a",
        "Rolling",
        &["2 of 3 nodes are up to date.", &format!("{} is being drained", a[0])],
    )
    .await?;
    let user = Orlop::new(ALL_IN_ONE).flag("kubeconfig", cluster.admin_kubeconfig());
    for (controllers, pending) in [("all", 0), ("node-rollout", 1), ("all,node-rollout", 1)] {
        let shown = async || {
            let table = user.output(&["status", "--controllers", controllers]).await?.success()?;
            Ok([
                table.matches("Progressing  Rolling: 2 of 3").count(),
                table.matches("Draining: It replaces").count(),
            ])
        };
        eventually_eq("the rows of `orlop status`", [1, pending], shown).await?;
    }
    let status = cluster.get(VERSION).await?["status"].take();
    assert!(status["donors"].to_string().contains(&a[0]), "{status}");
    assert_eq!(status["pending"][0]["kind"], "PendingNode");
    let marks = lab.marks(&a[0]).await?.join(" ");
    for mark in [
        "exclude-from-external-load-balancers",
        "scale-down-disabled",
        "orlop.dev/outdated",
        "cordon",
        "taint",
    ] {
        assert!(marks.contains(mark), "{marks}");
    }

    cluster.delete(&format!("{BUDGETS}/db")).await?;
    lab.expect_rolled("a", sizes[0], &image).await?;
    lab.expect_rolled("b", sizes[1], &image).await?;
    assert_eq!(cluster.names(PODS).await?, ["agent"]);
    cluster
        .expect_condition(&group("a"), "Outdated", "False/ScalingGroupNodeImageUpToDate")
        .await?;
    cluster.expect_condition(VERSION, "Outdated", "False/NodeVersionsUpToDate").await?;
    for reason in ["ImageSet", "ReplacementStarted", "NodeReplaced", "RolloutComplete"] {
        cluster.event("a", reason).await?;
    }
    for (series, value) in [
        ("replacements_total{result=\"replaced\"}", 4.0),
        ("evictions_total{result=\"evicted\"}", 2.0),
        ("nodes{state=\"up_to_date\"}", 4.0),
    ] {
        assert_eq!(running.metric(&format!("orlop_rollout_{series}")).await?, value, "{series}");
    }
    running.stop().await?;

    let restarted = lab.orlop.run().await?;
    lab.expect_quiet(&restarted).await?;
    assert!(lab.orlop.output(&["plan"]).await?.success()?.ends_with("No changes.\n"));
    for name in ["a", "b"] {
        lab.annotate(&group(name), "rollout", "").await?;
        cluster.expect_condition(&group(name), "NodesUpToDate", "").await?;
    }
    restarted.stop().await?;
    let reads = lab.cloud.server().requests(Call::Group).len();
    lab.orlop.run().await?.settled(1).await?;
    assert_eq!(lab.cloud.server().requests(Call::Group).len(), reads, "no group has opted in");
    Ok(())
}

async fn a_blocked_drain_is_reported_outlasts_a_scale_up_and_can_be_forced(
    lab: &Lab<impl TestFleet + 'static>,
) -> Result<()> {
    let (cluster, old) = (&lab.cluster, lab.add_group("a", 1).await?.remove(0));
    lab.add_protected_pod("db", &old).await?;
    lab.add_pod("web", &old, json!({})).await?;
    lab.add_pod("agent", &old, of_daemon_set()).await?;
    lab.annotate(&group("a"), "rollout-drain-timeout", "1s").await?;
    lab.kubelets.keep_between(1, 3);
    lab.kubelets.break_images(&[&lab.cloud.image(2)]);
    lab.want_image(2).await?;
    let running = lab.orlop.run().await?;

    // The DaemonSet works on the old node, so it must on the new one.
    lab.expect("a", "Canary", &["has no Node"]).await?;
    let new = lab.machines("a").await?.remove(1).name;
    let mut broken = of_daemon_set();
    broken["labels"] = json!({ "broken": "true" });
    lab.add_pod("new-agent", &new, broken).await?;
    lab.kubelets.break_images(&[]);
    lab.expect("a", "Canary", &["the DaemonSet pod default/new-agent"]).await?;
    assert_eq!(lab.expect_phase("a-0", "Joining").await?["nodeName"], *new);
    cluster.delete(&format!("{PODS}/new-agent")).await?;

    lab.expect(
        "a",
        "DrainBlocked",
        &[&old, "default/db is protected by the PodDisruptionBudget db"],
    )
    .await?;
    assert!(cluster.event("a", "DrainBlocked").await?.contains(&old));
    eventually_eq("the pods", ["agent", "db"], async || cluster.names(PODS).await).await?;
    lab.cloud.resize("a", 3).await?;
    let sizes = orlop_testkit::clouds::Sizes { desired: 2, ..lab.cloud.sizes("a").await? };

    lab.add_pod("job", &old, json!({ "annotations": { "karpenter.sh/do-not-disrupt": "true" } }))
        .await?;
    lab.annotate(&group("a"), "rollout-on-drain-timeout", "force").await?;
    assert!(cluster.event("a", "DrainForced").await?.contains("default/db"));
    lab.expect(
        "a",
        "DrainBlocked",
        &["blocked: the pod default/job has the annotation karpenter.sh/do-not-disrupt."],
    )
    .await?;
    lab.expect_quiet(&running).await?;
    assert_eq!(cluster.get(&node(&old)).await?["spec"]["unschedulable"], true);
    cluster.delete(&format!("{PODS}/job")).await?;
    lab.expect_rolled("a", sizes, &lab.cloud.image(2)).await?;
    assert_eq!(running.metric("orlop_rollout_evictions_total{result=\"forced\"}").await?, 1.0);
    Ok(())
}

async fn a_group_with_an_owner_follows_its_revision_within_its_bounds(
    lab: &Lab<impl TestFleet + 'static>,
) -> Result<()> {
    lab.cloud.create(NewGroup { size: 0, ..worker("a").tag("orlop-owner", "token") }).await?;
    lab.cloud.set_revision("a", "one").await?;
    lab.cloud.resize("a", 2).await?;
    let (sizes, _) = (lab.cloud.sizes("a").await?, lab.opt_in("a").await?);
    lab.kubelets.keep_between(2, 3);
    lab.want_image(2).await?;
    let _running = lab.orlop.run().await?;
    lab.expect("a", "UpToDate", &["2 of 2"]).await?;

    lab.cloud.set_revision("a", "two").await?;
    lab.expect("a", "GroupUnsettled", &["0 of 2", "outside its bounds"]).await?;
    assert_eq!((lab.cloud_writes(), lab.cluster.names(PENDING_NODES).await?.len()), (0, 0));
    lab.cluster.patch(&group("a"), json!({ "spec": { "min": 1, "max": 2 } })).await?;
    lab.expect_rolled("a", sizes, &lab.cloud.image(1)).await?;
    assert!(
        lab.machines("a").await?.iter().all(|machine| machine.revision.as_deref() == Some("two"))
    );
    Ok(())
}
