//! The `scaling-group` controller's part of the demo.

use anyhow::Result;
use orlop_testkit::clouds::{NewGroup, TestCloud};
use orlop_testkit::manifests::{self, DEPLOYMENTS, NODE_VERSIONS, SCALING_GROUPS};
use orlop_testkit::{Cluster, Orlop, condition, eventually_eq};
use serde_json::json;

const UID: &str = "1a2b3c4d";
const AUTOSCALER: &str = "cluster-autoscaler";

pub(super) const THINGS_TO_TRY: [&str; 5] = [
    "kubectl get scalinggroups -o wide",
    r#"kubectl patch scalinggroup demo-gpu --type merge -p '{"spec":{"autoscaling":true,"max":4}}'"#,
    r#"kubectl patch scalinggroup demo-control-plane --type merge -p '{"spec":{"autoscaling":true}}'"#,
    "kubectl -n kube-system get deployment cluster-autoscaler -o jsonpath='{..command}'",
    "kubectl get events",
];

pub(super) async fn prepare(
    cluster: &Cluster,
    cloud: &dyn TestCloud,
    orlop: Orlop,
) -> Result<Orlop> {
    println!("Creating three node groups of this cluster, and one of another");
    let gpu =
        NewGroup::of_cluster("demo-gpu", UID, "worker").tag("constellation-node-group", "gpu");
    for group in [
        NewGroup::of_cluster("demo-control-plane", UID, "control-plane"),
        NewGroup::of_cluster("demo-workers", UID, "worker"),
        NewGroup { image: 2, ..gpu },
        NewGroup::of_cluster("other-workers", "ffffffff", "worker"),
    ] {
        cloud.create(group).await?;
    }
    cluster.create(NODE_VERSIONS, manifests::node_version(&cloud.image(1))).await?;
    cluster.create(DEPLOYMENTS, manifests::autoscaler(AUTOSCALER, &[])).await?;
    Ok(orlop
        .flag("cluster-uid", UID)
        .flag("autoscaler-deployment", format!("kube-system/{AUTOSCALER}"))
        .flag("poll-interval", "30s")
        .flag("min-pass-gap", "1s"))
}

pub(super) async fn show(cluster: &Cluster, cloud: &dyn TestCloud) -> Result<()> {
    let ready = async || {
        let groups = cluster.list(SCALING_GROUPS).await?;
        let ready = groups.iter().filter(|group| condition(group, "Ready") == "True/Found");
        let names = ready.map(|group| orlop_testkit::name_of(group).to_owned());
        Ok(names.filter(|name| !name.starts_with("ng-")).collect::<Vec<_>>())
    };
    eventually_eq("our groups appear", ["demo-control-plane", "demo-gpu", "demo-workers"], ready)
        .await?;
    super::show(cluster, &["get", "scalinggroups"]).await?;

    println!("\nTurning autoscaling on for demo-workers");
    let patch = json!({ "spec": { "autoscaling": true, "min": 2 } });
    cluster.patch(&format!("{SCALING_GROUPS}/demo-workers"), patch).await?;
    let nodes = format!("--nodes=2:10:{}", cloud.autoscaler_name("demo-workers"));
    let configured = async || {
        Ok(manifests::command(&cluster.get(&format!("{DEPLOYMENTS}/{AUTOSCALER}")).await?)
            .contains(&nodes))
    };
    eventually_eq("the autoscaler is configured", true, configured).await?;
    let arguments =
        ["-n", "kube-system", "get", "deployment", AUTOSCALER, "-o", "jsonpath={..command}"];
    super::show(cluster, &arguments).await
}
