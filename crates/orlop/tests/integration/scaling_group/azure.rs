//! What is particular to Azure.

use std::time::Duration;

use orlop_testkit::clouds::{Azure, Call, Fault, NewGroup, TestCloud};
use orlop_testkit::manifests::SCALING_GROUPS;
use orlop_testkit::{Orlop, Result, eventually_eq};
use serde_json::json;

use crate::common::{UID, World};

#[tokio::test]
async fn an_id_that_changes_case_keeps_one_object_with_no_writes() -> Result<()> {
    let world = World::start(Azure::start()).await?;
    world.add_workers(&["Demo-Worker"]).await?;
    world.cloud.create(NewGroup::named("no-role").tag("constellation-uid", UID)).await?;
    world.add_autoscaler(&[]).await?;
    world.cloud.vary_case();
    let running = world.orlop.run().await?;
    world.expect_groups(&["demo-worker"]).await?;
    world.expect_quiet(running).await?;
    assert_eq!(world.cluster.names(SCALING_GROUPS).await?, ["demo-worker"]);
    Ok(())
}

#[tokio::test]
async fn retry_after_holds_off_polls_and_triggers_alike() -> Result<()> {
    let world = World::start(Azure::start()).await?;
    let server = world.cloud.server();
    world.add_workers(&["a"]).await?;
    server.fail(|_| true, Fault::Throttled);
    let running = world.orlop.run().await?;
    running.logged("OperationNotAllowed").await?;
    world.cluster.create("/api/v1/nodes", json!({ "metadata": { "name": "trigger" } })).await?;
    server.recover().await?;
    world.expect_groups(&["a"]).await?;
    let listings = server.requests(Call::FirstPage);
    assert!(listings[1].at - listings[0].at >= Duration::from_secs(3));
    Ok(())
}

fn signing_in(world: &World<Azure>) -> Orlop {
    let url = world.cloud.server().url();
    let orlop = world.orlop.clone().without("cloud-token-file").env("AZURE_AUTHORITY_HOST", &url);
    orlop.env("AZURE_POD_IDENTITY_AUTHORITY_HOST", url).env("AZURE_CLIENT_ID", "client")
}

fn last_token(cloud: &Azure) -> Option<String> {
    cloud
        .server()
        .requests(Call::FirstPage)
        .last()
        .map(|request| request.header("authorization").into())
}

#[tokio::test]
async fn a_rotated_federated_token_is_picked_up() -> Result<()> {
    let world = World::start(Azure::start()).await?;
    let cloud = &world.cloud;
    let file = cloud.files.write("federated", "first-secret")?;
    let orlop =
        signing_in(&world).env("AZURE_FEDERATED_TOKEN_FILE", file).env("AZURE_TENANT_ID", "tenant");
    let running = orlop.flag("log-level", "trace").run().await?;
    running.passes("scaling-group", 3).await?;
    let sign_ins = cloud.server().requests(Call::Token);
    assert!(
        matches!(&sign_ins[..], [only] if only.path == "/tenant/oauth2/v2.0/token"),
        "{sign_ins:?}"
    );

    cloud.files.write("federated", "second-secret")?;
    let rotated = Some("Bearer token-for-tests-second-secret".to_owned());
    eventually_eq("the new token is used", rotated, async || Ok(last_token(cloud))).await?;
    assert!(!running.log().contains("-secret"));
    Ok(())
}

#[tokio::test]
async fn a_client_secret_and_a_managed_identity_sign_in() -> Result<()> {
    let world = World::start(Azure::start()).await?;
    let cloud = &world.cloud;
    let with_secret = async |secret| {
        let file = json!({ "tenantId": "tenant", "aadClientSecret": secret }).to_string();
        signing_in(&world)
            .flag("cloud-config", cloud.files.write("azure.json", &file)?)
            .output(&["plan"])
            .await
    };
    assert_eq!(with_secret("right").await?.code, Some(2));
    assert_eq!(last_token(cloud).as_deref(), Some("Bearer token-for-tests-right"));
    let refused = with_secret("wrong-hunter2").await?.stderr;
    assert!(
        refused.contains("client secret failed with invalid_client")
            && !refused.contains("hunter2"),
        "{refused}"
    );

    assert_eq!(with_secret("msi").await?.code, Some(2));
    assert_eq!(last_token(cloud).as_deref(), Some("Bearer token-for-tests-managed"));
    let asked = cloud
        .server()
        .requests(Call::Token)
        .pop()
        .map(|r| (r.field("client_id").to_owned(), r.path));
    assert_eq!(asked, Some(("client".into(), "/metadata/identity/oauth2/token".into())));
    Ok(())
}
