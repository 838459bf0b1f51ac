//! An Auto Scaling group's instances, and its size.

use std::collections::BTreeMap;

use async_trait::async_trait;
use aws_sdk_autoscaling::types::{self, AutoScalingGroup, ScalingActivityStatusCode};
use aws_sdk_ec2::types::Filter;

use super::auto_scaling::{convert, malformed};
use super::{AutoScalingGroups, group_image};
use crate::members::{Boot, Instance, Members, OWNER_TAG, REVISION_TAG, Roster, State, Write};
use crate::requests::changed;
use crate::{Error, ErrorKind};

pub(super) const UPDATE: &str = "autoscaling:UpdateAutoScalingGroup";
pub(super) const SET_SIZE: &str = "autoscaling:SetDesiredCapacity";
const TERMINATE: &str = "autoscaling:TerminateInstanceInAutoScalingGroup";
/// EC2 takes no more values in a filter.
const IDS_AT_ONCE: usize = 200;

/// What EC2 knows of an instance, and Auto Scaling does not.
#[derive(Clone, Debug, Default)]
pub(super) struct Details {
    boot: Boot,
    addresses: Vec<String>,
}

#[async_trait]
impl Members for AutoScalingGroups {
    async fn roster(&self, id: &str) -> Result<Option<Roster>, Error> {
        let Some(described) = self.whole(id).await? else { return Ok(None) };
        let group = convert(&described).ok_or_else(malformed)?;
        let details = self.details(id, &described, group.tags.get(OWNER_TAG).is_some()).await?;
        let instances = described.instances().iter().map(|listed| instance(listed, &details));
        Ok(Some(Roster {
            size: described.desired_capacity().ok_or_else(malformed)?,
            instances: instances.collect::<Option<_>>().ok_or_else(malformed)?,
            launches: group_image::launched(&self.ec2, &described).await?,
            unsupported: unsupported(&described).map(String::from),
            rebalances: described.availability_zones().len() > 1
                && !is_suspended(&described, "AZRebalance"),
            id: group.id,
            tags: group.tags,
            bounds: group.bounds,
            ..Roster::default()
        }))
    }

    fn how_to_pin(&self, image: &str) -> Option<&'static str> {
        let is_id = |id: &str| !id.is_empty() && id.bytes().all(|byte| byte.is_ascii_hexdigit());
        (!image.to_lowercase().strip_prefix("ami-").is_some_and(is_id))
            .then_some("an AMI's ID, such as ami-0123456789abcdef0")
    }

    async fn check_image(&self, group: &Roster, image: &str) -> Result<Vec<String>, Error> {
        group_image::check(self, &group.id, &image.to_lowercase()).await
    }

    // No call can be made conditional, so each follows a read of its own.
    async fn write(&self, read: &Roster, write: &Write, _: &str) -> Result<(), Error> {
        let before = self.whole(&read.id).await.map_err(|error| match error.kind() {
            ErrorKind::Unavailable => Error::new(ErrorKind::Conflict, error.summary()),
            _ => error,
        });
        let group = before?.ok_or_else(changed)?;
        let written = match write {
            Write::SetImage(image) => group_image::set(self, &group, &image.to_lowercase()).await,
            _ => self.resize(read, &group, write).await,
        };
        written.map_err(unless_busy)
    }

    async fn launch_failure(&self, group: &Roster) -> Result<Option<String>, Error> {
        let request = self.auto_scaling.describe_scaling_activities();
        let request = request.auto_scaling_group_name(&group.id).max_records(1);
        let latest = send!("autoscaling:DescribeScalingActivities", request)?;
        let failed = latest.activities().first().filter(|activity| {
            use ScalingActivityStatusCode::{Cancelled, Failed};
            matches!(activity.status_code(), Some(Failed | Cancelled))
        });
        Ok(failed.and_then(|activity| activity.status_message()).map(String::from))
    }
}

impl AutoScalingGroups {
    async fn details(
        &self,
        id: &str,
        group: &AutoScalingGroup,
        needs_revision: bool,
    ) -> Result<BTreeMap<String, Details>, Error> {
        let (mut known, mut details, mut unknown) = (self.details.of(id), BTreeMap::new(), vec![]);
        for id in group.instances().iter().filter_map(types::Instance::instance_id) {
            // A new instance gets its address and its tags a little late.
            let whole = known.remove_entry(id).filter(|(_, Details { boot, addresses })| {
                !addresses.is_empty() && (boot.revision.is_some() || !needs_revision)
            });
            unknown.extend(whole.is_none().then(|| id.to_owned()));
            details.extend(whole);
        }
        // With `InstanceIds`, one that EC2 does not know yet would fail the call.
        for ids in unknown.chunks(IDS_AT_ONCE) {
            let filter = Filter::builder().name("instance-id").set_values(Some(ids.into()));
            let request = self.ec2.describe_instances().filters(filter.build());
            let call = "ec2:DescribeInstances";
            let found =
                all_pages!(call, request.clone(), set_next_token, next_token, reservations)?;
            details.extend(found.iter().flat_map(|one| one.instances()).filter_map(details_of));
        }
        self.details.keep(id, details.clone());
        Ok(details)
    }

    async fn resize(
        &self,
        read: &Roster,
        group: &AutoScalingGroup,
        write: &Write,
    ) -> Result<(), Error> {
        let sizes = group.desired_capacity().zip(group.min_size().zip(group.max_size()));
        let (size, (min, max)) = sizes.ok_or_else(changed)?;
        let members = group.instances().iter().filter(|one| state_of(one) != State::Leaving);
        let members = Vec::from_iter(members.filter_map(types::Instance::instance_id));
        let client = client!(aws_sdk_autoscaling, &self.for_writes);
        let update = || client.update_auto_scaling_group().auto_scaling_group_name(&read.id);
        let set_size = async |size| {
            let request = client.set_desired_capacity().auto_scaling_group_name(&read.id);
            send!(SET_SIZE, request.desired_capacity(size)).map(drop)
        };
        match write {
            Write::Terminate(id) if members.contains(&id.as_str()) => {
                let request = client.terminate_instance_in_auto_scaling_group().instance_id(id);
                send!(TERMINATE, request.should_decrement_desired_capacity(size > min)).map(drop)
            }
            _ if size != read.size => Err(changed()),
            Write::Grow { .. } if size < max => set_size(size + 1).await,
            Write::Grow { .. } if !read.is_owned() => {
                send!(UPDATE, update().desired_capacity(size + 1).max_size(size + 1)).map(drop)
            }
            Write::Shrink if size > min && members.len() < size as usize => {
                set_size(size - 1).await
            }
            Write::LowerMax(to) if read.bounds == Some(min..=max) && *to >= size => {
                send!(UPDATE, update().max_size(*to)).map(drop)
            }
            _ => Err(changed()),
        }
    }
}

/// A write that AWS will take later is a conflict, and no refusal.
pub(super) fn unless_busy(error: Error) -> Error {
    match error.code() {
        "ScalingActivityInProgress"
        | "ResourceContention"
        | "ResourceInUse"
        | "AlreadyExists"
        | "InvalidLaunchTemplateName.AlreadyExistsException" => {
            Error::new(ErrorKind::Conflict, error.summary())
        }
        _ => error,
    }
}

fn details_of(instance: &aws_sdk_ec2::types::Instance) -> Option<(String, Details)> {
    let revision = instance.tags().iter().find(|tag| tag.key() == Some(REVISION_TAG));
    let boot = Boot {
        image: instance.image_id().map(String::from),
        revision: revision.and_then(|tag| tag.value()).map(String::from),
        template: None,
    };
    let addresses = [instance.private_dns_name(), instance.private_ip_address()];
    let addresses = addresses.into_iter().flatten().filter(|address| !address.is_empty());
    let details = Details { boot, addresses: addresses.map(String::from).collect() };
    Some((instance.instance_id()?.into(), details))
}

fn instance(listed: &types::Instance, details: &BTreeMap<String, Details>) -> Option<Instance> {
    let (id, zone) = (listed.instance_id()?, listed.availability_zone()?);
    let Details { boot, addresses } = details.get(id).cloned().unwrap_or_default();
    Some(Instance {
        id: id.into(),
        provider_id: format!("aws:///{zone}/{id}"),
        zone: zone.into(),
        addresses,
        state: state_of(listed),
        boot,
        failure: None,
    })
}

fn state_of(instance: &types::Instance) -> State {
    match instance.lifecycle_state().map_or("", |state| state.as_str()) {
        "InService" => State::Running,
        state if state.starts_with("Pending") => State::Starting,
        state if state.starts_with("Terminat") || state.starts_with("Detach") => State::Leaving,
        _ => State::Standby,
    }
}

fn is_suspended(group: &AutoScalingGroup, process: &str) -> bool {
    group.suspended_processes().iter().any(|suspended| suspended.process_name() == Some(process))
}

fn unsupported(group: &AutoScalingGroup) -> Option<&'static str> {
    let mixed = group.mixed_instances_policy().and_then(|policy| policy.launch_template());
    let overrides = mixed.map(|mixed| mixed.overrides()).unwrap_or_default();
    let counts_instances = group.desired_capacity_type().is_none_or(|unit| unit == "units");
    let rules = [
        (group.status().is_some_and(|status| !status.is_empty()), "It is being deleted."),
        (
            group.tags().iter().any(|tag| tag.key() == Some("eks:nodegroup-name")),
            "EKS manages it. Update it through EKS.",
        ),
        (
            group_image::template_of(group).is_none(),
            "It has a launch configuration. Move it to a launch template.",
        ),
        (group.warm_pool_configuration().is_some(), "It has a warm pool. Delete the pool."),
        (
            !counts_instances || overrides.iter().any(|one| one.weighted_capacity().is_some()),
            "Its capacity is weighted. Have it count instances.",
        ),
        (
            (overrides.iter()).any(|one| {
                one.launch_template_specification().is_some() || one.image_id().is_some()
            }),
            "An override has its own template or image. Give those instances their own group.",
        ),
        (
            is_suspended(group, "Launch") || is_suspended(group, "Terminate"),
            "Its Launch or Terminate process is suspended. Resume it.",
        ),
    ];
    rules.into_iter().find_map(|(applies, why)| applies.then_some(why))
}
