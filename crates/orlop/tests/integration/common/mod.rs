//! A cluster, a cloud and the flags that lead Orlop to them.
#![allow(dead_code, reason = "each test binary uses a part")]

pub(crate) mod leases;

use orlop_reconcile::Lease;
use orlop_testkit::clouds::{NewGroup, TestCloud};
use orlop_testkit::manifests::{self, DEPLOYMENTS, SCALING_GROUPS};
use orlop_testkit::{Cluster, Orlop, Result, Running, condition, documents, eventually_eq};
use serde_json::{Value, json};

pub(crate) const ALL_IN_ONE: &str = env!("CARGO_BIN_EXE_orlop");
pub(crate) const SCALING_GROUP: &str = env!("CARGO_BIN_EXE_orlop-scaling-group");
pub(crate) const NODE_GROUP: &str = env!("CARGO_BIN_EXE_orlop-node-group");
pub(crate) const NODE_ROLLOUT: &str = env!("CARGO_BIN_EXE_orlop-node-rollout");
pub(crate) const UID: &str = "1a2b3c4d";
pub(crate) const AUTOSCALER: &str = "constellation-cluster-autoscaler";

pub(crate) fn worker(name: &str) -> NewGroup {
    NewGroup::of_cluster(name, UID, "worker")
}

pub(crate) async fn our_crds(controller: &str) -> Result<Vec<Value>> {
    documents(
        &Orlop::new(ALL_IN_ONE).output(&["crds", "--controllers", controller]).await?.success()?,
    )
}

pub(crate) struct World<C> {
    pub(crate) cluster: Cluster,
    pub(crate) cloud: C,
    /// `orlop-scaling-group` under its own RBAC, with passes in quick succession.
    pub(crate) orlop: Orlop,
}

impl<C: TestCloud> World<C> {
    pub(crate) async fn start(cloud: impl Future<Output = Result<C>>) -> Result<Self> {
        let world = Self::without_crds(cloud).await?;
        world.cluster.install_crds(our_crds("scaling-group").await?).await?;
        Ok(world)
    }

    pub(crate) async fn without_crds(cloud: impl Future<Output = Result<C>>) -> Result<Self> {
        let (cluster, cloud) = tokio::try_join!(Cluster::start(), cloud)?;
        cluster.grant(orlop_scaling_group::rbac()).await?;
        cluster.grant([Lease::permission().in_namespace("default")]).await?;
        let orlop = Orlop::new(SCALING_GROUP)
            .on(&cloud)
            .flag("kubeconfig", cluster.controller_kubeconfig())
            .flag("cluster-uid", UID)
            .flag("poll-interval", "200ms")
            .flag("min-pass-gap", "50ms")
            .flag("removal-grace", "1s");
        Ok(Self { cluster, cloud, orlop })
    }

    pub(crate) async fn add_workers(&self, names: &[&str]) -> Result<()> {
        for name in names {
            self.cloud.create(worker(name)).await?;
        }
        Ok(())
    }

    pub(crate) async fn add_autoscaler(&self, command: &[&str]) -> Result<()> {
        self.cluster.create(DEPLOYMENTS, manifests::autoscaler(AUTOSCALER, command)).await.map(drop)
    }

    pub(crate) async fn group(&self, name: &str) -> Result<Value> {
        self.cluster.get(&format!("{SCALING_GROUPS}/{name}")).await
    }

    pub(crate) async fn edit(&self, name: &str, spec: Value) -> Result<()> {
        self.cluster
            .patch(&format!("{SCALING_GROUPS}/{name}"), json!({ "spec": spec }))
            .await
            .map(drop)
    }

    /// Waits until exactly these objects exist, each with a status.
    pub(crate) async fn expect_groups(&self, names: &[&str]) -> Result<()> {
        let reported = async || {
            let groups = self.cluster.list(SCALING_GROUPS).await?;
            let name = |group: &Value| match condition(group, "Ready").as_str() {
                "" => "(no status)".to_owned(),
                _ => orlop_testkit::name_of(group).to_owned(),
            };
            let mut names: Vec<_> = groups.iter().map(name).collect();
            names.sort();
            Ok(names)
        };
        eventually_eq("the ScalingGroups", names, reported).await
    }

    pub(crate) async fn expect_condition(
        &self,
        name: &str,
        type_: &str,
        value: &str,
    ) -> Result<()> {
        let read = async || Ok(condition(&self.group(name).await?, type_));
        eventually_eq(&format!("{type_} of {name}"), value, read).await
    }

    pub(crate) async fn autoscaler(&self) -> Result<Value> {
        self.cluster.get(&format!("{DEPLOYMENTS}/{AUTOSCALER}")).await
    }

    /// Waits until the autoscaler is ours and has exactly these `--nodes`.
    pub(crate) async fn expect_nodes(&self, bounds: &[(&str, u32, u32)]) -> Result<()> {
        let flag =
            |&(name, min, max)| format!("--nodes={min}:{max}:{}", self.cloud.autoscaler_name(name));
        let expected: Vec<_> = bounds.iter().map(flag).chain(["--v=2".into()]).collect();
        let read = async || {
            let mut command = manifests::command(&self.autoscaler().await?);
            command
                .retain(|argument| argument.starts_with("--nodes") || argument.starts_with("--v="));
            Ok(command)
        };
        eventually_eq("the autoscaler's command", expected, read).await
    }

    /// Checks that more passes, a restart and `plan` write nothing, and that RBAC refused nothing.
    pub(crate) async fn expect_quiet(&self, running: Running) -> Result<()> {
        let rest = async |running: &Running| {
            running.passes("scaling-group", 3).await?;
            running.passes("autoscaling-strategy", 3).await
        };
        rest(&running).await?;
        let before = self.cluster.writes()?.len();
        rest(&running).await?;
        running.stop().await?;
        let restarted = self.orlop.run().await?;
        rest(&restarted).await?;
        restarted.stop().await?;
        assert!(self.orlop.output(&["plan"]).await?.success()?.ends_with("No changes.\n"));
        assert_eq!(self.cluster.writes()?[before..], []);
        assert_eq!(self.cluster.forbidden()?, None);
        Ok(())
    }
}
