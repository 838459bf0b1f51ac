//! The calls that create, tag and delete groups and launch templates.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::calls::{Answer, INVALID, list, tag, values};
use super::{Account, Group, Template, Version};
use crate::clouds::Request;

impl Account {
    pub(super) fn keep_groups(&mut self, action: &str, request: &Request) -> Answer {
        let (name, tags) = (request.field("AutoScalingGroupName"), tags(request, "Tags.member"));
        let tagged = self.groups.get_mut(request.field("Tags.member.1.ResourceId"));
        match action {
            "CreateOrUpdateTags" => tagged.ok_or(INVALID)?.tags.extend(tags),
            "DeleteTags" => tagged.ok_or(INVALID)?.tags.retain(|key, _| !tags.contains_key(key)),
            "CreateAutoScalingGroup" if self.groups.contains_key(name) => {
                return Err("AlreadyExists");
            }
            "CreateAutoScalingGroup" => {
                let number = |field| request.field(field).parse::<u32>().map_err(|_| INVALID);
                let subnet = request.field("VPCZoneIdentifier");
                let group = Group {
                    min: number("MinSize")?,
                    max: number("MaxSize")?,
                    desired: number("DesiredCapacity")?,
                    zones: Vec::from_iter(subnet.chars().last()),
                    subnet: subnet.into(),
                    template: request.field("LaunchTemplate.LaunchTemplateId").into(),
                    version: request.field("LaunchTemplate.Version").into(),
                    tags,
                    ..Group::default()
                };
                let is_within = (group.min..=group.max).contains(&group.desired);
                (is_within && self.templates.contains_key(&group.template))
                    .then_some(())
                    .ok_or(INVALID)?;
                self.groups.insert(name.into(), group);
                self.fill(name);
            }
            "DeleteAutoScalingGroup" if !self.fleet.of(name).is_empty() => {
                return Err("ResourceInUse");
            }
            "DeleteAutoScalingGroup" => _ = self.groups.remove(name).ok_or(INVALID)?,
            _ => return Err("InvalidAction"),
        }
        Ok(String::new())
    }

    pub(super) fn keep_templates(&mut self, action: &str, request: &Request) -> Answer {
        match action {
            "DescribeSubnets" => {
                let described = values(request, "Filter.1.Value.").into_iter().filter_map(|id| {
                    Some(tag("subnetId", id) + &tag("availabilityZone", id.split_once('.')?.1))
                });
                Ok(list("subnetSet", "item", described))
            }
            "DescribeLaunchTemplates" => {
                let name = request.field("LaunchTemplateName.1");
                let found =
                    self.templates.iter().filter(|(_, one)| name.is_empty() || one.name == name);
                let described = Vec::from_iter(found.map(|(id, one)| {
                    let tags =
                        one.tags.iter().map(|(key, value)| tag("key", key) + &tag("value", value));
                    tag("launchTemplateId", id)
                        + &tag("launchTemplateName", &one.name)
                        + &list("tagSet", "item", tags)
                }));
                match described.is_empty() && !name.is_empty() {
                    true => Err("InvalidLaunchTemplateName.NotFoundException"),
                    false => Ok(list("launchTemplates", "item", described)),
                }
            }
            "CreateLaunchTemplate" => {
                let name = request.field("LaunchTemplateName");
                if self.templates.values().any(|one| one.name == name) {
                    return Err("InvalidLaunchTemplateName.AlreadyExistsException");
                }
                let data = BASE64_STANDARD.decode(request.field("LaunchTemplateData.UserData"));
                data.ok()
                    .filter(|data| data.len() <= 16 << 10)
                    .ok_or("InvalidUserData.Malformed")?;
                let version = Version {
                    image: request.field("LaunchTemplateData.ImageId").into(),
                    revision: tags(request, "LaunchTemplateData.TagSpecification.1.Tag")
                        .remove("orlop-revision"),
                    ..Version::default()
                };
                let tags = tags(request, "TagSpecification.1.Tag");
                let template =
                    Template { name: name.into(), tags, versions: vec![version], default: 1 };
                self.templates.insert(format!("lt-{:017}", fastrand::u32(..)), template);
                Ok(String::new())
            }
            // AWS deletes one that a group uses, too, and that group then launches nothing.
            _ => (self.templates.remove(request.field("LaunchTemplateId")))
                .map(|_| String::new())
                .ok_or("InvalidLaunchTemplateId.NotFound"),
        }
    }
}

fn tags(request: &Request, prefix: &str) -> BTreeMap<String, String> {
    let field = |number: u32, name| request.field(&format!("{prefix}.{number}.{name}")).to_owned();
    (1..)
        .map(|number| (field(number, "Key"), field(number, "Value")))
        .take_while(|(key, _)| !key.is_empty())
        .collect()
}
