//! The loops, as the suite sees them.

use std::path::PathBuf;

use orlop_reconcile::async_trait;
use orlop_testkit::clouds::{AutoScaling, Aws, Azure, Call, TestCloud, TestFleet};
use orlop_testkit::cluster_api::{AWS_CLUSTERS, aws_cluster, create_owned};
use orlop_testkit::manifests::{
    self, DEPLOYMENTS, NODE_GROUPS, SCALING_GROUPS, SECRETS, STRATEGIES, classes, collection,
    object, path,
};
use orlop_testkit::node_groups::Kit;
use orlop_testkit::pxe::{DNSMASQ_OPTIONS, MACHINES, NODES, SCALER, mac, machine, node};
use orlop_testkit::{Cluster, Result};
use serde_json::{Value, json};

use super::clauses;
use super::subject::{ANOTHER, Refusal, Subject, Terms};
use crate::common::{AUTOSCALER, World, our_crds, worker};
use crate::envoy::lab::{CERTIFICATE, Lab as EnvoyLab};
use crate::envoy::xds_lab::XdsLab;
use crate::node_group::site::Site;
use crate::node_rollout::lab::Lab as RolloutLab;

macro_rules! loops {
    ($($test:ident: $subject:ty,)*) => {
        const LOOPS: &[&str] = &[$(stringify!($test)),*];
        $(
            #[tokio::test]
            async fn $test() -> Result<()> {
                clauses::check_all(&<$subject>::set_up().await?).await
            }
        )*
    };
}

loops! {
    scaling_group_mirror: Mirror,
    autoscaling_strategy: Strategy,
    instance_class: InstanceClass,
    envoy_deployment: Fleet,
    discovery_service: DiscoveryService,
    certificate: Certificate,
    xds_revisions: Revisions,
    aws_cluster_network: AwsCluster,
    pxe: Pxe,
    node_rollout: Rollout,
    node_group: NodeGroup,
}

#[test]
fn every_controller_is_in_the_list() {
    for controller in orlop_testkit::generated::CONTROLLERS {
        let name = controller.replace('-', "_");
        assert!(LOOPS.iter().any(|test| test.starts_with(&name)), "add `{name}` to the list");
    }
}

const SUBJECT: &str = "subject";

/// What the edit of a round leaves in the objects that it reaches.
fn mark(round: u16) -> String {
    format!("round-{round}")
}

/// Whether an object or a collection has `text` anywhere.
async fn has(cluster: &Cluster, path: &str, text: &str) -> Result<bool> {
    Ok(cluster.get(path).await?.to_string().contains(text))
}

async fn set_spec(subject: &dyn Subject, spec: Value) -> Result<()> {
    let Terms { cluster, object, .. } = subject.terms();
    cluster.patch(&object, json!({ "spec": spec })).await.map(drop)
}

async fn world() -> Result<World<Azure>> {
    let world = World::start(Azure::start()).await?;
    world.add_workers(&[SUBJECT]).await?;
    world.add_autoscaler(&[]).await?;
    Ok(World { orlop: world.orlop.clone().flag("poll-interval", "500ms"), ..world })
}

struct Mirror(World<Azure>);

impl Mirror {
    async fn set_up() -> Result<Self> {
        world().await.map(Self)
    }
}

#[async_trait(?Send)]
impl Subject for Mirror {
    fn terms(&self) -> Terms<'_> {
        Terms {
            cluster: &self.0.cluster,
            orlop: &self.0.orlop,
            queue: "scaling-group",
            object: format!("{SCALING_GROUPS}/{SUBJECT}"),
            field: "min",
            read: Refusal::of("NodeVersion"),
            step: Refusal::of("ScalingGroup"),
        }
    }

    async fn edit(&self, round: u16) -> Result<()> {
        self.0.cloud.set_tag(SUBJECT, "constellation-node-group", &mark(round)).await
    }

    async fn is_done(&self, round: u16) -> Result<bool> {
        Ok(self.0.group(SUBJECT).await?["spec"]["nodeGroupName"] == mark(round))
    }

    async fn add_another(&self) -> Result<()> {
        self.0.cloud.create(worker(ANOTHER)).await
    }
}

struct Strategy(World<Azure>);

impl Strategy {
    async fn set_up() -> Result<Self> {
        let this = Self(world().await?);
        // It is the one that would otherwise be made at start-up.
        this.add("autoscalingstrategy", AUTOSCALER).await?;
        Ok(this)
    }

    async fn add(&self, name: &str, deployment: &str) -> Result<()> {
        let spec = json!({ "enabled": true, "deploymentName": deployment, "deploymentNamespace": "kube-system" });
        let strategy = manifests::update_object("AutoscalingStrategy", name, spec);
        self.0.cluster.create(STRATEGIES, strategy).await.map(drop)
    }
}

#[async_trait(?Send)]
impl Subject for Strategy {
    fn terms(&self) -> Terms<'_> {
        Terms {
            cluster: &self.0.cluster,
            orlop: &self.0.orlop,
            queue: "autoscaling-strategy",
            object: format!("{STRATEGIES}/autoscalingstrategy"),
            field: "enabled",
            read: Refusal::of("Deployment"),
            step: Refusal::of("Deployment"),
        }
    }

    async fn edit(&self, round: u16) -> Result<()> {
        set_spec(self, json!({ "autoscalerExtraArgs": { "expander": mark(round) } })).await
    }

    async fn is_done(&self, round: u16) -> Result<bool> {
        has(&self.0.cluster, DEPLOYMENTS, &mark(round)).await
    }

    async fn add_another(&self) -> Result<()> {
        self.0.cluster.create(DEPLOYMENTS, manifests::autoscaler(ANOTHER, &[])).await?;
        self.add(ANOTHER, ANOTHER).await
    }
}

struct InstanceClass(crate::instance_class::behaviour::Lab);

impl InstanceClass {
    async fn set_up() -> Result<Self> {
        let crds = our_crds("instance-class").await?;
        let lab = crate::instance_class::behaviour::Lab::start(crds, false).await?;
        lab.cluster.create(SECRETS, manifests::provider_secret("AWSInstanceClass")).await?;
        lab.class("AWS", SUBJECT).await?;
        for group in ["lasting", &mark(0)] {
            lab.group(group, "AWS", SUBJECT).await?;
        }
        Ok(Self(lab))
    }
}

#[async_trait(?Send)]
impl Subject for InstanceClass {
    fn terms(&self) -> Terms<'_> {
        Terms {
            cluster: &self.0.cluster,
            orlop: &self.0.orlop,
            queue: "instance-class",
            object: format!("{}/{SUBJECT}", classes("AWS")),
            field: "nodeType",
            read: Refusal::of("NodeGroup"),
            step: Refusal::of("AWSInstanceClass"),
        }
    }

    /// A group leaves, and that is never taken from a cache.
    async fn edit(&self, round: u16) -> Result<()> {
        self.0.cluster.delete(&format!("{NODE_GROUPS}/{}", mark(round - 1))).await?;
        self.0.group(&mark(round), "AWS", SUBJECT).await
    }

    async fn is_done(&self, round: u16) -> Result<bool> {
        let class = self.0.cluster.get(&self.terms().object).await?;
        Ok(class["status"]["nodeGroupConsumers"] == json!(["lasting", mark(round)]))
    }

    async fn add_another(&self) -> Result<()> {
        self.0.class("AWS", ANOTHER).await
    }

    /// The list says who still needs the class, and so matters most now.
    async fn has_wound_down(&self, round: u16) -> Result<bool> {
        self.is_done(round).await
    }

    /// A class's spec is not read at all.
    fn undecodable(&self) -> (String, &'static str) {
        (format!("{NODE_GROUPS}/lasting"), "Undecodable")
    }
}

/// The terms of one of the `envoy` controller's kinds.
fn envoy_terms<'a>(lab: &'a EnvoyLab, [kind, field, read, step]: [&'static str; 4]) -> Terms<'a> {
    Terms {
        cluster: &lab.cluster,
        orlop: &lab.orlop,
        queue: "envoy",
        object: path(kind, SUBJECT),
        field,
        read: Refusal::of(read),
        step: Refusal::of(step).reported_as("WriteFailed"),
    }
}

struct Fleet(EnvoyLab);

impl Fleet {
    async fn set_up() -> Result<Self> {
        let lab = EnvoyLab::start().await?;
        lab.add_references().await?;
        lab.fleet(SUBJECT, json!({ "podDisruptionBudget": { "minAvailable": 1 } })).await?;
        Ok(Self(lab))
    }
}

#[async_trait(?Send)]
impl Subject for Fleet {
    fn terms(&self) -> Terms<'_> {
        envoy_terms(&self.0, ["EnvoyDeployment", "image", "PodDisruptionBudget", "Deployment"])
    }

    async fn edit(&self, round: u16) -> Result<()> {
        set_spec(self, json!({ "image": mark(round) })).await
    }

    async fn is_done(&self, round: u16) -> Result<bool> {
        has(&self.0.cluster, &collection("Deployment"), &mark(round)).await
    }

    async fn add_another(&self) -> Result<()> {
        self.0.fleet(ANOTHER, json!({})).await.map(drop)
    }

    fn child(&self) -> Option<String> {
        Some(path("PodDisruptionBudget", &format!("marin3r-envoydeployment-{SUBJECT}")))
    }
}

struct DiscoveryService(EnvoyLab);

impl DiscoveryService {
    async fn set_up() -> Result<Self> {
        let lab = EnvoyLab::start().await?;
        lab.add("DiscoveryService", SUBJECT, json!({})).await?;
        Ok(Self(lab))
    }
}

#[async_trait(?Send)]
impl Subject for DiscoveryService {
    fn terms(&self) -> Terms<'_> {
        envoy_terms(&self.0, ["DiscoveryService", "debug", "RoleBinding", "Deployment"])
    }

    async fn edit(&self, round: u16) -> Result<()> {
        set_spec(self, json!({ "podPriorityClass": mark(round) })).await
    }

    async fn is_done(&self, round: u16) -> Result<bool> {
        has(&self.0.cluster, &collection("Deployment"), &mark(round)).await
    }

    /// A namespace has only one.
    async fn add_another(&self) -> Result<()> {
        let elsewhere = collection("DiscoveryService").replace("default", "kube-system");
        let another = object("DiscoveryService", ANOTHER, json!({}));
        self.0.cluster.create(&elsewhere, another).await.map(drop)
    }

    fn child(&self) -> Option<String> {
        Some(path("ServiceAccount", &format!("marin3r-{SUBJECT}")))
    }
}

struct Certificate(EnvoyLab);

impl Certificate {
    async fn set_up() -> Result<Self> {
        let this = Self(EnvoyLab::start().await?);
        this.add(SUBJECT).await?;
        Ok(this)
    }

    async fn add(&self, name: &str) -> Result<()> {
        let spec = json!({ "commonName": name, "validFor": 86400, "signer": { "selfSigned": {} }, "secretRef": { "name": name } });
        self.0.add(CERTIFICATE, name, spec).await.map(drop)
    }
}

#[async_trait(?Send)]
impl Subject for Certificate {
    fn terms(&self) -> Terms<'_> {
        envoy_terms(&self.0, [CERTIFICATE, "validFor", "Secret", "Secret"])
    }

    async fn edit(&self, round: u16) -> Result<()> {
        set_spec(self, json!({ "secretRef": { "name": mark(round) } })).await
    }

    async fn is_done(&self, round: u16) -> Result<bool> {
        Ok(self.0.cluster.names(&collection("Secret")).await?.contains(&mark(round)))
    }

    async fn add_another(&self) -> Result<()> {
        self.add(ANOTHER).await
    }
}

struct Revisions(XdsLab);

impl Revisions {
    async fn set_up() -> Result<Self> {
        let xds = XdsLab::start().await?;
        xds.add_config(SUBJECT, &mark(0)).await?;
        Ok(Self(xds))
    }
}

#[async_trait(?Send)]
impl Subject for Revisions {
    fn terms(&self) -> Terms<'_> {
        Terms {
            cluster: &self.0.lab.cluster,
            orlop: &self.0.server.orlop,
            queue: "envoy-config",
            object: path("EnvoyConfig", SUBJECT),
            field: "serialization",
            read: Refusal::of("Secret"),
            step: Refusal::of("EnvoyConfigRevision"),
        }
    }

    async fn edit(&self, round: u16) -> Result<()> {
        self.0.configure_secret(SUBJECT, &mark(round)).await
    }

    async fn is_done(&self, round: u16) -> Result<bool> {
        has(&self.0.lab.cluster, &collection("EnvoyConfigRevision"), &mark(round)).await
    }

    async fn add_another(&self) -> Result<()> {
        self.0.add_config(ANOTHER, ANOTHER).await.map(drop)
    }

    async fn has_wound_down(&self, _: u16) -> Result<bool> {
        Ok(!has(&self.0.lab.cluster, &collection("EnvoyConfigRevision"), SUBJECT).await?)
    }

    fn workload(&self) -> Option<(&'static str, PathBuf)> {
        Some(("discovery-service", self.0.account.clone()))
    }
}

struct AwsCluster(crate::aws_cluster::lab::Lab);

impl AwsCluster {
    async fn set_up() -> Result<Self> {
        let mut lab = crate::aws_cluster::lab::Lab::start(our_crds("aws-cluster").await?).await?;
        // moto is slow, and a pass that nothing asked for shows nothing here.
        lab.orlop = lab.orlop.without("aws-cluster-resync-interval");
        let this = Self(lab);
        this.add(SUBJECT).await?;
        Ok(this)
    }

    async fn add(&self, name: &str) -> Result<()> {
        let network = json!({ "vpc": { "availabilityZoneUsageLimit": 1 } });
        let spec = json!({ "region": Aws::REGION, "network": network, "controlPlaneLoadBalancer": { "loadBalancerType": "classic" } });
        create_owned(&self.0.cluster, aws_cluster(name, spec)).await.map(drop)
    }
}

#[async_trait(?Send)]
impl Subject for AwsCluster {
    fn terms(&self) -> Terms<'_> {
        let cloud = Some(self.0.aws.server());
        Terms {
            cluster: &self.0.cluster,
            orlop: &self.0.orlop,
            queue: "aws-cluster",
            object: format!("{AWS_CLUSTERS}/{SUBJECT}"),
            field: "region",
            read: Refusal::of("Cluster"),
            step: Refusal { what: "ConfigureHealthCheck", cloud, reason: "AwsDenied" },
        }
    }

    async fn edit(&self, round: u16) -> Result<()> {
        let check = json!({ "healthCheck": { "intervalSeconds": 10 + round } });
        set_spec(self, json!({ "controlPlaneLoadBalancer": check })).await
    }

    async fn is_done(&self, round: u16) -> Result<bool> {
        let classic = [("Version", "2012-06-01")];
        let balancers = self.0.aws.call("elasticloadbalancing", "DescribeLoadBalancers", &classic);
        Ok(balancers.await?.contains(&format!("<Interval>{}<", 10 + round)))
    }

    async fn add_another(&self) -> Result<()> {
        self.add(ANOTHER).await
    }

    async fn has_wound_down(&self, _: u16) -> Result<bool> {
        Ok(!self.0.aws.call("ec2", "DescribeVpcs", &[]).await?.contains(SUBJECT))
    }

    fn undecodable(&self) -> (String, &'static str) {
        (self.terms().object, "InvalidSpec")
    }

    fn cloud_writes(&self) -> Vec<String> {
        self.0.aws_writes()
    }
}

struct Pxe(crate::pxe::lab::Lab);

impl Pxe {
    async fn set_up() -> Result<Self> {
        crate::pxe::lab::Lab::enabled("dhcp").await.map(Self)
    }
}

#[async_trait(?Send)]
impl Subject for Pxe {
    fn terms(&self) -> Terms<'_> {
        Terms {
            cluster: &self.0.cluster,
            orlop: &self.0.orlop,
            queue: "pxe",
            object: SCALER.into(),
            field: "suspend",
            read: Refusal::of("ConfigMap").reported_as("ApplyFailed"),
            step: Refusal::of("DnsmasqOptions").reported_as("ApplyFailed"),
        }
    }

    async fn edit(&self, round: u16) -> Result<()> {
        self.0.cluster.create(MACHINES, machine(&mark(round), round)).await.map(drop)
    }

    async fn is_done(&self, round: u16) -> Result<bool> {
        has(&self.0.cluster, DNSMASQ_OPTIONS, &mac(round)).await
    }

    /// There is only one PXE, so it is a machine that has been installed.
    async fn add_another(&self) -> Result<()> {
        self.0.cluster.create(NODES, node(ANOTHER)).await?;
        self.0.cluster.create(MACHINES, machine(ANOTHER, 100)).await.map(drop)
    }

    async fn has_wound_down(&self, _: u16) -> Result<bool> {
        let options = self.0.cluster.names(DNSMASQ_OPTIONS).await?;
        Ok(options.is_empty() && self.0.replicas().await?.is_empty())
    }

    fn independent_kind(&self) -> Option<&'static str> {
        Some("IENode")
    }
}

/// An empty group, as only setting an image is done in one pass.
struct Rollout(RolloutLab<AutoScaling>);

impl Rollout {
    async fn set_up() -> Result<Self> {
        let lab = RolloutLab::start(AutoScaling::start()).await?;
        lab.add_group(SUBJECT, 0).await?;
        lab.cloud.edit(SUBJECT, |group| group.version = "$Latest".into())?;
        Ok(Self(lab))
    }
}

#[async_trait(?Send)]
impl Subject for Rollout {
    fn terms(&self) -> Terms<'_> {
        let cloud = Some(self.0.cloud.server());
        Terms {
            cluster: &self.0.cluster,
            orlop: &self.0.orlop,
            queue: "node-rollout",
            object: format!("{SCALING_GROUPS}/{SUBJECT}"),
            field: "min",
            read: Refusal::of("NodeVersion"),
            step: Refusal { what: "CreateLaunchTemplateVersion", cloud, reason: "CloudRefused" },
        }
    }

    async fn edit(&self, round: u16) -> Result<()> {
        self.0.want_image(u32::from(round) + 1).await
    }

    async fn is_done(&self, round: u16) -> Result<bool> {
        Ok(self.0.cloud.launches(SUBJECT).await? == self.0.cloud.image(u32::from(round) + 1))
    }

    async fn add_another(&self) -> Result<()> {
        let version = manifests::update_object(
            "NodeVersion",
            ANOTHER,
            json!({ "image": self.0.cloud.image(1) }),
        );
        let mut group = manifests::rolled_group(ANOTHER, ANOTHER);
        group["spec"]["nodeImage"] = json!(ANOTHER);
        self.0.cloud.create(worker(ANOTHER)).await?;
        self.0.cluster.create(manifests::NODE_VERSIONS, version).await?;
        self.0.cluster.create(SCALING_GROUPS, group).await.map(drop)
    }

    fn cloud_writes(&self) -> Vec<String> {
        let writes = self.0.cloud.server().requests(Call::Write);
        writes.iter().map(|write| write.field("Action").into()).collect()
    }
}

struct NodeGroup(Site<Azure>);

impl NodeGroup {
    async fn set_up() -> Result<Self> {
        let site = Site::start(Azure::start(), Kit::AZURE).await?;
        site.add(SUBJECT, 0, 1).await?;
        Ok(Self(site))
    }
}

#[async_trait(?Send)]
impl Subject for NodeGroup {
    fn terms(&self) -> Terms<'_> {
        Terms {
            cluster: &self.0.lab.cluster,
            orlop: &self.0.orlop,
            queue: "node-group",
            object: format!("{NODE_GROUPS}/{SUBJECT}"),
            field: "nodeType",
            read: Refusal::of("Secret"),
            step: Refusal::of("ScalingGroup"),
        }
    }

    async fn edit(&self, round: u16) -> Result<()> {
        let patch = json!({ "spec": { "cloudInstances": { "maxPerZone": round + 1 } } });
        self.0.lab.cluster.patch(&self.terms().object, patch).await.map(drop)
    }

    async fn is_done(&self, round: u16) -> Result<bool> {
        let groups = self.0.lab.cluster.list(SCALING_GROUPS).await?;
        Ok(groups.iter().filter(|group| group["spec"]["max"] == round + 1).count() == 2)
    }

    async fn add_another(&self) -> Result<()> {
        self.0.add(ANOTHER, 0, 1).await
    }

    async fn has_wound_down(&self, _: u16) -> Result<bool> {
        Ok(!self.0.groups().iter().any(|name| name.contains(SUBJECT)))
    }

    fn undecodable(&self) -> (String, &'static str) {
        (self.terms().object, "InvalidSpec")
    }

    fn cloud_writes(&self) -> Vec<String> {
        self.0
            .lab
            .cloud
            .server()
            .requests(Call::Write)
            .into_iter()
            .map(|write| write.path)
            .collect()
    }
}
