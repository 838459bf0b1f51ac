//! The Azure provider, through the real SDK, against a fake.

use orlop_cloud::azure::{Options, ScaleSets};
use orlop_cloud::{ErrorKind, Image, NodeGroups, Tag};
use orlop_testkit::clouds::{Azure, Call, Fault, NewGroup, Reply, TestCloud};
use orlop_testkit::{Result, contract};
use serde_json::json;

async fn start() -> Result<(Azure, ScaleSets)> {
    let cloud = Azure::start().await?;
    let scope =
        json!({ "subscriptionId": Azure::SUBSCRIPTION, "resourceGroup": Azure::RESOURCE_GROUP });
    let mut options = Options::default();
    options.config_file = Some(cloud.files.write("azure.json", &scope.to_string())?);
    options.endpoint = Some(cloud.server().url());
    options.token_file = Some(cloud.files.token());
    Ok((cloud, ScaleSets::new(&options)?))
}

fn owner() -> Tag {
    Tag::new("cluster", "ours")
}

#[tokio::test]
async fn keeps_the_provider_contract() -> Result<()> {
    let (cloud, provider) = start().await?;
    contract::check(&cloud, &provider).await
}

#[tokio::test]
async fn a_next_link_to_another_origin_is_not_followed() -> Result<()> {
    let ((cloud, provider), elsewhere) = (start().await?, Azure::start().await?);
    let link = format!("{}{}", elsewhere.server().url(), elsewhere.id("").trim_end_matches('/'));
    cloud
        .server()
        .fail(|_| true, Fault::Reply(Reply::new(200, json!({ "value": [], "nextLink": link }))));
    let error = provider.list(&owner()).await.err().map(|error| error.to_string());
    assert!(error.is_some_and(|error| error.contains("another origin")));
    assert!(elsewhere.server().requests(Call::FirstPage).is_empty());
    Ok(())
}

#[tokio::test]
async fn odd_scale_sets_are_read_and_a_strangers_blocks_nothing() -> Result<()> {
    let (cloud, provider) = start().await?;
    cloud.create(NewGroup::named("Flexible").tag("CLUSTER", "ours")).await?;
    cloud.edit("flexible", |set| set["properties"] = json!({ "provisioningState": "Deleting" }))?;
    cloud.create(NewGroup::named("stranger")).await?;
    cloud
        .edit("stranger", |set| set["properties"]["upgradePolicy"] = json!({ "mode": "Novel" }))?;

    let groups = provider.list(&owner()).await?.groups;
    assert!(matches!(&groups[..], [g] if g.deleting && matches!(g.image, Image::Unavailable(_))));
    assert_eq!(provider.get(&cloud.id("Flexible").to_uppercase()).await?.as_ref(), groups.first());
    Ok(())
}

#[tokio::test]
async fn only_the_scale_sets_own_absence_counts() -> Result<()> {
    let (cloud, provider) = start().await?;
    let other_group = provider.get(&cloud.id("a").replace(Azure::RESOURCE_GROUP, "gone")).await;
    assert!(other_group.is_err_and(|error| error.summary().contains("ResourceGroupNotFound")));
    for reply in [Reply::new(404, "<html/>"), Reply::new(200, "{}"), Reply::new(200, "")] {
        cloud.server().fail(|_| true, Fault::Reply(reply));
        assert!(
            provider.get(&cloud.id("a")).await.is_err() && provider.list(&owner()).await.is_err()
        );
        cloud.server().recover().await?;
    }
    Ok(())
}

#[tokio::test]
async fn the_token_file_is_read_on_each_use() -> Result<()> {
    let (cloud, provider) = start().await?;
    provider.list(&owner()).await?;
    for (content, cause) in [("expired", "InvalidAuthenticationToken"), ("", "token file")] {
        cloud.files.write("token", content)?;
        let refused = provider.list(&owner()).await;
        assert!(
            refused.is_err_and(|e| e.kind() == ErrorKind::Denied && e.summary().contains(cause))
        );
    }
    Ok(())
}

#[tokio::test]
async fn the_autoscaler_gets_the_name_as_it_is_spelt_and_only_of_what_it_can_scale() -> Result<()> {
    let (cloud, provider) = start().await?;
    for name in ["Bare", "Flexible", "Uniform"] {
        cloud.create(NewGroup::named(name).tag("cluster", "ours")).await?;
    }
    cloud.edit("bare", |set| set["properties"] = json!({ "orchestrationMode": "Flexible" }))?;
    cloud.edit("flexible", |set| set["properties"]["orchestrationMode"] = json!("Flexible"))?;
    cloud.vary_case();
    for _ in 0..2 {
        let groups = provider.list(&owner()).await?.groups;
        let names = Vec::from_iter(groups.iter().map(|group| group.autoscaler_name.as_deref()));
        assert_eq!(names, [None, Some("Flexible"), Some("Uniform")]);
        assert!(groups[1].autoscaler_caveat.as_ref().is_some_and(|why| why.contains("VMSS_FLEX")));
        assert_eq!(groups[2].autoscaler_caveat, None);
    }
    Ok(())
}
