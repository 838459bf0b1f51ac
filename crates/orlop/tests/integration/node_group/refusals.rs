//! What is refused, and what is not ours.

use orlop_testkit::clouds::{Azure, Call, Fault, Gcp, NewGroup, TestCloud, TestFleet};
use orlop_testkit::manifests::{NODE_GROUPS, SECRETS};
use orlop_testkit::node_groups::{Kit, SECRET, SECRET_WORD};
use orlop_testkit::{Result, eventually_eq};
use serde_json::json;

use super::site::{Site, WEB};

super::on_every_cloud! {
    a_refused_node_group_gets_no_cloud_write_and_holds_up_no_other
    a_namesake_is_untouched
    a_release_deletes_nothing_and_only_the_token_adopts
    nothing_is_deleted_in_another_scope_or_while_the_cloud_cannot_be_read
}

async fn a_refused_node_group_gets_no_cloud_write_and_holds_up_no_other(
    site: &Site<impl TestFleet + 'static>,
) -> Result<()> {
    let (lab, cluster, kit) = (&site.lab, &site.lab.cluster, &site.kit);
    site.add("web", 0, 1).await?;
    let running = site.orlop.run().await?;
    site.expect("Provisioned", "").await?;
    let writes = lab.cloud_writes();

    let (class, secret) = (format!("{}/web", kit.classes()), format!("{SECRETS}/{SECRET}"));
    let instances = |fields| json!({ "spec": { "cloudInstances": fields } });
    let annotation = |key: &str, value: &str| json!({ "metadata": { "annotations": { format!("orlop.dev/{key}"): value } } });
    let script = format!("{SECRET_WORD} {{{{orlop.password}}}}");
    for (path, patch, reason, words) in [
        (WEB, json!({ "spec": { "nodeType": "Static" } }), "InvalidSpec", "nodeType"),
        (WEB, instances(json!({ "minPerZone": 2 })), "InvalidSpec", "minPerZone"),
        (WEB, instances(json!({ "maxSurgePerZone": 0 })), "InvalidSpec", "maxSurgePerZone"),
        (WEB, instances(json!({ "zones": [kit.zones[0], kit.zones[0]] })), "InvalidSpec", "zones"),
        (
            WEB,
            instances(json!({ "classReference": { "name": "none" } })),
            "InstanceClassNotFound",
            "none",
        ),
        (WEB, annotation("bootstrap-secret", "none"), "BootstrapSecretInvalid", "kube-system/none"),
        (
            WEB,
            annotation("subnets", &kit.subnets.replace("nodes", "other").replace("t-1.e", "t-3.e")),
            "FixedFieldChanged",
            "subnet",
        ),
        (
            WEB,
            json!({ "spec": { "nodeTemplate": { "taints": [{ "key": "a", "values": "b", "effect": "NoSchedule" }] } } }),
            "InvalidSpec",
            "taints",
        ),
        (
            WEB,
            json!({ "spec": { "disruptions": { "automatic": { "windows": [{ "from": "01:00", "to": "05:00", "day": ["Sat"] }] } } } }),
            "InvalidSpec",
            "`day`",
        ),
        (&class, json!({ "spec": { "gpus": 1 } }), "FieldsUnsupported", "gpus"),
        (
            &class,
            json!({ "spec": { kit.tags_field: { "orlop-owner": "me" } } }),
            "InvalidSpec",
            "orlop-owner",
        ),
        (
            &secret,
            json!({ "stringData": { "userData": script } }),
            "BootstrapSecretInvalid",
            "{{orlop.",
        ),
    ] {
        let before = cluster.get(path).await?;
        cluster.patch(path, patch).await?;
        site.expect(reason, words).await?;
        site.expect_no_secret(&running).await?;
        let undo = ["/spec", "/data", "/metadata/annotations"].into_iter().filter_map(|path| {
            Some(json!({ "op": "replace", "path": path, "value": before.pointer(path)? }))
        });
        cluster.patch(path, undo.collect()).await?;
        site.expect("Provisioned", "").await?;
    }
    cluster.patch(WEB, json!({ "spec": { "cri": { "type": "Containerd" } } })).await?;
    site.expect_in("SpecSupported", "FieldsIgnored", "spec.cri").await?;
    site.edit(json!({ "minPerZone": 2 })).await?;
    site.expect("InvalidSpec", "").await?;
    assert_eq!(lab.cloud_writes(), writes);

    site.add("other", 0, 1).await?;
    site.expect_groups(4).await?;
    site.want_image(404).await?;
    site.edit(json!({ "minPerZone": 0 })).await?;
    site.expect("ImageNotFound", "").await
}

async fn a_namesake_is_untouched(site: &Site<impl TestFleet + 'static>) -> Result<()> {
    let lab = &site.lab;
    site.add("web", 0, 1).await?;
    site.edit(json!({ "zones": [site.kit.zones[0]] })).await?;
    let running = site.orlop.run().await?;
    site.expect("Provisioned", "").await?;
    running.stop().await?;
    let name = site.groups().remove(0);
    lab.cloud.delete(&name).await?;
    lab.cloud.create(NewGroup { size: 1, image: 2, ..NewGroup::named(&name) }).await?;

    let (writes, _running) = (lab.cloud_writes(), site.orlop.run().await?);
    site.expect("NameConflict", &name).await?;
    assert_eq!(lab.cloud_writes(), writes);
    lab.cluster.delete_and_wait(WEB).await?;
    assert_eq!(
        (lab.cloud.sizes(&name).await?.desired, lab.cloud.launches(&name).await?),
        (1, lab.cloud.image(2))
    );
    Ok(())
}

async fn a_release_deletes_nothing_and_only_the_token_adopts(
    site: &Site<impl TestFleet + 'static>,
) -> Result<()> {
    let (lab, cluster) = (&site.lab, &site.lab.cluster);
    site.add("web", 1, 1).await?;
    let _running = site.orlop.run().await?;
    let nodes = site.expect_nodes(2, 1).await?;
    let (stored, writes) = (cluster.get(WEB).await?, lab.cloud_writes());
    let token =
        stored["metadata"]["annotations"]["orlop.dev/owner-token"].as_str().unwrap_or_default();

    lab.annotate(WEB, "managed", "").await?;
    cluster.event("web", "Released").await?;
    cluster.delete_and_wait(WEB).await?;
    cluster.create(NODE_GROUPS, site.kit.node_group("web", 1, 1)).await?;
    site.expect("NameConflict", &format!("orlop.dev/owner-token={token}")).await?;
    lab.annotate(WEB, "owner-token", token).await?;
    assert_eq!((site.expect_nodes(2, 1).await?, lab.cloud_writes()), (nodes, writes));
    Ok(())
}

async fn nothing_is_deleted_in_another_scope_or_while_the_cloud_cannot_be_read(
    site: &Site<impl TestFleet + 'static>,
) -> Result<()> {
    let (lab, cluster) = (&site.lab, &site.lab.cluster);
    site.add("web", 1, 1).await?;
    let running = site.orlop.run().await?;
    site.expect_nodes(2, 1).await?;
    running.stop().await?;
    let writes = lab.cloud_writes();
    for path in [WEB, &format!("{}/web", site.kit.classes()), &format!("{SECRETS}/{SECRET}")] {
        cluster.delete(path).await?;
    }

    let elsewhere = site.orlop.clone().flag("cluster-uid", "other").run().await?;
    site.expect("ScopeChanged", "other").await?;
    elsewhere.stop().await?;
    lab.cloud.server().fail(|request| request.call == Call::FirstPage, Fault::Denied);
    let running = site.orlop.run().await?;
    let reason = async || cluster.state_of(crate::common::NODE_GROUP, "web").await;
    eventually_eq("the state", "Stalled/CloudRefused", reason).await?;
    assert_eq!(lab.cloud_writes(), writes);

    lab.cloud.server().recover().await?;
    running.stop().await?;
    let _running = site.orlop.run().await?;
    site.expect_gone().await
}

#[tokio::test]
async fn a_mistyped_zone_can_be_corrected() -> Result<()> {
    let site = Site::start(Gcp::start(), Kit::GCP).await?;
    site.add("web", 0, 1).await?;
    site.edit(json!({ "zones": ["europe-west3"] })).await?;
    let _running = site.orlop.run().await?;
    site.expect("CloudRefused", "").await?;
    site.edit(json!({ "zones": site.kit.zones })).await?;
    site.expect("Provisioned", "").await
}

#[tokio::test]
async fn a_group_that_has_lost_a_tag_is_not_left_behind() -> Result<()> {
    let site = Site::start(Azure::start(), Kit::AZURE).await?;
    site.add("web", 1, 1).await?;
    let running = site.orlop.run().await?;
    site.expect_nodes(2, 1).await?;
    running.stop().await?;
    let (cloud, name) = (&site.lab.cloud, site.groups().remove(0));
    cloud.set_tag(&name, "constellation-node-group", "other").await?;
    site.lab.cluster.delete(WEB).await?;
    let _running = site.orlop.run().await?;
    site.expect("NameConflict", "constellation-node-group=web").await?;
    cloud.set_tag(&name, "constellation-node-group", "web").await?;
    site.expect_gone().await
}
