//! What each zone's group should be, and the names and hashes that follow from that.
//!
//! A name that changes makes a second resource, and a revision that changes replaces every node. So
//! no release may change how any of them is made.

use std::collections::BTreeMap;

use orlop_cloud::members::{OWNER_TAG, REVISION_TAG};
use orlop_cloud::provision::{Blueprint, Cloud, Machine, Owner, ZONE_TAG};
use orlop_reconcile::{Verdict, json_hash, short_hash};
use serde_json::json;

use crate::Settings;
use crate::bootstrap::Bootstrap;
use crate::spec::Spec;
use crate::tags::{self, Map};

pub(crate) fn group_name(owner: &Owner, zone: &str) -> String {
    let hash = short_hash(format!("{} {} {zone}", owner.token, owner.node_group));
    format!("ng-{:.30}-{hash:.8}", owner.node_group.replace('.', "-"))
}

/// What is the same in every zone.
pub(crate) struct Design<'a> {
    pub(crate) spec: &'a Spec,
    pub(crate) surge: i32,
    pub(crate) owner: &'a Owner,
    pub(crate) machine: Machine,
    pub(crate) bootstrap: Bootstrap<'a>,
    /// The class's and the AWSCluster's.
    pub(crate) tags: Map,
}

impl Design<'_> {
    /// By name, a salted hash of each setting that cannot change on a running node.
    pub(crate) fn inputs(&self) -> BTreeMap<String, String> {
        let machine = &self.machine;
        let mut firewalls = machine.firewalls.clone();
        firewalls.sort();
        let inputs = [
            ("machine", json!(machine.kind)),
            ("image", json!(machine.image)),
            ("root disk", json!([machine.disk_gb, machine.disk_type, machine.iops])),
            ("spare capacity", json!(machine.is_spare)),
            ("network", json!([firewalls, machine.is_accelerated, machine.is_public])),
            ("identity", json!(machine.identity)),
            ("userData", json!(short_hash(self.bootstrap.source))),
        ];
        inputs
            .map(|(name, value)| (name.into(), json_hash(&json!([self.owner.token, value]))))
            .into()
    }

    pub(crate) fn blueprint(
        &self,
        settings: &Settings,
        zone: &str,
        subnet: &str,
    ) -> Result<Blueprint, Verdict> {
        let (Self { spec, owner, bootstrap, .. }, mut blueprint) = (self, Blueprint::default());
        let (cloud, nodes) = (spec.cloud, &spec.node_template);
        blueprint.revision = json_hash(&json!(self.inputs()));
        let ours = [
            (&*settings.uid_tag, &*owner.cluster),
            (&settings.role_tag, "worker"),
            (&settings.node_group_tag, &owner.node_group),
            (OWNER_TAG, &owner.token),
            (ZONE_TAG, zone),
        ];
        let is_ours = |key: &&String| {
            let key = key.to_lowercase();
            key.starts_with("orlop-") || ours.iter().any(|(own, _)| own.eq_ignore_ascii_case(&key))
        };
        if let Some(key) = self.tags.keys().find(is_ours) {
            return Err(invalid(format!(
                "The tag {key} is one that Orlop sets. Remove it from the class or the AWSCluster."
            )));
        }
        let mut common = self.tags.clone();
        common.extend(ours.map(|(key, value)| (key.into(), value.into())));
        blueprint.instance_tags = common.clone();
        blueprint.instance_tags.insert(REVISION_TAG.into(), blueprint.revision.clone());
        blueprint.group_tags =
            if cloud == Cloud::Azure { blueprint.instance_tags.clone() } else { common };
        blueprint.group_tags.extend(tags::hints(
            cloud,
            &nodes.labels,
            &nodes.taints,
            self.machine.disk_gb,
        ));
        for all in [&blueprint.instance_tags, &blueprint.group_tags] {
            check(cloud, all)?;
        }
        if cloud == Cloud::Gcp {
            blueprint.kube_env = tags::kube_env(&nodes.labels, &nodes.taints);
        }

        let content = [
            json!(blueprint.instance_tags),
            json!([
                short_hash(&bootstrap.user_data),
                bootstrap.ssh_key,
                blueprint.kube_env,
                subnet
            ]),
        ];
        blueprint.name = group_name(owner, zone);
        blueprint.template = format!("{}-{:.8}", blueprint.name, json_hash(&json!(content)));
        (blueprint.owner, blueprint.zone, blueprint.subnet) =
            ((*owner).clone(), zone.into(), subnet.into());
        // The autoscaler obeys the ScalingGroup's maximum, so the room above that is the surge's.
        (blueprint.min, blueprint.max) = (spec.min, spec.max + self.surge);
        (blueprint.machine, blueprint.ssh_key) = (self.machine.clone(), bootstrap.ssh_key.clone());
        blueprint.user_data.clone_from(&bootstrap.user_data);
        Ok(blueprint)
    }
}

fn check(cloud: Cloud, all: &Map) -> Result<(), Verdict> {
    let fix =
        "The tags come from the class, the AWSCluster, the NodeGroup's name and spec.nodeTemplate.";
    if let Some((key, rule)) =
        all.iter().find_map(|(key, value)| Some((key, tags::rule(cloud, key, value)?)))
    {
        return Err(invalid(format!("This cloud would refuse the tag {key:.200}: {rule}. {fix}")));
    }
    let (count, most) = (all.len(), tags::most(cloud));
    if count > most {
        return Err(invalid(format!(
            "There would be {count} tags, and this cloud allows {most}. Remove some. {fix}"
        )));
    }
    Ok(())
}

fn invalid(message: String) -> Verdict {
    Verdict::stalled("InvalidSpec", message)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::tests::with;

    fn blueprint(edit: impl FnOnce(&mut Design<'_>)) -> Result<Blueprint, Verdict> {
        let spec = Spec::of(&with("spec nodeType", json!("CloudEphemeral"))).unwrap();
        let owner = Owner::new("uid", "web.eu", "0123456789abcdef0123456789abcdef");
        let class = json!({ "instanceType": "m5.large", "ami": "ami-1", "additionalSecurityGroups": ["sg-2", "sg-1"] });
        let machine = crate::class::read(Cloud::Aws, "c", &class, None).unwrap().machine;
        let bootstrap = Bootstrap {
            source: b"join {{orlop.token}}",
            user_data: b"join one".into(),
            ssh_key: String::new(),
        };
        let mut design =
            Design { spec: &spec, surge: 1, owner: &owner, machine, bootstrap, tags: Map::new() };
        edit(&mut design);
        design.blueprint(&Settings::new("uid"), "eu-west-1a", "subnet-1")
    }

    /// If this fails, an upgrade would replace every node or make every group again.
    #[test]
    fn names_and_revisions_are_pinned() {
        let Blueprint { name, template, revision, .. } = blueprint(|_| {}).unwrap();
        assert_eq!(
            [name, template, revision],
            ["ng-web-eu-e8cd0941", "ng-web-eu-e8cd0941-4ea8942a", "b99f1ba85986041c"]
        );
    }

    #[test]
    fn only_what_cannot_change_on_a_running_node_is_in_the_revision() {
        let before = blueprint(|_| {}).unwrap();
        let edits: [(fn(&mut Design<'_>), _); 7] = [
            (|design| design.machine.kind = "m5.xlarge".into(), (true, true)),
            (|design| design.machine.identity = Some("nodes".into()), (true, true)),
            (|design| design.bootstrap.source = b"other", (true, true)),
            (|design| design.bootstrap.user_data = b"join two".into(), (false, true)),
            (|design| design.tags = [("team".into(), "a".into())].into(), (false, true)),
            (|design| design.machine.firewalls.reverse(), (false, false)),
            (|design| design.surge = 5, (false, false)),
        ];
        for (index, (edit, expected)) in edits.into_iter().enumerate() {
            let after = blueprint(edit).unwrap();
            assert_eq!(
                (after.revision != before.revision, after.template != before.template),
                expected,
                "{index}"
            );
        }
    }

    #[test]
    fn a_tag_that_is_ours_illegal_or_one_too_many_is_refused() {
        let many = Vec::from_iter((0..50).map(|number| number.to_string()));
        for (keys, said) in [
            (vec!["Constellation-UID".into()], "Orlop sets"),
            (vec!["aws:a".into()], "begin with aws:"),
            (many, "allows 50"),
        ] {
            let refusal = blueprint(|design| {
                design.tags = keys.into_iter().map(|key| (key, String::new())).collect()
            });
            assert!(refusal.unwrap_err().message.contains(said), "{said}");
        }
    }
}
