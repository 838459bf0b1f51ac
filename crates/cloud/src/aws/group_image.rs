//! Reads and sets the image of the launch template version that a group launches.

use aws_sdk_autoscaling::types::{AutoScalingGroup, LaunchTemplateSpecification};
use aws_sdk_ec2::types::{
    Filter, Image, ImageState, LaunchTemplateVersion, RequestLaunchTemplateData,
};

use super::AutoScalingGroups;
use super::auto_scaling::DESCRIBE;
use super::members::UPDATE;
use crate::members::{Boot, REVISION_TAG};
use crate::requests::changed;
use crate::{Error, ErrorKind};

const VERSIONS: &str = "ec2:DescribeLaunchTemplateVersions";
const LATEST: &str = "$Latest";
const DEFAULT: &str = "$Default";

pub(super) fn template_of(group: &AutoScalingGroup) -> Option<&LaunchTemplateSpecification> {
    let mixed =
        || group.mixed_instances_policy()?.launch_template()?.launch_template_specification();
    group.launch_template().or_else(mixed)
}

pub(super) fn version_of(template: &LaunchTemplateSpecification) -> &str {
    template.version().filter(|version| !version.is_empty()).unwrap_or(DEFAULT)
}

pub(super) async fn launched(
    ec2: &aws_sdk_ec2::Client,
    group: &AutoScalingGroup,
) -> Result<Boot, Error> {
    let Some(template) = template_of(group) else { return Ok(Boot::default()) };
    let version = match read(ec2, template, version_of(template)).await {
        // AWS lets a template be deleted while a group names it.
        Err(error) if error.code().contains("NotFound") => return Ok(Boot::default()),
        version => version?,
    };
    let specifications = version.launch_template_data().map(|data| data.tag_specifications());
    let mut tags = specifications.unwrap_or_default().iter().flat_map(|one| one.tags());
    let revision = tags.find(|tag| tag.key() == Some(REVISION_TAG)).and_then(|tag| tag.value());
    Ok(Boot {
        image: image_in(&version).map(String::from),
        revision: revision.map(String::from),
        template: None,
    })
}

/// The other groups that would launch `image` too.
pub(super) async fn check(
    aws: &AutoScalingGroups,
    name: &str,
    image: &str,
) -> Result<Vec<String>, Error> {
    find(&aws.ec2, image).await?;
    let groups =
        all_pages!(DESCRIBE, aws.describe(), set_next_token, next_token, auto_scaling_groups)?;
    let (ours, others): (Vec<_>, Vec<_>) =
        groups.iter().partition(|group| group.auto_scaling_group_name() == Some(name));
    let ours = ours.first().and_then(|group| template_of(group)).ok_or_else(changed)?;
    let follows = |theirs: &LaunchTemplateSpecification| {
        let same = |a: Option<&str>, b| a.is_some() && a == b;
        let is_ours = same(theirs.launch_template_id(), ours.launch_template_id())
            || same(theirs.launch_template_name(), ours.launch_template_name());
        let moves = |alias| alias == LATEST || (alias == DEFAULT && version_of(ours) == DEFAULT);
        is_ours && moves(version_of(theirs))
    };
    let reached = others.into_iter().filter(|group| {
        let mixed = group.mixed_instances_policy().and_then(|policy| policy.launch_template());
        let overrides = mixed.map(|mixed| mixed.overrides()).unwrap_or_default().iter();
        let own = overrides.filter_map(|one| one.launch_template_specification());
        template_of(group).into_iter().chain(own).any(follows)
    });
    Ok(reached.filter_map(|group| group.auto_scaling_group_name.clone()).collect())
}

pub(super) async fn find(ec2: &aws_sdk_ec2::Client, image: &str) -> Result<Image, Error> {
    let filter = Filter::builder().name("image-id").values(image).build();
    let request = ec2.describe_images().filters(filter).include_deprecated(true);
    let images =
        all_pages!("ec2:DescribeImages", request.clone(), set_next_token, next_token, images)?;
    images.into_iter().find(|found| found.state() == Some(&ImageState::Available)).ok_or_else(
        || {
            let summary = format!("this account has no available image {image} in this region");
            Error::new(ErrorKind::UnknownImage, summary)
        },
    )
}

pub(super) async fn set(
    aws: &AutoScalingGroups,
    group: &AutoScalingGroup,
    image: &str,
) -> Result<(), Error> {
    let template = template_of(group).ok_or_else(changed)?;
    let source = read(&aws.ec2, template, version_of(template)).await?;
    if image_in(&source) == Some(image) {
        return Ok(());
    }
    let id = source.launch_template_id().unwrap_or_default();
    let from = source.version_number().unwrap_or_default().to_string();
    let (ec2, description) =
        (client!(aws_sdk_ec2, &aws.for_writes), format!("orlop: {image} from {from}"));
    let mut version = Some(read(&aws.ec2, template, LATEST).await?)
        .filter(|latest| latest.version_description() == Some(&description));
    if version.is_none() {
        let request = (ec2.create_launch_template_version().launch_template_id(id))
            .source_version(from)
            .version_description(description)
            .launch_template_data(RequestLaunchTemplateData::builder().image_id(image).build());
        version = send!("ec2:CreateLaunchTemplateVersion", request)?.launch_template_version;
    }
    let number = version.and_then(|made| made.version_number).ok_or_else(no_version)?.to_string();

    match version_of(template) {
        LATEST => Ok(()),
        DEFAULT => {
            let request = ec2.modify_launch_template().launch_template_id(id);
            send!("ec2:ModifyLaunchTemplate", request.default_version(number)).map(drop)
        }
        _ => {
            let wanted = LaunchTemplateSpecification::builder().launch_template_id(id);
            point_at(aws, group, wanted.version(number).build()).await
        }
    }
}

async fn point_at(
    aws: &AutoScalingGroups,
    group: &AutoScalingGroup,
    wanted: LaunchTemplateSpecification,
) -> Result<(), Error> {
    let request = client!(aws_sdk_autoscaling, &aws.for_writes).update_auto_scaling_group();
    let request = request.set_auto_scaling_group_name(group.auto_scaling_group_name.clone());
    // A plain template would take the place of the whole policy.
    let request = match group.mixed_instances_policy.clone() {
        Some(mut policy) => {
            if let Some(mixed) = &mut policy.launch_template {
                mixed.launch_template_specification = Some(wanted);
            }
            request.mixed_instances_policy(policy)
        }
        None => request.launch_template(wanted),
    };
    send!(UPDATE, request).map(drop)
}

async fn read(
    ec2: &aws_sdk_ec2::Client,
    template: &LaunchTemplateSpecification,
    version: &str,
) -> Result<LaunchTemplateVersion, Error> {
    let request = ec2.describe_launch_template_versions().versions(version);
    let request = match template.launch_template_id() {
        Some(id) => request.launch_template_id(id),
        None => request.set_launch_template_name(template.launch_template_name.clone()),
    };
    let versions = send!(VERSIONS, request)?.launch_template_versions;
    versions.into_iter().flatten().next().ok_or_else(no_version)
}

fn image_in(version: &LaunchTemplateVersion) -> Option<&str> {
    version.launch_template_data()?.image_id()
}

fn no_version() -> Error {
    Error::new(ErrorKind::Unavailable, "EC2 answered without the launch template's version")
}
