//! The `instance-class` controller's part of the demo.

use anyhow::{Result, ensure};
use orlop_testkit::manifests::{self, NODE_GROUPS, SECRETS, classes};
use orlop_testkit::{Cluster, eventually, eventually_eq};
use serde_json::json;

use crate::cargo;

pub(super) const THINGS_TO_TRY: [&str; 3] = [
    "kubectl delete awsinstanceclass large",
    "kubectl delete nodegroup batch web",
    "kubectl get awsinstanceclasses",
];

pub(super) async fn prepare(cluster: &Cluster) -> Result<()> {
    println!("Creating two instance classes, and two NodeGroups that use one of them");
    let policy = cargo::root().join("deploy/instance-class-protection.yaml");
    cluster.kubectl(&["apply", "-f", &policy.to_string_lossy()]).await?.success()?;
    cluster.create(SECRETS, manifests::provider_secret("AWSInstanceClass")).await?;
    for class in ["large", "spare"] {
        cluster.create(&classes("AWS"), manifests::instance_class("AWS", class)).await?;
    }
    for group in ["batch", "web"] {
        cluster.create(NODE_GROUPS, manifests::node_group(group, "AWS", "large")).await?;
    }
    Ok(())
}

pub(super) async fn show(cluster: &Cluster) -> Result<()> {
    let lists = async || {
        let classes = cluster.list(&classes("AWS")).await?;
        Ok(classes
            .iter()
            .filter(|class| orlop_testkit::name_of(class) != super::node_groups::NAME)
            .map(|class| class["status"]["nodeGroupConsumers"].clone())
            .collect::<Vec<_>>())
    };
    eventually_eq("the classes list their consumers", [json!(["batch", "web"]), json!([])], lists)
        .await?;
    super::show(cluster, &["get", "awsinstanceclasses"]).await?;

    let arguments = ["delete", "awsinstanceclass", "large", "--dry-run=server"];
    let refused = async || {
        let attempt = cluster.kubectl(&arguments).await?;
        ensure!(attempt.stderr.contains("batch, web"), "{attempt:?}");
        Ok(attempt.stderr)
    };
    print!(
        "\n$ kubectl {}\n{}",
        arguments.join(" "),
        eventually("the policy refuses", refused).await?
    );
    Ok(())
}
