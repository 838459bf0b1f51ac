//! `orlop status`, and the metric that counts the same.

use orlop_testkit::manifests::{collection, node_group, object, path};
use orlop_testkit::pxe::{MACHINES, NODES, machine, node};
use orlop_testkit::{Cluster, Orlop, Result, eventually_eq};
use serde_json::{Value, json};

use crate::common::{ALL_IN_ONE, our_crds};

#[tokio::test]
async fn it_says_what_is_not_ready_paused_or_about_to_expire_and_why() -> Result<()> {
    let cluster = Cluster::start().await?;
    let orlop = Orlop::new(ALL_IN_ONE).flag("kubeconfig", cluster.admin_kubeconfig());
    let bare = orlop.output(&["status"]).await?.success()?;
    assert!(
        bare.contains("missing: pxes.")
            && bare.contains("orlop crds --controllers pxe --only-missing"),
        "{bare}"
    );
    let unplanned = orlop.output(&["plan", "--controllers=pxe"]).await?.stderr;
    assert!(unplanned.contains("orlop crds --controllers pxe --only-missing"), "{unplanned}");
    cluster.install_crds([our_crds("envoy").await?, our_crds("pxe").await?].concat()).await?;

    let certificate = |name: &str, seconds: u32| {
        let spec = json!({
            "commonName": name, "validFor": seconds, "signer": {}, "secretRef": { "name": name }, "certificateRenewal": { "enabled": false },
        });
        object("DiscoveryServiceCertificate", name, spec)
    };
    let mut paused = machine("paused", 2);
    paused["metadata"]["annotations"] = json!({ "orlop.dev/paused": "true" });
    for (collection, object) in [
        (collection("DiscoveryServiceCertificate"), certificate("brief", 2)),
        (collection("DiscoveryServiceCertificate"), certificate("lasting", 86400)),
        (
            collection("EnvoyDeployment"),
            object(
                "EnvoyDeployment",
                "edge",
                json!({ "discoveryServiceRef": "a", "envoyConfigRef": "b" }),
            ),
        ),
        (
            collection("EnvoyConfig"),
            object("EnvoyConfig", "rejected", json!({ "nodeID": "n", "resources": [] })),
        ),
        (MACHINES.into(), machine("joined", 1)),
        (MACHINES.into(), paused),
        (NODES.into(), node("joined")),
    ] {
        cluster.create(&collection, object).await?;
    }
    // Without a server's pod, the EnvoyConfig would be stalled for that.
    let mut server =
        object("Pod", "server", json!({ "containers": [{ "name": "a", "image": "a" }] }));
    server["metadata"]["labels"] = crate::envoy::fleets::labels("discovery-service", "a");
    cluster
        .create(&collection("ServiceAccount"), json!({ "metadata": { "name": "default" } }))
        .await?;
    cluster.create(&collection("Pod"), server).await?;
    let serving = json!({ "status": { "conditions": [{ "type": "Ready", "status": "True" }] } });
    cluster.patch(&format!("{}/status", path("Pod", "server")), serving).await?;
    let ready = json!({ "type": "Ready", "status": "False", "reason": "Rollback", "message": "no\n\u{1b}[2J", "lastTransitionTime": "2026-01-01T00:00:00Z" });
    let status = json!({ "status": { "cacheState": "Rollback", "conditions": [ready] } });
    cluster.patch(&format!("{}/status", path("EnvoyConfig", "rejected")), status).await?;

    let running = orlop
        .clone()
        .flag("controllers", "envoy,pxe")
        .flag("status-interval", "200ms")
        .run()
        .await?;
    let states = async || {
        let report: Value =
            serde_json::from_str(&orlop.output(&["status", "-o", "json"]).await?.success()?)?;
        let objects = report["objects"].as_array().into_iter().flatten();
        Ok(objects
            .map(|o| format!("{} {} {}", o["name"], o["state"], o["reason"]).replace('"', ""))
            .collect::<Vec<_>>())
    };
    let expected = [
        "lasting Ready Valid",
        "joined Ready Installed",
        "rejected RolledBack Rollback",
        "edge Stalled ReferenceNotFound",
        "brief Expiring Expired",
        "paused Paused Paused",
    ];
    eventually_eq("the states", expected, states).await?;
    let table = orlop.output(&["status"]).await?.success()?;
    assert!(
        table.contains("default/rejected  RolledBack  Rollback: no  [2J\n")
            && table.ends_with("\nThe last 3 need you.\n2 of 6 are ready.\n"),
        "{table}"
    );

    for (arguments, sum) in [
        (["-n", "default"], "2 of 6"),
        (["-n", "other"], "1 of 2"),
        (["-A", "ienodes"], "1 of 2"),
        (["-A", "edge"], "0 of 1"),
        (["IENode", "joined"], "1 of 1"),
        (["-A", "--watch-namespace=other"], "2 of 6"),
    ] {
        let table = orlop.output(&[&["status"][..], &arguments].concat()).await?.success()?;
        assert!(table.contains(sum), "{arguments:?}: {table}");
    }

    for (arguments, code) in
        [(["ienode/joined", "--wait=1h"], 0), (["edge", "--wait=1s"], 2), (["typo", "-A"], 1)]
    {
        assert_eq!(orlop.output(&[&["status"][..], &arguments].concat()).await?.code, Some(code));
    }
    let joins = async {
        cluster.create(MACHINES, machine("late", 3)).await?;
        cluster.create(NODES, node("late")).await
    };
    tokio::try_join!(orlop.output(&["status", "ienode/late", "--wait=1h"]), joins)?.0.success()?;

    let by_namespace = r#"orlop_unready_objects{controller="envoy",kind="EnvoyDeployment",state="Stalled",object_namespace="default"}"#;
    running.metric_reaches(by_namespace, 1.0).await?;
    let series =
        r#"orlop_objects{controller="envoy",kind="DiscoveryServiceCertificate",state="Expiring"}"#;
    running.metric_reaches(series, 1.0).await?;
    cluster.delete(&path("DiscoveryServiceCertificate", "brief")).await?;
    eventually_eq("it is no longer counted", 0.0, async || running.metric(series).await).await?;

    let forbidden = orlop
        .flag("kubeconfig", cluster.controller_kubeconfig())
        .output(&["status", "--controllers=pxe"])
        .await?;
    assert!(
        forbidden.code == Some(1)
            && forbidden.stdout.is_empty()
            && forbidden.stderr.contains("pxes"),
        "{forbidden:?}"
    );
    Ok(())
}

#[tokio::test]
async fn a_node_group_that_lacks_its_class_is_stalled() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.install_crds(our_crds("instance-class").await?).await?;
    cluster
        .create("/apis/deckhouse.io/v1/nodegroups", node_group("workers", "AWS", "typo"))
        .await?;
    assert_eq!(cluster.state_of(ALL_IN_ONE, "workers").await?, "Stalled/InstanceClassNotFound");
    Ok(())
}
