//! Creates and deletes Auto Scaling groups and their launch templates.

use std::collections::BTreeMap;

use async_trait::async_trait;
use aws_sdk_autoscaling::types::{self as scaling, AutoScalingGroup, LaunchTemplateSpecification};
use aws_sdk_ec2::types::{self as ec2, Filter, LaunchTemplate, ResourceType};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::auto_scaling::{DESCRIBE, convert, malformed};
use super::members::{SET_SIZE, UPDATE, unless_busy};
use super::{AutoScalingGroups, group_image};
use crate::provision::{
    Blueprint, Cloud, Inventory, Order, OwnerKeys, Provisioned, Provisioner, Template, ZONE_TAG,
    check_empty, with_room,
};
use crate::{Error, ErrorKind, Tags};

const TEMPLATES: &str = "ec2:DescribeLaunchTemplates";
/// A template is never edited, so it has no other version.
const VERSION: &str = "1";

#[async_trait]
impl Provisioner for AutoScalingGroups {
    fn cloud(&self) -> Cloud {
        Cloud::Aws
    }

    fn place(&self) -> Result<String, Error> {
        let region = self.for_writes.region().map(ToString::to_string);
        region.ok_or_else(|| Error::new(ErrorKind::Invalid, "no AWS region is set; set AWS_REGION"))
    }

    async fn group_id(&self, name: &str, _: &str) -> Result<String, Error> {
        Ok(name.into())
    }

    async fn inventory(&self, keys: &OwnerKeys, cluster_uid: &str) -> Result<Inventory, Error> {
        let tag = format!("tag:{}", keys.cluster);
        let request = self
            .describe()
            .filters(scaling::Filter::builder().name(&tag).values(cluster_uid).build());
        let groups =
            all_pages!(DESCRIBE, request.clone(), set_next_token, next_token, auto_scaling_groups)?;
        let request = self
            .ec2
            .describe_launch_templates()
            .filters(Filter::builder().name(tag).values(cluster_uid).build());
        let templates =
            all_pages!(TEMPLATES, request.clone(), set_next_token, next_token, launch_templates)?;
        Ok(Inventory {
            groups: groups
                .iter()
                .map(|group| provisioned(group, keys))
                .collect::<Result<_, _>>()?,
            templates: templates.iter().map(|one| template(one, keys)).collect(),
            has_gaps: false,
        })
    }

    async fn provisioned(&self, id: &str, keys: &OwnerKeys) -> Result<Option<Provisioned>, Error> {
        self.whole(id).await?.map(|group| provisioned(&group, keys)).transpose()
    }

    async fn template(&self, name: &str, keys: &OwnerKeys) -> Result<Option<Template>, Error> {
        match send!(TEMPLATES, self.ec2.describe_launch_templates().launch_template_names(name)) {
            Err(error) if error.code().contains("NotFound") => Ok(None),
            found => Ok(found?.launch_templates().first().map(|one| template(one, keys))),
        }
    }

    async fn subnet_zones(&self, subnets: &[String]) -> Result<BTreeMap<String, String>, Error> {
        let filter = Filter::builder().name("subnet-id").set_values(Some(subnets.into()));
        let request = self.ec2.describe_subnets().filters(filter.build());
        let found = all_pages!(
            "ec2:DescribeSubnets",
            request.clone(),
            set_next_token,
            next_token,
            subnets
        )?;
        Ok(found
            .into_iter()
            .filter_map(|subnet| subnet.subnet_id.zip(subnet.availability_zone))
            .collect())
    }

    async fn find_image(&self, image: &str) -> Result<(), Error> {
        group_image::find(&self.ec2, image).await.map(drop)
    }

    async fn provision(&self, order: &Order, _: &str) -> Result<(), Error> {
        self.carry_out(order).await.map_err(unless_busy)
    }
}

impl AutoScalingGroups {
    async fn carry_out(&self, order: &Order) -> Result<(), Error> {
        let groups = client!(aws_sdk_autoscaling, &self.for_writes);
        match order {
            Order::CreateTemplate(blueprint) => self.create_template(blueprint).await,
            Order::CreateGroup(blueprint, template) => {
                let request =
                    (groups.create_auto_scaling_group().auto_scaling_group_name(&blueprint.name))
                        .launch_template(specification(template))
                        .vpc_zone_identifier(&blueprint.subnet)
                        .health_check_type("EC2")
                        .min_size(blueprint.min)
                        .desired_capacity(blueprint.min)
                        .max_size(blueprint.max)
                        .set_tags(Some(group_tags(blueprint)));
                send!("autoscaling:CreateAutoScalingGroup", request).map(drop)
            }
            Order::Update { id, blueprint, template, removed } => {
                let request = groups.update_auto_scaling_group().auto_scaling_group_name(id);
                send!(UPDATE, request.launch_template(specification(template)))?;
                if !removed.is_empty() {
                    let tags = removed.iter().map(|key| group_tag(id, key).build());
                    send!(
                        "autoscaling:DeleteTags",
                        groups.delete_tags().set_tags(Some(tags.collect()))
                    )?;
                }
                let request = groups.create_or_update_tags().set_tags(Some(group_tags(blueprint)));
                send!("autoscaling:CreateOrUpdateTags", request).map(drop)
            }
            Order::SetBounds(read, min, max) => {
                with_room(self, read, *max).await?;
                let request = groups.update_auto_scaling_group().auto_scaling_group_name(&read.id);
                send!(UPDATE, request.min_size(*min).max_size(*max)).map(drop)
            }
            Order::Resize(read, size) => {
                with_room(self, read, *size).await?;
                let request = groups.set_desired_capacity().auto_scaling_group_name(&read.id);
                send!(SET_SIZE, request.desired_capacity(*size)).map(drop)
            }
            Order::DeleteGroup(read) => {
                check_empty(self, read).await?;
                let request = groups.delete_auto_scaling_group().auto_scaling_group_name(&read.id);
                send!("autoscaling:DeleteAutoScalingGroup", request).map(drop)
            }
            Order::DeleteTemplate(template) => {
                let request = client!(aws_sdk_ec2, &self.for_writes).delete_launch_template();
                match send!(
                    "ec2:DeleteLaunchTemplate",
                    request.launch_template_id(id_in(&template.reference))
                ) {
                    Err(error) if error.code().contains("NotFound") => Ok(()),
                    deleted => deleted.map(drop),
                }
            }
        }
    }

    async fn create_template(&self, blueprint: &Blueprint) -> Result<(), Error> {
        let machine = &blueprint.machine;
        // With any other name, the settings would add a second disk.
        let root = group_image::find(&self.ec2, &machine.image).await?.root_device_name;
        let volume = (ec2::LaunchTemplateEbsBlockDeviceRequest::builder()
            .volume_size(machine.disk_gb))
        .volume_type(machine.disk_type.as_str().into())
        .set_iops(machine.iops)
        .encrypted(true)
        .delete_on_termination(true);
        let disk = ec2::LaunchTemplateBlockDeviceMappingRequest::builder()
            .set_device_name(root)
            .ebs(volume.build());
        let metadata = ec2::LaunchTemplateInstanceMetadataOptionsRequest::builder()
            .http_tokens(ec2::LaunchTemplateHttpTokensState::Required)
            .http_put_response_hop_limit(2);
        let profile = |name| {
            ec2::LaunchTemplateIamInstanceProfileSpecificationRequest::builder().name(name).build()
        };
        let spot = ec2::LaunchTemplateInstanceMarketOptionsRequest::builder()
            .market_type(ec2::MarketType::Spot);
        let tag = |(key, value)| ec2::Tag::builder().key(key).value(value).build();
        let tags = Some(Vec::from_iter(blueprint.instance_tags.iter().map(tag)));
        let tagged = [ResourceType::Instance, ResourceType::Volume].map(|kind| {
            ec2::LaunchTemplateTagSpecificationRequest::builder()
                .resource_type(kind)
                .set_tags(tags.clone())
                .build()
        });
        let data = (ec2::RequestLaunchTemplateData::builder().image_id(&machine.image))
            .instance_type(machine.kind.as_str().into())
            .block_device_mappings(disk.build())
            .metadata_options(metadata.build())
            .set_iam_instance_profile(machine.identity.as_ref().map(profile))
            .set_instance_market_options(machine.is_spare.then(|| spot.build()))
            .set_security_group_ids(Some(machine.firewalls.clone()))
            .set_tag_specifications(Some(tagged.into()))
            .user_data(BASE64_STANDARD.encode(&blueprint.user_data));
        let own = ec2::TagSpecification::builder()
            .resource_type(ResourceType::LaunchTemplate)
            .set_tags(tags);
        let request = client!(aws_sdk_ec2, &self.for_writes).create_launch_template();
        let request =
            request.launch_template_name(&blueprint.template).tag_specifications(own.build());
        send!("ec2:CreateLaunchTemplate", request.launch_template_data(data.build())).map(drop)
    }
}

/// A reference is `<ID> <version>`.
fn id_in(reference: &str) -> &str {
    reference.split(' ').next().unwrap_or_default()
}

fn specification(reference: &str) -> LaunchTemplateSpecification {
    LaunchTemplateSpecification::builder()
        .launch_template_id(id_in(reference))
        .version(VERSION)
        .build()
}

fn group_tag(group: &str, key: &str) -> scaling::builders::TagBuilder {
    scaling::Tag::builder().resource_id(group).resource_type("auto-scaling-group").key(key)
}

fn group_tags(blueprint: &Blueprint) -> Vec<scaling::Tag> {
    let tag = |(key, value): (&String, _)| {
        group_tag(&blueprint.name, key).value(value).propagate_at_launch(false).build()
    };
    blueprint.group_tags.iter().map(tag).collect()
}

fn provisioned(described: &AutoScalingGroup, keys: &OwnerKeys) -> Result<Provisioned, Error> {
    let group = convert(described).ok_or_else(malformed)?;
    let reference = |named: &LaunchTemplateSpecification| {
        format!(
            "{} {}",
            named.launch_template_id().unwrap_or_default(),
            group_image::version_of(named)
        )
    };
    Ok(Provisioned {
        autoscaler_name: group.name,
        id: group.id,
        owner: keys.owner(&group.tags),
        zone: group.tags.get(ZONE_TAG).unwrap_or_default().into(),
        subnet: described.vpc_zone_identifier.clone(),
        tags: Some(group.tags),
        template: described.launch_template().map(reference).unwrap_or_default(),
        machine: None,
        is_deleting: group.deleting,
    })
}

fn template(described: &LaunchTemplate, keys: &OwnerKeys) -> Template {
    let tags =
        Tags::from_iter(described.tags().iter().filter_map(|tag| tag.key().zip(tag.value())));
    Template {
        name: described.launch_template_name().unwrap_or_default().into(),
        reference: format!("{} {VERSION}", described.launch_template_id().unwrap_or_default()),
        owner: keys.owner(&tags),
        zone: tags.get(ZONE_TAG).unwrap_or_default().into(),
    }
}
