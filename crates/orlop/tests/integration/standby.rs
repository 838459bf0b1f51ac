//! What a replica does while another holds the Lease.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use clap::Parser;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use orlop_manager::{ClusterFlags, RunFlags};
use orlop_reconcile::{
    CancellationToken, Context, Controller, Error, Permission, Plan, async_trait,
};
use orlop_testkit::{Cluster, Result, eventually_eq};
use serde_json::json;

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/default/leases";

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    cluster: ClusterFlags,
    #[command(flatten)]
    process: RunFlags,
}

/// Notes which of its two parts have started.
#[derive(Default)]
struct Toy([AtomicBool; 2]);

impl Toy {
    async fn start(&self, part: usize, context: Context) -> Result<(), Error> {
        self.0[part].store(true, Ordering::SeqCst);
        context.stop.cancelled().await;
        Ok(())
    }
}

#[async_trait]
impl Controller for Toy {
    fn name(&self) -> &'static str {
        "toy"
    }

    fn crds(&self) -> Vec<CustomResourceDefinition> {
        Vec::new()
    }

    fn rbac(&self) -> Vec<Permission> {
        Vec::new()
    }

    async fn serve(&self, context: Context) -> Result<(), Error> {
        self.start(0, context).await
    }

    async fn run(&self, context: Context) -> Result<(), Error> {
        self.start(1, context).await
    }

    async fn plan(&self, _: Context) -> Result<Plan, Error> {
        Ok(Plan::default())
    }
}

#[tokio::test]
async fn it_serves_and_runs_only_once_it_leads() -> Result<()> {
    let (cluster, toy, stop) =
        (Cluster::start().await?, Arc::<Toy>::default(), CancellationToken::new());
    let held = json!({ "holderIdentity": "another", "leaseDurationSeconds": 3600 });
    cluster.create(LEASES, json!({ "metadata": { "name": "orlop-toy" }, "spec": held })).await?;
    let flags = Flags::try_parse_from([
        "toy",
        "--leader-elect",
        "--namespace=default",
        "--metrics-bind-address=0",
        "--health-probe-bind-address=0",
        &format!("--kubeconfig={}", cluster.admin_kubeconfig().display()),
    ])?;
    let replica = async {
        Ok(orlop_manager::run(&flags.cluster, &flags.process, vec![toy.clone()], stop.clone())
            .await?)
    };
    let steps = async {
        let started = async || Ok(toy.0.each_ref().map(|part| part.load(Ordering::SeqCst)));
        eventually_eq("it serves, and does not run", [true, false], started).await?;
        let released = json!({ "spec": { "holderIdentity": "" } });
        cluster.patch(&format!("{LEASES}/orlop-toy"), released).await?;
        eventually_eq("it runs too", [true, true], started).await?;
        stop.cancel();
        Ok(())
    };
    tokio::try_join!(replica, steps).map(drop)
}
