//! The operator when its view lags, and when its connections break.

use anyhow::ensure;
use orlop_testkit::manifests::{collection, path};
use orlop_testkit::proxy::{Proxy, Seen};
use orlop_testkit::{Result, Running, check_conditions, eventually};
use serde_json::json;

use super::lab::Lab;

const FLEET: &str = "EnvoyDeployment";
const PASSES: &str = "controller_runtime_reconcile_time_seconds_count";

async fn start() -> Result<(Lab, Proxy, Running)> {
    let lab = Lab::start().await?;
    let proxy = lab.cluster.proxy().await?;
    proxy.break_by_reset();
    let orlop = lab.orlop.clone().flag("kubeconfig", proxy.kubeconfig());
    let running = orlop.flag("status-interval", "0").run().await?;
    running.ready().await?;
    Ok((lab, proxy, running))
}

/// With a DiscoveryService, and nothing left to do for it.
async fn start_at_rest() -> Result<(Lab, Proxy, Running)> {
    let (lab, proxy, running) = start().await?;
    lab.add_references().await?;
    lab.converged().await?;
    running.settled(1).await?;
    Ok((lab, proxy, running))
}

#[tokio::test]
async fn a_fleet_that_is_paused_or_deleted_while_the_watch_lags_gets_no_children() -> Result<()> {
    let (lab, proxy, running) = start_at_rest().await?;
    for name in ["paused", "deleted"] {
        let lag = proxy.hold_events(|watch| watch.path.ends_with("/envoydeployments"));
        lab.fleet(name, json!({})).await?;
        lag.holds_one().await?;
        let pause = json!({ "metadata": { "annotations": { "orlop.dev/paused": "true" } } });
        match name {
            "paused" => lab.cluster.patch(&path(FLEET, name), pause).await?,
            _ => lab.cluster.delete(&path(FLEET, name)).await?,
        };
        // It hears of the creation and makes a pass, and only then hears of the rest.
        let passes = running.metric(PASSES).await? as u32;
        lag.release_one();
        running.settled(passes + 1).await?;
        let passes = running.metric(PASSES).await? as u32;
        drop(lag);
        running.settled(passes + 1).await?;
    }
    running.stop().await?;
    let mut writes = lab.cluster.writes()?;
    writes.retain(|write| write.name.ends_with("paused") || write.name.ends_with("deleted"));
    assert_eq!(writes, []);
    Ok(())
}

#[tokio::test]
async fn an_object_that_appears_between_our_read_and_our_create_is_not_adopted() -> Result<()> {
    let (lab, proxy, _running) = start().await?;
    let create = proxy.hold(|seen| seen.is_write() && seen.path.contains("/serviceaccounts"));
    lab.add("DiscoveryService", "ds", json!({})).await?;
    create.holds_one().await?;
    // It sets no field that ours does, so an apply meets no conflict.
    let theirs = json!({ "metadata": { "name": "marin3r-ds" } });
    let theirs = lab.cluster.create(&collection("ServiceAccount"), theirs).await?;
    drop(create);

    let answered = async || {
        let found = lab.cluster.writes()?.iter().any(|write| write.resource == "serviceaccounts");
        ensure!(found, "it has not been answered");
        Ok(())
    };
    eventually("the create reaches the API server", answered).await?;
    assert_eq!(lab.get("ServiceAccount", "marin3r-ds").await?, theirs);
    lab.expect_condition("DiscoveryService", "ds", "Ready", "False/NameConflict").await?;
    check_conditions(&lab.get("DiscoveryService", "ds").await?)
}

#[tokio::test]
async fn a_watch_whose_connection_is_reset_resumes_with_no_new_list() -> Result<()> {
    let (lab, proxy, _running) = start_at_rest().await?;
    let before = proxy.requests();
    let is_followed = |seen: &Seen| before.iter().any(|old| old.watch && old.path == seen.path);
    let since = || proxy.requests().split_off(before.len());
    proxy.break_watches();
    // What happens meanwhile must not be missed.
    let secret = lab.get("Secret", "marin3r-server-cert-ds").await?;
    lab.cluster.delete(&path("Secret", "marin3r-server-cert-ds")).await?;

    let resumed = async || {
        let is_back = |old: &Seen| since().iter().any(|new| new.watch && new.path == old.path);
        let missing = before.iter().find(|old| old.watch && !is_back(old));
        ensure!(missing.is_none(), "{missing:?} is not");
        Ok(())
    };
    eventually("every watch is back", resumed).await?;
    let reissued = lab.get("Secret", "marin3r-server-cert-ds").await?;
    assert_ne!(reissued["metadata"]["uid"], secret["metadata"]["uid"]);
    let lists = since().into_iter().filter(|seen| seen.is_read() && is_followed(seen));
    assert_eq!(Vec::from_iter(lists.map(|list| list.path)), [""; 0], "these were listed again");
    Ok(())
}
