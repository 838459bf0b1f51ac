//! What only AWS has.

use orlop_testkit::Result;
use orlop_testkit::clouds::{AutoScaling, Aws, Machines, NewGroup, TestCloud, TestFleet};

use super::lab::{Lab, group};
use crate::common::worker;

#[tokio::test]
async fn moto_agrees_however_a_group_names_its_version() -> Result<()> {
    let lab = Lab::start(Aws::start()).await?;
    let (old, new) =
        (lab.cloud.register_image("old").await?, lab.cloud.register_image("new").await?);
    let groups = [("number", "1"), ("latest", "$Latest"), ("default", "$Default")];
    for (name, version) in groups {
        let data = [
            ("LaunchTemplateName", name),
            ("LaunchTemplateData.ImageId", &old),
            ("LaunchTemplateData.InstanceType", "m5.large"),
        ];
        lab.cloud.call("ec2", "CreateLaunchTemplate", &data).await?;
        let launch =
            [("LaunchTemplate.LaunchTemplateName", name), ("LaunchTemplate.Version", version)];
        lab.cloud.create_with(&NewGroup { size: 1, ..worker(name) }, &launch).await?;
        lab.opt_in(name).await?;
    }
    let sizes = lab.cloud.sizes("number").await?;
    lab.kubelets.keep_between(3, 5);
    lab.want(&new).await?;
    let _running = lab.orlop.clone().flag("rollout-max-concurrent", "2").run().await?;
    for (name, _) in groups {
        lab.expect_rolled(name, sizes, &new).await?;
    }
    lab.expect_no_harm()
}

#[tokio::test]
async fn an_image_reaches_no_group_that_has_not_asked_and_a_mixed_policy_survives() -> Result<()> {
    let lab = Lab::start(AutoScaling::start()).await?;
    let (cloud, [old, new]) = (&lab.cloud, [1, 2].map(|number| lab.cloud.image(number)));
    for name in ["default", "mixed"] {
        lab.add_group(name, 0).await?;
    }
    cloud.create(worker("sharer")).await?;
    for name in ["default", "sharer"] {
        cloud.edit(name, |group| {
            (group.template, group.version) = ("lt-default".into(), "$Default".into())
        })?;
    }
    cloud.edit("mixed", |group| {
        (group.overrides, group.zones) = (vec!["m5.large".into()], vec!['a', 'b'])
    })?;
    lab.want(&new).await?;
    let _running = lab.orlop.run().await?;
    lab.expect("default", "SharedTemplate", &["the group sharer"]).await?;
    lab.expect("mixed", "UpToDate", &[]).await?;
    assert_eq!([cloud.launches("sharer").await?, cloud.launches("mixed").await?], [&*old, &new]);
    assert_eq!(cloud.edit("mixed", |group| group.overrides.clone())?, ["m5.large"]);
    assert!(lab.cluster.event("mixed", "ZoneRebalanceActive").await?.contains("AZRebalance"));

    lab.opt_in("sharer").await?;
    lab.expect("default", "UpToDate", &[]).await?;
    assert_eq!((cloud.launches("sharer").await?, cloud.versions("sharer")?), (new, 2));
    lab.expect_no_harm()
}

#[tokio::test]
async fn a_launch_that_fails_is_explained_and_a_new_node_takes_over_in_its_own_zone() -> Result<()>
{
    let lab = Lab::start(AutoScaling::start()).await?;
    let cloud = &lab.cloud;
    cloud.create(worker("a")).await?;
    cloud.edit("a", |group| group.zones = vec!['a', 'b'])?;
    cloud.resize("a", 3).await?;
    cloud.edit("a", |group| (group.min, group.max) = (3, 3))?;
    let (nodes, sizes) = (lab.opt_in("a").await?, cloud.sizes("a").await?);
    lab.kubelets.keep_between(3, 4);
    cloud.fail_launches(Some("There is no Spot capacity"));
    lab.want_image(2).await?;
    let hasty = lab.orlop.clone().flag("rollout-join-timeout", "3s").run().await?;
    lab.expect_phase("a-0", "Failed").await?;
    lab.expect("a", "Halted", &["no instance has been launched", "There is no Spot capacity"])
        .await?;
    lab.expect_at_rest("a", sizes).await?;
    assert_eq!(lab.await_nodes("a").await?, nodes);
    hasty.stop().await?;

    // The oldest node is in zone a, and the new one comes up in b.
    cloud.fail_launches(None);
    lab.annotate(&group("a"), "rollout", "").await?;
    let _running = lab.orlop.run().await?;
    lab.cluster.expect_condition(&group("a"), "NodesUpToDate", "").await?;
    lab.annotate(&group("a"), "rollout", "auto").await?;
    lab.expect_rolled("a", sizes, &cloud.image(2)).await?;
    let replaced = lab.cluster.events("a", "NodeReplaced").await?;
    assert!(
        replaced.contains(&format!("ip-4 has taken the place of {}.", nodes[1])),
        "{replaced:?}"
    );
    lab.expect_no_harm()
}
