//! A kill before and after each different write, and the loss of each one's reply.

use orlop_testkit::Result;
use orlop_testkit::clouds::{Mishap, TestFleet};
use serde_json::json;

use super::site::{Site, WEB};
use crate::node_rollout::mishaps::survive;

super::on_every_cloud! {
    killed_at_every_write_it_ends_the_same
    with_every_reply_lost_it_ends_the_same
}

async fn killed_at_every_write_it_ends_the_same(
    site: &Site<impl TestFleet + 'static>,
) -> Result<()> {
    live_and_die(site, &[Mishap::CrashBefore, Mishap::CrashAfter]).await
}

async fn with_every_reply_lost_it_ends_the_same(
    site: &Site<impl TestFleet + 'static>,
) -> Result<()> {
    live_and_die(site, &[Mishap::LostReply]).await
}

/// A NodeGroup is made, grows, is retagged, shrinks and is deleted.
async fn live_and_die(site: &Site<impl TestFleet + 'static>, mishaps: &[Mishap]) -> Result<()> {
    let (lab, orlop) = (&site.lab, &site.orlop);
    site.add("web", 1, 1).await?;
    site.edit(json!({ "zones": [site.kit.zones[0]] })).await?;
    let settled = async |count| {
        site.expect_nodes(count, 1).await?;
        site.expect_groups(1).await
    };
    lab.kubelets.keep_between(0, 2);
    let mut writes = survive(lab, orlop, mishaps, settled(1)).await?;
    site.edit(json!({ "minPerZone": 2, "maxPerZone": 2 })).await?;
    writes.extend(survive(lab, orlop, mishaps, settled(2)).await?);

    for (number, node) in site.expect_nodes(2, 1).await?.iter().enumerate() {
        lab.add_pod(&format!("app-{number}"), node, json!({})).await?;
    }
    site.edit_class(site.kit.tags_field, json!({ "team": "a" })).await?;
    site.edit(json!({ "minPerZone": 1, "maxPerZone": 1 })).await?;
    writes.extend(
        survive(lab, orlop, mishaps, async { site.expect_nodes(1, 1).await.map(drop) }).await?,
    );
    lab.cluster.delete(WEB).await?;
    writes.extend(survive(lab, orlop, mishaps, site.expect_gone()).await?);
    for write in ["scalinggroups", "unschedulable true", "eviction", "DELETE api nodes", "team"] {
        assert!(writes.iter().any(|one| one.contains(write)), "{write}: {writes:#?}");
    }
    Ok(())
}
