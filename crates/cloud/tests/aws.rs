//! The AWS provider, through the real SDK, against moto.

#[path = "aws/network.rs"]
mod network;

use aws_config::retry::RetryConfig;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use orlop_cloud::aws::{AutoScalingGroups, SdkConfig};
use orlop_cloud::{ErrorKind, Image, NodeGroups, Tag};
use orlop_testkit::clouds::{Aws, Call, Fault, NewGroup, Reply, TestCloud};
use orlop_testkit::{Result, contract};

async fn start() -> Result<(Aws, AutoScalingGroups)> {
    let cloud = Aws::start().await?;
    let credentials = Credentials::new("testing", "testing", None, None, "tests");
    let config = SdkConfig::builder()
        .behavior_version(BehaviorVersion::latest())
        .region(Region::new(Aws::REGION))
        .endpoint_url(cloud.server().url())
        .credentials_provider(SharedCredentialsProvider::new(credentials))
        .retry_config(RetryConfig::disabled());
    Ok((cloud, AutoScalingGroups::new(&config.build())))
}

async fn images(provider: &AutoScalingGroups, name: &str) -> Result<Vec<String>> {
    let mut images = Vec::new();
    if let Some(Image::Deferred { references, .. }) = provider.get(name).await?.map(|g| g.image) {
        for reference in references {
            images.push(provider.resolve_image(&reference).await?);
        }
    }
    Ok(images)
}

#[tokio::test]
async fn keeps_the_provider_contract() -> Result<()> {
    let (cloud, provider) = start().await?;
    contract::check(&cloud, &provider).await
}

#[tokio::test]
async fn reads_the_template_version_that_a_group_launches() -> Result<()> {
    let (cloud, provider) = start().await?;
    let template = cloud.template(1).await?;
    for number in [2, 3] {
        let fields = [
            ("LaunchTemplateName", &*template),
            ("LaunchTemplateData.ImageId", &cloud.image(number)),
        ];
        cloud.call("ec2", "CreateLaunchTemplateVersion", &fields).await?;
    }
    let mixed = "MixedInstancesPolicy.LaunchTemplate.LaunchTemplateSpecification";
    for (name, prefix, version, image) in [
        ("default", "LaunchTemplate", "$Default", 1),
        ("pinned", "LaunchTemplate", "2", 2),
        ("latest", "LaunchTemplate", "$Latest", 3),
        ("mixed", mixed, "2", 2),
    ] {
        let keys = [format!("{prefix}.LaunchTemplateName"), format!("{prefix}.Version")];
        cloud
            .create_with(&NewGroup::named(name), &[(&keys[0], &template), (&keys[1], version)])
            .await?;
        assert_eq!(images(&provider, name).await?, [cloud.image(image)], "{name}");
    }
    assert!(
        cloud.server().requests(Call::Template).iter().all(|r| r.field("ResolveAlias").is_empty())
    );
    Ok(())
}

#[tokio::test]
async fn resolves_an_ssm_alias_and_follows_an_empty_page() -> Result<()> {
    let (cloud, provider) = start().await?;
    cloud.create(NewGroup::named("a").tag("cluster", "ours")).await?;
    cloud.create(NewGroup::named("b").tag("cluster", "ours")).await?;

    // moto knows no aliases, so the unresolved answer is scripted.
    let alias = "<DescribeLaunchTemplateVersionsResponse><launchTemplateVersionSet><item>\
                 <launchTemplateData><imageId>resolve:ssm:/golden</imageId></launchTemplateData>\
                 </item></launchTemplateVersionSet></DescribeLaunchTemplateVersionsResponse>";
    cloud.server().fail(
        |request| request.call == Call::Template && request.field("ResolveAlias") != "true",
        Fault::Reply(Reply::new(200, alias)),
    );
    assert_eq!(images(&provider, "a").await?, [cloud.image(1)]);

    // moto's token is the name of the last group before the page.
    cloud
        .server()
        .fail(|request| request.call == Call::FirstPage, Fault::Reply(Aws::empty_page("a")));
    let listing = provider.list(&Tag::new("cluster", "ours")).await?;
    assert_eq!(listing.groups.iter().map(|group| &group.name).collect::<Vec<_>>(), ["b"]);
    Ok(())
}

#[tokio::test]
async fn an_arn_or_a_garbled_answer_is_no_proof_of_absence() -> Result<()> {
    let (cloud, provider) = start().await?;
    let arn = provider.get("arn:aws:autoscaling:eu-west-1:1:autoScalingGroup:x").await;
    assert_eq!(arn.map_err(|error| error.kind()), Err(ErrorKind::Invalid));
    let cut_short =
        "<DescribeAutoScalingGroupsResponse><DescribeAutoScalingGroupsResult><AutoScalingGroups>";
    for body in ["", "<html>a proxy's page</html>", cut_short] {
        cloud.server().fail(|_| true, Fault::Reply(Reply::new(200, body)));
        assert!(provider.get("a").await.is_err(), "{body:?}");
        cloud.server().recover().await?;
    }
    Ok(())
}
