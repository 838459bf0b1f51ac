//! An EnvoyConfig whose namespace has lost its xDS server.

use orlop_testkit::manifests::path;
use orlop_testkit::{Result, check_conditions, eventually_eq};
use serde_json::{Value, json};

use super::lab::{BINARY, Lab};
use super::xds::CONFIG;
use super::xds_lab::XdsLab;

const LONG_AGO: &str = "2020-01-01T00:00:00Z";

/// Does the Deployment controller's part.
async fn set_available(lab: &Lab, status: &str) -> Result<Value> {
    let condition =
        json!({ "type": "Available", "status": status, "lastTransitionTime": LONG_AGO });
    let patch = json!({ "status": { "conditions": [condition] } });
    lab.cluster.patch(&format!("{}/status", path("Deployment", "marin3r-ds")), patch).await
}

/// Stands in for the time that a stopping server is given.
async fn age_the_outage(lab: &Lab) -> Result<()> {
    let mut conditions = lab.get(CONFIG, "ec").await?["status"]["conditions"].take();
    let all = conditions.as_array_mut().into_iter().flatten();
    all.filter(|c| c["type"] == "ServerAvailable")
        .for_each(|c| c["lastTransitionTime"] = json!(LONG_AGO));
    let (config, status) = (path(CONFIG, "ec"), json!({ "status": { "conditions": conditions } }));
    lab.cluster.patch(&format!("{config}/status"), status).await?;
    lab.cluster
        .patch(&config, json!({ "metadata": { "labels": { "edited": "true" } } }))
        .await
        .map(drop)
}

#[tokio::test]
async fn a_config_is_not_ready_while_its_namespace_has_no_server() -> Result<()> {
    let site = XdsLab::start().await?;
    let lab = &site.lab;
    let expect = async |type_, value| lab.expect_condition(CONFIG, "ec", type_, value).await;
    let (operator, server) = (lab.orlop.run().await?, site.server.start().await?);
    site.add_config("ec", "a").await?;
    expect("Ready", "True/InSync").await?;

    server.stop().await?;
    set_available(lab, "False").await?;
    let why = expect("Ready", "Unknown/NoServer").await?;
    assert!(why.contains("the Deployment marin3r-ds has no available pod"), "{why}");
    assert_eq!(lab.cluster.event("ec", "NoServer").await?, why);
    site.configure("ec", "b").await?;
    assert_eq!(lab.cluster.state_of(BINARY, "ec").await?, "Stalled/NoServer");
    check_conditions(&lab.get(CONFIG, "ec").await?)?;
    lab.expect_quiet(operator, 5).await?;

    let _operator = lab.orlop.run().await?;
    set_available(lab, "True").await?;
    expect("Ready", "Unknown/AwaitingServer").await?;
    expect("ServerAvailable", "").await?;
    let server = site.server.start().await?;
    expect("Ready", "True/InSync").await?;

    // The server outlives its DiscoveryService for a while, and has the last word.
    lab.cluster.delete(&path("DiscoveryService", "ds")).await?;
    let why = expect("ServerAvailable", "False/NoServer").await?;
    assert!(why.contains("this namespace has no DiscoveryService"), "{why}");
    expect("Ready", "True/InSync").await?;
    server.stop().await?;
    age_the_outage(lab).await?;
    let state = async || lab.cluster.state_of(BINARY, "ec").await;
    eventually_eq("its last write does not stand", "Stalled/NoServer", state).await
}
