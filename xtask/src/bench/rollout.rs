//! `node-rollout` with one group whose nodes are all up to date.

use std::path::Path;

use anyhow::Result;
use orlop_reconcile::Permission;
use orlop_testkit::clouds::{Machine, Machines, NewGroup, TestCloud};
use orlop_testkit::manifests::{NODE_VERSIONS, NODES, SCALING_GROUPS, node_version, rolled_group};
use orlop_testkit::{Orlop, documents};
use serde_json::{Value, json};

use super::rig::{Rig, cpu, memory};

const PASSES: u32 = 20;

struct Cost {
    milliseconds_a_pass: f64,
    memory: f64,
    pod_requests: usize,
}

pub(super) async fn run(binary: &Path) -> Result<()> {
    let (small, large) = (measure(binary, 100).await?, measure(binary, 1000).await?);
    let name = |measure| format!("`node-rollout` at rest, 1,000 nodes against 100: {measure}");
    super::ratio(
        &name("CPU for a pass"),
        large.milliseconds_a_pass,
        small.milliseconds_a_pass,
        "ms",
        12.0,
    );
    let (added, shown) = (large.memory - small.memory, |memory: f64| format!("{memory:.1} MiB"));
    super::row(
        &name("peak memory"),
        shown(large.memory),
        shown(small.memory),
        format!("{added:+.1} MiB"),
        "+10 MiB",
        added <= 10.0,
    );
    super::row(
        &name("requests for pods"),
        large.pod_requests,
        small.pod_requests,
        "",
        0,
        large.pod_requests == 0,
    );
    Ok(())
}

async fn measure(binary: &Path, size: u32) -> Result<Cost> {
    let rig = Rig::start(binary).await?;
    let (cluster, cloud) = (&rig.cluster, &rig.cloud);
    let missing = Orlop::new(binary).flag("kubeconfig", cluster.admin_kubeconfig());
    let missing = missing.output(&["crds", "--controllers=node-rollout", "--only-missing"]).await?;
    cluster.install_crds(documents(&missing.success()?)?).await?;
    // Only the controller's user is audited.
    cluster.grant([Permission::new("*", &["*"], &["*"])]).await?;
    cloud.create(NewGroup { size, ..NewGroup::of_cluster("workers", "bench", "worker") }).await?;
    rig.create_all(NODES, cloud.machines().await?.iter().map(node)).await?;
    cluster.create(NODE_VERSIONS, node_version(&cloud.image(1))).await?;
    cluster.create(SCALING_GROUPS, rolled_group("workers", &cloud.id("workers"))).await?;

    let orlop = rig.all_in_one("node-rollout").flag("kubeconfig", cluster.controller_kubeconfig());
    let running = orlop.flag("rollout-resync-interval", "500ms").run().await?;
    cluster
        .expect_condition(&format!("{SCALING_GROUPS}/workers"), "NodesUpToDate", "True/UpToDate")
        .await?;
    running.passes("node-rollout", 2).await?;
    let passes = async || running.metric("controller_runtime_reconcile_time_seconds_count").await;
    let before = (passes().await?, cpu(running.id())?);
    // Asking for metrics all the while would be most of what is measured.
    tokio::time::sleep(std::time::Duration::from_millis(500) * PASSES).await;
    let spent = cpu(running.id())? - before.1;
    let (made, peak) = (passes().await? - before.0, memory(running.id(), "VmHWM")?);
    running.stop().await?;
    let pod_requests =
        cluster.requests()?.iter().filter(|request| request.resource == "pods").count();
    Ok(Cost { milliseconds_a_pass: 1000.0 * spent / made, memory: peak, pod_requests })
}

/// With as many labels, conditions and images as a cloud's Node has.
fn node(machine: &Machine) -> Value {
    let labels =
        Value::from_iter((0..20).map(|number| (format!("example.com/label-{number}"), "a-value")));
    let conditions = ["MemoryPressure", "DiskPressure", "PIDPressure", "NetworkUnavailable", "Ready"].map(|type_| {
        let status = if type_ == "Ready" { "True" } else { "False" };
        json!({ "type": type_, "status": status, "lastTransitionTime": "2026-01-01T00:00:00Z", "message": "the kubelet says so" })
    });
    let image = |number| json!({ "names": [format!("registry.example.com/team/image-{number}@sha256:{number:064}")], "sizeBytes": 1 });
    let addresses = json!([{ "type": "Hostname", "address": machine.name }, { "type": "InternalIP", "address": "10.0.0.1" }]);
    json!({
        "metadata": { "name": machine.name, "labels": labels },
        "spec": { "providerID": machine.provider_id },
        "status": { "conditions": conditions, "addresses": addresses, "images": Vec::from_iter((0..30).map(image)) },
    })
}
