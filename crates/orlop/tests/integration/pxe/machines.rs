//! Who may be installed.

use orlop_testkit::pxe::{MACHINES, NODES, PXES, mac, machine, node, scaler};
use orlop_testkit::{Result, eventually};
use serde_json::{Value, json};

use super::lab::Lab;

const LATCH: &str = "pxe.orlop.dev/installed";

fn annotated(key: &str, value: &str) -> Value {
    json!({ "metadata": { "annotations": { key: value } } })
}

#[tokio::test]
async fn a_reinstall_takes_two_deliberate_acts_in_either_order() -> Result<()> {
    let lab = Lab::enabled("dhcp").await?;
    let (cluster, running, its_node) = (&lab.cluster, lab.orlop.run().await?, format!("{NODES}/m"));
    cluster.create(MACHINES, machine("m", 1)).await?;
    lab.expect_phase("m", "Pending", "boots its installer").await?;
    lab.expect_served(&[1], &[1]).await?;

    lab.edit("m", annotated("pxe.orlop.dev/written", "1")).await?;
    lab.expect_phase("m", "Written", "").await?;
    lab.expect_served(&[1], &[]).await?;
    lab.set_options(json!({ "mode": "proxy" })).await?;
    lab.expect_served(&[], &[]).await?;

    let uid = cluster.create(NODES, node("m")).await?["metadata"]["uid"].take();
    let latch = format!("1/{}", uid.as_str().unwrap_or_default());
    assert_eq!(
        lab.expect_phase("m", "Installed", "").await?["metadata"]["annotations"][LATCH],
        latch
    );
    lab.edit("m", json!({ "spec": { "installGeneration": 2 } })).await?;
    assert_eq!(
        lab.expect_phase("m", "ReinstallWaiting", "").await?["metadata"]["annotations"][LATCH],
        latch
    );
    lab.expect_served(&[], &[]).await?;
    cluster.delete(&its_node).await?;
    lab.expect_phase("m", "Pending", "").await?;
    lab.expect_served(&[1], &[1]).await?;

    // This Node is gone again before any pass can have seen it.
    let mut running = running;
    running.signal("STOP")?;
    cluster.create(NODES, node("m")).await?;
    cluster.delete(&its_node).await?;
    running.signal("CONT")?;
    lab.expect_phase("m", "NodeMissing", "raise spec.installGeneration").await?;
    cluster.event("m", "NodeMissing").await?;
    lab.expect_served(&[], &[]).await?;
    cluster.patch(&format!("{MACHINES}/m/status"), json!({ "status": null })).await?;
    lab.expect_phase("m", "NodeMissing", "").await?;
    lab.edit("m", json!({ "metadata": { "annotations": null } })).await?;
    let restored = async || {
        Ok(lab.expect_phase("m", "NodeMissing", "").await?["metadata"]["annotations"][LATCH]
            .is_string())
    };
    orlop_testkit::eventually_eq("the latch is restored", true, restored).await?;
    let _running = lab.expect_quiet(running).await?;

    lab.edit("m", json!({ "spec": { "installGeneration": 3 } })).await?;
    lab.expect_served(&[1], &[1]).await?;
    assert!(lab.edit("m", json!({ "spec": { "installGeneration": 2 } })).await.is_err());
    lab.edit("m", annotated(LATCH, "garbled")).await?;
    lab.expect_phase("m", "NodeMissing", "cannot be read").await?;
    lab.expect_served(&[], &[]).await
}

#[tokio::test]
async fn an_invalid_machine_says_why_and_holds_up_no_other() -> Result<()> {
    let lab = Lab::enabled("dhcp").await?;
    let (cluster, _running) = (&lab.cluster, lab.orlop.run().await?);
    lab.set_options(json!({ "initrd": null })).await?;
    for (number, name, spec, said) in [
        (1, "good", json!({}), "boots"),
        (2, "no-address", json!({ "address": null }), "spec.address is needed"),
        (3, "servers-address", json!({ "address": "192.0.2.2" }), "the server's own"),
        (4, "no-initrd", json!({ "boot": { "initrd": null } }), "spec.boot.initrd is missing"),
        (5, "too-long", json!({ "boot": { "cmdline": "{files} ".repeat(100) } }), "once expanded"),
        (10, "twin-a", json!({}), "boots"),
        (
            11,
            "twin-b",
            json!({ "macs": [mac(11), mac(10).to_uppercase().replace(':', "-")] }),
            "shares 52:54:00:00:00:0a with the IENode twin-a",
        ),
        (12, "neighbour", json!({ "address": "192.0.2.21" }), "shares 192.0.2.21"),
        (13, "leaving", json!({}), "boots"),
    ] {
        let mut object = machine(name, number);
        (object["spec"]["boot"], object["metadata"]["finalizers"]) =
            (json!({ "initrd": "own" }), json!(["example.com/hold"]));
        cluster.create(MACHINES, object).await?;
        lab.edit(name, json!({ "spec": spec })).await?;
        lab.expect_phase(name, if said == "boots" { "Pending" } else { "Invalid" }, said).await?;
    }
    cluster.delete(&format!("{MACHINES}/leaving")).await?;
    lab.expect_phase("leaving", "Invalid", "being deleted").await?;
    lab.expect_phase("twin-a", "Invalid", "twin-b").await?;
    lab.expect_served(&[1], &[1]).await?;
    let boot = json!({ "kernel": "vmlinuz-6.12.48+deb13-amd64", "cmdline": "a\nb\n" });
    lab.edit(
        "good",
        json!({ "spec": { "macs": ["5254.0000.0014", "525400000014"], "boot": boot } }),
    )
    .await?;
    lab.expect_served(&[20], &[20]).await?;
    lab.edit("good", annotated("orlop.dev/paused", "true")).await?;
    lab.expect_served(&[], &[]).await?;
    cluster.create(NODES, node("good")).await?;
    cluster.delete(&format!("{NODES}/good")).await?;
    lab.edit("good", annotated("orlop.dev/paused", "false")).await?;
    lab.expect_phase("good", "NodeMissing", "").await?;

    for spec in [
        json!({ "macs": [] }),
        json!({ "macs": ["52:54:00:*:*:*"] }),
        json!({ "macs": ["01:00:5e:00:00:01"] }),
        json!({ "macs": ["00:00:00:00:00:00"] }),
        json!({ "address": "192.0.2.1\nx" }),
        json!({ "boot": { "kernel": "a/../b" } }),
        json!({ "boot": { "cmdline": "a\n||\nshell" } }),
        json!({ "boot": { "cmdline": "a || shell" } }),
        json!({ "boot": { "cmdline": "${x}" } }),
    ] {
        assert!(lab.edit("good", json!({ "spec": spec })).await.is_err(), "the CRD takes {spec}");
    }
    let mut other = scaler();
    other["metadata"]["name"] = json!("other");
    assert!(cluster.create(PXES, other).await.is_err());
    Ok(())
}

#[tokio::test]
async fn nodes_are_read_as_metadata_and_their_heartbeats_start_no_pass() -> Result<()> {
    let lab = Lab::enabled("proxy").await?;
    let cluster = &lab.cluster;
    cluster.create(MACHINES, machine("m", 1)).await?;
    cluster.create(NODES, node("m")).await?;
    let proxy = cluster.proxy().await?;
    let running = lab.orlop.clone().flag("kubeconfig", proxy.kubeconfig()).run().await?;
    lab.expect("True/Idle", "False").await?;
    lab.expect_phase("m", "Installed", "").await?;
    running.stop().await?;
    let running = lab.orlop.clone().flag("kubeconfig", proxy.kubeconfig()).run().await?;
    running.ready().await?;

    let passes = "controller_runtime_reconcile_time_seconds_count";
    running.settled(1).await?;
    let before = running.metric(passes).await?;
    // Spread out, or the gap between passes would hide most of them.
    for beat in 0..30 {
        let conditions = json!([{ "type": "Ready", "status": "True", "lastHeartbeatTime": format!("2026-01-01T00:00:{beat:02}Z") }]);
        cluster
            .patch(&format!("{NODES}/m/status"), json!({ "status": { "conditions": conditions } }))
            .await?;
        cluster.create(NODES, node(&format!("unregistered-{beat}"))).await?;
        lab.orlop.output(&["plan"]).await?.success()?;
    }
    cluster.delete(&format!("{NODES}/m")).await?;
    lab.expect_phase("m", "NodeMissing", "").await?;
    // The deletion, the status that it led to, and at most one left over from the start.
    eventually("the pass is counted", async || running.metric_reaches(passes, before + 1.0).await)
        .await?;
    assert!(running.metric(passes).await? <= before + 3.0);
    let of_nodes: Vec<_> =
        proxy.requests().into_iter().filter(|request| request.path.starts_with(NODES)).collect();
    assert!(
        !of_nodes.is_empty()
            && of_nodes.iter().all(|request| request.accept.contains("as=PartialObjectMetadata")),
        "{of_nodes:?}"
    );
    Ok(())
}

#[tokio::test]
async fn a_machine_that_may_have_joined_under_a_longer_name_gets_no_installer() -> Result<()> {
    let lab = Lab::enabled("dhcp").await?;
    let (cluster, _running) = (&lab.cluster, lab.orlop.run().await?);
    for (name, number) in [("u1", 1), ("u2", 2), ("u3", 3)] {
        cluster.create(MACHINES, machine(name, number)).await?;
    }
    lab.expect_served(&[1, 2, 3], &[1, 2, 3]).await?;
    for name in ["u1.dc1.example.com", "u2.dc2.example.com", "u30.dc1.example.com"] {
        cluster.create(NODES, node(name)).await?;
    }
    lab.expect_served(&[3], &[3]).await?;
    assert!(cluster.event("u1", "SimilarNode").await?.contains("u1.dc1.example.com"));
    assert!(lab.orlop.output(&["plan"]).await?.stdout.contains("u2.dc2.example.com"));

    // The doubt outlasts the Node.
    cluster.delete(&format!("{NODES}/u2.dc2.example.com")).await?;
    assert!(lab.orlop.output(&["plan"]).await?.stdout.contains("u2.dc2.example.com"));

    lab.edit("u1", json!({ "spec": { "nodeName": "u1.dc1.example.com" } })).await?;
    lab.edit("u2", json!({ "spec": { "nodeName": "u2" } })).await?;
    lab.edit("u3", json!({ "spec": { "nodeName": "another-name" } })).await?;
    lab.expect_phase("u1", "Installed", "").await?;
    lab.expect_served(&[2, 3], &[2, 3]).await?;
    cluster.create(NODES, node("another-name")).await?;
    lab.expect_phase("u3", "Installed", "").await?;
    cluster.delete(&format!("{NODES}/another-name")).await?;
    lab.expect_phase("u3", "NodeMissing", "").await?;

    // A new name does not stand in for deleting the Node.
    lab.edit("u1", json!({ "spec": { "nodeName": "renamed", "installGeneration": 2 } })).await?;
    lab.expect_phase("u1", "ReinstallWaiting", "").await?;
    lab.expect_served(&[2], &[2]).await?;
    cluster.delete(&format!("{NODES}/u1.dc1.example.com")).await?;
    lab.expect_served(&[1, 2], &[1, 2]).await
}
