//! What is particular to GCP.

use orlop_testkit::Result;
use orlop_testkit::clouds::{Call, Fault, Gcp, NewGroup, TestCloud};
use orlop_testkit::manifests::SCALING_GROUPS;
use serde_json::json;

use crate::common::World;

const INCONCLUSIVE: &str = "Unknown/ListingInconclusive";

#[tokio::test]
async fn doubt_deletes_nothing_and_a_broken_stranger_blocks_nothing() -> Result<()> {
    let world = World::start(Gcp::start()).await?;
    let cloud = &world.cloud;
    world.add_workers(&["anchor", "doomed", "unreadable", "zones/far/remote"]).await?;
    for (stranger, fault) in [("denied", Fault::Denied), ("broken", Fault::Broken)] {
        cloud.create(NewGroup::named(stranger)).await?;
        let template = cloud.template_of(stranger)?;
        cloud.server().fail(move |request| request.path.ends_with(&template), fault);
    }
    cloud.edit(&cloud.id("bare"), |group| *group = json!({ "name": "bare" }));
    let _running = world.orlop.clone().flag("removal-grace", "0s").run().await?;
    world.expect_groups(&["anchor", "doomed", "remote", "unreadable"]).await?;

    cloud.cut_off(&["zones/far"]);
    let path = cloud.template_of("unreadable")?;
    let template = cloud.remove(&path)?;
    world.expect_condition("remote", "CloudGroupPresent", INCONCLUSIVE).await?;
    world.expect_condition("unreadable", "CloudGroupPresent", INCONCLUSIVE).await?;
    // That this one goes shows that the others have been spared for longer than the grace.
    cloud.delete("doomed").await?;
    world.add_workers(&["new"]).await?;

    world.expect_groups(&["anchor", "new", "remote", "unreadable"]).await?;

    cloud.cut_off(&[]);
    cloud.edit(&path, |stored| *stored = template);
    world.expect_condition("remote", "Ready", "True/Found").await?;
    world.expect_condition("unreadable", "Ready", "True/Found").await
}

#[tokio::test]
async fn namesakes_and_regional_groups_get_stable_objects() -> Result<()> {
    let world = World::start(Gcp::start()).await?;
    let cloud = &world.cloud;
    world.add_workers(&["zones/b/w", "zones/a/w", "regions/r/wide"]).await?;
    cloud.set_tag("zones/b/w", "constellation-node-group", "Other").await?;
    let (regional, template) = (
        "projects/demo-project/regions/r/instanceTemplates/t",
        cloud.template_of("regions/r/wide")?,
    );
    let template = cloud.remove(&template)?;
    cloud.edit(regional, |stored| *stored = template);
    cloud.use_template("regions/r/wide", regional);
    world.add_autoscaler(&[]).await?;

    let running = world.orlop.run().await?;
    world.expect_condition("wide", "Ready", "True/Found").await?;
    world.expect_quiet(running).await?;
    let objects = world.cluster.list(SCALING_GROUPS).await?;
    let field = |name| Vec::from_iter(objects.iter().map(|object| object["spec"][name].as_str()));
    assert_eq!(
        field("groupId"),
        ["zones/a/w", "zones/b/w", "regions/r/wide"]
            .map(|n| cloud.id(n))
            .each_ref()
            .map(|id| Some(&**id))
    );
    assert_eq!(field("nodeGroupName")[..2], [Some("worker_default"), Some("Other")]);
    assert_eq!(field("autoscalerGroupName")[2], None);

    let _running = world.orlop.run().await?;
    cloud.delete("regions/r/wide").await?;
    cloud.delete("zones/a/w").await?;
    world.expect_groups(&[orlop_testkit::name_of(&objects[1])]).await
}

#[tokio::test]
async fn application_default_credentials_sign_in() -> Result<()> {
    let world = World::start(Gcp::start()).await?;
    let (files, server) = (&world.cloud.files, world.cloud.server());
    let credentials = json!({
        "type": "authorized_user",
        "client_id": "client",
        "client_secret": "hunter2",
        "refresh_token": "hunter2",
        "token_uri": server.url() + "/token",
    });
    let file = files.write("credentials.json", &credentials.to_string())?;
    let orlop =
        world.orlop.clone().without("cloud-token-file").env("GOOGLE_APPLICATION_CREDENTIALS", file);
    assert_eq!(orlop.output(&["plan"]).await?.code, Some(2));
    assert_eq!(
        server.requests(Call::FirstPage)[0].header("authorization"),
        "Bearer token-for-tests-oauth"
    );

    server.fail(|request| request.call == Call::Token, Fault::Denied);
    let refused = orlop.output(&["plan"]).await?.stderr;
    assert!(refused.contains("no GCP token") && !refused.contains("hunter2"), "{refused}");
    Ok(())
}
