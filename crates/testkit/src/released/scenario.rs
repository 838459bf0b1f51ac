//! Has a release make objects of every kind, and records what it leaves behind.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::edge::{ANSWER, EDGE};
use super::world::{AUTOSCALER, AWS_WRITES};
use super::{Release, World};
use crate::clouds::Aws;
use crate::cluster_api::{LEGACY_CLUSTERS, aws_cluster, create_owned, legacy_cluster};
use crate::manifests::{self, collection, object, path};
use crate::{Cluster, Orlop, eventually, name_of, pxe};

/// 100 years, the most that is allowed, so that no renewal falls due.
const LIFETIME: &str = "876000h";
const CERTIFICATE: &str = "DiscoveryServiceCertificate";

pub(super) async fn record(world: &World, release: &Release) -> Result<()> {
    let (cluster, mut orlop) = (&world.cluster, world.orlop.clone());
    let before = cluster.back_up().await?;
    cluster
        .create(manifests::NODE_VERSIONS, manifests::node_version(&world.provider.image(1)))
        .await?;
    cluster.create(manifests::DEPLOYMENTS, manifests::autoscaler(AUTOSCALER, &[])).await?;
    let mut journal = None;
    if let Some(aws) = &world.aws {
        orlop = orlop.env("AWS_ENDPOINT_URL", journal.insert(aws.journal().await?).server.url());
        add_instance_classes(cluster).await?;
        add_fleets(cluster).await?;
        add_configs(cluster).await?;
        add_aws_clusters(cluster).await?;
        add_machines(cluster).await?;
    }

    let orlop = orlop.flag("aws-cluster-poll-interval", "300ms");
    let running = orlop.run().await?;
    let workers = format!("{}/workers", manifests::SCALING_GROUPS);
    let autoscaled = json!({ "spec": { "autoscaling": true, "min": 2 } });
    eventually("it is mirrored", async || cluster.patch(&workers, autoscaled.clone()).await)
        .await?;
    if world.aws.is_some() {
        serve_and_edit_configs(world).await?;
        // This one always lasts two days.
        let sidecars = path(CERTIFICATE, "envoy-sidecar-client-cert");
        cluster.expect_condition(&sidecars, "Ready", "True/Valid").await?;
        let paused = json!({ "metadata": { "annotations": { "orlop.dev/paused": "true" } } });
        cluster.patch(&sidecars, paused).await?;
    }
    eventually("all is settled", async || expect_settled(world, &orlop).await).await?;
    running.stop().await?;

    let is_new = |object: &Value| {
        before.iter().all(|old| old["metadata"]["uid"] != object["metadata"]["uid"])
            && object["metadata"]["managedFields"][0]["manager"] != "kube-apiserver"
    };
    // Events expire, and the only Leases are the API server's.
    let lasts = |object: &Value| object["kind"] != "Event" && object["kind"] != "Lease";
    let mut objects = cluster.back_up().await?;
    objects.retain(|object| is_new(object) && lasts(object));
    release.write_json_lines(&world.cloud.objects_file(), &objects)?;
    match journal {
        Some(journal) => release.write_json_lines(AWS_WRITES, &journal.writes().await),
        None => Ok(()),
    }
}

async fn add_instance_classes(cluster: &Cluster) -> Result<()> {
    cluster.create(manifests::SECRETS, manifests::provider_secret("AWSInstanceClass")).await?;
    for class in ["large", "spare"] {
        cluster.create(&manifests::classes("AWS"), manifests::instance_class("AWS", class)).await?;
    }
    for group in ["batch", "web"] {
        cluster
            .create(manifests::NODE_GROUPS, manifests::node_group(group, "AWS", "large"))
            .await?;
    }
    Ok(())
}

async fn add(cluster: &Cluster, kind: &str, name: &str, spec: Value) -> Result<()> {
    cluster.create(&collection(kind), object(kind, name, spec)).await.map(drop)
}

async fn add_fleets(cluster: &Cluster) -> Result<()> {
    let lasting =
        |part| json!({ "secretName": format!("marin3r-{part}-cert-{EDGE}"), "duration": LIFETIME });
    let pki = json!({ "rootCertificateAuthority": lasting("ca"), "serverCertificate": lasting("server") });
    add(cluster, "DiscoveryService", EDGE, json!({ "pkiConfg": pki })).await?;
    let plain =
        json!({ "discoveryServiceRef": EDGE, "envoyConfigRef": EDGE, "duration": LIFETIME });
    add(cluster, "EnvoyDeployment", EDGE, plain).await?;
    let scaled = json!({
        "discoveryServiceRef": EDGE,
        "envoyConfigRef": "inner",
        "duration": LIFETIME,
        "ports": [{ "name": "http", "port": 8080 }],
        "replicas": { "dynamic": { "minReplicas": 2, "maxReplicas": 4 } },
        "podDisruptionBudget": { "minAvailable": 1 },
        "shutdownManager": {},
    });
    add(cluster, "EnvoyDeployment", "inner", scaled).await?;
    let site = json!({
        "commonName": "site.example.com",
        "validFor": 100u64 * 365 * 24 * 3600,
        "server": true,
        "signer": { "selfSigned": {} },
        "secretRef": { "name": "site" },
    });
    add(cluster, CERTIFICATE, "site", site).await
}

/// A listener on any free port, which answers with `text`.
fn answering(text: &str) -> Value {
    let typed = |name| format!("type.googleapis.com/envoy.extensions.filters.{name}");
    let mut manager = crate::envoy::resources::rds("routes");
    manager["@type"] = json!(typed("network.http_connection_manager.v3.HttpConnectionManager"));
    manager["stat_prefix"] = json!("http");
    manager["http_filters"] =
        json!([{ "name": "router", "typed_config": { "@type": typed("http.router.v3.Router") } }]);
    let response = json!({ "status": 200, "body": { "inline_string": text } });
    let route = json!({ "match": { "prefix": "/" }, "direct_response": response });
    json!([
        { "type": "listener", "value": {
            "name": "http",
            "address": { "socket_address": { "address": "127.0.0.1", "port_value": 0 } },
            "filter_chains": [{ "filters": [{ "name": "http", "typed_config": manager }] }],
        }},
        { "type": "route", "value": {
            "name": "routes",
            "virtual_hosts": [{ "name": "any", "domains": ["*"], "routes": [route] }],
        }},
    ])
}

async fn add_configs(cluster: &Cluster) -> Result<()> {
    add(cluster, "EnvoyConfig", EDGE, json!({ "nodeID": EDGE, "resources": answering("first") }))
        .await?;

    let labels = json!({ "app": "backend" });
    let slice = json!({
        "metadata": { "name": "backend", "labels": labels },
        "addressType": "IPv4",
        "endpoints": [{ "addresses": ["192.0.2.80"] }],
        "ports": [{ "name": "http", "port": 8080 }],
    });
    cluster.create(&collection("EndpointSlice"), slice).await?;
    let source = json!({ "selector": { "matchLabels": labels }, "clusterName": "backend", "targetPort": "http" });
    let generated = json!([
        { "type": "cluster", "value": { "name": "backend", "connect_timeout": "1s" } },
        { "type": "endpoint", "generateFromEndpointSlices": source },
        { "type": "secret", "generateFromTlsSecret": "site" },
    ]);
    add(cluster, "EnvoyConfig", "inner", json!({ "nodeID": "inner", "resources": generated }))
        .await?;

    let text = json!({ "clusters": [{ "name": "old", "value": "name: old" }] });
    let deprecated = json!({ "nodeID": "old", "serialization": "yaml", "envoyResources": text });
    add(cluster, "EnvoyConfig", "old", deprecated).await
}

/// Leaves one configuration with an earlier revision, and one rolled back from a tainted revision.
async fn serve_and_edit_configs(world: &World) -> Result<()> {
    let (cluster, edge) = (&world.cluster, world.start_edge().await?);
    edge.expect_answer("first").await?;
    let (config, inner) = (path("EnvoyConfig", EDGE), path("EnvoyConfig", "inner"));
    cluster.patch(&config, json!({ "spec": { "resources": answering(ANSWER) } })).await?;
    edge.expect_answer(ANSWER).await?;
    let accepted = async || {
        let status =
            cluster.expect_condition(&config, "Ready", "True/InSync").await?["status"].take();
        let name = status["revisions"][1]["ref"]["name"].as_str().unwrap_or_default();
        let revision = cluster.get(&path("EnvoyConfigRevision", name)).await?;
        ensure!(
            revision["status"].to_string().contains("AcceptedByClient"),
            "{}",
            revision["status"]
        );
        Ok(())
    };
    eventually("the revision is accepted", accepted).await?;

    cluster.expect_condition(&inner, "Ready", "True/InSync").await?;
    let typo =
        json!([{ "op": "add", "path": "/spec/resources/0/value/no_such_field", "value": 1 }]);
    cluster.patch(&inner, typo).await?;
    cluster.expect_condition(&inner, "Ready", "False/Rollback").await?;
    cluster.expect_condition(&path("EnvoyConfig", "old"), "Ready", "True/InSync").await?;
    edge.server.stop().await
}

async fn add_aws_clusters(cluster: &Cluster) -> Result<()> {
    for (balancer, zones) in [("classic", 1), ("nlb", 2)] {
        let spec = json!({
            "region": Aws::REGION,
            "additionalTags": { "team": "platform" },
            "network": { "vpc": { "availabilityZoneUsageLimit": zones } },
            "controlPlaneLoadBalancer": { "loadBalancerType": balancer },
        });
        create_owned(cluster, aws_cluster(balancer, spec)).await?;
    }
    let legacy = legacy_cluster("legacy", json!({ "region": Aws::REGION }));
    cluster.create(LEGACY_CLUSTERS, legacy).await.map(drop)
}

async fn add_machines(cluster: &Cluster) -> Result<()> {
    cluster.create(pxe::PXES, pxe::scaler()).await?;
    cluster.create(pxe::CONFIG_MAPS, pxe::boot_options("dhcp")).await?;
    cluster.create(pxe::MACHINES, pxe::machine("installed", 1)).await?;
    cluster.create(pxe::MACHINES, pxe::machine("pending", 2)).await?;
    cluster.create(pxe::NODES, pxe::node("installed")).await.map(drop)
}

/// Rolls the Deployments out as Kubernetes would, and fails while Orlop has more to do.
async fn expect_settled(world: &World, orlop: &Orlop) -> Result<()> {
    for deployment in world.cluster.list(&collection("Deployment")).await? {
        let count = &deployment["spec"]["replicas"];
        let status = json!({
            "observedGeneration": deployment["metadata"]["generation"],
            "replicas": count, "updatedReplicas": count, "readyReplicas": count, "availableReplicas": count,
        });
        let path = path("Deployment", name_of(&deployment)) + "/status";
        world.cluster.patch(&path, json!({ "status": status })).await?;
    }
    if world.aws.is_some() {
        let reader = Orlop::new(&world.binary).flag("kubeconfig", world.cluster.admin_kubeconfig());
        let status: Value =
            serde_json::from_str(&reader.output(&["status", "-o", "json"]).await?.success()?)?;
        for object in status["objects"].as_array().into_iter().flatten() {
            let at_rest =
                ["Ready", "Paused", "RolledBack"].iter().any(|state| object["state"] == *state);
            ensure!(at_rest || object["name"] == "pending", "{object}");
        }
    }
    let plan = orlop.output(&["plan"]).await?;
    ensure!(plan.code == Some(0), "{}{}", plan.stdout, plan.stderr);
    Ok(())
}
