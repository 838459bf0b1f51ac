//! The xDS server and a real Envoy, on a release's objects.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::world::settle;
use super::{List, World, metrics};
use crate::envoy::{Envoy, XdsServer, get};
use crate::manifests::{collection, path};
use crate::{AuditedRequest, Port, Running, eventually, eventually_eq};

/// The name of the DiscoveryService, and of the fleet and the EnvoyConfig that a real Envoy runs.
pub(super) const EDGE: &str = "edge";
/// What that Envoy answers in the end.
pub(super) const ANSWER: &str = "second";
const ACCOUNT: &str = "marin3r-edge";
const USER: &str = "system:serviceaccount:default:marin3r-edge";

pub(super) struct Edge {
    pub(super) server: Running,
    envoy: Envoy,
    xds: XdsServer,
    _admin: Port,
}

impl Edge {
    pub(super) async fn expect_answer(&self, answer: &str) -> Result<()> {
        let ask = async || {
            // A stored configuration cannot name a free port, so Envoy has picked one.
            Ok(get(&format!("http://{}", self.envoy.address_of("http").await?)).await?.1)
        };
        eventually_eq("Envoy answers", answer, ask).await
    }
}

impl World {
    /// Starts them as their pods would, from the Role, Secrets and Deployment in the cluster.
    pub(super) async fn start_edge(&self) -> Result<Edge> {
        let (cluster, admin) = (&self.cluster, Port::reserve()?);
        let request = json!({ "namespace": "default", "verb": "list", "resource": "secrets" });
        cluster.until_allowed(USER, request).await?;
        let account = async || cluster.service_account_kubeconfig(ACCOUNT).await;
        let account = eventually("the server has an account", account).await?;
        let xds = XdsServer::new(cluster, &self.binary, EDGE, account).await?.quiet();
        let server = xds.start().await?;
        let bootstrap = Envoy::bootstrap(cluster, &self.binary, EDGE, &admin, &xds.port).await?;
        let envoy = Envoy::start(&bootstrap, &admin, EDGE).await?;
        Ok(Edge { server, envoy, xds, _admin: admin })
    }

    /// Starts the server twice, checks what it writes, and returns the metrics that it served.
    pub(super) async fn upgrade_edge(&self) -> Result<List> {
        let stored = self.what_is_served().await?;
        let mut edge = self.start_edge().await?;
        let first = self.settle_edge(&edge, 0).await?;
        let is_record = |write: &AuditedRequest| match &*write.resource {
            "envoyconfigs/status" | "envoyconfigrevisions/status" | "events" => true,
            "envoyconfigrevisions" => write.verb == "patch",
            _ => false,
        };
        ensure!(first.iter().all(is_record), "its first start wrote {first:#?}");
        let list = metrics::names("discovery-service", &edge.server.metrics().await?);

        edge.server.stop().await?;
        edge.server = edge.xds.start().await?;
        let second = self.settle_edge(&edge, first.len()).await?;
        ensure!(second.iter().all(is_event), "its second start wrote {second:#?}");
        let served = self.what_is_served().await?;
        ensure!(served == stored, "{stored:#?} has become {served:#?}");
        edge.server.stop().await?;
        Ok(list)
    }

    /// Returns the server's writes but for the first `skipped`.
    async fn settle_edge(&self, edge: &Edge, skipped: usize) -> Result<Vec<AuditedRequest>> {
        edge.expect_answer(ANSWER).await?;
        edge.server.metric_reaches("marin3r_xdss_discovery_info", 0.0).await?;
        let counted = async || {
            let config = self.cluster.get(&path("EnvoyConfig", EDGE)).await?;
            Ok(config["status"].to_string().contains("1 of 1"))
        };
        eventually_eq("the status counts that Envoy", true, counted).await?;
        let (name, configs) = self.keys("envoy-config", [collection("EnvoyConfig")]).await?;
        settle(&edge.server, &[(name, configs)]).await?;

        let own = self.cluster.writes()?.into_iter().filter(|write| write.user == USER);
        let writes = Vec::from_iter(own.skip(skipped));
        let events = writes.iter().filter(|write| is_event(write)).count();
        ensure!(events <= configs.try_into()?, "it published {events} Events");
        Ok(writes)
    }

    /// All of the EnvoyConfigs and their revisions that an upgrade must keep.
    async fn what_is_served(&self) -> Result<Vec<Value>> {
        let mut all = self.cluster.list(&collection("EnvoyConfig")).await?;
        all.extend(self.cluster.list(&collection("EnvoyConfigRevision")).await?);
        let kept = |object: &Value| {
            let (metadata, status) = (&object["metadata"], &object["status"]);
            let identity = ["name", "uid", "generation", "labels", "ownerReferences"];
            let state = ["cacheState", "publishedVersion", "revisions", "published", "tainted"];
            json!([identity.map(|field| &metadata[field]), state.map(|field| &status[field])])
        };
        Ok(all.iter().map(kept).collect())
    }
}

fn is_event(write: &AuditedRequest) -> bool {
    write.resource == "events"
}
