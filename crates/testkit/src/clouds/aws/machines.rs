//! The instances of moto's Auto Scaling groups, which start and end at once.

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;

use super::Aws;
use crate::clouds::{Machine, Machines, Sizes};

impl Aws {
    /// Registers an image, and returns its ID.
    pub async fn register_image(&self, name: &str) -> Result<String> {
        Ok(element(&self.call("ec2", "RegisterImage", &[("Name", name)]).await?, "imageId")?.into())
    }
}

#[async_trait]
impl Machines for Aws {
    async fn machines(&self) -> Result<Vec<Machine>> {
        let running = [("Filter.1.Name", "instance-state-name"), ("Filter.1.Value.1", "running")];
        let all = self.call("ec2", "DescribeInstances", &running).await?;
        // Each of these comes once for each instance.
        let each =
            |mark| all.split(mark).skip(1).map(|rest| rest.split('<').next().unwrap_or_default());
        let groups =
            all.split("aws:autoscaling:groupName").skip(1).map(|rest| element(rest, "value"));
        // Beside a launch or a termination, moto may list an instance without its group.
        ensure!(groups.clone().count() == each("<instanceId>").count(), "an instance is changing");
        let places = each("<availabilityZone>").zip(groups);
        let machine = |((id, image), (zone, group)): ((&str, &str), (&str, Result<&str>))| {
            Ok(Machine {
                id: id.into(),
                group: group?.into(),
                name: id.into(),
                provider_id: format!("aws:///{zone}/{id}"),
                zone: zone.into(),
                image: image.into(),
                ..Machine::default()
            })
        };
        each("<instanceId>").zip(each("<imageId>")).zip(places).map(machine).collect()
    }

    async fn sizes(&self, group: &str) -> Result<Sizes> {
        let name = [("AutoScalingGroupNames.member.1", group)];
        let xml = self.call("autoscaling", "DescribeAutoScalingGroups", &name).await?;
        Ok(Sizes {
            desired: element(&xml, "DesiredCapacity")?.parse()?,
            max: Some(element(&xml, "MaxSize")?.parse()?),
        })
    }
}

/// The text of the first element of this name.
fn element<'a>(xml: &'a str, name: &str) -> Result<&'a str> {
    let (_, rest) =
        xml.split_once(&format!("<{name}>")).with_context(|| format!("there is no {name}"))?;
    Ok(rest.split('<').next().unwrap_or_default())
}
