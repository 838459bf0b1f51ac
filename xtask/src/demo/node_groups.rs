//! The chain: a network, a class and a NodeGroup become nodes, and an edit of the class replaces them.

use std::sync::Arc;

use anyhow::{Result, ensure};
use orlop_testkit::clouds::Machines;
use orlop_testkit::manifests::{NODE_GROUPS, NODES};
use orlop_testkit::node_groups::{Kit, bootstrap_secret};
use orlop_testkit::{Cluster, Kubelets, Orlop, eventually};
use serde_json::json;

/// The NodeGroup, and its class.
pub(super) const NAME: &str = "apps";
const SELECTOR: &str = "node.deckhouse.io/group";

pub(super) struct Chain {
    cloud: Arc<dyn Machines>,
    kit: Kit,
    images: [String; 2],
    kubelets: Kubelets,
}

impl Chain {
    pub(super) async fn prepare(
        cluster: &Arc<Cluster>,
        cloud: Arc<dyn Machines>,
        kit: Kit,
        images: [String; 2],
    ) -> Result<Self> {
        println!("Creating a NodeGroup of two nodes, its instance class and its bootstrap Secret");
        let mut group = kit.node_group(NAME, 2, 4);
        group["spec"]["cloudInstances"]["zones"] = json!([kit.zones[0]]);
        let mut class = kit.class(NAME, &images[0]);
        if kit.provider == "AWS" {
            // The AWSCluster supplies the subnet and the security groups.
            let annotations = &mut group["metadata"]["annotations"];
            annotations.as_object_mut().map(|all| all.remove("orlop.dev/subnets"));
            annotations["orlop.dev/aws-cluster"] = json!("default/demo");
            class["spec"].as_object_mut().map(|all| all.remove("additionalSecurityGroups"));
        }
        cluster.create("/api/v1/namespaces/default/secrets", bootstrap_secret()).await?;
        cluster.create(&kit.classes(), class).await?;
        cluster.create(NODE_GROUPS, group).await?;
        let kubelets = Kubelets::start(cluster.clone(), cloud.clone()).await?;
        Ok(Self { cloud, kit, images, kubelets })
    }

    /// These machines start in an instant.
    pub(super) fn hurry(orlop: Orlop) -> Orlop {
        (orlop.flag("node-group-poll-interval", "1s").flag("node-group-visibility-delay", "2s"))
            .flag("rollout-poll-interval", "500ms")
            .flag("rollout-visibility-delay", "2s")
            .flag("rollout-min-ready", "0s")
            .flag("rollout-canary-soak", "1s")
    }

    pub(super) async fn show(&self, cluster: &Cluster) -> Result<()> {
        self.await_nodes(cluster, &self.images[0]).await?;
        super::show(cluster, &["get", "nodes", "-l", SELECTOR]).await?;
        println!("\nGiving the class another image, which replaces the nodes one at a time");
        self.kubelets.keep_between(2, 3);
        let (kind, patch) = self.patch(&self.images[1]);
        super::show(cluster, &["patch", &kind, NAME, "--type=merge", "-p", &patch]).await?;
        self.await_nodes(cluster, &self.images[1]).await?;
        super::show(cluster, &["get", "nodes", "-l", SELECTOR]).await?;
        self.kubelets.check()
    }

    pub(super) fn things_to_try(&self) -> [String; 3] {
        let (kind, patch) = self.patch(&self.images[0]);
        [
            format!("kubectl patch {kind} {NAME} --type=merge -p '{patch}'"),
            "kubectl get nodes --watch".into(),
            "orlop status".into(),
        ]
    }

    fn patch(&self, image: &str) -> (String, String) {
        let kind = format!("{}instanceclass", self.kit.provider.to_lowercase());
        (kind, json!({ "spec": { self.kit.image_field: image } }).to_string())
    }

    async fn await_nodes(&self, cluster: &Cluster, image: &str) -> Result<()> {
        let running = async || {
            let status = cluster.get(&format!("{NODE_GROUPS}/{NAME}")).await?["status"].take();
            let images =
                Vec::from_iter(self.cloud.machines().await?.into_iter().map(|one| one.image));
            let is_settled = status["upToDate"] == 2
                && cluster.names(&format!("{NODES}?labelSelector={SELECTOR}")).await?.len() == 2;
            ensure!(is_settled && images == [image; 2], "{images:?} {status}");
            Ok(())
        };
        eventually(&format!("two nodes run {image}"), running).await
    }
}
