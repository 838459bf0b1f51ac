//! The controller as a library, with an injected client: the strict AWS.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use orlop_aws_cluster::{AwsClusterController, Clients, Mode, Settings};
use orlop_cloud::network::{Filter, Kind, Network, Resources, Write};
use orlop_reconcile::{CancellationToken, Context, Controller, async_trait};
use orlop_testkit::clouds::StrictAws;
use orlop_testkit::cluster_api::{
    AWS_CLUSTERS, LEGACY_CLUSTERS, OWNERS, aws_cluster, create_owned, legacy_cluster, minimal_crd,
    owner_crd,
};
use orlop_testkit::{Cluster, Result, condition, eventually_eq};
use serde_json::{Value, json};

use super::lab::READY;
use crate::common::our_crds;

const MANAGED_BY: &str = "cluster.x-k8s.io/managed-by";

pub(super) fn small(name: &str) -> Value {
    aws_cluster(
        name,
        json!({ "region": "us-east-1", "network": { "vpc": { "availabilityZoneUsageLimit": 1 } } }),
    )
}

pub(super) async fn start() -> Result<Cluster> {
    let cluster = Cluster::start().await?;
    cluster.install_crds(our_crds("aws-cluster").await?.into_iter().chain([owner_crd()])).await?;
    Ok(cluster)
}

/// Runs the controller for as long as `test`.
pub(super) async fn beside(
    client: kube::Client,
    aws: Arc<dyn Network>,
    mode: Mode,
    test: impl Future<Output = Result<()>>,
) -> Result<()> {
    let mut settings = Settings::default();
    (settings.mode, settings.resolver, settings.poll_interval) =
        (mode, None, Duration::from_millis(200));
    let controller = AwsClusterController::new(Clients::injected(aws), settings);
    tokio::select! {
        outcome = Box::pin(test) => outcome,
        outcome = controller.run(Context::new(client, CancellationToken::new())) => Ok(outcome?),
    }
}

pub(super) async fn with_time(
    aws: &StrictAws,
    test: impl Future<Output = Result<()>>,
) -> Result<()> {
    let clock = async {
        loop {
            tokio::time::sleep(Duration::from_millis(20)).await;
            aws.advance(10);
        }
    };
    tokio::select! {
        outcome = Box::pin(test) => outcome,
        never = clock => never,
    }
}

#[tokio::test]
async fn twenty_clusters_converge_side_by_side() -> Result<()> {
    let (cluster, aws) = (start().await?, Arc::new(StrictAws::default()));
    beside(cluster.client(), aws.clone(), Mode::Standalone, async {
        for index in 0..20 {
            create_owned(&cluster, small(&format!("c{index}"))).await?;
        }
        // AWS's time stands still, so a pass that waited for its gateway would keep its worker.
        eventually_eq("all wait for a NAT gateway", 20, async || {
            Ok(aws.resources().nat_gateways.len())
        })
        .await?;
        aws.advance(60);
        let ready = async || {
            Ok(cluster
                .list(AWS_CLUSTERS)
                .await?
                .iter()
                .filter(|c| condition(c, "Ready") == READY)
                .count())
        };
        eventually_eq("all are ready", 20, ready).await
    })
    .await?;
    assert_eq!(aws.resources().vpcs.len(), 20);
    Ok(())
}

#[tokio::test]
async fn the_owner_pauses_sets_the_port_and_may_vanish_and_machines_hold_the_teardown() -> Result<()>
{
    let (cluster, aws) = (start().await?, Arc::new(StrictAws::default()));
    cluster
        .install_crds([minimal_crd("infrastructure.cluster.x-k8s.io", "v1beta2", "AWSMachine")])
        .await?;
    let (owner, machines) =
        (format!("{OWNERS}/c"), AWS_CLUSTERS.replace("awsclusters", "awsmachines"));
    let path = create_owned(&cluster, small("c")).await?;
    cluster
        .patch(
            &owner,
            json!({ "spec": { "paused": true, "clusterNetwork": { "apiServerPort": 443 } } }),
        )
        .await?;
    cluster.create(AWS_CLUSTERS, small("orphan")).await?;
    let test = async {
        cluster.expect_condition(&path, "Paused", "True/Paused").await?;
        assert_eq!(aws.calls(), 0);
        cluster.patch(&owner, json!({ "spec": { "paused": false } })).await?;
        let object = cluster.expect_condition(&path, "Ready", READY).await?;
        assert_eq!(
            (
                &object["spec"]["controlPlaneEndpoint"]["port"],
                aws.resources().balancers[0].listeners[0].port
            ),
            (&json!(443), 443)
        );

        let metadata = json!({ "name": "m", "labels": { "cluster.x-k8s.io/cluster-name": "c" } });
        cluster.create(&machines, json!({ "apiVersion": object["apiVersion"], "kind": "AWSMachine", "metadata": metadata })).await?;
        let (writes, paused) = (
            aws.writes(),
            |value| json!({ "metadata": { "annotations": { "cluster.x-k8s.io/paused": value } } }),
        );
        cluster.patch(&path, paused(Some(""))).await?;
        cluster.delete(&path).await?;
        cluster.expect_condition(&path, "Paused", "True/Paused").await?;
        cluster.delete(&owner).await?;
        cluster.patch(&path, paused(None)).await?;
        cluster.expect_condition(&path, "Ready", "False/AwaitingMachines").await?;
        assert_eq!(aws.writes(), writes);
        cluster.delete(&format!("{machines}/m")).await?;
        eventually_eq("it is gone", ["orphan"], async || cluster.names(AWS_CLUSTERS).await).await
    };
    beside(cluster.client(), aws.clone(), Mode::Standalone, with_time(&aws, test)).await?;
    assert_eq!(aws.summary(), [""; 0]);
    assert_eq!(
        cluster.get(&format!("{AWS_CLUSTERS}/orphan")).await?["status"]["conditions"],
        json!([])
    );
    Ok(())
}

#[tokio::test]
async fn each_mode_takes_only_its_own_objects_of_either_api() -> Result<()> {
    let cluster = start().await?;
    let annotations = [
        ("plain", json!({})),
        ("ours", json!({ MANAGED_BY: "orlop" })),
        ("theirs", json!({ MANAGED_BY: "" })),
        ("frozen", json!({ "orlop.dev/paused": "true" })),
    ];
    for (name, annotations) in &annotations {
        let (mut new, mut old) =
            (small(name), legacy_cluster(&format!("{name}-old"), json!({ "region": "us-east-1" })));
        (new["metadata"]["annotations"], old["metadata"]["annotations"]) =
            (annotations.clone(), annotations.clone());
        create_owned(&cluster, new).await?;
        cluster.create(LEGACY_CLUSTERS, old).await?;
    }
    let everything = async || -> Result<_> {
        Ok([cluster.list(AWS_CLUSTERS).await?, cluster.list(LEGACY_CLUSTERS).await?].concat())
    };
    for (mode, name) in [(Mode::Alongside, "ours"), (Mode::Standalone, "plain")] {
        let (aws, before) = (Arc::new(StrictAws::default()), everything().await?);
        let test = async {
            cluster.expect_condition(&format!("{AWS_CLUSTERS}/{name}"), "Ready", READY).await?;
            let old = cluster
                .expect_condition(&format!("{LEGACY_CLUSTERS}/{name}-old"), "Ready", READY)
                .await?;
            assert_eq!(
                old["metadata"]["annotations"]["aws.cluster.sigs.k8s.io/infrastructure-ready"],
                "true"
            );
            let host = &old["status"]["providerStatus"]["network"]["apiServerElb"]["dnsName"];
            assert_eq!(old["status"]["apiEndpoints"], json!([{ "host": host, "port": 6443 }]));
            Ok(())
        };
        beside(cluster.client(), aws.clone(), mode, with_time(&aws, test)).await?;
        let changed = everything().await?.into_iter().filter(|object| !before.contains(object));
        assert_eq!((changed.count(), aws.resources().vpcs.len()), (2, 2), "{mode:?}");
    }
    Ok(())
}

/// Edits lists that the first pass also writes, after it has read the object.
struct Meddler(Arc<StrictAws>, Arc<Cluster>, AtomicBool);

#[async_trait]
impl Network for Meddler {
    async fn zones(&self) -> Result<Vec<String>, orlop_cloud::Error> {
        if !self.2.swap(true, Ordering::SeqCst) {
            let subnet = json!({ "id": "added", "cidrBlock": "10.0.1.0/24" });
            let edit = json!([
                { "op": "add", "path": "/spec/network/subnets/-", "value": subnet },
                { "op": "add", "path": "/metadata/finalizers", "value": ["example.com/added"] },
            ]);
            assert!(self.1.patch(&format!("{AWS_CLUSTERS}/c"), edit).await.is_ok());
        }
        self.0.zones().await
    }

    async fn describe(&self, kind: Kind, filter: &Filter) -> Result<Resources, orlop_cloud::Error> {
        self.0.describe(kind, filter).await
    }

    async fn write(&self, write: &Write) -> Result<Option<String>, orlop_cloud::Error> {
        self.0.write(write).await
    }
}

#[tokio::test]
async fn an_edit_during_a_pass_is_kept_as_are_unknown_fields_and_conditions() -> Result<()> {
    let (cluster, aws) = (Arc::new(start().await?), Arc::new(StrictAws::default()));
    let subnet = json!({ "id": "a", "cidrBlock": "10.0.0.0/24", "isPublic": true, "isIpv6": false, "tags": {} });
    let spec =
        json!({ "region": "us-east-1", "future": { "x": 1 }, "network": { "subnets": [subnet] } });
    let path = create_owned(&cluster, aws_cluster("c", spec)).await?;
    let theirs = json!({ "type": "BastionHostReady", "status": "False", "severity": "Info", "lastTransitionTime": "2026-01-01T00:00:00Z" });
    cluster
        .patch(
            &format!("{path}/status"),
            json!({ "status": { "conditions": [theirs], "bastion": { "id": "i-1" } } }),
        )
        .await?;
    let meddler = Arc::new(Meddler(aws.clone(), cluster.clone(), false.into()));
    let test = async { cluster.expect_condition(&path, "Ready", READY).await.map(drop) };
    beside(cluster.client(), meddler, Mode::Standalone, with_time(&aws, test)).await?;

    let object = cluster.get(&path).await?;
    let (spec, status) = (&object["spec"], &object["status"]);
    assert_eq!(
        [&spec["network"]["subnets"][1]["id"], &object["metadata"]["finalizers"][0]],
        ["added", "example.com/added"]
    );
    assert_eq!(
        [&spec["future"]["x"], &spec["network"]["subnets"][0]["isIpv6"]],
        [&json!(1), &json!(false)]
    );
    assert_eq!([&status["conditions"][0], &status["bastion"]["id"]], [&theirs, &json!("i-1")]);
    assert_eq!(
        (condition(&object, "SpecSupported"), aws.resources().vpcs.len()),
        ("False/FieldsIgnored".into(), 1)
    );
    Ok(())
}

#[tokio::test]
async fn a_failed_close_is_reported_and_retried() -> Result<()> {
    let cluster = start().await?;
    let (status, rest): (Vec<_>, _) =
        orlop_aws_cluster::rbac().into_iter().partition(|p| format!("{p:?}").contains("/status"));
    cluster.grant(rest).await?;
    let orlop = orlop_testkit::Orlop::new(env!("CARGO_BIN_EXE_orlop-aws-cluster"))
        .flag("aws-cluster-mode", "standalone");
    let running = orlop.flag("kubeconfig", cluster.controller_kubeconfig()).run().await?;
    let path = create_owned(&cluster, aws_cluster("c", json!({ "region": "nowhere" }))).await?;
    assert!(
        running.logged("cannot update AWSCluster default/c").await?.contains("awsclusters/status")
    );
    running.metric_reaches("controller_runtime_reconcile_errors_total", 1.0).await?;
    cluster.grant(status).await?;
    cluster.expect_condition(&path, "Ready", "False/InvalidSpec").await.map(drop)
}
