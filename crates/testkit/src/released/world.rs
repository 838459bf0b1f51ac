//! The cluster, the cloud and the flags in which a release's objects are made, and later restored.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use orlop_reconcile::Permission;
use serde_json::Value;

use super::{List, Release, metrics};
use crate::clouds::{Aws, Azure, Call, Gcp, NewGroup, TestCloud};
use crate::cluster_api::{AWS_CLUSTERS, LEGACY_CLUSTERS, owner_crd};
use crate::control_plane::CONTROLLER_USER;
use crate::manifests::{STRATEGIES, collection};
use crate::{Cluster, Orlop, Running, documents, name_of};

pub(super) const AUTOSCALER: &str = "cluster-autoscaler";
pub(super) const AWS_WRITES: &str = "aws-writes.jsonl";
const UID: &str = "1a2b3c4d";

/// Whose node groups are mirrored. With AWS all controllers run, and otherwise only `scaling-group`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cloud {
    /// The emulator.
    Aws,
    /// Our fake.
    Azure,
    /// Our fake.
    Gcp,
}

impl Cloud {
    pub(super) fn objects_file(self) -> String {
        format!("objects-{self:?}.jsonl").to_lowercase()
    }
}

/// A cluster with the CRDs of one build of Orlop, and a cloud with three node groups.
pub struct World {
    /// That build, with its flags.
    pub orlop: Orlop,
    pub(super) cluster: Cluster,
    pub(super) cloud: Cloud,
    pub(super) provider: Arc<dyn TestCloud>,
    pub(super) aws: Option<Arc<Aws>>,
    pub(super) binary: PathBuf,
}

impl World {
    /// Starts one with no objects. `binary` is the all-in-one.
    pub async fn start(binary: &Path, cloud: Cloud) -> Result<Self> {
        let (provider, aws): (Arc<dyn TestCloud>, _) = match cloud {
            Cloud::Aws => {
                let aws = Arc::new(Aws::start().await?);
                (aws.clone(), Some(aws))
            }
            Cloud::Azure => (Arc::new(Azure::start().await?), None),
            Cloud::Gcp => (Arc::new(Gcp::start().await?), None),
        };
        let gpu = NewGroup::of_cluster("gpu", UID, "worker").tag("constellation-node-group", "gpu");
        provider.create(NewGroup { image: 2, ..gpu }).await?;
        provider.create(NewGroup::of_cluster("control-plane", UID, "control-plane")).await?;
        provider.create(NewGroup::of_cluster("workers", UID, "worker")).await?;

        let cluster = Cluster::start().await?;
        let orlop = Orlop::new(binary)
            .flag("controllers", if aws.is_some() { "all" } else { "scaling-group" });
        let crds = documents(&orlop.output(&["crds"]).await?.success()?)?;
        cluster.install_crds(crds.into_iter().chain([owner_crd()])).await?;
        cluster.grant([Permission::new("*", &["*"], &["*"])]).await?;
        // The default images name the version, and a new image is meant to roll the pods.
        let orlop = (orlop.on(&*provider).flag("kubeconfig", cluster.controller_kubeconfig()))
            .flag("envoy-helper-image", "registry.example.com/orlop-envoy:pinned")
            .flag("pxe-helper-image", "registry.example.com/orlop-pxe:pinned")
            .flag("cluster-uid", UID)
            .flag("autoscaler-deployment", format!("kube-system/{AUTOSCALER}"))
            .flag("min-pass-gap", "100ms")
            .flag("aws-cluster-mode", "standalone");
        Ok(Self { orlop, cluster, cloud, provider, aws, binary: binary.into() })
    }

    /// Puts back what `release` stored, and checks that the API server serves every field of it.
    pub async fn restore(&self, release: &Release) -> Result<()> {
        if let Some(aws) = &self.aws {
            aws.replay(&release.read_json_lines(AWS_WRITES)?).await?;
        }
        let stored: Vec<Value> = release.read_json_lines(&self.cloud.objects_file())?;
        let mut lost = Vec::new();
        for (stored, served) in stored.iter().zip(self.cluster.restore(&stored).await?) {
            let object = format!("{} {} ", stored["kind"], name_of(stored)).replace('"', "");
            find_lost(stored, &served, &object, &mut lost);
        }
        ensure!(lost.is_empty(), "stored fields are lost:\n{}", lost.join("\n"));
        Ok(())
    }

    /// Runs Orlop until each loop has passed over its objects and a real Envoy has answered from
    /// the stored configuration. Returns the metrics that were served.
    pub async fn run_until_settled(&self) -> Result<List> {
        let orlop = self.orlop.clone().flag("leader-elect", "true").flag("status-interval", "1s");
        let running = orlop.run().await?;
        let mut list = List::new();
        let mut loops =
            vec![("scaling-group", 1), self.keys("autoscaling-strategy", [STRATEGIES]).await?];
        let mut controllers = vec!["scaling-group"];
        if self.cloud == Cloud::Aws {
            let kinds = ["DiscoveryService", "DiscoveryServiceCertificate", "EnvoyDeployment"];
            loops.extend([
                ("instance-class", 1),
                ("pxe", 1),
                self.keys("envoy", kinds.map(collection)).await?,
                self.keys("aws-cluster", [AWS_CLUSTERS, LEGACY_CLUSTERS]).await?,
            ]);
            controllers.extend(["instance-class", "pxe", "envoy", "aws-cluster"]);

            list = self.upgrade_edge().await?;
        }
        settle(&running, &loops).await?;
        for controller in controllers {
            let series = format!("orlop_objects{{controller=\"{controller}\"");
            running.metric_reaches(&series, 1.0).await?;
        }
        list.extend(metrics::names("run", &running.metrics().await?));
        running.stop().await?;
        Ok(list)
    }

    /// All that `run` has tried to change so far, in the cluster and in AWS, but for its Leases.
    pub fn writes(&self) -> Result<Vec<String>> {
        let calls = self.aws.iter().flat_map(|aws| aws.server().requests(Call::Other));
        let actions = calls.map(|call| call.field("Action").to_owned());
        let own = self.cluster.writes()?.into_iter().filter(|write| write.user == CONTROLLER_USER);
        let in_cluster = own.map(|write| format!("{write:?}"));
        Ok(in_cluster
            .chain(
                actions.filter(|action| {
                    !["Describe", "Get"].iter().any(|read| action.starts_with(read))
                }),
            )
            .collect())
    }

    /// A loop, with the number of objects in its collections.
    pub(super) async fn keys<'a>(
        &self,
        name: &'a str,
        collections: impl IntoIterator<Item: AsRef<str>>,
    ) -> Result<(&'a str, u32)> {
        let mut count = 0;
        for collection in collections {
            count += self.cluster.list(collection.as_ref()).await?.len();
        }
        Ok((name, count.try_into()?))
    }
}

/// Waits for so many passes of each loop. None may fail, as a failed pass writes nothing either.
pub(super) async fn settle(running: &Running, loops: &[(&str, u32)]) -> Result<()> {
    for (name, passes) in loops {
        let series =
            format!("controller_runtime_reconcile_time_seconds_count{{controller=\"{name}\"}}");
        running.metric_reaches(&series, (*passes).into()).await?;
    }
    running.ready().await?;
    running.settled(1).await?;
    let errors = running.metric("controller_runtime_reconcile_errors_total").await?;
    ensure!(errors == 0.0, "a pass failed:\n{}", running.log());
    Ok(())
}

/// Adds the paths at which `served` differs from `stored`. It may have more fields, such as new defaults.
fn find_lost(stored: &Value, served: &Value, path: &str, lost: &mut Vec<String>) {
    match (stored, served) {
        (Value::Object(fields), Value::Object(_)) => {
            for (name, field) in fields {
                find_lost(field, &served[name], &format!("{path}.{name}"), lost);
            }
        }
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
            for (index, (item, other)) in items.iter().zip(others).enumerate() {
                find_lost(item, other, &format!("{path}[{index}]"), lost);
            }
        }
        _ if stored != served => lost.push(path.into()),
        _ => {}
    }
}
