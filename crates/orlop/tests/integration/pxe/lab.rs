//! A cluster with the controller's CRDs and RBAC, and what it should come to hold.
#![allow(dead_code, reason = "each test binary uses a part")]

use orlop_testkit::manifests::{collection, path};
use orlop_testkit::pxe::{
    CONFIG_MAPS, DNSMASQ_OPTIONS, MACHINES, PXES, SCALER, boot_options, scaler,
};
use orlop_testkit::{
    Cluster, Orlop, Result, Running, condition, eventually, eventually_eq, name_of,
};
use serde_json::{Value, json};

use crate::common::our_crds;

pub(crate) const BINARY: &str = env!("CARGO_BIN_EXE_orlop-pxe");

pub(crate) struct Lab {
    pub(crate) cluster: Cluster,
    pub(crate) orlop: Orlop,
}

impl Lab {
    pub(crate) async fn with_crds(crds: Vec<Value>) -> Result<Self> {
        let cluster = Cluster::start().await?;
        cluster.install_crds(crds).await?;
        cluster.grant(orlop_pxe::rbac(Some("default"))).await?;
        let orlop = Orlop::new(BINARY).flag("kubeconfig", cluster.controller_kubeconfig());
        Ok(Self { cluster, orlop })
    }

    /// With a PXE and boot options.
    pub(crate) async fn enabled(mode: &str) -> Result<Self> {
        let lab = Self::with_crds(our_crds("pxe").await?).await?;
        lab.cluster.create(PXES, scaler()).await?;
        lab.cluster.create(CONFIG_MAPS, boot_options(mode)).await?;
        Ok(lab)
    }

    pub(crate) async fn set_options(&self, data: Value) -> Result<()> {
        self.cluster
            .patch(&format!("{CONFIG_MAPS}/boot-options"), json!({ "data": data }))
            .await
            .map(drop)
    }

    pub(crate) async fn edit(&self, machine: &str, patch: Value) -> Result<Value> {
        self.cluster.patch(&format!("{MACHINES}/{machine}"), patch).await
    }

    /// Waits for a phase whose message holds `said`, and returns the IENode.
    pub(crate) async fn expect_phase(
        &self,
        machine: &str,
        phase: &str,
        said: &str,
    ) -> Result<Value> {
        let reached = async || {
            let object = self.cluster.get(&format!("{MACHINES}/{machine}")).await?;
            let status = &object["status"];
            anyhow::ensure!(
                status["phase"] == phase && status["message"].to_string().contains(said),
                "it is {status}"
            );
            Ok(object)
        };
        eventually(&format!("{machine} is {phase}: {said}"), reached).await
    }

    /// Waits until exactly these machines, by number, are known to dnsmasq, and these have a boot file and a script.
    pub(crate) async fn expect_served(&self, known: &[u16], booted: &[u16]) -> Result<()> {
        let read = async || {
            let options = self.cluster.list(DNSMASQ_OPTIONS).await?.pop().unwrap_or_default();
            let scripts = self
                .cluster
                .list(CONFIG_MAPS)
                .await?
                .into_iter()
                .find(|map| name_of(map) == "ipxe-scripts");
            let hosts = || {
                options["spec"]["options"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter(|o| o["key"] == "dhcp-host")
            };
            let numbers = |texts: Vec<String>| -> Vec<u16> {
                let has = |number: &u16| {
                    texts.iter().any(|text| {
                        text.replace('-', ":").contains(&orlop_testkit::pxe::mac(*number))
                    })
                };
                (0..50).filter(has).collect()
            };
            Ok([
                numbers(hosts().map(Value::to_string).collect()),
                numbers(
                    hosts()
                        .map(Value::to_string)
                        .filter(|host| host.contains("set:install"))
                        .collect(),
                ),
                numbers(
                    scripts
                        .iter()
                        .filter_map(|map| map["data"].as_object())
                        .flat_map(|data| data.keys().cloned())
                        .collect(),
                ),
            ])
        };
        eventually_eq("what is served", [known, booted, booted], read).await
    }

    pub(crate) async fn replicas(&self) -> Result<Vec<Value>> {
        let deployments = self.cluster.list(&collection("Deployment")).await?;
        Ok(deployments.iter().map(|deployment| deployment["spec"]["replicas"].clone()).collect())
    }

    /// Waits for both conditions, and meanwhile rolls the Deployments out as Kubernetes would.
    pub(crate) async fn expect(&self, ready: &str, serving: &str) -> Result<Value> {
        let reached = async || {
            for deployment in self.cluster.list(&collection("Deployment")).await? {
                let count = &deployment["spec"]["replicas"];
                let status = json!({
                    "observedGeneration": deployment["metadata"]["generation"],
                    "replicas": count, "updatedReplicas": count, "readyReplicas": count, "availableReplicas": count,
                });
                self.cluster
                    .patch(
                        &format!("{}/status", path("Deployment", name_of(&deployment))),
                        json!({ "status": status }),
                    )
                    .await?;
            }
            let pxe = self.cluster.get(SCALER).await?;
            anyhow::ensure!(
                condition(&pxe, "Ready") == ready
                    && condition(&pxe, "Serving").starts_with(serving),
                "it is {}",
                pxe["status"]
            );
            Ok(pxe)
        };
        eventually(&format!("the PXE is {ready}"), reached).await
    }

    pub(crate) async fn expect_down(&self, ready: &str) -> Result<Value> {
        let pxe = self.expect(ready, "False").await?;
        assert_eq!(self.replicas().await?, [0, 0]);
        assert_eq!(self.cluster.names(DNSMASQ_OPTIONS).await?, [""; 0]);
        assert!(!self.cluster.names(CONFIG_MAPS).await?.contains(&"ipxe-scripts".into()));
        Ok(pxe)
    }

    /// Checks that a restart and `plan` write nothing, and that RBAC refused nothing.
    pub(crate) async fn expect_quiet(&self, running: Running) -> Result<Running> {
        eventually("nothing is planned", async || self.orlop.output(&["plan"]).await?.success())
            .await?;
        running.stop().await?;
        let before = self.cluster.writes()?.len();
        let restarted = self.orlop.run().await?;
        restarted.ready().await?;
        restarted.settled(1).await?;
        assert_eq!(
            self.cluster.writes()?[before..].iter().find(|write| write.resource != "events"),
            None
        );
        assert_eq!(self.cluster.forbidden()?, None);
        Ok(restarted)
    }
}
