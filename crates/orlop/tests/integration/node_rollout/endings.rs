//! Replacements that fail or are cancelled.

use orlop_testkit::clouds::{Sizes, TestFleet};
use orlop_testkit::manifests::{PENDING_NODES, SCALING_GROUPS, rolled_group};
use orlop_testkit::{Result, eventually_eq};
use serde_json::json;

use super::lab::{Lab, PODS, VERSION, group, node};

super::on_every_cloud! {
    a_broken_image_costs_one_node_halts_is_retried_and_is_rolled_back
    a_cancelled_replacement_is_undone_and_a_paused_one_stands_still
}

async fn a_broken_image_costs_one_node_halts_is_retried_and_is_rolled_back(
    lab: &Lab<impl TestFleet + 'static>,
) -> Result<()> {
    let (cluster, [good, bad]) = (&lab.cluster, [1, 2].map(|number| lab.cloud.image(number)));
    let (a, _) = (lab.add_group("a", 2).await?, lab.add_group("b", 1).await?);
    let sizes = [lab.cloud.sizes("a").await?, lab.cloud.sizes("b").await?];
    lab.add_pod("web", &a[0], json!({})).await?;
    lab.annotate(&group("a"), "rollout-max-surge", "2").await?;
    lab.kubelets.keep_between(3, 4);
    lab.kubelets.break_images(&[&bad]);
    lab.want(&bad).await?;
    let orlop = lab.orlop.clone().flag("rollout-join-timeout", "3s");
    let running = orlop.run().await?;

    lab.expect_phase("a-0", "Failed").await?;
    let said = [
        "0 of 2",
        "delete the PendingNode a-0",
        &format!("spec.image to {good}"),
        &format!("launches {bad}"),
    ];
    lab.expect("a", "Halted", &said).await?;
    lab.expect("b", "Halted", &["a-0"]).await?;
    lab.expect_at_rest("a", sizes[0]).await?;
    assert_eq!([lab.cloud.launches("a").await?, lab.cloud.launches("b").await?], [&*bad, &good]);
    assert_eq!(lab.marks(&a[0]).await?, ["orlop.dev/outdated", "orlop.dev/rollout-marks"]);
    assert_eq!(running.metric("orlop_rollout_replacements_total{result=\"failed\"}").await?, 1.0);
    running.stop().await?;
    let running = orlop.run().await?;
    lab.expect_quiet(&running).await?;
    assert_eq!(running.metric("orlop_rollout_halted_groups").await?, 2.0);

    cluster.delete(&format!("{PENDING_NODES}/a-0")).await?;
    running.metric_reaches("orlop_rollout_replacements_total{result=\"failed\"}", 1.0).await?;
    lab.want(&good).await?;
    lab.expect_rolled("a", sizes[0], &good).await?;
    lab.expect_rolled("b", sizes[1], &good).await?;
    assert_eq!(
        (lab.cloud.launches("a").await?, cluster.names(PENDING_NODES).await?),
        (good, vec![])
    );
    assert_eq!(
        (lab.await_nodes("a").await?, cluster.names(PODS).await?),
        (a.clone(), vec!["web".into()])
    );
    running.stop().await?;

    // This image works at first, and dies during the drain.
    lab.add_protected_pod("db", &a[0]).await?;
    lab.add_protected_pod("queue", &a[1]).await?;
    lab.annotate(&group("a"), "rollout-max-surge", "").await?;
    lab.annotate(&group("b"), "rollout", "").await?;
    lab.want_image(3).await?;
    let patient = lab.orlop.run().await?;
    let old = lab.expect_phase("a-0", "Draining").await?["nodeName"].take();
    lab.kubelets.stop(&lab.machines("a").await?[2].name);
    lab.expect("a", "Canary", &["evictions have stopped"]).await?;
    patient.stop().await?;
    let _running = orlop.run().await?;
    lab.expect("a", "Halted", &["stopped being Ready during the drain"]).await?;
    lab.expect_at_rest("a", sizes[0]).await?;
    assert_eq!(
        lab.marks(old.as_str().unwrap_or_default()).await?,
        ["orlop.dev/outdated", "orlop.dev/rollout-marks"]
    );
    Ok(())
}

async fn a_cancelled_replacement_is_undone_and_a_paused_one_stands_still(
    lab: &Lab<impl TestFleet + 'static>,
) -> Result<()> {
    let (cluster, old) = (&lab.cluster, lab.add_group("a", 1).await?.remove(0));
    let (sizes, pending) = (lab.cloud.sizes("a").await?, format!("{PENDING_NODES}/a-0"));
    lab.add_protected_pod("db", &old).await?;
    let theirs = json!({ "metadata": { "annotations": { "cluster-autoscaler.kubernetes.io/scale-down-disabled": "true" } } });
    cluster.patch(&node(&old), theirs).await?;
    lab.kubelets.keep_between(1, 2);
    let running = lab.orlop.run().await?;

    let causes = [
        "target has changed",
        "no longer outdated",
        "do-not-disrupt",
        "PendingNode was deleted",
        "opted out",
        "was deleted",
    ];
    for (cause, count) in causes.into_iter().zip(1..) {
        match cause {
            "no longer outdated" => lab.annotate(&node(&old), "replace", "true").await?,
            _ => lab.want_image(2).await?,
        }
        lab.expect("a", "Rolling", &["is being drained"]).await?;
        // With its window closed, nothing starts again.
        lab.annotate(&group("a"), "rollout-windows", &super::gates::closed_window()).await?;
        lab.add_pod("moved", &lab.machines("a").await?[1].name, json!({})).await?;
        match cause {
            "target has changed" => lab.want_image(1).await?,
            "no longer outdated" => lab.annotate(&node(&old), "replace", "").await?,
            "do-not-disrupt" => lab.annotate(&node(&old), "do-not-disrupt", "true").await?,
            "PendingNode was deleted" => cluster.delete(&pending).await.map(drop)?,
            "opted out" => lab.annotate(&group("a"), "rollout", "").await?,
            _ => cluster.delete(&group("a")).await.map(drop)?,
        }
        running
            .metric_reaches("orlop_rollout_replacements_total{result=\"cancelled\"}", count.into())
            .await?;
        assert_eq!(lab.expect_at_rest("a", sizes).await?[0].name, old, "{cause}");
        if cause == "was deleted" {
            let ours = async || lab.marks(&old).await;
            eventually_eq(
                "the marks",
                ["cluster-autoscaler.kubernetes.io/scale-down-disabled"],
                ours,
            )
            .await?;
            cluster.create(SCALING_GROUPS, rolled_group("a", &lab.cloud.id("a"))).await?;
            break;
        }
        let told = async || {
            Ok(cluster.events("a", "ReplacementCancelled").await?.concat().contains(cause))
        };
        eventually_eq(cause, true, told).await?;
        assert!(!lab.marks(&old).await?.contains(&"cordon".into()), "{cause}");
        lab.annotate(&node(&old), "do-not-disrupt", "").await?;
        lab.annotate(&group("a"), "rollout", "auto").await?;
        lab.annotate(&group("a"), "rollout-windows", "").await?;
    }

    lab.expect("a", "Rolling", &["is being drained"]).await?;
    for paused in [&*pending, &group("a"), VERSION] {
        lab.annotate(paused, "paused", "true").await?;
        running.passes("node-rollout", 2).await?;
        lab.add_pod("late", &old, json!({})).await?;
        lab.expect_quiet(&running).await?;
        assert_eq!(cluster.names(PODS).await?, ["db", "late"], "{paused}");
        lab.annotate(paused, "paused", "").await?;
        eventually_eq("the pods", ["db"], async || cluster.names(PODS).await).await?;
    }

    // The autoscaler takes the old node away, so its successor goes too.
    lab.kubelets.keep_between(0, 2);
    lab.kubelets.stop(&old);
    lab.cloud.remove_machine(&lab.machines("a").await?[0]).await?;
    running.metric_reaches("orlop_rollout_replacements_total{result=\"cancelled\"}", 7.0).await?;
    assert_eq!(lab.cloud.sizes("a").await?, Sizes { desired: 0, ..sizes });
    Ok(())
}
