//! `node-group` on Deckhouse's CRDs, with Deckhouse's samples.

use std::sync::Arc;

use anyhow::ensure;
use orlop_testkit::clouds::{AutoScaling, Azure, Gcp, TestFleet};
use orlop_testkit::manifests::{NODE_GROUPS, NODES};
use orlop_testkit::node_groups::{Kit, SECRET, bootstrap_secret};
use orlop_testkit::{Cluster, Kubelets, Orlop, Result, eventually, name_of};
use serde_json::json;

use crate::common::{NODE_GROUP, UID, our_crds};
use crate::upstream;

#[tokio::test]
async fn their_aws_sample_gets_a_node() -> Result<()> {
    let kit = Kit { subnets: "subnet-1.eu-central-1a", ..Kit::AWS };
    check(AutoScaling::start().await?, kit).await
}

#[tokio::test]
async fn their_azure_sample_gets_a_node() -> Result<()> {
    check(Azure::start().await?, Kit::AZURE).await
}

#[tokio::test]
async fn their_gcp_sample_gets_a_node() -> Result<()> {
    check(Gcp::start().await?, Kit::GCP).await
}

async fn check(cloud: impl TestFleet + 'static, kit: Kit) -> Result<()> {
    let (cluster, cloud) = (Arc::new(Cluster::start().await?), Arc::new(cloud));
    cluster
        .install_crds(
            upstream("deckhouse/crds")?.into_iter().chain(our_crds("scaling-group").await?),
        )
        .await?;
    cluster.grant(orlop_node_group::rbac("default")).await?;
    cluster.create("/api/v1/namespaces/default/secrets", bootstrap_secret()).await?;
    let kubelets = Kubelets::start(cluster.clone(), cloud.clone()).await?;
    let (kind, mut path) = (format!("{}InstanceClass", kit.provider), String::new());
    for mut sample in upstream("deckhouse/samples")? {
        if sample["kind"] == kind {
            if kit.provider == "AWS" {
                sample["spec"]["additionalSecurityGroups"] = json!(["sg-1"]);
            }
            cluster.create(&kit.classes(), sample).await?;
        } else if sample["spec"]["cloudInstances"]["classReference"]["kind"] == kind {
            sample["metadata"]["annotations"] = json!({
                "orlop.dev/managed": "true",
                "orlop.dev/bootstrap-secret": SECRET,
                "orlop.dev/subnets": kit.subnets,
                "orlop.dev/default-image": cloud.image(1),
            });
            path =
                format!("{NODE_GROUPS}/{}", name_of(&cluster.create(NODE_GROUPS, sample).await?));
        }
    }

    let orlop =
        (Orlop::new(NODE_GROUP).on(&*cloud).flag("cluster-uid", UID).flag("namespace", "default"))
            .flag("kubeconfig", cluster.controller_kubeconfig())
            .flag("node-group-poll-interval", "250ms")
            .flag("node-group-resync-interval", "250ms")
            .flag("node-group-visibility-delay", "1s");
    let running = orlop.run().await?;
    let ready = async || {
        let status = cluster.get(&path).await?["status"].take();
        ensure!(
            status["conditionSummary"]["ready"] == "True" && status["upToDate"] == 1,
            "{status}"
        );
        // The defaults that their CRD fills in do not count as ignored fields.
        ensure!(status.to_string().contains("AllSupported: "), "{status}");
        Ok(())
    };
    eventually("the NodeGroup is ready", ready).await?;
    assert_eq!(
        cluster.state_of(NODE_GROUP, path.rsplit('/').next().unwrap_or_default()).await?,
        "Ready/Provisioned"
    );
    running.passes("node-group", 3).await?;
    let before = cluster.writes()?.len();
    running.passes("node-group", 3).await?;
    assert_eq!(cluster.writes()?[before..], []);

    cluster.delete_and_wait(&path).await?;
    assert_eq!((cloud.resources().concat(), cluster.names(NODES).await?), (vec![], vec![]));
    assert_eq!(cluster.forbidden()?, None);
    kubelets.check()
}
