//! What is particular to AWS, and the recipes in the docs.

use orlop_testkit::Result;
use orlop_testkit::clouds::{Aws, Call, Fault, NewGroup, TestCloud};
use orlop_testkit::manifests::{self, DEPLOYMENTS, NODE_VERSIONS, SCALING_GROUPS};
use orlop_testkit::{eventually_eq, name_of};
use serde_json::json;

use crate::common::{World, worker};

const DOCS: &str = include_str!("../../../../../docs/scaling-groups.md");

/// Runs the command under `heading` in the docs, and returns each object's role and node group.
async fn follow_recipe(heading: &str, groups: Vec<NewGroup>, ours: &[&str]) -> Result<Vec<String>> {
    let world = World::start(Aws::start()).await?;
    for group in groups {
        world.cloud.create(group).await?;
    }
    world.cluster.create(DEPLOYMENTS, manifests::autoscaler("cluster-autoscaler", &[])).await?;
    let recipe = DOCS.split(heading).nth(1).and_then(|section| section.split("```").nth(1));
    let words: Vec<_> = recipe.unwrap_or_default().split_whitespace().collect();
    let flags = words.windows(2).filter_map(|pair| Some((pair[0].strip_prefix("--")?, pair[1])));
    let _running = flags
        .fold(world.orlop.clone(), |orlop, (flag, value)| orlop.flag(flag, value))
        .run()
        .await?;

    world.expect_groups(ours).await?;
    let replicas =
        async || Ok(world.cluster.list(DEPLOYMENTS).await?[0]["spec"]["replicas"].take());
    eventually_eq("the autoscaler is taken", 1, replicas).await?;
    let groups = world.cluster.list(SCALING_GROUPS).await?;
    Ok(groups
        .iter()
        .map(|g| format!("{} {}", g["spec"]["role"], g["spec"]["nodeGroupName"]).replace('"', ""))
        .collect())
}

#[tokio::test]
async fn the_kops_recipe_works() -> Result<()> {
    let group = |name: &str, cluster, role: &str| {
        NewGroup::named(&format!("{name}.{cluster}"))
            .tag("KubernetesCluster", cluster)
            .tag("kops.k8s.io/instancegroup", name)
            .tag(&format!("k8s.io/role/{role}"), "1")
    };
    let groups = vec![
        group("control-plane-a", "my.example.com", "control-plane"),
        group("master-b", "my.example.com", "master"),
        group("nodes-a", "my.example.com", "node"),
        group("nodes-a", "other.example.com", "node"),
    ];
    let ours =
        ["control-plane-a.my.example.com", "master-b.my.example.com", "nodes-a.my.example.com"];
    let found = follow_recipe("### kOps", groups, &ours).await?;
    assert_eq!(found, ["ControlPlane control-plane-a", "ControlPlane master-b", "Worker nodes-a"]);
    Ok(())
}

#[tokio::test]
async fn the_eks_recipe_works() -> Result<()> {
    let group = |name, cluster| {
        NewGroup::named(name).tag("eks:cluster-name", cluster).tag("eks:nodegroup-name", "General")
    };
    let groups = vec![group("eks-General-1ac3", "my-cluster"), group("eks-General-77fe", "other")];
    assert_eq!(follow_recipe("### EKS", groups, &["eks-general-1ac3"]).await?, ["Worker general"]);
    Ok(())
}

#[tokio::test]
async fn names_are_made_valid_and_ids_keep_their_case() -> Result<()> {
    let world = World::start(Aws::start()).await?;
    world
        .cloud
        .create(worker("Team_A.Workers").tag("constellation-node-group", "GPU_Pool"))
        .await?;
    world.cloud.create(NewGroup { size: 11, ..worker("Large") }).await?;
    let _running = world.orlop.run().await?;
    world.expect_groups(&["large", "team-a-workers-7ae6ace2"]).await?;
    let spec = world.group("team-a-workers-7ae6ace2").await?["spec"].take();
    let fields = ["groupId", "autoscalerGroupName", "nodeGroupName"].map(|field| &spec[field]);
    assert_eq!(fields, ["Team_A.Workers", "Team_A.Workers", "gpu_pool"]);
    assert!(world.cluster.event("large", "MaxBelowSize").await?.contains("11 nodes"));
    Ok(())
}

#[tokio::test]
async fn a_missing_ec2_permission_costs_only_the_image_and_causes_no_churn() -> Result<()> {
    let world = World::start(Aws::start()).await?;
    world.add_workers(&["a"]).await?;
    world.add_autoscaler(&[]).await?;
    world.cloud.server().fail(|request| request.call == Call::Template, Fault::Denied);
    let running = world.orlop.run().await?;
    world.expect_condition("a", "Outdated", "Unknown/ImageUnavailable").await?;
    world.expect_condition("a", "Ready", "True/Found").await?;
    let status = world.group("a").await?["status"].to_string();
    assert!(
        status.contains("ec2:DescribeLaunchTemplateVersions failed with Unauthorized"),
        "{status}"
    );
    running.logged("ReadDenied").await?;
    world.expect_quiet(running).await
}

#[tokio::test]
async fn nodes_and_node_versions_trigger_passes_and_only_the_latter_reread_images() -> Result<()> {
    let world = World::start(Aws::start()).await?;
    let (cluster, server) = (&world.cluster, world.cloud.server());
    world.add_workers(&["a"]).await?;
    let running = world.orlop.clone().without("poll-interval").run().await?;
    world.expect_groups(&["a"]).await?;
    running.ready().await?;

    world.cloud.set_image("a", 2).await?;
    cluster.create(NODE_VERSIONS, manifests::node_version(&world.cloud.image(2))).await?;
    world.expect_condition("a", "Outdated", "False/ScalingGroupNodeImageUpToDate").await?;

    let image_reads = server.requests(Call::Template).len();
    world.add_workers(&["b"]).await?;
    cluster.create("/api/v1/nodes", json!({ "metadata": { "name": "n" } })).await?;
    world.expect_groups(&["a", "b"]).await?;
    world.add_workers(&["c"]).await?;
    cluster.delete("/api/v1/nodes/n").await?;
    world.expect_groups(&["a", "b", "c"]).await?;
    assert_eq!(
        server.requests(Call::Template).len(),
        image_reads + 2,
        "one read for each newcomer"
    );

    world.edit("a", json!({ "min": 5 })).await?;
    cluster.delete(&format!("{SCALING_GROUPS}/a")).await?;
    world.expect_groups(&["a", "b", "c"]).await?;
    let returned = world.group("a").await?;
    assert_eq!((name_of(&returned), &returned["spec"]["min"]), ("a", &json!(1)));
    Ok(())
}
