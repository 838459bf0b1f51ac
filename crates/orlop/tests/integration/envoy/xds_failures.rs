//! The xDS server when a write cannot be made, when it is told to stop, and with no right to a Lease.

use anyhow::{Context, ensure};
use orlop_testkit::manifests::{collection, path};
use orlop_testkit::{Result, check_conditions, condition, eventually, eventually_eq, name_of};
use serde_json::{Value, json};

use super::lab::Lab;
use super::xds::{CONFIG, Edge};
use super::xds_lab::XdsLab;

const REVISION: &str = "EnvoyConfigRevision";

/// Waits until the status of `ec` says that the revision with this cluster is published, and
/// returns that revision's name.
async fn expect_published(lab: &Lab, cluster: &str) -> Result<String> {
    let published = async || {
        let status = lab.get(CONFIG, "ec").await?["status"].take();
        let revisions = lab.cluster.list(&collection(REVISION)).await?;
        let has_it =
            |revision: &&Value| revision["spec"]["resources"][0]["value"]["name"] == cluster;
        let revision = revisions.iter().find(has_it).context("it has no revision")?;
        let (found, wanted) = (&status["publishedVersion"], &revision["spec"]["version"]);
        ensure!(found == wanted, "the published version is {found}, and not {wanted}");
        Ok(name_of(revision).to_owned())
    };
    eventually(&format!("the status says that {cluster} is published"), published).await
}

async fn expect_blocked_by(lab: &Lab, revision: &str) -> Result<()> {
    let unready = async || {
        let config = lab.get(CONFIG, "ec").await?;
        let ready = condition(&config, "Ready");
        ensure!(ready.starts_with("False/"), "it is {ready:?}");
        Ok(config)
    };
    let config = eventually("the EnvoyConfig is not Ready", unready).await?;
    check_conditions(&config)?;
    lab.cluster.warning(&config, revision).await.map(drop)
}

#[tokio::test]
async fn a_revision_that_is_in_the_way_is_named_until_it_is_mended() -> Result<()> {
    let xds = XdsLab::start().await?;
    let (lab, config) = (&xds.lab, path(CONFIG, "ec"));
    let _serving = xds.server.start().await?;
    xds.add_config("ec", "first").await?;
    let first = expect_published(lab, "first").await?;
    xds.configure("ec", "second").await?;
    expect_published(lab, "second").await?;
    let set = async |metadata: Value| {
        lab.cluster.patch(&path(REVISION, &first), json!({ "metadata": metadata })).await
    };

    // Without its label it is missing from the node's list, and still holds the name.
    set(json!({ "labels": { "marin3r.3scale.net/node-id": null } })).await?;
    xds.configure("ec", "first").await?;
    expect_blocked_by(lab, &first).await?;
    set(json!({ "labels": { "marin3r.3scale.net/node-id": "ec" } })).await?;
    lab.cluster.expect_condition(&config, "Ready", "True/InSync").await?;

    // A paused one outlives its EnvoyConfig.
    set(json!({ "annotations": { "orlop.dev/paused": "true" } })).await?;
    lab.cluster.delete(&config).await?;
    xds.add_config("ec", "first").await?;
    expect_blocked_by(lab, &first).await?;
    set(json!({ "annotations": { "orlop.dev/paused": null } })).await?;
    lab.cluster.expect_condition(&config, "Ready", "True/InSync").await.map(drop)
}

#[tokio::test]
async fn what_is_published_reaches_the_status_while_an_old_revision_cannot_be_deleted() -> Result<()>
{
    let xds = XdsLab::start().await?;
    let lab = &xds.lab;
    let (proxy, _serving) = xds.serve_through_proxy().await?;
    let refusal = proxy.refuse(|request| request.method == "DELETE");
    xds.add_config("ec", "c0").await?;
    expect_published(lab, "c0").await?;
    for cluster in (1..12).map(|number| format!("c{number}")) {
        xds.configure("ec", &cluster).await?;
        expect_published(lab, &cluster).await?;
    }
    let count = async || Ok(lab.cluster.list(&collection(REVISION)).await?.len());
    assert_eq!(count().await?, 12);
    check_conditions(&lab.get(CONFIG, "ec").await?)?;

    drop(refusal);
    eventually_eq("ten revisions are kept", 10, count).await?;
    lab.cluster.expect_condition(&path(CONFIG, "ec"), "Ready", "True/InSync").await.map(drop)
}

#[tokio::test]
async fn no_write_starts_after_sigterm() -> Result<()> {
    let xds = XdsLab::start().await?;
    let (proxy, mut serving) = xds.serve_through_proxy().await?;
    xds.add_config("ec", "first").await?;
    xds.lab.cluster.event("ec", "Published").await?;
    serving.settled(1).await?;
    let before = xds.lab.cluster.writes()?.len();
    let reads = proxy.hold(|request| request.path.contains("/secrets/late"));
    xds.configure_secret("ec", "late").await?;
    reads.holds_one().await?;
    serving.signal("TERM")?;
    serving.logged("stopping").await?;
    drop(reads);

    let ended = async || serving.exit_status()?.context("it still runs");
    assert!(eventually("it exits", ended).await?.success());
    assert_eq!(xds.lab.cluster.writes()?[before..], []);
    Ok(())
}

#[tokio::test]
async fn it_serves_with_leader_elect_though_its_role_has_no_leases() -> Result<()> {
    let mut edge = Edge::start(Lab::start().await?).await?;
    drop(edge.serving);
    let electing = edge.server.orlop.clone().flag("leader-elect", "true");
    edge.serving = electing.serve("discovery-service").await?;
    edge.configure(&edge.routing("c", "/served")).await?;
    edge.expect_state("InSync").await?;
    edge.expect_answer("backend /served").await?;
    edge.serving.ready().await
}
