//! `orlop plan -f`, beside a controller that runs.

use orlop_testkit::clouds::Aws;
use orlop_testkit::cluster_api::{AWS_CLUSTERS, aws_cluster, create_owned, minimal_crd};
use orlop_testkit::{Finished, Result};
use serde_json::{Value, json};

use super::lab::{Lab, READY};
use crate::common::our_crds;

fn manifest(tags: Value, office: &str) -> Value {
    let rule = json!({ "description": "", "protocol": "tcp", "fromPort": 6443, "toPort": 6443, "cidrBlocks": [office] });
    let (network, balancer) =
        (json!({ "vpc": { "availabilityZoneUsageLimit": 1 } }), json!({ "ingressRules": [rule] }));
    aws_cluster(
        "c",
        json!({ "region": Aws::REGION, "additionalTags": tags, "network": network, "controlPlaneLoadBalancer": balancer }),
    )
}

async fn plan(lab: &Lab, manifest: &Value, arguments: &[&str]) -> Result<Finished> {
    let file = lab.cluster.scratch("manifest.json");
    std::fs::write(&file, manifest.to_string())?;
    let orlop =
        lab.orlop.clone().flag("kubeconfig", lab.cluster.admin_kubeconfig()).flag("filename", file);
    orlop.output(&[&["plan"], arguments].concat()).await
}

#[track_caller]
fn expect_in_order(plan: &Finished, parts: &[&str]) {
    let mut rest = Some(&*plan.stdout);
    for part in parts {
        rest = rest.and_then(|rest| rest.split_once(part)).map(|(_, rest)| rest);
        assert!(plan.code == Some(2) && rest.is_some(), "{part}: {}{}", plan.stdout, plan.stderr);
    }
}

#[tokio::test]
async fn a_creation_an_edit_and_a_teardown_can_be_reviewed_and_nothing_is_stored() -> Result<()> {
    let mut crds = our_crds("aws-cluster").await?;
    crds.push(minimal_crd("infrastructure.cluster.x-k8s.io", "v1beta2", "AWSMachine"));
    let lab = Lab::start(crds).await?;
    let (cluster, _running) = (&lab.cluster, lab.orlop.run().await?);
    let first = manifest(json!({ "team": "platform", "old": "1" }), "192.0.2.0/24");
    let created = plan(&lab, &first, &[]).await?;
    let account = format!("AWS account 123456789012, region {}", Aws::REGION);
    expect_in_order(
        &created,
        &[
            &account,
            "create AWSCluster default/c",
            "create Vpc",
            "AwaitingOwner",
            " 1 to update, 0 to delete.",
        ],
    );
    assert!(!created.stdout.contains("wants it otherwise"), "{}", created.stdout);
    assert!(cluster.names(AWS_CLUSTERS).await?.is_empty() && lab.aws_writes().is_empty());

    let mut applied = first.clone();
    applied["metadata"]["annotations"] =
        json!({ "kubectl.kubernetes.io/last-applied-configuration": first.to_string() });
    let path = create_owned(cluster, applied).await?;
    let built = cluster.expect_condition(&path, "Ready", READY).await?;
    assert!(plan(&lab, &first, &[]).await?.success()?.ends_with("No changes.\n"));
    let writes = lab.aws_writes();

    let edited =
        manifest(json!({ "team": "infra", "cost": "42", "token": "hunter2" }), "198.51.100.0/24");
    let edit = plan(&lab, &edited, &[]).await?;
    let revocation =
        ["# Read these first", "(revokes access)", "revoke tcp 6443 from 192.0.2.0/24"];
    let values = [
        "~ spec.additionalTags.team: platform -> infra",
        "+ tags.cost: 42",
        "~ tags.team: platform -> infra",
        "- tags.old: 1",
    ];
    expect_in_order(&edit, &[&revocation[..], &values, &["0 to destroy, 1 to revoke"]].concat());
    let as_json = plan(&lab, &edited, &["-o", "json"]).await?.stdout;
    assert!(
        as_json.contains(r#""impact": "revokes""#) && !(as_json + &edit.stdout).contains("hunter2")
    );
    let mistyped = plan(&lab, &aws_cluster("c", json!({ "region": 5 })), &[]).await?;
    assert!(mistyped.code == Some(1) && mistyped.stderr.contains("spec.region"), "{mistyped:?}");

    let mut misspelt = edited.clone();
    misspelt["metadata"]["lables"] = json!({});
    let refused = plan(&lab, &misspelt, &[]).await?.stderr;
    assert!(refused.contains("lables") && !refused.contains("hunter2"), "{refused}");

    let subnet = built["spec"]["network"]["subnets"][0]["resourceID"].as_str().unwrap_or_default();
    lab.aws
        .call("ec2", "CreateNetworkInterface", &[("SubnetId", subnet), ("Description", "stranger")])
        .await?;
    let metadata = json!({ "name": "worker", "labels": { "cluster.x-k8s.io/cluster-name": "c" } });
    let machine =
        json!({ "apiVersion": built["apiVersion"], "kind": "AWSMachine", "metadata": metadata });
    cluster.create(&AWS_CLUSTERS.replace("awsclusters", "awsmachines"), machine).await?;
    // The Cluster takes with it what it owns.
    let owner = json!({ "apiVersion": "cluster.x-k8s.io/v1beta1", "kind": "Cluster", "metadata": { "name": "c" } });
    for manifest in [&first, &owner] {
        let teardown = plan(&lab, manifest, &["--destroy"]).await?;
        expect_in_order(
            &teardown,
            &[
                "delete AWSCluster default/c",
                "delete Subnet c-subnet-",
                "AwaitingMachines",
                "DeletionBlocked",
                "(stranger)",
                "to destroy",
            ],
        );
    }
    cluster
        .patch(
            &path,
            json!({ "metadata": { "annotations": { "orlop.dev/prevent-destroy": "true" } } }),
        )
        .await?;
    let held = plan(&lab, &first, &["--destroy"]).await?;
    expect_in_order(&held, &["DestroyPrevented", "1 to destroy"]);

    let now = cluster.get(&path).await?;
    assert_eq!(
        (&now["spec"], &now["metadata"]["deletionTimestamp"], lab.aws_writes()),
        (&built["spec"], &Value::Null, writes)
    );
    Ok(())
}
