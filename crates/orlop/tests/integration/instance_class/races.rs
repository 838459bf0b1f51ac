//! What happens to a class between the read of it and the write.

use orlop_testkit::manifests::{self, SECRETS, classes};
use orlop_testkit::{Result, eventually_eq};
use serde_json::json;

use super::behaviour::Lab;
use crate::common::our_crds;

#[tokio::test]
async fn a_class_that_is_paused_after_it_was_read_is_not_written() -> Result<()> {
    let lab = Lab::start(our_crds("instance-class").await?, false).await?;
    let (cluster, class) = (&lab.cluster, format!("{}/c", classes("AWS")));
    cluster.create(SECRETS, manifests::provider_secret("AWSInstanceClass")).await?;
    lab.class("AWS", "c").await?;
    lab.store("AWS", "c", json!(["gone"])).await?;
    let pause = async |value: Option<&str>| {
        let annotations = json!({ "orlop.dev/paused": value });
        cluster.patch(&class, json!({ "metadata": { "annotations": annotations } })).await
    };

    let proxy = cluster.proxy().await?;
    let write = proxy.hold(|request| request.is_write());
    let _running = lab.orlop.clone().flag("kubeconfig", proxy.kubeconfig()).run().await?;
    write.holds_one().await?;
    let paused = pause(Some("true")).await?;
    drop(write);
    eventually_eq("the write reaches the API server", ["c"], async || lab.class_writes()).await?;
    assert_eq!(cluster.get(&class).await?["status"], paused["status"]);

    pause(None).await?;
    lab.expect("AWS", "c", json!([])).await
}
