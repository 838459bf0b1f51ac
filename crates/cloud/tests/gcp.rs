//! The GCP provider, through the real SDK, against a fake.

use std::time::Duration;

use orlop_cloud::gcp::{InstanceGroups, Options};
use orlop_cloud::{ErrorKind, Image, NodeGroups, Tag};
use orlop_testkit::clouds::{Call, Fault, Gcp, NewGroup, Reply, TestCloud};
use orlop_testkit::{Result, contract};
use serde_json::json;

async fn start() -> Result<(Gcp, InstanceGroups)> {
    let cloud = Gcp::start().await?;
    let mut options = Options::default();
    options.config_file =
        Some(cloud.files.write("gce.conf", &format!("[global]\nproject-id = {}", Gcp::PROJECT))?);
    options.endpoint = Some(cloud.server().url() + "/compute/v1/");
    options.token_file = Some(cloud.files.token());
    Ok((cloud, InstanceGroups::new(&options).await?))
}

fn owner() -> Tag {
    Tag::new("cluster", "ours")
}

fn ours(name: &str) -> NewGroup {
    NewGroup::named(name).tag("cluster", "ours")
}

#[tokio::test]
async fn keeps_the_provider_contract() -> Result<()> {
    let (cloud, provider) = start().await?;
    contract::check(&cloud, &provider).await
}

#[tokio::test]
async fn each_distinct_template_is_read_once_and_several_at_a_time() -> Result<()> {
    let (cloud, provider) = start().await?;
    for number in 0..12 {
        cloud.create(ours(&format!("g{number}"))).await?;
        cloud.use_template(&format!("g{number}"), &cloud.template_of(&format!("g{}", number % 4))?);
    }
    // One read at a time would never be answered.
    cloud.answer_templates_in_batches(4);
    for pass in 1..=2 {
        let listing = provider.list(&owner()).await?;
        assert_eq!((listing.groups.len(), listing.gaps), (12, vec![]));
        assert!(provider.get(&cloud.id("g0")).await?.is_some());
        assert_eq!(cloud.server().requests(Call::Template).len(), 4 * pass);
    }
    Ok(())
}

#[tokio::test]
async fn links_are_followed_to_their_own_project_and_location() -> Result<()> {
    let (cloud, provider) = start().await?;
    cloud.create(NewGroup { image: 2, ..ours("g") }).await?;
    let main = "projects/host/regions/europe-west3/instanceTemplates/t";
    let template = cloud.remove(&cloud.template_of("g")?)?;
    cloud.edit(main, |stored| *stored = template);
    cloud.edit(&cloud.id("g"), |group| {
        let link = |path: &str| format!("{}{path}", Gcp::BASE);
        group["selfLink"] = json!(link(&cloud.id("g").replace(Gcp::PROJECT, Gcp::PROJECT_NUMBER)));
        group["versions"] = json!([
            { "instanceTemplate": link("projects/p/global/instanceTemplates/canary"), "targetSize": { "fixed": 1, "calculated": 1 } },
            { "instanceTemplate": link(main), "targetSize": { "calculated": 2 } },
        ]);
    });
    let groups = provider.list(&owner()).await?.groups;
    let found: Vec<_> = groups.into_iter().map(|group| (group.id, group.image)).collect();
    assert_eq!(found, [(cloud.id("g"), Image::Known(cloud.image(2)))]);
    Ok(())
}

#[tokio::test]
async fn every_admission_of_a_partial_answer_is_a_gap() -> Result<()> {
    let (cloud, provider) = start().await?;
    let warning = |code| json!({ "code": code });
    let zone = Some("projects/demo-project/zones/z");
    for (page, scope) in [
        (json!({ "items": { "zones/z": { "warning": warning("NO_RESULTS_ON_PAGE") } } }), None),
        (json!({ "items": { "zones/z": { "warning": warning("A_NEW_CODE") } } }), zone),
        (json!({ "unreachables": ["zones/z"], "warning": warning("PARTIAL_SUCCESS") }), zone),
        (json!({ "unreachables": [format!("{}projects/123456/zones/z", Gcp::BASE)] }), zone),
        (json!({ "unreachables": ["somewhere"] }), Some("")),
        (json!({ "warning": warning("PARTIAL_SUCCESS") }), Some("")),
    ] {
        cloud.server().fail(|_| true, Fault::Reply(Reply::new(200, &page)));
        let gaps = provider.list(&owner()).await?.gaps;
        assert_eq!(
            gaps.iter().map(|gap| &*gap.scope).collect::<Vec<_>>(),
            scope.as_slice(),
            "{page}"
        );
        cloud.server().recover().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_missing_template_is_not_a_missing_group() -> Result<()> {
    let (cloud, provider) = start().await?;
    cloud.create(ours("g")).await?;
    cloud.remove(&cloud.template_of("g")?)?;
    assert!(provider.get(&cloud.id("g")).await.is_err());
    let gaps = provider.list(&owner()).await?.gaps;
    assert!(
        matches!(&gaps[..], [gap] if gap.covers(&cloud.id("g")) && !gap.covers(&cloud.id("g2")))
    );
    cloud.server().fail(|_| true, Fault::Reply(Reply::new(404, "<html/>")));
    assert!(provider.get(&cloud.id("g")).await.is_err());
    Ok(())
}

#[tokio::test]
async fn a_rate_limit_in_any_form_asks_for_a_minute() -> Result<()> {
    let (cloud, provider) = start().await?;
    cloud.create(ours("g")).await?;
    let info = json!({ "@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "RATE_LIMIT_EXCEEDED" });
    let detailed = Reply::new(403, json!({ "error": { "code": 403, "details": [info] } }));
    for reply in [Gcp::error(403, "rateLimitExceeded"), detailed, Reply::new(429, "")] {
        cloud.server().fail(|request| request.call == Call::Template, Fault::Reply(reply));
        let refused =
            provider.list(&owner()).await.map_err(|error| (error.kind(), error.retry_after()));
        assert_eq!(refused, Err((ErrorKind::Throttled, Some(Duration::from_secs(60)))));
        cloud.server().recover().await?;
    }
    cloud.use_template("g", "projects/another/global/instanceTemplates/t");
    cloud.server().fail(|request| request.call == Call::Template, Fault::Throttled);
    let gaps = provider.list(&owner()).await?.gaps;
    assert!(matches!(&gaps[..], [gap] if !gap.cause.asks_to_wait()), "another project's quota");

    cloud.files.write("token", "")?;
    assert!(
        provider.list(&owner()).await.is_err_and(|error| error.summary().contains("token file"))
    );
    Ok(())
}

#[tokio::test]
async fn the_labels_for_all_instances_override_the_templates() -> Result<()> {
    let (cloud, provider) = start().await?;
    for (name, template, all) in [("joins", "theirs", "ours"), ("leaves", "ours", "theirs")] {
        cloud.create(NewGroup::named(name).tag("cluster", template)).await?;
        let config = json!({ "properties": { "labels": { "cluster": all } } });
        cloud.edit(&cloud.id(name), |group| group["allInstancesConfig"] = config);
    }
    let groups = provider.list(&owner()).await?.groups;
    assert_eq!(Vec::from_iter(groups.iter().map(|group| &group.name)), ["joins"]);
    Ok(())
}
