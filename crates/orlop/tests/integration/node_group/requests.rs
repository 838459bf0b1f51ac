//! What each cloud is asked for, where a fake would not mind.

use base64::prelude::{BASE64_STANDARD, Engine};
use orlop_testkit::clouds::{AutoScaling, Azure, Call, Gcp, Request, TestCloud, TestFleet};
use orlop_testkit::node_groups::Kit;
use orlop_testkit::{Result, eventually_eq};
use serde_json::json;

use super::site::{Site, WEB};

const SCRIPT: &str =
    "#!/bin/sh\nhunter2 join --token hunter2.1 --labels a/b_c=d,node.deckhouse.io/group=web\n";

/// The writes that make a group in one zone.
async fn writes(site: &Site<impl TestFleet + 'static>) -> Result<Vec<Request>> {
    site.add("web", 0, 3).await?;
    site.edit(json!({ "zones": [site.kit.zones[0]] })).await?;
    site.lab.annotate(WEB, "identity", if site.kit.provider == "Azure" { "/subscriptions/s/resourceGroups/g/providers/Microsoft.ManagedIdentity/userAssignedIdentities/nodes" } else { "nodes@example.com" }).await?;
    let template = json!({ "labels": { "a/b_c": "d" }, "taints": [{ "key": "gpu", "value": "yes", "effect": "NoSchedule" }] });
    site.lab.cluster.patch(WEB, json!({ "spec": { "nodeTemplate": template } })).await?;
    let _running = site.orlop.run().await?;
    site.expect("Provisioned", "").await?;
    Ok(site.lab.cloud.server().requests(Call::Write))
}

#[tokio::test]
async fn aws_gets_an_encrypted_root_volume_room_for_the_surge_and_repairs() -> Result<()> {
    let site = Site::start(AutoScaling::start(), Kit::AWS).await?;
    let [template, group] = &writes(&site).await?[..] else { panic!("there should be two writes") };
    for (field, value) in [
        ("UserData", &*BASE64_STANDARD.encode(SCRIPT)),
        ("BlockDeviceMapping.1.DeviceName", "/dev/xvda"),
        ("BlockDeviceMapping.1.Ebs.Encrypted", "true"),
        ("BlockDeviceMapping.1.Ebs.VolumeSize", "20"),
        ("MetadataOptions.HttpTokens", "required"),
        ("IamInstanceProfile.Name", "nodes@example.com"),
        ("SecurityGroupId.1", "sg-1"),
    ] {
        assert_eq!(template.field(&format!("LaunchTemplateData.{field}")), value, "{field}");
    }
    assert_eq!(
        ["MinSize", "MaxSize", "DesiredCapacity"].map(|field| group.field(field)),
        ["0", "4", "0"]
    );

    let (cloud, name) = (&site.lab.cloud, site.groups().remove(0));
    let hint = |key| format!("k8s.io/cluster-autoscaler/node-template/{key}");
    let tags = async || {
        let keys = [hint("label/a/b_c"), hint("taint/gpu"), "theirs".into()];
        cloud.edit(&name, |group| json!([keys.map(|key| group.tags.get(&key).cloned()), group.max]))
    };
    assert_eq!(tags().await?, json!([["d", "yes:NoSchedule", null], 4]));
    cloud.edit(&name, |group| group.max = 9)?;
    cloud.set_tag(&name, "theirs", "kept").await?;
    cloud.set_tag(&name, &hint("label/a/b_c"), "drifted").await?;
    site.lab.cluster.patch(WEB, json!({ "spec": { "nodeTemplate": { "taints": null } } })).await?;
    let _running = site.orlop.run().await?;
    eventually_eq("drift is repaired", json!([["d", null, "kept"], 4]), tags).await
}

#[tokio::test]
async fn azure_is_never_overwritten_and_a_patch_has_no_size_and_no_network() -> Result<()> {
    let site = Site::start(Azure::start(), Kit::AZURE).await?;
    let [put] = &writes(&site).await?[..] else { panic!("there should be one write") };
    let (body, profile) = (&put.body, &put.body["properties"]["virtualMachineProfile"]);
    assert_eq!(put.header("if-none-match"), "*");
    assert_eq!(profile["osProfile"]["customData"], BASE64_STANDARD.encode(SCRIPT));
    assert_eq!(
        json!([body["location"], body["zones"], body["identity"]["type"]]),
        json!(["westeurope", ["1"], "UserAssigned"])
    );
    assert_eq!(body["tags"]["k8s.io_cluster-autoscaler_node-template_label_a_b~2c"], "d");

    let (cloud, name) = (&site.lab.cloud, site.groups().remove(0));
    cloud.set_tag(&name, "theirs", "kept").await?;
    cloud.edit(&name, |set| {
        let image = json!({ "communityGalleryImageId": cloud.image(7) });
        set["properties"]["virtualMachineProfile"]["storageProfile"]["imageReference"] = image;
    })?;
    let _running = site.orlop.run().await?;
    eventually_eq("drift is repaired", cloud.image(1), async || cloud.launches(&name).await)
        .await?;
    let patch = cloud.server().requests(Call::Write).remove(1);
    let (body, profile) = (&patch.body, &patch.body["properties"]["virtualMachineProfile"]);
    assert_eq!(
        json!([body["sku"]["capacity"], profile["networkProfile"], body["tags"]["theirs"]]),
        json!([null, null, "kept"])
    );
    assert_ne!(patch.header("if-match"), "");
    Ok(())
}

#[tokio::test]
async fn gcp_gets_the_autoscalers_hints_and_no_external_address() -> Result<()> {
    let site = Site::start(Gcp::start(), Kit::GCP).await?;
    let [template, group] = &writes(&site).await?[..] else { panic!("there should be two writes") };
    let properties = &template.body["properties"];
    let hints = "AUTOSCALER_ENV_VARS: node_labels=a/b_c=d,node.deckhouse.io/group=web;node_taints=gpu=yes:NoSchedule;os=linux";
    let item =
        |index: usize| properties["metadata"]["items"][index]["value"].as_str().unwrap_or_default();
    assert_eq!((item(0), item(1).trim_end()), (SCRIPT, hints));
    assert_eq!(properties["networkInterfaces"], json!([{ "subnetwork": Kit::GCP.subnets }]));
    assert_eq!(properties["scheduling"]["onHostMaintenance"], "MIGRATE");
    assert_eq!(properties["serviceAccounts"][0]["email"], "nodes@example.com");
    assert_eq!(
        (&group.body["updatePolicy"]["type"], &group.body["targetSize"]),
        (&json!("OPPORTUNISTIC"), &json!(0))
    );

    site.edit_class("machineType", "g2-standard-4").await?;
    let _running = site.orlop.run().await?;
    site.lab.cluster.event("web", "TemplateChanged").await?;
    let template = site.lab.cloud.server().requests(Call::Write).remove(2);
    assert_eq!(template.body["properties"]["scheduling"]["onHostMaintenance"], "TERMINATE");
    Ok(())
}
