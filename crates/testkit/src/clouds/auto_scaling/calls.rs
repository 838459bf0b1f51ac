//! The Query API calls, as the API references of Auto Scaling and EC2 give them.

use std::fmt::Display;
use std::sync::Mutex;

use anyhow::Result;
use async_trait::async_trait;

use super::{Account, Group, Version};
use crate::clouds::aws::{error, failure, is_for_ec2};
use crate::clouds::{Api, Aws, Call, Fault, Machine, Reply, Request};
use crate::lock;

/// The elements of the result, or the code of a refusal.
pub(super) type Answer = Result<String, &'static str>;

pub(super) const INVALID: &str = "ValidationError";

#[async_trait]
impl Api for Mutex<Account> {
    fn classify(&self, request: &Request) -> Call {
        match request.field("Action") {
            "DescribeAutoScalingGroups"
                if values(request, "AutoScalingGroupNames.member.").is_empty() =>
            {
                Call::FirstPage
            }
            "DescribeAutoScalingGroups" => Call::Group,
            "DescribeLaunchTemplateVersions" => Call::Template,
            "DescribeInstances" => Call::Members,
            action if action.starts_with("Describe") || action.starts_with("Get") => Call::Other,
            _ => Call::Write,
        }
    }

    async fn answer(&self, request: &Request, fault: Option<Fault>) -> Result<Reply> {
        if let Some(fault) = fault {
            return Ok(failure(request, &fault));
        }
        let (action, mut account) = (request.field("Action"), lock(self));
        let answer = match is_for_ec2(request) {
            true => account.ec2(action, request),
            false => account
                .auto_scaling(action, request)
                .map(|result| tag(&format!("{action}Result"), result)),
        };
        Ok(match answer {
            Ok(body) => Reply::new(200, tag(&format!("{action}Response"), body)),
            Err(code) => error(request, 400, code),
        })
    }
}

impl Account {
    fn auto_scaling(&mut self, action: &str, request: &Request) -> Answer {
        match action {
            "GetCallerIdentity" => Ok(tag("Account", "123456789012")),
            "DescribeAutoScalingGroups" => {
                let names = values(request, "AutoScalingGroupNames.member.");
                let mut groups = self.groups.clone();
                groups.retain(|name, _| names.is_empty() || names.contains(&name.as_str()));
                let has_instances = request.field("IncludeInstances") != "false";
                let described = groups.iter().map(|(name, group)| {
                    describe(
                        name,
                        group,
                        &if has_instances { self.fleet.of(name) } else { Vec::new() },
                    )
                });
                Ok(list("AutoScalingGroups", "member", described))
            }
            "DescribeScalingActivities" => {
                let failed = |message| tag("StatusCode", "Failed") + &tag("StatusMessage", message);
                Ok(list("Activities", "member", self.launch_failure.iter().map(failed)))
            }
            "SetDesiredCapacity" | "UpdateAutoScalingGroup" => self.update(request),
            "TerminateInstanceInAutoScalingGroup" => {
                let is_it =
                    |one: &&Machine| one.id == request.field("InstanceId") && !one.is_leaving();
                let machine = self.fleet.all().iter().find(is_it).cloned().ok_or(INVALID)?;
                let group = self.groups.get_mut(&machine.group).ok_or(INVALID)?;
                let lowers = u32::from(request.field("ShouldDecrementDesiredCapacity") == "true");
                group.desired = (group.desired.checked_sub(lowers))
                    .filter(|size| *size >= group.min)
                    .ok_or(INVALID)?;
                self.fleet.end(&machine.group, &machine.id);
                self.fill(&machine.group);
                Ok(String::new())
            }
            _ => self.keep_groups(action, request),
        }
    }

    fn update(&mut self, request: &Request) -> Answer {
        let name = request.field("AutoScalingGroupName");
        let mut group = self.groups.get(name).cloned().ok_or(INVALID)?;
        group.max = request.field("MaxSize").parse().unwrap_or(group.max);
        group.min = request.field("MinSize").parse().unwrap_or(group.min);
        // The bounds take the size with them.
        group.desired = request
            .field("DesiredCapacity")
            .parse()
            .unwrap_or(group.desired.max(group.min).min(group.max));
        for prefix in
            ["LaunchTemplate", "MixedInstancesPolicy.LaunchTemplate.LaunchTemplateSpecification"]
        {
            let field = |name: &str| request.field(&format!("{prefix}.{name}")).to_owned();
            if !field("LaunchTemplateId").is_empty() {
                // Only one of the two may be given.
                field("LaunchTemplateName").is_empty().then_some(()).ok_or(INVALID)?;
                (group.template, group.version) = (field("LaunchTemplateId"), field("Version"));
                let overrides =
                    values(request, "MixedInstancesPolicy.LaunchTemplate.Overrides.member.");
                group.overrides = overrides.into_iter().map(String::from).collect();
            }
        }
        self.templates
            .get(&group.template)
            .and_then(|one| one.version(&group.version))
            .ok_or(INVALID)?;
        (group.min..=group.max).contains(&group.desired).then_some(()).ok_or(INVALID)?;
        self.groups.insert(name.into(), group);
        self.fill(name);
        Ok(String::new())
    }

    fn ec2(&mut self, action: &str, request: &Request) -> Answer {
        let (wanted, id) = (values(request, "Filter.1.Value."), request.field("LaunchTemplateId"));
        match action {
            "DescribeImages" => {
                let found = wanted.iter().filter(|image| !image.ends_with("0404"));
                let described = found.map(|image| {
                    tag("imageId", image)
                        + &tag("imageState", "available")
                        + &tag("rootDeviceName", "/dev/xvda")
                });
                return Ok(list("imagesSet", "item", described));
            }
            "DescribeInstances" if wanted.len() > 200 => return Err("FilterLimitExceeded"),
            "DescribeInstances" => {
                // EC2 knows of a new instance only a little after Auto Scaling does.
                let found = self
                    .fleet
                    .all()
                    .iter()
                    .filter(|one| wanted.contains(&&*one.id) && !one.is_starting());
                let described = found.map(|one| {
                    let fields = [
                        tag("instanceId", &one.id),
                        tag("imageId", &one.image),
                        tag("privateDnsName", &one.name),
                    ];
                    fields.concat() + &revision_tag(one.revision.as_deref())
                });
                return Ok(list(
                    "reservationSet",
                    "item",
                    [list("instancesSet", "item", described)],
                ));
            }
            "DescribeSubnets"
            | "DescribeLaunchTemplates"
            | "CreateLaunchTemplate"
            | "DeleteLaunchTemplate" => {
                return self.keep_templates(action, request);
            }
            _ => {}
        }
        let template = self.templates.get_mut(id).ok_or("InvalidLaunchTemplateId.NotFound")?;
        let find = |field| {
            let found = template
                .version(request.field(field))
                .map(|(number, version)| (number, version.clone()));
            found.ok_or("InvalidLaunchTemplateId.VersionNotFound")
        };
        match action {
            "DescribeLaunchTemplateVersions" => Ok(list(
                "launchTemplateVersionSet",
                "item",
                [describe_version(id, &find("LaunchTemplateVersion.1")?)],
            )),
            "CreateLaunchTemplateVersion" => {
                let mut version =
                    find("SourceVersion").map(|(_, version)| version).unwrap_or_default();
                version.image = request.field("LaunchTemplateData.ImageId").into();
                version.description = request.field("VersionDescription").into();
                template.versions.push(version.clone());
                Ok(tag(
                    "launchTemplateVersion",
                    describe_version(id, &(template.versions.len(), version)),
                ))
            }
            "ModifyLaunchTemplate" => {
                template.default = find("SetDefaultVersion")?.0;
                Ok(String::new())
            }
            _ => Err("InvalidAction"),
        }
    }
}

fn describe(name: &str, group: &Group, machines: &[Machine]) -> String {
    let template = [
        tag("LaunchTemplateId", &group.template),
        tag("LaunchTemplateName", &group.template),
        tag("Version", &group.version),
    ];
    let overrides =
        list("Overrides", "member", group.overrides.iter().map(|kind| tag("InstanceType", kind)));
    let mixed = tag("LaunchTemplateSpecification", template.concat()) + &overrides;
    let instance = |machine: &Machine| {
        let state = match machine {
            _ if machine.is_leaving() => "Terminating",
            _ if machine.is_starting() => "Pending",
            _ => "InService",
        };
        [
            tag("InstanceId", &machine.id),
            tag("AvailabilityZone", &machine.zone),
            tag("LifecycleState", state),
        ]
        .concat()
    };
    [
        tag("AutoScalingGroupName", name),
        tag("VPCZoneIdentifier", &group.subnet),
        tag("MinSize", group.min),
        tag("MaxSize", group.max),
        tag("DesiredCapacity", group.desired),
        match group.overrides.is_empty() {
            true => tag("LaunchTemplate", template.concat()),
            false => tag("MixedInstancesPolicy", tag("LaunchTemplate", mixed)),
        },
        list(
            "AvailabilityZones",
            "member",
            group.zones.iter().map(|zone| format!("{}{zone}", Aws::REGION)),
        ),
        list(
            "SuspendedProcesses",
            "member",
            group.suspended.iter().map(|name| tag("ProcessName", name)),
        ),
        list(
            "Tags",
            "member",
            group.tags.iter().map(|(key, value)| tag("Key", key) + &tag("Value", value)),
        ),
        list("Instances", "member", machines.iter().map(instance)),
    ]
    .concat()
}

fn describe_version(id: &str, (number, version): &(usize, Version)) -> String {
    let tags = tag("resourceType", "instance") + &revision_tag(version.revision.as_deref());
    let data = tag("imageId", &version.image) + &list("tagSpecificationSet", "item", [tags]);
    let fields = [
        tag("launchTemplateId", id),
        tag("versionNumber", number),
        tag("versionDescription", &version.description),
    ];
    fields.concat() + &tag("launchTemplateData", data)
}

fn revision_tag(revision: Option<&str>) -> String {
    list(
        "tagSet",
        "item",
        revision.map(|revision| tag("key", "orlop-revision") + &tag("value", revision)),
    )
}

/// The values of the fields whose names begin with `prefix`.
pub(super) fn values<'a>(request: &'a Request, prefix: &str) -> Vec<&'a str> {
    request
        .fields
        .iter()
        .filter(|(name, _)| name.starts_with(prefix))
        .map(|(_, value)| &**value)
        .collect()
}

pub(super) fn tag(name: &str, content: impl Display) -> String {
    format!("<{name}>{content}</{name}>")
}

pub(super) fn list(name: &str, each: &str, items: impl IntoIterator<Item = String>) -> String {
    tag(name, String::from_iter(items.into_iter().map(|item| tag(each, item))))
}
