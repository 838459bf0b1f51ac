use std::sync::Arc;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_autoscaling::operation::describe_auto_scaling_groups::builders::DescribeAutoScalingGroupsFluentBuilder as Describe;
use aws_sdk_autoscaling::types::{AutoScalingGroup, Filter};

use super::error::failed;
use super::launch_template;
use super::members::Details;
use crate::memo::Memo;
use crate::requests::PageTokens;
use crate::{Conventions, Error, ErrorKind, Group, Listing, NodeGroups, Tag};

pub(super) const DESCRIBE: &str = "autoscaling:DescribeAutoScalingGroups";

/// The Auto Scaling groups of one region. A group's ID is its name.
#[derive(Clone, Debug)]
pub struct AutoScalingGroups {
    pub(super) auto_scaling: aws_sdk_autoscaling::Client,
    pub(super) ec2: aws_sdk_ec2::Client,
    sts: aws_sdk_sts::Client,
    /// Writes are rare, so each makes its own client from this.
    pub(super) for_writes: SdkConfig,
    pub(super) details: Arc<Memo<Details>>,
}

impl AutoScalingGroups {
    /// Uses the region, credentials, endpoint and timeouts of `config`.
    pub fn new(config: &SdkConfig) -> Self {
        Self {
            auto_scaling: client!(aws_sdk_autoscaling, config),
            ec2: client!(aws_sdk_ec2, config),
            sts: client!(aws_sdk_sts, config),
            for_writes: super::without_retries(config),
            details: Arc::default(),
        }
    }

    pub(super) fn describe(&self) -> Describe {
        self.auto_scaling.describe_auto_scaling_groups().max_records(100).include_instances(false)
    }

    /// The group of this name, with its instances.
    pub(super) async fn whole(&self, id: &str) -> Result<Option<AutoScalingGroup>, Error> {
        let request =
            self.describe().auto_scaling_group_names(name_in(id)?).include_instances(true);
        let groups =
            all_pages!(DESCRIBE, request.clone(), set_next_token, next_token, auto_scaling_groups)?;
        Ok(groups.into_iter().find(|group| group.auto_scaling_group_name() == Some(id)))
    }
}

#[async_trait]
impl NodeGroups for AutoScalingGroups {
    async fn scope(&self) -> Option<String> {
        super::scope::scope(&self.sts).await
    }

    fn conventions(&self) -> Conventions {
        Conventions { lowercase_node_groups: true, ..Conventions::new("aws") }
    }

    async fn list(&self, owner: &Tag) -> Result<Listing, Error> {
        let filter = Filter::builder().name(format!("tag:{}", owner.key)).values(&owner.value);
        let mut groups = all_pages(self.describe().filters(filter.build())).await?;
        groups.retain(|group| group.tags.has(owner));
        Ok(Listing { groups, gaps: Vec::new() })
    }

    async fn get(&self, id: &str) -> Result<Option<Group>, Error> {
        let groups = all_pages(self.describe().auto_scaling_group_names(name_in(id)?)).await?;
        Ok(groups.into_iter().find(|group| group.id == id))
    }

    async fn resolve_image(&self, reference: &str) -> Result<String, Error> {
        launch_template::resolve(&self.ec2, reference).await
    }
}

/// Anything but a name, an ARN for one, would match no group and so pass for a deleted one.
fn name_in(id: &str) -> Result<&str, Error> {
    let is_name = (1..=255).contains(&id.len()) && !id.contains(':');
    let summary = "the ID is not an Auto Scaling group's name; give the name, not the ARN";
    is_name.then_some(id).ok_or_else(|| Error::new(ErrorKind::Invalid, summary))
}

pub(super) fn malformed() -> Error {
    Error::new(ErrorKind::Unavailable, format!("{DESCRIBE} gave a malformed page"))
}

async fn all_pages(request: Describe) -> Result<Vec<Group>, Error> {
    let (mut groups, mut tokens, mut token) = (Vec::new(), PageTokens::default(), None);
    loop {
        let sent = request.clone().set_next_token(token).send().await;
        let page = sent.map_err(|error| failed(DESCRIBE, &error))?;
        for group in page.auto_scaling_groups() {
            groups.push(convert(group).ok_or_else(malformed)?);
        }
        token = tokens.next(DESCRIBE, page.next_token())?;
        if token.is_none() {
            return Ok(groups);
        }
    }
}

pub(super) fn convert(group: &AutoScalingGroup) -> Option<Group> {
    let name = group.auto_scaling_group_name().filter(|name| !name.is_empty())?;
    let tags = group.tags().iter().filter_map(|tag| Some((tag.key()?, tag.value().unwrap_or(""))));
    Some(Group {
        tags: tags.collect(),
        size: group.desired_capacity().map(i64::from),
        bounds: group.min_size().zip(group.max_size()).map(|(min, max)| min..=max),
        deleting: group.status().is_some_and(|status| !status.is_empty()),
        ..Group::new(name, name, launch_template::image_of(group))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_with_a_status_is_being_deleted() {
        let group = AutoScalingGroup::builder().auto_scaling_group_name("a");
        assert!(!convert(&group.clone().build()).unwrap().deleting);
        assert!(convert(&group.status("Delete in progress").build()).unwrap().deleting);
    }
}
