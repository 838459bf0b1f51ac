//! What only Azure or GCP has.

use orlop_testkit::Result;
use orlop_testkit::clouds::{Azure, Call, Gcp, Machines, TestCloud, TestFleet};
use serde_json::json;

use super::lab::Lab;
use crate::common::worker;

#[tokio::test]
async fn each_patch_of_a_scale_set_is_conditional_and_sets_one_field() -> Result<()> {
    let lab = Lab::start(Azure::start()).await?;
    lab.add_group("a", 1).await?;
    let (sizes, image) = (lab.cloud.sizes("a").await?, lab.cloud.image(2));
    lab.want(&image).await?;
    let _running = lab.orlop.run().await?;
    lab.expect_rolled("a", sizes, &image).await?;

    let writes = lab.cloud.server().requests(Call::Write);
    let storage =
        json!({ "storageProfile": { "imageReference": { "communityGalleryImageId": image } } });
    let expected = [
        json!({ "properties": { "virtualMachineProfile": storage } }),
        json!({ "sku": { "capacity": 2 } }),
        json!({ "instanceIds": ["1"] }),
    ];
    assert_eq!(Vec::from_iter(writes.iter().map(|write| write.body.clone())), expected);
    assert!(writes[..2].iter().all(|write| !write.header("if-match").is_empty()));

    // A capacity that no machine fills is taken back.
    let kept = lab.await_nodes("a").await?;
    lab.cloud.exhaust();
    lab.want_image(3).await?;
    lab.expect("a", "Canary", &["no instance has been launched"]).await?;
    lab.want(&image).await?;
    lab.expect_rolled("a", sizes, &image).await?;
    assert_eq!(lab.await_nodes("a").await?, kept);
    lab.expect_no_harm()
}

#[tokio::test]
async fn a_template_is_copied_whole_and_an_instance_of_a_family_goes_by_its_disk() -> Result<()> {
    let lab = Lab::start(Gcp::start()).await?;
    let (cloud, unknown) = (&lab.cloud, json!({ "fromTheFuture": [1, { "a": "b" }] }));
    cloud.create(worker("a")).await?;
    cloud.edit(&cloud.template_of("a")?, |template| {
        template["properties"]["scheduling"] = unknown.clone();
        template["properties"]["disks"][1]["initializeParams"]["sourceImage"] =
            json!("projects/images/global/images/family/node");
    });
    cloud.resize("a", 1).await?;
    let nodes = lab.opt_in("a").await?;
    let _running = lab.orlop.run().await?;
    lab.expect("a", "UpToDate", &["1 of 1"]).await?;

    let (copy, mut properties) = (cloud.template_of("a")?, json!(null));
    cloud.edit(&copy, |template| properties = template["properties"].clone());
    assert!(copy.contains("/a-orlop-"), "{copy}");
    assert_eq!((&properties["scheduling"], cloud.launches("a").await?), (&unknown, cloud.image(1)));
    assert_eq!(lab.await_nodes("a").await?, nodes);
    lab.expect_no_harm()
}
