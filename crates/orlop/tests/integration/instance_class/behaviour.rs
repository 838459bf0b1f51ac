//! The behaviour that must hold on any project's CRDs, with or without a status subresource.

use orlop_instance_class::InstanceClassController;
use orlop_reconcile::Controller;
use orlop_testkit::manifests::{self, NODE_GROUPS, SECRETS, classes};
use orlop_testkit::{Cluster, Orlop, Result, Running, eventually, eventually_eq, name_of};
use serde_json::{Value, json};

pub(crate) const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const SECRET: &str = "/api/v1/namespaces/kube-system/secrets/d8-node-manager-cloud-provider";
const POLICY: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/instance-class-protection.yaml");

pub(crate) struct Lab {
    pub(crate) cluster: Cluster,
    pub(crate) orlop: Orlop,
    crds: Vec<Value>,
    subresource: bool,
}

impl Lab {
    /// Installs all of `crds` but Azure's class, which one scenario wants missing.
    pub(crate) async fn start(mut crds: Vec<Value>, subresource: bool) -> Result<Self> {
        for crd in
            crds.iter_mut().filter(|crd| subresource && name_of(crd).contains("instanceclass"))
        {
            for version in crd["spec"]["versions"].as_array_mut().into_iter().flatten() {
                version["subresources"] = json!({ "status": {} });
            }
        }
        let cluster = Cluster::start().await?;
        cluster
            .install_crds(crds.iter().filter(|crd| !name_of(crd).starts_with("azure")).cloned())
            .await?;
        cluster.grant(InstanceClassController::default().rbac()).await?;
        let orlop = Orlop::new(env!("CARGO_BIN_EXE_orlop-instance-class"))
            .flag("kubeconfig", cluster.controller_kubeconfig())
            .flag("log-level", "trace");
        Ok(Self { cluster, orlop, crds, subresource })
    }

    pub(crate) fn crd(&self, prefix: &str) -> Value {
        self.crds.iter().find(|crd| name_of(crd).starts_with(prefix)).cloned().unwrap_or_default()
    }

    pub(crate) async fn class(&self, provider: &str, name: &str) -> Result<()> {
        self.cluster
            .create(&classes(provider), manifests::instance_class(provider, name))
            .await
            .map(drop)
    }

    pub(crate) async fn group(&self, name: &str, provider: &str, class: &str) -> Result<()> {
        self.cluster
            .create(NODE_GROUPS, manifests::node_group(name, provider, class))
            .await
            .map(drop)
    }

    pub(crate) async fn edit_group(&self, name: &str, spec: Value) -> Result<()> {
        self.cluster
            .patch(&format!("{NODE_GROUPS}/{name}"), json!({ "spec": spec }))
            .await
            .map(drop)
    }

    pub(crate) async fn repoint(&self, group: &str, provider: &str, class: &str) -> Result<()> {
        self.edit_group(group, manifests::node_group(group, provider, class)["spec"].take()).await
    }

    async fn activate(&self, kind: &str) -> Result<()> {
        self.cluster
            .patch(SECRET, json!({ "stringData": { "instanceClassKind": kind } }))
            .await
            .map(drop)
    }

    pub(crate) async fn store(&self, provider: &str, name: &str, list: Value) -> Result<()> {
        let path = format!(
            "{}/{name}{}",
            classes(provider),
            if self.subresource { "/status" } else { "" }
        );
        self.cluster
            .patch(&path, json!({ "status": { "nodeGroupConsumers": list } }))
            .await
            .map(drop)
    }

    pub(crate) async fn expect(&self, provider: &str, name: &str, list: Value) -> Result<()> {
        let path = format!("{}/{name}", classes(provider));
        let read =
            async || Ok(self.cluster.get(&path).await?["status"]["nodeGroupConsumers"].take());
        eventually_eq(&format!("the list of {provider} {name}"), list, read).await
    }

    pub(crate) fn class_writes(&self) -> Result<Vec<String>> {
        let writes = self.cluster.writes()?.into_iter().filter(|write| write.resource != "events");
        Ok(writes.map(|write| write.name).collect())
    }

    pub(crate) async fn protect(&self, class_in_use: &str) -> Result<()> {
        self.cluster.kubectl(&["apply", "-f", POLICY]).await?.success()?;
        let dry_run = format!("{}/{class_in_use}?dryRun=All", classes("AWS"));
        eventually_eq("the policy is in force", true, async || {
            Ok(self.cluster.delete(&dry_run).await.is_err())
        })
        .await
    }
}

pub(crate) async fn check(crds: Vec<Value>, subresource: bool) -> Result<()> {
    let lab = Lab::start(crds, subresource).await?;
    lab.cluster.create(SECRETS, manifests::provider_secret("AWSInstanceClass")).await?;
    let running = start_up(&lab).await?;
    groups_come_and_go(&lab).await?;
    one_patch_fails(&lab, &running).await?;
    the_kind_changes(&lab, &running).await?;
    deletes_are_refused(&lab).await?;
    assert!(!running.log().contains("hunter2"));
    assert_eq!(lab.cluster.forbidden()?, None);
    Ok(())
}

async fn start_up(lab: &Lab) -> Result<Running> {
    for (class, stored) in [
        ("shared", json!(null)),
        ("left", json!(["old-worker"])),
        ("retaken", json!(["old-worker"])),
        ("idle", json!(null)),
    ] {
        lab.class("AWS", class).await?;
        lab.store("AWS", class, stored).await?;
    }
    lab.class("GCP", "untouched").await?;
    for (group, class) in
        [("worker", "shared"), ("another-worker", "shared"), ("b", "retaken"), ("a", "next")]
    {
        lab.group(group, "AWS", class).await?;
    }
    let plan = lab.orlop.output(&["plan"]).await?;
    assert!(plan.stdout.ends_with("0 to create, 4 to update, 0 to delete.\n"), "{plan:?}");
    assert!(plan.stdout.contains("warning NodeGroup a: InstanceClassNotFound"), "{plan:?}");
    assert_eq!((plan.code, lab.cluster.writes()?), (Some(2), vec![]));

    let running = lab.orlop.run().await?;
    lab.expect("AWS", "shared", json!(["another-worker", "worker"])).await?;
    lab.expect("AWS", "left", json!([])).await?;
    lab.expect("AWS", "retaken", json!(["b"])).await?;
    lab.expect("AWS", "idle", json!([])).await?;
    assert!(
        lab.cluster.event("a", "InstanceClassNotFound").await?.contains("AWSInstanceClass next")
    );
    running.stop().await?;
    assert_eq!(lab.cluster.events("a", "InstanceClassNotFound").await?.len(), 1);
    assert!(lab.cluster.get(&format!("{}/next", classes("AWS"))).await.is_err());

    let running = lab.orlop.run().await?;
    let has_subresource = lab.crd("nodegroups").to_string().contains(r#""subresources":{"status""#);
    let status = format!("{NODE_GROUPS}/b{}", if has_subresource { "/status" } else { "" });
    assert_eq!(
        lab.cluster.patch(&status, json!({ "status": { "ready": 1 } })).await?["status"]["ready"],
        1
    );
    running.settled(1).await?;
    lab.class("AWS", "next").await?;
    lab.expect("AWS", "next", json!(["a"])).await?;
    eventually_eq("each list was written once", 5, async || Ok(lab.class_writes()?.len())).await?;
    lab.expect("GCP", "untouched", json!(null)).await?;
    Ok(running)
}

async fn groups_come_and_go(lab: &Lab) -> Result<()> {
    let cluster = &lab.cluster;
    for tampered in [json!(null), json!(["worker", "another-worker"])] {
        lab.store("AWS", "shared", tampered).await?;
        lab.expect("AWS", "shared", json!(["another-worker", "worker"])).await?;
    }
    assert_eq!(
        cluster.get(&format!("{}/shared", classes("AWS"))).await?["spec"]["instanceType"],
        "large"
    );

    lab.repoint("a", "AWS", "idle").await?;
    lab.expect("AWS", "next", json!([])).await?;
    lab.expect("AWS", "idle", json!(["a"])).await?;
    lab.edit_group("a", json!({ "nodeType": "CloudPermanent" })).await?;
    lab.expect("AWS", "idle", json!([])).await?;

    // A terminating group counts until it is gone.
    let (b, finalizers) =
        (format!("{NODE_GROUPS}/b"), |list: Value| json!({ "metadata": { "finalizers": list } }));
    cluster.patch(&b, finalizers(json!(["example.com/hold"]))).await?;
    cluster.delete(&b).await?;
    lab.group("c", "AWS", "retaken").await?;
    lab.expect("AWS", "retaken", json!(["b", "c"])).await?;
    cluster.patch(&b, finalizers(json!([]))).await?;
    lab.expect("AWS", "retaken", json!(["c"])).await?;

    lab.edit_group("c", json!({ "cloudInstances": { "classReference": { "name": null } } }))
        .await?;
    assert!(cluster.event("c", "InvalidClassReference").await?.contains("classReference.name"));
    lab.expect("AWS", "retaken", json!([])).await
}

async fn one_patch_fails(lab: &Lab, running: &Running) -> Result<()> {
    let crd = format!("{CRDS}/awsinstanceclasses.deckhouse.io");
    let last =
        lab.crd("aws")["spec"]["versions"].as_array().map_or(0, |versions| versions.len() - 1);
    let list = "schema/openAPIV3Schema/properties/status/properties/nodeGroupConsumers";
    let path = format!("/spec/versions/{last}/{list}/items/maxLength");
    lab.cluster.patch(&crd, json!([{ "op": "add", "path": path, "value": 14 }])).await?;
    let refuses = async || Ok(lab.store("AWS", "left", json!(["a-name-too-long"])).await.is_err());
    eventually_eq("the CRD refuses long names", true, refuses).await?;
    lab.expect("AWS", "left", json!([])).await?;

    lab.group("a-name-too-long", "AWS", "left").await?;
    running.logged("cannot update AWSInstanceClass left").await?;
    let before = lab.class_writes()?.len();
    lab.group("d", "AWS", "next").await?;
    lab.expect("AWS", "next", json!(["d"])).await?;
    lab.cluster.patch(&crd, json!([{ "op": "remove", "path": path }])).await?;
    lab.expect("AWS", "left", json!(["a-name-too-long"])).await?;
    let mut others = lab.class_writes()?.split_off(before);
    others.retain(|class| class != "left");
    assert_eq!(others, ["next"]);
    Ok(())
}

async fn the_kind_changes(lab: &Lab, running: &Running) -> Result<()> {
    let cluster = &lab.cluster;
    lab.class("GCP", "next").await?;
    lab.group("e", "GCP", "next").await?;
    lab.expect("GCP", "next", json!(["e"])).await?;
    assert!(cluster.event("e", "InactiveClassKind").await?.contains("uses AWSInstanceClass"));
    cluster.delete(&format!("{NODE_GROUPS}/e")).await?;
    lab.expect("GCP", "next", json!([])).await?;

    lab.activate("\"GCPInstanceClass\"").await?;
    lab.expect("GCP", "untouched", json!([])).await?;
    lab.repoint("d", "GCP", "next").await?;
    lab.expect("AWS", "next", json!([])).await?;
    lab.expect("GCP", "next", json!(["d"])).await?;
    lab.class("GCP", "watched").await?;
    lab.expect("GCP", "watched", json!([])).await?;
    let old_watch_ended = async || {
        let mut ended = cluster.requests()?.into_iter().filter(|request| request.verb == "watch");
        Ok(ended.any(|watch| watch.resource == "awsinstanceclasses"))
    };
    eventually_eq("the old kind's watch ends", true, old_watch_ended).await?;

    lab.activate("AzureInstanceClass").await?;
    cluster.event("d8-node-manager-cloud-provider", "ClassKindNotServed").await?;
    for class in ["first", "after-reinstall"] {
        cluster.install_crds([lab.crd("azure")]).await?;
        eventually("the class is created", async || lab.class("Azure", class).await).await?;
        lab.expect("Azure", class, json!([])).await?;
        let crd = format!("{CRDS}/azureinstanceclasses.deckhouse.io");
        cluster.delete(&crd).await?;
        eventually_eq("the CRD goes", true, async || Ok(cluster.get(&crd).await.is_err())).await?;
    }

    // With no kind nothing is watched, so only the sweep can mend this.
    lab.store("AWS", "idle", json!(["stale"])).await?;
    cluster.delete(SECRET).await?;
    lab.expect("AWS", "idle", json!([])).await?;
    lab.repoint("d", "AWS", "next").await?;
    lab.expect("AWS", "next", json!(["d"])).await?;
    lab.expect("GCP", "next", json!([])).await?;
    assert_eq!([running.probe("/healthz").await?, running.probe("/readyz").await?], [200, 200]);
    Ok(())
}

async fn deletes_are_refused(lab: &Lab) -> Result<()> {
    let (cluster, delete) = (&lab.cluster, ["delete", "awsinstanceclass", "shared"]);
    lab.protect("shared").await?;
    let refused = cluster.kubectl(&delete).await?;
    let message = "AWSInstanceClass/shared is used by NodeGroups: another-worker, worker";
    assert!(
        refused.stderr.contains("Forbidden") && refused.stderr.contains(message),
        "{refused:?}"
    );
    cluster.kubectl(&["delete", "nodegroup", "worker", "another-worker"]).await?.success()?;
    lab.expect("AWS", "shared", json!([])).await?;
    cluster.kubectl(&delete).await?.success().map(drop)
}
