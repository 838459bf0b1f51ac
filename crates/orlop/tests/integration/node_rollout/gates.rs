//! What keeps a replacement from starting.

use orlop_testkit::clouds::{Call, Fault, NewGroup, TestFleet};
use orlop_testkit::manifests::{PENDING_NODES, SCALING_GROUPS, rolled_group, update_object};
use orlop_testkit::{Orlop, Result};
use serde_json::{Value, json};

use super::lab::{Lab, PODS, group, node};
use crate::common::{ALL_IN_ONE, worker};

super::on_every_cloud! {
    holds_windows_and_manual_mode_are_respected
    each_refusal_is_explained_and_writes_nothing_to_the_cloud
    a_control_plane_without_etcd_goes_first_and_needs_its_api_server
}

/// One that opens in half a day.
pub(super) fn closed_window() -> String {
    let hour = (k8s_openapi::jiff::Timestamp::now().as_second() / 3600 + 12) % 24;
    format!("{hour}:00-{hour}:30")
}

async fn holds_windows_and_manual_mode_are_respected(
    lab: &Lab<impl TestFleet + 'static>,
) -> Result<()> {
    let (cluster, a) = (&lab.cluster, lab.add_group("a", 2).await?);
    let (sizes, first) = (lab.cloud.sizes("a").await?, node(&a[0]));
    lab.kubelets.keep_between(2, 3);
    lab.annotate(&group("a"), "rollout", "manual").await?;
    lab.annotate(&group("a"), "rollout-windows", &closed_window()).await?;
    lab.want_image(2).await?;
    let running = lab.orlop.run().await?;
    lab.expect("a", "AwaitingApproval", &["0 of 2", "orlop.dev/replace=true"]).await?;
    lab.annotate(&first, "replace", "true").await?;
    lab.expect("a", "OutsideWindow", &[]).await?;

    let annotated =
        |key: &str, value: Value| json!({ "metadata": { "annotations": { key: value } } });
    for key in [
        "orlop.dev/do-not-disrupt",
        "karpenter.sh/do-not-disrupt",
        "orlop.dev/paused",
        "orlop.dev/removing",
    ] {
        cluster.patch(&first, annotated(key, json!("true"))).await?;
        lab.expect("a", "NodesHeld", &[&a[0], key]).await?;
        cluster.patch(&first, annotated(key, Value::Null)).await?;
    }
    let taint = json!([{ "key": "ToBeDeletedByClusterAutoscaler", "effect": "NoSchedule" }]);
    cluster.patch(&first, json!({ "spec": { "taints": taint } })).await?;
    lab.expect("a", "NodesHeld", &["ToBeDeletedByClusterAutoscaler"]).await?;
    cluster.patch(&first, json!({ "spec": { "taints": null } })).await?;
    for (name, key, value) in [
        ("ours", "orlop.dev/do-not-disrupt", "true"),
        ("karpenters", "karpenter.sh/do-not-disrupt", "true"),
        ("autoscalers", "cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
    ] {
        lab.add_pod(name, &a[0], annotated(key, json!(value))["metadata"].take()).await?;
        lab.expect("a", "NodesHeld", &[&format!("default/{name}"), key]).await?;
        assert_eq!(running.metric("orlop_rollout_nodes{state=\"held\"}").await?, 1.0);
        cluster.delete(&format!("{PODS}/{name}")).await?;
    }
    lab.expect("a", "OutsideWindow", &[]).await?;
    assert_eq!(lab.cloud_writes(), 0);

    lab.annotate(&group("a"), "rollout-windows", "00:00-24:00").await?;
    lab.expect("a", "AwaitingApproval", &["1 of 2"]).await?;
    assert_eq!(lab.expect_at_rest("a", sizes).await?[0].name, a[1]);
    assert_eq!(lab.marks(&a[1]).await?, ["orlop.dev/outdated", "orlop.dev/rollout-marks"]);
    running.stop().await?;

    // An instance that never joins is replaced without a drain, unless a Node may be its own.
    lab.annotate(&group("a"), "rollout", "").await?;
    lab.kubelets.keep_between(2, 4);
    lab.kubelets.break_images(&[&lab.cloud.image(3)]);
    lab.cloud.create(NewGroup { size: 1, image: 3, ..worker("b") }).await?;
    let (sizes, lost) = (lab.cloud.sizes("b").await?, lab.machines("b").await?.remove(0).name);
    cluster.create(SCALING_GROUPS, rolled_group("b", &lab.cloud.id("b"))).await?;
    let running = lab.orlop.run().await?;
    lab.expect("b", "NodesHeld", &["has no Node, and may still join"]).await?;
    cluster
        .create(orlop_testkit::manifests::NODES, json!({ "metadata": { "name": lost } }))
        .await?;
    lab.expect("b", "NodesHeld", &["lacks the provider ID"]).await?;
    running.stop().await?;
    cluster.delete(&node(&lost)).await?;
    // The same timeout gives the new node its deadline, which must leave a busy machine time.
    let _hasty = lab.orlop.clone().flag("rollout-join-timeout", "15s").run().await?;
    lab.expect_rolled("b", sizes, &lab.cloud.image(2)).await
}

async fn each_refusal_is_explained_and_writes_nothing_to_the_cloud(
    lab: &Lab<impl TestFleet + 'static>,
) -> Result<()> {
    let cluster = &lab.cluster;
    let edit =
        async |name: &str, spec: Value| cluster.patch(&group(name), json!({ "spec": spec })).await;
    let mut nodes = std::collections::BTreeMap::new();
    for name in
        ["malformed", "unversioned", "untagged", "unsupported", "control", "mislabelled", "foreign"]
    {
        nodes.insert(name, lab.add_group(name, 1).await?.remove(0));
    }
    lab.annotate(&group("malformed"), "rollout-max-surge", "many").await?;
    edit("unversioned", json!({ "nodeImage": "missing" })).await?;
    lab.cloud.set_tag("untagged", "constellation-uid", "another").await?;
    lab.cloud.spoil("unsupported").await?;
    edit("control", json!({ "role": "ControlPlane" })).await?;
    let labels = json!({ "node-role.kubernetes.io/master": "" });
    cluster
        .patch(&node(&nodes["mislabelled"]), json!({ "metadata": { "labels": labels } }))
        .await?;
    let theirs = update_object(
        "PendingNode",
        "theirs",
        json!({ "groupID": lab.cloud.id("foreign"), "goal": "Join" }),
    );
    let theirs = cluster.create(PENDING_NODES, theirs).await?;
    cluster.create(SCALING_GROUPS, rolled_group("absent", &lab.cloud.id("absent"))).await?;
    cluster.create(SCALING_GROUPS, rolled_group("zdouble", &lab.cloud.id("control"))).await?;
    lab.want_image(2).await?;
    let running = lab.orlop.run().await?;
    for (name, reason, said) in [
        ("malformed", "InvalidSpec", "rollout-max-surge] is \"many\". Write a number from 1"),
        ("unversioned", "NodeVersionUnavailable", "NodeVersion missing"),
        ("untagged", "NotTagged", "constellation-uid="),
        ("unsupported", "UnsupportedGroup", "cannot be rolled"),
        ("control", "ControlPlaneRefused", "0 of 1"),
        ("mislabelled", "ControlPlaneRefused", &nodes["mislabelled"]),
        ("foreign", "ForeignRollout", "PendingNode theirs"),
        ("absent", "CloudUnavailable", "no such group"),
        ("zdouble", "InvalidSpec", "the group that control rolls out"),
    ] {
        lab.expect(name, reason, &[said]).await?;
        cluster.event(name, reason).await?;
    }
    lab.expect_quiet(&running).await?;
    assert_eq!(
        lab.marks(&nodes["control"]).await?,
        ["orlop.dev/outdated", "orlop.dev/rollout-marks"]
    );
    assert_eq!(lab.marks(&nodes["malformed"]).await?, [""; 0]);
    assert_eq!(
        (lab.cloud_writes(), cluster.get(&format!("{PENDING_NODES}/theirs")).await?),
        (0, theirs)
    );
    assert_eq!(cluster.state_of(ALL_IN_ONE, "untagged").await?, "Stalled/NotTagged");

    let file = cluster.scratch("group.json");
    let mut manifest = rolled_group("a", "a");
    manifest["metadata"]["annotations"]["orlop.dev/rollout-windows"] = json!("weekends");
    for (mode, code) in [(json!("auto"), 1), (Value::Null, 0)] {
        manifest["metadata"]["annotations"]["orlop.dev/rollout"] = mode;
        manifest["metadata"]["annotations"]
            .as_object_mut()
            .into_iter()
            .for_each(|all| all.retain(|_, value| !value.is_null()));
        std::fs::write(&file, manifest.to_string())?;
        let said = Orlop::new(ALL_IN_ONE).flag("filename", &file).output(&["validate"]).await?;
        assert_eq!(
            (said.code, said.stdout.contains("Sat,Sun 01:00")),
            (Some(code), code == 1),
            "{said:?}"
        );
    }

    // None of them holds up this one.
    lab.want("latest").await?;
    lab.add_group("fine", 1).await?;
    let sizes = lab.cloud.sizes("fine").await?;
    lab.expect("fine", "ImageNotPinned", &["latest"]).await?;
    lab.want_image(404).await?;
    lab.expect("fine", "ImageNotFound", &["Correct the NodeVersion"]).await?;
    lab.cloud.server().fail(|request| request.call == Call::Write, Fault::Denied);
    lab.want_image(2).await?;
    lab.expect("fine", "CloudRefused", &["permissions"]).await?;
    lab.cloud.server().fail(|request| request.call == Call::Group, Fault::Broken);
    lab.expect("fine", "CloudUnavailable", &["could not be read"]).await?;
    lab.cloud.server().recover().await?;
    lab.expect_rolled("fine", sizes, &lab.cloud.image(2)).await
}

async fn a_control_plane_without_etcd_goes_first_and_needs_its_api_server(
    lab: &Lab<impl TestFleet + 'static>,
) -> Result<()> {
    let (cluster, _, masters) =
        (&lab.cluster, lab.add_group("a", 1).await?, lab.add_group("masters", 2).await?);
    let sizes = [lab.cloud.sizes("a").await?, lab.cloud.sizes("masters").await?];
    cluster.patch(&group("masters"), json!({ "spec": { "role": "ControlPlane" } })).await?;
    lab.annotate(&group("masters"), "rollout-external-etcd", "true").await?;
    lab.annotate(&group("masters"), "rollout-max-surge", "2").await?;
    let component = |name| json!({ "namespace": "kube-system", "labels": { "component": name } });
    lab.add_pod("etcd", &masters[1], component("etcd-main")).await?;
    lab.annotate(&group("a"), "rollout", "manual").await?;
    lab.kubelets.keep_between(3, 4);
    lab.want_image(2).await?;
    let _running = lab.orlop.run().await?;
    lab.expect("masters", "ControlPlaneRefused", &["kube-system/etcd runs etcd"]).await?;

    cluster.delete("/api/v1/namespaces/kube-system/pods/etcd").await?;
    for done in 0..2 {
        lab.expect(
            "masters",
            ["Canary", "Rolling"][done],
            &[&format!("{done} of 2"), "no Ready kube-apiserver"],
        )
        .await?;
        lab.annotate(&group("a"), "rollout", "auto").await?;
        lab.expect("a", "AwaitingControlPlane", &["masters goes first"]).await?;
        assert_eq!(cluster.names(PENDING_NODES).await?, ["masters-0"]);
        let new = lab.expect_phase("masters-0", "Joining").await?["nodeName"].take();
        lab.add_pod(
            &format!("api-{done}"),
            new.as_str().unwrap_or_default(),
            component("kube-apiserver"),
        )
        .await?;
    }
    lab.expect_rolled("masters", sizes[1], &lab.cloud.image(2)).await?;
    lab.expect_rolled("a", sizes[0], &lab.cloud.image(2)).await
}
