//! The xDS server by itself, with the rights of its pod and no Envoy.

use std::path::PathBuf;

use orlop_testkit::envoy::XdsServer;
use orlop_testkit::manifests::collection;
use orlop_testkit::proxy::Proxy;
use orlop_testkit::{Result, Running};
use serde_json::{Value, json};

use super::lab::{BINARY, Lab};
use super::xds::{CONFIG, kubeconfig_of_the_servers_pod};

pub(crate) struct XdsLab {
    pub(crate) lab: Lab,
    pub(crate) server: XdsServer,
    /// The kubeconfig of the server's ServiceAccount.
    pub(crate) account: PathBuf,
}

impl XdsLab {
    /// The operator runs only until it has made the server's Role and certificates.
    pub(crate) async fn start() -> Result<Self> {
        let lab = Lab::start().await?;
        lab.add("DiscoveryService", "ds", json!({})).await?;
        let operator = lab.orlop.run().await?;
        let account = kubeconfig_of_the_servers_pod(&lab).await?;
        let server = XdsServer::new(&lab.cluster, BINARY.as_ref(), "ds", account.clone()).await?;
        operator.stop().await?;
        Ok(Self { lab, server, account })
    }

    pub(crate) async fn serve_through_proxy(&self) -> Result<(Proxy, Running)> {
        let proxy = self.lab.cluster.proxy_as(&self.account).await?;
        let orlop = self.server.orlop.clone().flag("kubeconfig", proxy.kubeconfig());
        let serving = orlop.flag("status-interval", "0").serve("discovery-service").await?;
        serving.ready().await?;
        Ok((proxy, serving))
    }

    /// An EnvoyConfig for the node of the same name, with one cluster.
    pub(crate) async fn add_config(&self, name: &str, cluster: &str) -> Result<Value> {
        self.lab.add(CONFIG, name, json!({ "nodeID": name, "resources": only(cluster) })).await
    }

    pub(crate) async fn configure(&self, name: &str, cluster: &str) -> Result<()> {
        self.lab.edit(CONFIG, name, json!({ "resources": only(cluster) })).await
    }

    /// Leaves it with one secret, from a new Secret of the same name. Nothing else makes a pass read.
    pub(crate) async fn configure_secret(&self, name: &str, secret: &str) -> Result<()> {
        let stored = json!({ "metadata": { "name": secret }, "stringData": { "key": "value" } });
        self.lab.cluster.create(&collection("Secret"), stored).await?;
        let source = json!({ "name": secret, "key": "key", "alias": secret });
        let resources = json!([{ "type": "secret", "generateFromOpaqueSecret": source }]);
        self.lab.edit(CONFIG, name, json!({ "resources": resources })).await
    }
}

fn only(cluster: &str) -> Value {
    json!([{ "type": "cluster", "value": { "name": cluster, "connect_timeout": "5s" } }])
}
