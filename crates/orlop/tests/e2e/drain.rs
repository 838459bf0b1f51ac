//! A replacement between two real kubelets, with the real controller manager keeping the budget.

use anyhow::Context;
use orlop_testkit::clouds::{Azure, Machines, NewGroup, TestCloud};
use orlop_testkit::envoy::get;
use orlop_testkit::manifests::{
    NODE_VERSIONS, NODES, SCALING_GROUPS, collection, node_version, path, rolled_group,
};
use orlop_testkit::node::Node;
use orlop_testkit::{Orlop, Result, eventually, eventually_eq};
use serde_json::{Value, json};

use crate::common::{NODE_ROLLOUT, UID, our_crds, worker};
use crate::site::under_load;

const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";

#[tokio::test]
async fn pods_move_to_the_new_node_within_their_budget_and_fail_no_request() -> Result<()> {
    let (mut node, cloud) = (Node::start().await?, Azure::start().await?);
    cloud.create(NewGroup { size: 1, ..worker("workers") }).await?;
    let url = serve(&node).await?;
    let (cluster, old) = (&node.cluster, cloud.machines().await?.remove(0));
    cluster
        .patch(
            &format!("{NODES}/{}", Node::NAME),
            json!({ "spec": { "providerID": old.provider_id } }),
        )
        .await?;
    cluster.install_crds(our_crds("node-rollout").await?).await?;
    cluster.grant(orlop_node_rollout::rbac()).await?;
    cluster.create(NODE_VERSIONS, node_version(&cloud.image(2))).await?;
    let mut group = rolled_group("workers", &cloud.id("workers"));
    group["metadata"]["annotations"]["orlop.dev/rollout-drain-timeout"] = json!("2s");
    cluster.create(SCALING_GROUPS, group).await?;
    let orlop =
        Orlop::new(NODE_ROLLOUT).on(&cloud).flag("kubeconfig", cluster.controller_kubeconfig());
    let orlop = orlop.flag("cluster-uid", UID).flag("rollout-poll-interval", "500ms");
    let running =
        orlop.flag("rollout-min-ready", "1s").flag("rollout-canary-soak", "2s").run().await?;

    let launched = async || {
        cloud.machines().await?.into_iter().find(|one| one.id != old.id).context("none is")
    };
    let new = eventually("a machine is launched", launched).await?;
    node.add_another(&new.name, &new.provider_id).await?;
    let (cluster, group) = (&node.cluster, format!("{SCALING_GROUPS}/workers"));
    under_load(&url, async {
        let blocked = cluster
            .expect_condition(&group, "NodesUpToDate", "False/DrainBlocked")
            .await?
            .to_string();
        assert!(
            blocked.contains("the pod default/web-") && blocked.contains("PodDisruptionBudget web"),
            "{blocked}"
        );
        node.expect_pods("default", "app=web", 2, |pod| pod["spec"]["nodeName"] == Node::NAME)
            .await?;

        cluster.patch(&format!("{BUDGETS}/web"), json!({ "spec": { "minAvailable": 1 } })).await?;
        cluster.expect_condition(&group, "NodesUpToDate", "True/UpToDate").await?;
        node.expect_pods("default", "app=web", 2, |pod| pod["spec"]["nodeName"] == *new.name)
            .await
            .map(drop)
    })
    .await?;
    assert_eq!(cluster.names(NODES).await?, [new.name]);
    assert_eq!(cloud.sizes("workers").await?.desired, 1);
    assert_eq!(running.metric("orlop_rollout_evictions_total{result=\"evicted\"}").await?, 2.0);
    assert_eq!(cluster.forbidden()?, None);
    Ok(())
}

/// Two pods behind a Service, with a budget that lets none go. Returns their URL.
async fn serve(node: &Node) -> Result<String> {
    let (cluster, labels) = (&node.cluster, json!({ "app": "web" }));
    let named = |spec: Value| json!({ "metadata": { "name": "web" }, "spec": spec });
    let container = json!({
        "name": "web",
        "image": "busybox:test",
        "command": ["busybox", "httpd", "-f", "-p", "8080", "-h", "/etc"],
        "readinessProbe": { "tcpSocket": { "port": 8080 }, "periodSeconds": 1 },
    });
    // As the first process, it ignores SIGTERM, and so serves until kube-proxy has long let it go.
    let pod = json!({ "terminationGracePeriodSeconds": 8, "containers": [container] });
    let (selector, template) = (
        json!({ "matchLabels": labels }),
        json!({ "metadata": { "labels": labels }, "spec": pod }),
    );
    cluster
        .create(
            &collection("Deployment"),
            named(json!({ "replicas": 2, "selector": selector, "template": template })),
        )
        .await?;
    cluster.create(BUDGETS, named(json!({ "minAvailable": 2, "selector": selector }))).await?;
    cluster
        .create(
            &collection("Service"),
            named(json!({ "selector": labels, "ports": [{ "port": 8080 }] })),
        )
        .await?;
    node.expect_pods("default", "app=web", 2, |_| true).await?;
    let address = cluster.get(&path("Service", "web")).await?["spec"]["clusterIP"].take();
    let url = format!("http://{}:8080/group", address.as_str().context("it has no address")?);
    eventually_eq("the Service answers", 200, async || Ok(get(&url).await?.0)).await?;
    Ok(url)
}
