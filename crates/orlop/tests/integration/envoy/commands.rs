//! `orlop plan -f` and `orlop revisions`, beside the operator, a server and an Envoy.

use orlop_testkit::manifests::{autoscaler, collection, object};
use orlop_testkit::{Finished, Orlop, Result};
use serde_json::{Value, json};

use super::lab::{BINARY, Lab};
use super::xds::{CONFIG, Edge};

async fn as_user(lab: &Lab, arguments: &[&str]) -> Result<Finished> {
    Orlop::new(BINARY).flag("kubeconfig", lab.cluster.admin_kubeconfig()).output(arguments).await
}

async fn plan(lab: &Lab, manifests: &[Value], arguments: &[&str]) -> Result<String> {
    let file = lab.cluster.scratch("manifests.json");
    std::fs::write(&file, json!(manifests).to_string())?;
    let command = ["plan", "--envoy-helper-image=helper:1", "-f", &file.to_string_lossy()];
    let said = as_user(lab, &[&command, arguments].concat()).await?;
    assert_eq!(said.code, Some(2), "{said:?}");
    Ok(said.stdout)
}

#[track_caller]
fn expect_all(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "{part}: {text}"));
}

#[tokio::test]
async fn a_plan_shows_restarts_revisions_and_what_a_deletion_takes_along() -> Result<()> {
    let edge = Edge::start(Lab::start().await?).await?;
    let lab = &edge.lab;
    edge.configure(&edge.routing("first", "/")).await?;
    edge.expect_state("InSync").await?;
    let (revisions, deployment) =
        (edge.revisions().await?, "Deployment default/marin3r-envoydeployment-web");

    let mut spec = lab.get("EnvoyDeployment", "web").await?["spec"].take();
    spec["image"] = json!("envoy:next");
    let fleet = object("EnvoyDeployment", "web", spec);
    let config = |resources: &[Value]| {
        object(CONFIG, "ec", json!({ "nodeID": "node", "resources": resources }))
    };
    let mut secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "new", "namespace": "new" } });
    secret["stringData"] = json!({ "a": "hunter2" });
    let said =
        plan(lab, &[fleet.clone(), config(&edge.routing("first", "/v2")), secret], &[]).await?;
    expect_all(
        &said,
        &[
            &format!("update {deployment} (restarts pods)"),
            "containers[envoy].image: ",
            " -> envoy:next",
            "prefix_rewrite: / -> /v2",
            "create EnvoyConfigRevision",
            "create Secret new/new",
            "0 to revoke, 1 to restart",
        ],
    );
    assert!(said.matches("spec.template.").count() == 3 && !said.contains("hunter2"), "{said}");
    expect_all(&plan(lab, &[config(&edge.routing("first", "/")[..2])], &[]).await?, &["HeldBack"]);
    let typo = json!({ "type": "cluster", "value": { "name": "a", "conect_timeout": "1s" } });
    expect_all(&plan(lab, &[config(&[typo])], &[]).await?, &["warning EnvoyConfig default/ec"]);

    expect_all(
        &plan(lab, &[config(&edge.routing("first", "/")[1..])], &[]).await?,
        &["1 to revoke"],
    );

    let namespace =
        json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": "default" } });
    expect_all(
        &plan(lab, &[namespace], &["--destroy"]).await?,
        &["delete EnvoyConfig default/ec: its namespace"],
    );
    let file = lab.cluster.scratch("doubtful.json");
    let reader = lab.orlop.clone().flag("filename", &file);
    for (input, cause) in [
        (json!([]), "no objects"),
        (json!({ "apiVersion": fleet["apiVersion"], "kind": "Typo" }), "no kind Typo"),
        (fleet.clone(), "cannot try to delete"),
    ] {
        std::fs::write(&file, input.to_string())?;
        let said = reader.output(&["plan", "--destroy"]).await?;
        assert!(said.code == Some(1) && said.stderr.contains(cause), "{said:?}");
    }
    let said = plan(lab, &[fleet], &["--destroy"]).await?;
    expect_all(
        &said,
        &[
            &format!("delete {deployment}: EnvoyDeployment default/web owns it"),
            "delete Secret default/envoy-client-cert-web",
        ],
    );
    assert_eq!(edge.revisions().await?, revisions);
    assert_ne!(lab.get("EnvoyDeployment", "web").await?["spec"]["image"], "envoy:next");

    let mut installed = autoscaler("orlop", &[]);
    installed["metadata"] =
        json!({ "name": "orlop", "labels": { "app.kubernetes.io/name": "orlop" } });
    installed["spec"]["template"]["spec"]["containers"][0]["args"] =
        json!(["run", "--controllers=envoy", "--envoy-helper-image=helper:1"]);
    lab.cluster.create(&collection("Deployment"), installed).await?;
    let said = as_user(lab, &["plan"]).await?.stdout;
    expect_all(
        &said,
        &["OtherFlags", "does: give --envoy-helper-image=helper:1.\n", "PodsWillRestart"],
    );
    Ok(())
}

#[tokio::test]
async fn revisions_are_listed_with_their_fates_and_two_can_be_compared() -> Result<()> {
    let edge = Edge::start(Lab::start().await?).await?;
    let mut resources = edge.routing("first", "/");
    edge.configure(&resources).await?;
    edge.expect_answer("backend /").await?;
    let served = edge.expect_state("InSync").await?["status"]["publishedVersion"].take();
    resources[2]["value"]["connect_timeout"] = json!("0s");
    edge.configure(&resources).await?;
    edge.expect_state("Rollback").await?;

    let listed: Value = serde_json::from_str(
        &as_user(&edge.lab, &["revisions", "ec", "-o", "json"]).await?.success()?,
    )?;
    let all = listed["revisions"].as_array().cloned().unwrap_or_default();
    let find = |fate: &str| {
        all.iter().find(|revision| revision["fate"] == fate).cloned().unwrap_or_default()
    };
    assert_eq!(
        (all.len(), &find("Served")["version"], &find("Rejected")["desired"]),
        (3, &served, &json!(true)),
        "{listed}"
    );
    expect_all(
        &as_user(&edge.lab, &["revisions", "ec"]).await?.success()?,
        &["Rejected", "Envoy rejected the clusters"],
    );

    let diff = as_user(&edge.lab, &["revisions", "ec", "--diff"]).await?.success()?;
    assert_eq!(
        Vec::from_iter(diff.lines().skip(1)),
        ["~ resources[cluster first].value.connect_timeout: 5s -> 0s"]
    );
    let unknown = as_user(&edge.lab, &["revisions", "ec", "--diff", "nothing"]).await?;
    assert!(
        unknown.code == Some(1) && unknown.stderr.contains(served.as_str().unwrap_or("?")),
        "{unknown:?}"
    );
    Ok(())
}
