//! Every row of the table that says when the boot services run.

use orlop_testkit::Result;
use orlop_testkit::manifests::path;
use orlop_testkit::pxe::{
    CONFIG_MAPS, MACHINES, NODES, PXES, SCALER, boot_options, machine, node, scaler,
};
use serde_json::json;

use super::lab::Lab;

pub(crate) async fn check(crds: Vec<serde_json::Value>) -> Result<()> {
    let lab = Lab::with_crds(crds).await?;
    let (cluster, running) = (&lab.cluster, lab.orlop.run().await?);
    for (name, number) in [("a", 1), ("b", 2), ("old", 3)] {
        cluster.create(MACHINES, machine(name, number)).await?;
    }
    cluster.create(NODES, node("old")).await?;
    lab.expect_phase("a", "Pending", "There is no PXE").await?;
    assert!(lab.expect_phase("old", "Installed", "").await?["metadata"]["annotations"].is_object());

    cluster.create(PXES, scaler()).await?;
    assert_eq!(lab.expect("True/Disabled", "False").await?["status"]["pendingNodes"], 2);
    lab.expect_phase("a", "Pending", "There is no ConfigMap boot-options").await?;
    assert_eq!(lab.replicas().await?, [0; 0]);

    cluster.create(CONFIG_MAPS, boot_options(" DHCP ")).await?;
    cluster.expect_condition(SCALER, "Ready", "False/Progressing").await?;
    let pxe = lab.expect("True/Serving", "True").await?;
    assert_eq!(
        (lab.replicas().await?, pxe["status"]["inventory"].as_array().map(Vec::len)),
        (vec![json!(1); 2], Some(4))
    );
    lab.expect_served(&[1, 2], &[1, 2]).await?;
    assert!(!running.log().contains("ERROR"), "{}", running.log());
    let running = lab.expect_quiet(running).await?;

    let server = path("Deployment", "static-file-server");
    let template = cluster.get(&server).await?["spec"]["template"].take();
    cluster.patch(SCALER, json!({ "spec": { "suspend": true } })).await?;
    lab.expect("Unknown/Suspended", "True").await?;
    assert!(cluster.event("scaler", "Suspended").await?.contains("frozen"));
    cluster.create(NODES, node("a")).await?;
    lab.expect_phase("a", "Installed", "").await?;
    lab.expect_served(&[1, 2], &[1, 2]).await?;
    cluster.patch(SCALER, json!({ "spec": { "suspend": false } })).await?;
    lab.expect_served(&[2], &[2]).await?;

    for (options, ready, said) in [
        (
            json!({ "enabled": " FALSE ", "subnet": "nonsense" }),
            "True/Disabled",
            "does not set enabled",
        ),
        (json!({ "enabled": "true" }), "False/InvalidBootOptions", "is invalid"),
    ] {
        lab.set_options(options).await?;
        let pxe = lab.expect_down(ready).await?;
        assert_eq!(pxe["status"].to_string().contains("data.subnet"), ready.contains("Invalid"));
        lab.expect_phase("b", "Pending", said).await?;
        assert_eq!(cluster.get(&server).await?["spec"]["template"], template);
    }
    lab.set_options(json!({ "subnet": "192.0.2.0/24" })).await?;
    lab.expect("True/Serving", "True").await?;

    cluster.create(NODES, node("b")).await?;
    lab.expect_down("True/Idle").await?;
    lab.expect_quiet(running).await?;
    let status = cluster.get(SCALER).await?["status"].take();
    assert_eq!(
        (status["inventory"].as_array().map(Vec::len), &status["pendingNodes"]),
        (Some(2), &json!(0))
    );
    Ok(())
}
