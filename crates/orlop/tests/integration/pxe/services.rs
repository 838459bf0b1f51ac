//! When the boot services run.

use orlop_testkit::manifests::{collection, path};
use orlop_testkit::pxe::{
    CONFIG_MAPS, DNSMASQ_OPTIONS, MACHINES, NODES, PXES, SCALER, boot_options, machine, node,
    scaler,
};
use orlop_testkit::{Result, eventually_eq};
use serde_json::json;

use super::lab::Lab;
use crate::common::our_crds;

#[tokio::test]
async fn every_row_holds_on_our_crds() -> Result<()> {
    super::rows::check(our_crds("pxe").await?).await
}

#[tokio::test]
async fn deletion_finishes_while_suspended_disabled_or_misconfigured() -> Result<()> {
    let lab = Lab::enabled("proxy").await?;
    let cluster = &lab.cluster;
    cluster.create(MACHINES, machine("m", 1)).await?;
    for (suspend, options) in
        [(true, json!({})), (false, json!({ "enabled": "false" })), (false, json!({ "mode": "?" }))]
    {
        let running = lab.orlop.run().await?;
        lab.expect("True/Serving", "True").await?;
        running.stop().await?;
        cluster.patch(SCALER, json!({ "spec": { "suspend": suspend }, "status": null })).await?;
        cluster.patch(&format!("{SCALER}/status"), json!({ "status": null })).await?;
        lab.set_options(options).await?;
        let hold = |finalizers| json!({ "metadata": { "finalizers": finalizers } });
        cluster.patch(&format!("{DNSMASQ_OPTIONS}/pxe"), hold(json!(["example.com/hold"]))).await?;
        cluster.delete(SCALER).await?;

        let _running = lab.orlop.run().await?;
        lab.expect("False/Deleting", "False").await?;
        cluster.patch(&format!("{DNSMASQ_OPTIONS}/pxe"), hold(json!(null))).await?;
        eventually_eq("it is gone", [""; 0], async || cluster.names(PXES).await).await?;
        assert_eq!(
            (lab.replicas().await?, cluster.names(CONFIG_MAPS).await?),
            (vec![], vec!["boot-options".into()])
        );
        lab.set_options(boot_options("proxy")["data"].take()).await?;
        cluster.create(PXES, scaler()).await?;
    }
    Ok(())
}

#[tokio::test]
async fn drift_is_repaired_trouble_is_named_and_a_machine_is_withdrawn_regardless() -> Result<()> {
    let mut crds = our_crds("pxe").await?;
    let dnsmasq = crds.split_off(2);
    let lab = Lab::with_crds(crds).await?;
    let (cluster, _running) = (&lab.cluster, lab.orlop.run().await?);
    cluster.create(CONFIG_MAPS, boot_options("dhcp")).await?;
    cluster.create(PXES, scaler()).await?;
    for (name, number) in [("a", 1), ("b", 2), ("c", 3)] {
        cluster.create(MACHINES, machine(name, number)).await?;
    }
    let pxe = cluster.expect_condition(SCALER, "Ready", "False/ApplyFailed").await?;
    assert!(pxe["status"].to_string().contains("DnsmasqOptions default/pxe"), "{pxe}");
    cluster.install_crds(dnsmasq).await?;

    let mut conditions = cluster.expect_condition(SCALER, "Ready", "False/Progressing").await?["status"]["conditions"].take();
    conditions
        .as_array_mut()
        .into_iter()
        .flatten()
        .for_each(|condition| condition["lastTransitionTime"] = json!("2020-01-01T00:00:00Z"));
    cluster
        .patch(&format!("{SCALER}/status"), json!({ "status": { "conditions": conditions } }))
        .await?;
    cluster.expect_condition(SCALER, "Ready", "False/NotReady").await?;
    lab.expect_phase("a", "Pending", "NotReady").await?;
    lab.expect("True/Serving", "True").await?;

    cluster.delete(&path("Deployment", "dnsmasq-controller")).await?;
    cluster
        .patch(&path("Deployment", "static-file-server"), json!({ "spec": { "replicas": 3 } }))
        .await?;
    cluster.patch(&format!("{DNSMASQ_OPTIONS}/pxe"), json!({ "spec": { "options": [] } })).await?;
    eventually_eq("both are back", [1, 1], async || lab.replicas().await).await?;
    lab.expect_served(&[1, 2, 3], &[1, 2, 3]).await?;
    assert!(
        cluster.get(&format!("{DNSMASQ_OPTIONS}/pxe")).await?["metadata"]["managedFields"]
            .to_string()
            .contains("\"scaler\"")
    );

    let paused = |value| json!({ "metadata": { "annotations": { "orlop.dev/paused": value } } });
    cluster.patch(&format!("{DNSMASQ_OPTIONS}/pxe"), paused("true")).await?;
    cluster.expect_condition(SCALER, "Ready", "False/ChildPaused").await?;
    assert_eq!(lab.replicas().await?, [0, 1]);
    cluster.patch(&format!("{DNSMASQ_OPTIONS}/pxe"), paused("false")).await?;
    lab.expect("True/Serving", "True").await?;

    let scripts = format!("{CONFIG_MAPS}/ipxe-scripts");
    cluster.patch(&scripts, json!({ "immutable": true })).await?;
    cluster.create(NODES, node("a")).await?;
    cluster.expect_condition(SCALER, "Ready", "False/ApplyFailed").await?;
    let hosts = async || {
        Ok(cluster.get(&format!("{DNSMASQ_OPTIONS}/pxe")).await?["spec"]
            .to_string()
            .matches("dhcp-host")
            .count())
    };
    eventually_eq("it is withdrawn", 2, hosts).await?;

    let disowned = json!({ "metadata": { "ownerReferences": null, "labels": null } });
    let theirs = cluster.patch(&scripts, disowned).await?;
    cluster.create(NODES, node("b")).await?;
    cluster.expect_condition(SCALER, "Ready", "False/NameConflict").await?;
    eventually_eq("it is withdrawn", 1, hosts).await?;
    cluster.delete_and_wait(SCALER).await?;
    assert_eq!(
        (cluster.get(&scripts).await?, cluster.names(&collection("Deployment")).await?),
        (theirs, vec![])
    );
    Ok(())
}

#[tokio::test]
async fn a_failed_read_changes_no_child_and_a_move_prunes_the_old_ones() -> Result<()> {
    let lab = Lab::enabled("proxy").await?;
    let cluster = &lab.cluster;
    cluster.create(MACHINES, machine("m", 1)).await?;
    let running = lab.orlop.run().await?;
    lab.expect("True/Serving", "True").await?;
    running.stop().await?;

    cluster.create("/api/v1/namespaces", json!({ "metadata": { "name": "new" } })).await?;
    let _running = lab.orlop.clone().flag("pxe-namespace", "new").run().await?;
    lab.expect("False/ApplyFailed", "True").await?;
    assert_eq!(lab.replicas().await?, [1, 1]);
    cluster.grant(orlop_pxe::rbac(Some("new"))).await?;
    cluster.create("/api/v1/namespaces/new/configmaps", boot_options("proxy")).await?;
    eventually_eq("the old ones are gone", [0; 0], async || lab.replicas().await).await?;
    let moved = async || {
        Ok(cluster.get(SCALER).await?["status"]["inventory"].to_string().matches("\"new\"").count())
    };
    eventually_eq("the inventory has moved", 4, moved).await?;
    lab.expect_served(&[], &[]).await
}

#[tokio::test]
async fn a_namespace_that_is_out_of_reach_holds_up_neither_the_new_one_nor_a_deletion() -> Result<()>
{
    let lab = Lab::enabled("proxy").await?;
    let entry = json!({ "group": "apps", "kind": "Deployment", "namespace": "former", "name": "dnsmasq-controller" });
    lab.cluster
        .patch(&format!("{SCALER}/status"), json!({ "status": { "inventory": [entry] } }))
        .await?;
    lab.cluster.create(MACHINES, machine("m", 1)).await?;
    let _running = lab.orlop.run().await?;
    lab.expect_served(&[1], &[1]).await?;
    lab.expect("False/LeftBehind", "False").await?;
    lab.cluster.delete_and_wait(SCALER).await
}

#[tokio::test]
async fn restored_services_stop_for_a_machine_that_was_installed_since_the_backup() -> Result<()> {
    let lab = Lab::enabled("proxy").await?;
    let cluster = &lab.cluster;
    cluster.create(MACHINES, machine("m", 1)).await?;
    let running = lab.orlop.run().await?;
    lab.expect("True/Serving", "True").await?;
    running.stop().await?;
    let mut backup = cluster.back_up().await?;
    backup.retain(|object| {
        object["apiVersion"] == "pxe.orlop.dev/v1alpha1"
            || object["metadata"]["ownerReferences"][0]["kind"] == "PXE"
    });
    assert_eq!(backup.len(), 6);
    cluster.create(NODES, node("m")).await?;
    for object in &mut backup {
        object["metadata"]["ownerReferences"].take();
        cluster.lose(object).await?;
        cluster.recreate(object).await?;
    }

    let _running = lab.orlop.run().await?;
    lab.expect_served(&[], &[]).await?;
    lab.expect("True/Idle", "False").await?;
    assert_eq!(lab.replicas().await?, [0, 0]);
    cluster.delete_and_wait(SCALER).await?;
    assert_eq!(cluster.names(&collection("Deployment")).await?, [""; 0]);
    Ok(())
}
