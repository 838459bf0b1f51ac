//! marin3r's CRDs prune the conditions of EnvoyDeployment and DiscoveryService.

use orlop_testkit::manifests::path;
use orlop_testkit::{Result, eventually, eventually_eq};
use serde_json::json;

use crate::lab::{BINARY, Lab};
use crate::upstream;

const STALLED: &str = r#"orlop_objects{controller="envoy",kind="EnvoyDeployment",state="Stalled"}"#;

async fn expect_state(lab: &Lab, name: &str, state: &str) -> Result<()> {
    eventually_eq(name, state, async || lab.cluster.state_of(BINARY, name).await).await
}

#[tokio::test]
async fn a_stall_shows_for_as_long_as_it_lasts_though_all_pods_are_available() -> Result<()> {
    let lab = Lab::with_crds(upstream("marin3r/crds")?).await?;
    let orlop = lab.orlop.clone().flag("status-interval", "200ms");
    let running = orlop.run().await?;
    lab.add_references().await?;
    lab.fleet("web", json!({})).await?;
    for (name, deployment) in [("ds", "marin3r-ds"), ("web", "marin3r-envoydeployment-web")] {
        lab.finish_rollout(deployment).await?;
        expect_state(&lab, name, "Ready/Available").await?;
    }
    let sound = lab.get("EnvoyDeployment", "web").await?["status"].take();

    lab.edit("EnvoyDeployment", "web", json!({ "envoyConfigRef": "typo" })).await?;
    lab.add("DiscoveryService", "second", json!({})).await?;
    expect_state(&lab, "web", "Stalled/ReferenceNotFound").await?;
    expect_state(&lab, "second", "Stalled/NamespaceTaken").await?;
    running.metric_reaches(STALLED, 1.0).await?;
    lab.expect_quiet(running, 7).await?;

    let _running = orlop.run().await?;
    lab.edit("EnvoyDeployment", "web", json!({ "envoyConfigRef": "ec" })).await?;
    lab.expect("EnvoyDeployment", "web", "/status", sound).await?;

    refuse_updates_of_deployments(&lab).await?;
    lab.edit("EnvoyDeployment", "web", json!({ "image": "envoy:next" })).await?;
    lab.edit("DiscoveryService", "ds", json!({ "debug": true })).await?;
    expect_state(&lab, "web", "Stalled/Refused").await?;
    expect_state(&lab, "ds", "Stalled/Refused").await?;
    let table = lab
        .orlop
        .clone()
        .without("envoy-helper-image")
        .without("log-level")
        .output(&["status"])
        .await?
        .success()?;
    assert_eq!(table.matches("Deployments are frozen").count(), 2, "{table}");
    Ok(())
}

async fn refuse_updates_of_deployments(lab: &Lab) -> Result<()> {
    let rule = json!({
        "apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"], "operations": ["UPDATE"],
    });
    let check = json!({ "expression": "false", "message": "Deployments are frozen", "reason": "Forbidden" });
    let policy = json!({ "matchConstraints": { "resourceRules": [rule] }, "validations": [check] });
    let binding = json!({ "policyName": "frozen", "validationActions": ["Deny"] });
    for (plural, spec) in [("policies", policy), ("policybindings", binding)] {
        let all = format!("/apis/admissionregistration.k8s.io/v1/validatingadmission{plural}");
        lab.cluster.create(&all, json!({ "metadata": { "name": "frozen" }, "spec": spec })).await?;
    }
    let trial = path("Deployment", "marin3r-ds") + "?dryRun=All";
    eventually("the policy is in force", async || {
        let edit = json!({ "metadata": { "labels": { "trial": "true" } } });
        anyhow::ensure!(lab.cluster.patch(&trial, edit).await.is_err());
        Ok(())
    })
    .await
}
