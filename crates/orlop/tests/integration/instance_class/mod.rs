//! The `instance-class` controller: the real binary and a real API server.

pub(crate) mod behaviour;
mod races;

use behaviour::{CRDS, Lab};
use futures::{StreamExt, TryStreamExt, stream};
use orlop_testkit::manifests::{self, NODE_GROUPS, SECRETS, classes};
use orlop_testkit::{Orlop, Result, documents, eventually, name_of};
use serde_json::{Value, json};

use crate::common::{ALL_IN_ONE, our_crds};

async fn start() -> Result<Lab> {
    Lab::start(our_crds("instance-class").await?, false).await
}

/// Our CRD for AWS, as another provider's.
fn crd_for(lab: &Lab, provider: &str) -> Result<Value> {
    let crd = lab
        .crd("aws")
        .to_string()
        .replace("AWS", provider)
        .replace("aws", &provider.to_lowercase());
    Ok(serde_json::from_str(&crd)?)
}

#[tokio::test]
async fn behaves_on_our_crds() -> Result<()> {
    behaviour::check(our_crds("instance-class").await?, false).await
}

#[tokio::test]
async fn behaves_on_our_crds_with_a_status_subresource() -> Result<()> {
    behaviour::check(our_crds("instance-class").await?, true).await
}

#[tokio::test]
async fn a_thousand_groups_restart_without_a_write_and_one_change_writes_two_classes() -> Result<()>
{
    let lab = &start().await?;
    lab.cluster.create(SECRETS, manifests::provider_secret("AWSInstanceClass")).await?;
    let create = |number: u32| async move {
        let class = format!("c{}", number % 100);
        if number < 100 {
            lab.class("AWS", &class).await?;
        }
        lab.group(&format!("g{number}"), "AWS", &class).await
    };
    stream::iter(0..1000).map(create).buffer_unordered(8).try_collect::<()>().await?;
    let running = lab.orlop.run().await?;
    eventually("the plan is empty", async || lab.orlop.output(&["plan"]).await?.success()).await?;
    running.stop().await?;
    assert_eq!(lab.cluster.writes()?.len(), 100, "no list was written from a partial view");

    let running = lab.orlop.run().await?;
    running.settled(1).await?;
    lab.repoint("g7", "AWS", "c8").await?;
    eventually("the plan is empty", async || lab.orlop.output(&["plan"]).await?.success()).await?;
    running.stop().await?;
    let mut written: Vec<_> =
        lab.cluster.writes()?.split_off(100).into_iter().map(|w| w.name).collect();
    written.sort();
    assert_eq!(written, ["c7", "c8"]);
    Ok(())
}

#[tokio::test]
async fn what_is_malformed_missing_paused_or_forbidden_stops_nothing_else() -> Result<()> {
    let mut crds = our_crds("instance-class").await?;
    let mut node_groups = crds.pop().unwrap_or_default();
    node_groups["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = json!({});
    let lab = Lab::start(crds, false).await?;
    let cluster = &lab.cluster;
    cluster.install_crds([crd_for(&lab, "Unlisted")?]).await?;
    for class in ["c", "paused"] {
        lab.class("AWS", class).await?;
        lab.store("AWS", class, json!(["gone", "malformed"])).await?;
    }
    let pause = json!({ "metadata": { "annotations": { "orlop.dev/paused": "true" } } });
    cluster.patch(&format!("{}/paused", classes("AWS")), pause).await?;

    // With no NodeGroup kind, nothing is known about who uses a class.
    let running = lab.orlop.run().await?;
    running.logged("the CRD nodegroups.deckhouse.io is not installed").await?;
    running.ready().await?;
    running.stop().await?;
    assert_eq!(cluster.writes()?, []);

    cluster.install_crds([node_groups]).await?;
    lab.group("good", "AWS", "c").await?;
    lab.group("malformed", "AWS", "c").await?;
    lab.edit_group("malformed", json!({ "cloudInstances": "many" })).await?;
    let running = lab.orlop.run().await?;
    lab.expect("AWS", "c", json!(["good", "malformed"])).await?;
    assert!(cluster.event("malformed", "Undecodable").await?.starts_with("spec.cloudInstances"));
    running.logged("unlistedinstanceclasses").await?;

    cluster.create(SECRETS, manifests::provider_secret("hunter2")).await?;
    cluster.event("d8-node-manager-cloud-provider", "InvalidClassKind").await?;
    cluster.delete(&format!("{NODE_GROUPS}/malformed")).await?;
    lab.expect("AWS", "c", json!(["good"])).await?;
    lab.expect("AWS", "paused", json!(["gone", "malformed"])).await?;
    assert!(!running.log().contains("hunter2"));
    Ok(())
}

#[tokio::test]
async fn the_policy_covers_every_way_to_delete_and_nothing_else() -> Result<()> {
    let lab = start().await?;
    let cluster = &lab.cluster;
    let (mut yandex, mut dvp, mut other) =
        (crd_for(&lab, "Yandex")?, crd_for(&lab, "DVP")?, lab.crd("aws"));
    let mut old = yandex["spec"]["versions"][0].clone();
    (old["name"], old["storage"]) = (json!("v1alpha1"), json!(false));
    let add = json!([{ "op": "add", "path": "/spec/versions/-", "value": old }]);
    cluster.patch(&format!("{CRDS}/awsinstanceclasses.deckhouse.io"), add).await?;
    old["schema"]["openAPIV3Schema"]["properties"]
        .as_object_mut()
        .map(|fields| fields.remove("status"));
    yandex["spec"]["versions"] = json!([yandex["spec"]["versions"][0], old]);
    dvp["spec"]["versions"][0]["name"] = json!("v1alpha1");
    other["metadata"]["name"] = json!("others.deckhouse.io");
    other["spec"]["names"] = json!({ "kind": "Other", "plural": "others" });
    cluster.install_crds([yandex, dvp, other]).await?;

    let many: Vec<_> = (0..200).map(|number| format!("{number:042}")).collect();
    let create = async |version: &str, kind: &str, plural: &str, name: &str, status: Value| {
        let api_version = format!("deckhouse.io/{version}");
        let object = json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": name }, "spec": {}, "status": status });
        cluster.create(&format!("/apis/{api_version}/{plural}"), object).await
    };
    let used_by = |groups: Value| json!({ "nodeGroupConsumers": groups });
    for (name, status) in [
        ("a-empty", used_by(json!([]))),
        ("b-no-list", json!({})),
        ("c-no-status", json!(null)),
        ("m-used", used_by(json!(["g", "h"]))),
        ("n-many", used_by(json!(many))),
        ("z-unused", json!(null)),
    ] {
        create("v1", "AWSInstanceClass", "awsinstanceclasses", name, status).await?;
    }
    create("v1", "YandexInstanceClass", "yandexinstanceclasses", "y", used_by(json!([]))).await?;
    create("v1alpha1", "DVPInstanceClass", "dvpinstanceclasses", "d", used_by(json!(["g"])))
        .await?;
    create("v1", "Other", "others", "o", used_by(json!(["g"]))).await?;
    lab.protect("m-used").await?;

    let used = Some("AWSInstanceClass/m-used is used by NodeGroups: g, h");
    for (path, refusal) in [
        ("v1/awsinstanceclasses/m-used", used),
        ("v1alpha1/awsinstanceclasses/m-used", used),
        ("v1/awsinstanceclasses/n-many", Some("in its status.nodeGroupConsumers")),
        ("v1alpha1/dvpinstanceclasses/d", Some("DVPInstanceClass/d is used by NodeGroups: g")),
        ("v1alpha1/yandexinstanceclasses/y", Some("through deckhouse.io/v1")),
        ("v1/yandexinstanceclasses/y", None),
        ("v1/others/o", None),
        ("v1/awsinstanceclasses", used),
    ] {
        let error = cluster
            .delete(&format!("/apis/deckhouse.io/{path}"))
            .await
            .err()
            .map(|e| format!("{e:#}"));
        assert_eq!(error.is_some(), refusal.is_some(), "{path}: {error:?}");
        assert!(
            error.as_deref().unwrap_or_default().contains(refusal.unwrap_or_default()),
            "{error:?}"
        );
    }
    assert_eq!(cluster.names(&classes("AWS")).await?, ["m-used", "n-many", "z-unused"]);
    Ok(())
}

#[tokio::test]
async fn only_missing_leaves_out_what_the_cluster_has_or_fails() -> Result<()> {
    let lab = start().await?;
    let orlop = Orlop::new(ALL_IN_ONE).flag("controllers", "instance-class");
    let allowed = orlop.clone().flag("kubeconfig", lab.cluster.admin_kubeconfig());
    let printed = documents(&allowed.output(&["crds", "--only-missing"]).await?.success()?)?;
    assert_eq!(Vec::from_iter(printed.iter().map(name_of)), ["azureinstanceclasses.deckhouse.io"]);

    let forbidden = orlop.flag("kubeconfig", lab.cluster.controller_kubeconfig());
    let failed = forbidden.output(&["crds", "--only-missing"]).await?;
    assert_eq!((failed.code, &*failed.stdout), (Some(1), ""));
    Ok(())
}

#[tokio::test]
async fn a_pin_is_followed_unless_it_would_erase_lists_and_a_dead_version_stops_nothing()
-> Result<()> {
    let lab = start().await?;
    let cluster = &lab.cluster;
    let mut crd = crd_for(&lab, "Yandex")?;
    let [mut bare, mut whole] = [0, 0].map(|index| crd["spec"]["versions"][index].clone());
    (bare["name"], bare["storage"], whole["name"], whole["storage"]) =
        (json!("v1alpha1"), json!(false), json!("v1beta1"), json!(false));
    bare["schema"]["openAPIV3Schema"]["properties"]
        .as_object_mut()
        .map(|fields| fields.remove("status"));
    crd["spec"]["versions"] = json!([crd["spec"]["versions"][0], bare, whole]);
    cluster.install_crds([crd]).await?;
    let mut secret = manifests::provider_secret("YandexInstanceClass");
    secret["stringData"]["instanceClassAPIVersion"] = json!("v1beta1");
    let secret = format!("{SECRETS}/{}", name_of(&cluster.create(SECRETS, secret).await?));
    lab.class("Yandex", "y").await?;
    lab.group("a", "Yandex", "y").await?;
    let planned = async || {
        Ok(lab.orlop.output(&["plan", "-o", "json"]).await?.stdout.contains("deckhouse.io/v1beta1"))
    };
    orlop_testkit::eventually_eq("the pin is followed", true, planned).await?;

    cluster
        .patch(&secret, json!({ "stringData": { "instanceClassAPIVersion": "v1alpha1" } }))
        .await?;
    let service = json!({ "namespace": "default", "name": "absent" });
    let spec = json!({ "group": "deckhouse.io", "version": "v9", "service": service, "groupPriorityMinimum": 1, "versionPriority": 1 });
    let dead = json!({ "metadata": { "name": "v9.deckhouse.io" }, "spec": spec });
    cluster.create("/apis/apiregistration.k8s.io/v1/apiservices", dead).await?;
    let running = lab.orlop.run().await?;
    running.logged("the pinned version is ignored").await?;
    lab.expect("Yandex", "y", json!(["a"])).await
}
