//! The all-in-one, while something large fails.

use orlop_reconcile::Lease;
use orlop_testkit::clouds::{Azure, TestCloud};
use orlop_testkit::manifests::{
    self, NODE_GROUPS, SCALING_GROUPS, SECRETS, classes, collection, object,
};
use orlop_testkit::pxe::{CONFIG_MAPS, MACHINES, PXES, boot_options, machine, scaler};
use orlop_testkit::{Cluster, Orlop, Result, eventually, eventually_eq};
use serde_json::json;

use crate::common::leases::{freeze_while_leading, long_lease, short_lease};
use crate::common::{ALL_IN_ONE, UID, our_crds, worker};

struct Site {
    cluster: Cluster,
    cloud: Azure,
    orlop: Orlop,
}

impl Site {
    /// Without the rights of `pxe`.
    async fn start() -> Result<Self> {
        let (cluster, cloud) = tokio::try_join!(Cluster::start(), Azure::start())?;
        cluster.install_crds(our_crds("all").await?).await?;
        let rights = [
            orlop_scaling_group::rbac(),
            orlop_instance_class::rbac(),
            orlop_envoy::rbac(),
            orlop_aws_cluster::rbac(),
        ];
        cluster.grant(rights.concat().into_iter().chain([Lease::permission()])).await?;
        for (collection, object) in [
            (SECRETS.into(), manifests::provider_secret("AWSInstanceClass")),
            (classes("AWS"), manifests::instance_class("AWS", "large")),
            (
                collection("EnvoyConfig"),
                object("EnvoyConfig", "ec", json!({ "nodeID": "n", "resources": [] })),
            ),
            (collection("DiscoveryService"), object("DiscoveryService", "ds", json!({}))),
            (CONFIG_MAPS.into(), boot_options("proxy")),
            (PXES.into(), scaler()),
        ] {
            cluster.create(&collection, object).await?;
        }
        let orlop = Orlop::new(ALL_IN_ONE)
            .on(&cloud)
            .flag("kubeconfig", cluster.controller_kubeconfig())
            .flag("controllers", "scaling-group,instance-class,envoy,aws-cluster,pxe");
        let orlop = orlop
            .flag("cluster-uid", UID)
            .flag("poll-interval", "1s")
            .flag("min-pass-gap", "100ms");
        Ok(Self { cluster, cloud, orlop })
    }

    /// Gives four of the controllers work.
    async fn add(&self, numbers: std::ops::Range<u16>) -> Result<()> {
        for number in numbers {
            let name = format!("n{number}");
            self.cloud.create(worker(&name)).await?;
            self.cluster.create(NODE_GROUPS, manifests::node_group(&name, "AWS", "large")).await?;
            self.cluster.create(MACHINES, machine(&name, number)).await?;
            let spec = json!({ "discoveryServiceRef": "ds", "envoyConfigRef": "ec" });
            self.cluster
                .create(&collection("EnvoyDeployment"), object("EnvoyDeployment", &name, spec))
                .await?;
        }
        Ok(())
    }

    /// Waits until `scaling-group`, `instance-class`, `envoy` and `pxe` have each dealt with so many.
    async fn expect_done(&self, counts: [usize; 4]) -> Result<()> {
        let (cluster, large) = (&self.cluster, format!("{}/large", classes("AWS")));
        let done = async || {
            Ok([
                cluster.list(SCALING_GROUPS).await?.len(),
                cluster.get(&large).await?["status"]["nodeGroupConsumers"]
                    .as_array()
                    .map_or(0, Vec::len),
                cluster
                    .names(&collection("Secret"))
                    .await?
                    .iter()
                    .filter(|name| name.starts_with("envoy-client-cert-n"))
                    .count(),
                cluster
                    .list(MACHINES)
                    .await?
                    .iter()
                    .filter(|machine| machine["status"]["phase"] == "Pending")
                    .count(),
            ])
        };
        eventually_eq("the work that is done", counts, done).await
    }
}

#[tokio::test]
async fn etcd_and_the_api_server_may_be_killed_under_load() -> Result<()> {
    let mut site = Site::start().await?;
    site.cluster.grant(orlop_pxe::rbac(None)).await?;
    let running = site.orlop.clone().flag("leader-elect", "true").run().await?;
    site.add(0..10).await?;
    site.cluster.restart_etcd().await?;
    site.add(10..20).await?;
    site.cluster.stop_api_server();
    site.cluster.restart_etcd().await?;
    site.cluster.start_api_server().await?;
    site.add(20..30).await?;
    site.expect_done([30; 4]).await?;
    eventually("nothing is left to do", async || site.orlop.output(&["plan"]).await?.success())
        .await?;
    assert_eq!(site.cluster.writes()?.iter().find(|write| write.verb == "delete"), None);
    assert_eq!(running.probe("/healthz").await?, 200);
    running.stop().await
}

#[tokio::test]
async fn controllers_that_fail_hold_up_no_other_and_recover() -> Result<()> {
    let site = Site::start().await?;
    site.cloud.server().go_down().await;
    let running = site.orlop.run().await?;
    site.add(0..3).await?;
    site.expect_done([0, 3, 3, 0]).await?;
    running.logged("cannot list ienodes").await?;
    running
        .metric_reaches(
            r#"controller_runtime_reconcile_errors_total{controller="scaling-group"}"#,
            1.0,
        )
        .await?;
    assert_eq!(running.probe("/healthz").await?, 200);
    site.cloud.server().recover().await?;
    site.cluster.grant(orlop_pxe::rbac(None)).await?;
    site.expect_done([3; 4]).await
}

#[tokio::test]
async fn a_leader_that_was_frozen_past_its_lease_writes_nothing_when_it_wakes() -> Result<()> {
    let site = Site::start().await?;
    site.cluster.grant(orlop_pxe::rbac(None)).await?;
    let proxy = site.cluster.proxy().await?;
    let mut frozen = short_lease(&site.orlop).flag("kubeconfig", proxy.kubeconfig()).run().await?;
    site.add(0..1).await?;
    site.expect_done([1; 4]).await?;
    eventually("it rests", async || site.orlop.output(&["plan"]).await?.success()).await?;

    // Its watches' sockets fill with work, which it would take up at once if it could.
    freeze_while_leading(&mut frozen, 5).await?;
    site.add(1..4).await?;
    let successor = long_lease(&site.orlop).run().await?;
    successor.metric_reaches("leader_election_master_status", 5.0).await?;
    site.expect_done([4; 4]).await?;
    let before = proxy.requests().len();
    frozen.signal("CONT")?;
    eventually_eq("it stands by for all", 5, async || {
        Ok(frozen.log().matches("standing by").count())
    })
    .await?;
    let since = proxy.requests().split_off(before);
    assert!(!since.iter().any(|request| request.is_write()), "{since:?}");
    Ok(())
}
