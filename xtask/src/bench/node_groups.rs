//! `node-group` with NodeGroups of two zones: while it makes them, and then at rest.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use orlop_testkit::clouds::{Azure, Call, TestCloud};
use orlop_testkit::eventually;
use orlop_testkit::manifests::{NODE_GROUPS, SECRETS};
use orlop_testkit::node_groups::{Kit, bootstrap_secret};

use super::rig::{Rig, cpu};

const RESYNC: Duration = Duration::from_secs(2);
const PASSES: u32 = 10;

/// Milliseconds of CPU, and cloud calls for each NodeGroup.
type Cost = (f64, f64);

pub(super) async fn run(binary: &Path) -> Result<()> {
    let (few, many) = (measure(binary, 10).await?, measure(binary, 100).await?);
    for (phase, few, many) in
        [("until all are Ready", few[0], many[0]), ("a pass at rest", few[1], many[1])]
    {
        let name = |measure| format!("`node-group`, 100 NodeGroups against 10, {phase}: {measure}");
        super::ratio(&name("CPU"), many.0, few.0, "ms", 12.0);
        super::ratio(&name("cloud calls for each"), many.1, few.1, "calls", 1.0);
    }
    Ok(())
}

async fn measure(binary: &Path, count: u32) -> Result<[Cost; 2]> {
    let (rig, kit) = (Rig::start(binary).await?, Kit::AZURE);
    let (cluster, cloud) = (&rig.cluster, &rig.cloud);
    let names = || (0..count).map(|number| format!("group-{number}"));
    cluster.create(SECRETS, bootstrap_secret()).await?;
    rig.create_all(&kit.classes(), names().map(|name| kit.class(&name, &cloud.image(1)))).await?;
    rig.create_all(NODE_GROUPS, names().map(|name| kit.node_group(&name, 0, 3))).await?;

    let resync = format!("{}s", RESYNC.as_secs());
    let running = rig
        .all_in_one("node-group")
        .flag("namespace", "kube-system")
        .flag("node-group-resync-interval", &resync)
        .run()
        .await?;
    let ready = async || {
        let groups = cluster.list(NODE_GROUPS).await?;
        ensure!(groups.iter().all(|one| one["status"]["conditionSummary"]["ready"] == "True"));
        Ok(())
    };
    eventually("all are Ready", ready).await?;
    let spent =
        || anyhow::Ok((1000.0 * cpu(running.id())?, calls(cloud) as f64 / f64::from(count)));
    let making = spent()?;

    // Read between two passes, so that none is counted in part.
    let passes = async || running.metric("controller_runtime_reconcile_time_seconds_count").await;
    running.passes("node-group", 2).await?;
    let (first, before) = (passes().await?, spent()?);
    tokio::time::sleep(RESYNC * PASSES).await;
    running.passes("node-group", 1).await?;
    let (made, after) = (passes().await? - first, spent()?);
    running.stop().await?;
    Ok([
        making,
        ((after.0 - before.0) / made, (100.0 * (after.1 - before.1) / made).round() / 100.0),
    ])
}

/// But for the empty page that the fake puts between any two of a listing, to catch careless clients.
fn calls(cloud: &Azure) -> usize {
    let pages = cloud.server().requests(Call::LaterPage);
    let numbers = pages.iter().filter_map(|page| page.field("$skiptoken").parse::<u32>().ok());
    cloud.server().count() - numbers.filter(|number| number % 2 == 1).count()
}
