//! What holds whichever the cloud.

use orlop_testkit::clouds::{self, Call, Fault, NewGroup, TestCloud};
use orlop_testkit::manifests::{self, NODE_VERSIONS, SCALING_GROUPS};
use orlop_testkit::{Result, condition, eventually_eq, name_of};
use serde_json::{Value, json};

use crate::common::{UID, World, worker};

macro_rules! on {
    ($module:ident, $cloud:ty) => {
        on!($module, $cloud:
            mirrors_exactly_our_groups_among_many
            follows_the_cloud_and_keeps_what_users_set
            deletes_nothing_while_the_cloud_fails_and_then_recovers
            plans_what_it_then_does_and_is_quiet_at_rest
        );
    };
    ($module:ident, $cloud:ty: $($test:ident)*) => {
        mod $module {
            use super::*;
            $(
                #[tokio::test]
                async fn $test() -> Result<()> {
                    super::$test(World::start(<$cloud>::start()).await?).await
                }
            )*
        }
    };
}

on!(aws, clouds::Aws);
on!(azure, clouds::Azure);
on!(gcp, clouds::Gcp);

async fn mirrors_exactly_our_groups_among_many(world: World<impl TestCloud>) -> Result<()> {
    let names: Vec<_> = (0..250).map(|number| format!("ours-{number:03}")).collect();
    for (number, name) in names.iter().enumerate() {
        world.cloud.create(worker(name)).await?;
        if number % 10 == 0 {
            world
                .cloud
                .create(NewGroup::of_cluster(&format!("theirs-{number}"), "other", "worker"))
                .await?;
            world.cloud.create(NewGroup::named(&format!("untagged-{number}"))).await?;
        }
    }
    let _running = world.orlop.clone().without("poll-interval").run().await?;
    world.expect_groups(&names.iter().map(String::as_str).collect::<Vec<_>>()).await?;
    for group in world.cluster.list(SCALING_GROUPS).await? {
        let expected = json!({
            "groupId": world.cloud.id(name_of(&group)),
            "autoscalerGroupName": world.cloud.autoscaler_name(name_of(&group)),
            "nodeGroupName": "worker_default",
            "nodeImage": "constellation-version",
            "role": "Worker",
            "autoscaling": false,
            "min": 1,
            "max": 10,
        });
        assert_eq!(group["spec"], expected);
        assert_eq!(group["status"]["imageReference"], world.cloud.image(1));
        assert_eq!(group["status"]["observedGeneration"], 1);
    }
    Ok(())
}

async fn follows_the_cloud_and_keeps_what_users_set(world: World<impl TestCloud>) -> Result<()> {
    let (cluster, cloud) = (&world.cluster, &world.cloud);
    world.add_workers(&["kept", "deleted", "disowned"]).await?;
    let running = world.orlop.run().await?;
    world.expect_groups(&["deleted", "disowned", "kept"]).await?;

    world
        .edit("kept", json!({ "min": 3, "max": 30, "autoscaling": true, "nodeImage": "mine" }))
        .await?;
    let mut expected = world.group("kept").await?["spec"].take();
    cloud.set_tag("kept", "constellation-node-group", "gpu").await?;
    cloud.set_tag("kept", "constellation-role", "control-plane").await?;
    assert!(cluster.event("kept", "RoleChanged").await?.contains("spec.role is Worker"));
    expected["nodeGroupName"] = json!("gpu");
    eventually_eq("only the name follows", expected, async || {
        Ok(world.group("kept").await?["spec"].take())
    })
    .await?;

    world.expect_condition("deleted", "Outdated", "Unknown/NodeVersionUnavailable").await?;
    cluster.create(NODE_VERSIONS, manifests::node_version(&cloud.image(2))).await?;
    world.expect_condition("deleted", "Outdated", "True/ScalingGroupNodeImageOutOfDate").await?;
    cloud.set_image("deleted", 2).await?;
    world.expect_condition("deleted", "Outdated", "False/ScalingGroupNodeImageUpToDate").await?;

    world.edit("deleted", json!({ "max": 77 })).await?;
    running.stop().await?;
    let patient = world.orlop.clone().flag("removal-grace", "1h").run().await?;
    cloud.delete("deleted").await?;
    cloud.set_tag("disowned", "constellation-uid", "other").await?;
    world.expect_condition("deleted", "CloudGroupPresent", "False/NotFound").await?;
    world.expect_condition("disowned", "CloudGroupPresent", "False/NotTagged").await?;
    patient.passes("scaling-group", 3).await?;
    patient.stop().await?;
    assert_eq!(cluster.names(SCALING_GROUPS).await?.len(), 3);

    // With no poll to come, only the end of the grace can start the pass that deletes.
    let running = world.orlop.clone().without("poll-interval").run().await?;
    world.expect_groups(&["kept"]).await?;
    running.logged("it had min 1, max 77, autoscaling false").await?;
    Ok(())
}

async fn deletes_nothing_while_the_cloud_fails_and_then_recovers(
    world: World<impl TestCloud>,
) -> Result<()> {
    let (cluster, cloud, server) = (&world.cluster, &world.cloud, world.cloud.server());
    let mut names: Vec<_> = (0..cloud.groups_for_two_pages()).map(|n| format!("g{n:03}")).collect();
    for name in &names {
        cloud.create(worker(name)).await?;
    }
    let expect = async |names: &[String]| {
        world.expect_groups(&Vec::from_iter(names.iter().map(|n| &**n))).await
    };
    let errors = r#"controller_runtime_reconcile_errors_total{controller="scaling-group"}"#;

    // It also starts with the cloud down.
    server.go_down().await;
    let running =
        world.orlop.clone().flag("removal-grace", "0s").env("AWS_MAX_ATTEMPTS", "1").run().await?;
    running.metric_reaches(errors, 1.0).await?;
    running.ready().await?;
    server.recover().await?;
    expect(&names).await?;

    for (number, fault) in
        [None, Some(Fault::Broken), Some(Fault::Throttled)].into_iter().enumerate()
    {
        match fault {
            None => server.go_down().await,
            Some(Fault::Broken) => {
                server.fail(|request| request.call == Call::LaterPage, Fault::Broken)
            }
            Some(fault) => server.fail(|_| true, fault),
        }
        // Each throttled pass costs a minute on GCP.
        let failures = if number == 2 { 1.0 } else { 2.0 };
        running.metric_reaches(errors, running.metric(errors).await? + failures).await?;
        let groups = cluster.list(SCALING_GROUPS).await?;
        assert_eq!(groups.len(), names.len());
        // A fault that begins in the middle of a pass may leave some in doubt, but none absent.
        assert!(
            !groups.iter().any(|group| condition(group, "CloudGroupPresent").starts_with("False"))
        );
        assert_eq!(running.probe("/healthz").await?, 200);

        names.push(format!("new-{number}"));
        cloud.create(worker(&format!("new-{number}"))).await?;
        server.recover().await?;
        expect(&names).await?;
    }
    assert_eq!(cluster.writes()?.into_iter().find(|write| write.verb == "delete"), None);
    Ok(())
}

async fn plans_what_it_then_does_and_is_quiet_at_rest(world: World<impl TestCloud>) -> Result<()> {
    let cluster = &world.cluster;
    world.add_workers(&["new", "scaled"]).await?;
    world.cloud.create(NewGroup::of_cluster("control", UID, "control-plane")).await?;
    world.add_autoscaler(&[]).await?;
    let spec = json!({
        "groupId": world.cloud.id("scaled"),
        "autoscalerGroupName": world.cloud.autoscaler_name("scaled"),
        "role": "Worker",
        "autoscaling": true,
        "max": 5,
    });
    cluster.create(SCALING_GROUPS, manifests::update_object("ScalingGroup", "mine", spec)).await?;

    let plan = world.orlop.output(&["plan", "-o", "json"]).await?;
    assert_eq!((plan.code, &*plan.stderr, cluster.writes()?), (Some(2), "", vec![]));
    let plan: Value = serde_json::from_str(&plan.stdout)?;
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut planned: Vec<_> = (plan["controllers"][0]["changes"].as_array().into_iter().flatten())
        .map(|change| [&change["action"], &change["object"]["name"], &change["reason"]].map(text))
        .collect();
    planned.sort();
    assert_eq!(planned.len(), 5, "{planned:?}");

    let running = world.orlop.run().await?;
    let applied = async || {
        let lines: Result<Vec<Value>, _> =
            running.log().lines().map(serde_json::from_str).collect();
        let name = |line: &Value| json!(text(&line["object"]).rsplit([' ', '/']).next());
        let mut applied: Vec<_> = (lines?.iter().filter(|line| line["message"] == "applied"))
            .map(|line| [&line["action"], &name(line), &line["reason"]].map(text))
            .collect();
        applied.sort();
        Ok(applied)
    };
    eventually_eq("the log matches the plan", planned, applied).await?;
    world.expect_nodes(&[("scaled", 0, 5)]).await?;
    world.expect_quiet(running).await
}
