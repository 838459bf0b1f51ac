//! Joins a NodeGroup, its class, its network and its Secret into a blueprint for each zone.

use orlop_cloud::provision::{Blueprint, Cloud};
use orlop_reconcile::{Problem, Verdict};

use super::{Observer, Shared};
use crate::blueprint::Design;
use crate::bootstrap::{self, SECRET_TYPE};
use crate::class::{self, kind_for};
use crate::managed::Managed;
use crate::spec::Spec;

impl Observer<'_> {
    pub(super) async fn design(
        &self,
        managed: &mut Managed,
        shared: &Shared,
    ) -> Result<Vec<Blueprint>, Verdict> {
        let invalid = |message: String| Verdict::stalled("InvalidSpec", message);
        let spec = managed.spec.insert(
            Spec::of(&managed.stored.object).map_err(|problems| Problem::verdict(&problems))?,
        );
        let (cloud, kind) = (self.cloud.cloud(), kind_for(self.cloud.cloud()));
        if spec.cloud != cloud {
            return Err(invalid(format!(
                "spec.cloudInstances.classReference.kind does not fit --cloud. Use {kind}."
            )));
        }
        let class = shared.classes.get(&spec.class).ok_or_else(|| {
            Verdict::stalled(
                "InstanceClassNotFound",
                format!("The {kind} {} does not exist. Create it.", spec.class),
            )
        })?;
        let class =
            class::read(cloud, &spec.class, &class.data["spec"], spec.default_image.as_deref())?;
        spec.ignored.extend(class.ignores_capacity.then(|| format!("spec.capacity of the {kind}")));

        let spec = &*spec;
        let unusable = |why: &str| {
            Verdict::stalled(
                "BootstrapSecretInvalid",
                format!("The Secret {}/{} {why}", self.namespace, spec.secret),
            )
        };
        let missing = || {
            unusable(&format!(
                "is missing, or not of the type {SECRET_TYPE}. Create it with that type."
            ))
        };
        let secret = shared.secrets.get(&spec.secret).ok_or_else(missing)?;
        let network = self.network(spec).await?;
        let bootstrap =
            bootstrap::render(cloud, secret, &spec.node_template, network.endpoint.as_deref());
        let (mut machine, mut tags) = (class.machine, network.tags);
        machine.firewalls.retain(|own| !network.security_groups.contains(own));
        machine.firewalls.splice(..0, network.security_groups);
        machine.identity.clone_from(&spec.identity);
        if cloud == Cloud::Aws && machine.firewalls.is_empty() {
            return Err(invalid(format!(
                "The nodes would have no security group. Set spec.additionalSecurityGroups in the {kind}."
            )));
        }
        tags.extend(class.tags);
        tags.extend(network.cluster_tag.map(|key| (key, "owned".into())));
        let (surge, bootstrap) =
            (managed.draining.surge.into(), bootstrap.map_err(|why| unusable(&why))?);
        let design = Design { spec, surge, owner: &managed.owner, machine, bootstrap, tags };
        managed.inputs = design.inputs();

        // Only an explicit list retires a zone.
        let mut zones = spec.zones.clone();
        if zones.is_empty() {
            zones.extend(network.subnets.keys().chain(managed.zones.keys()).cloned());
            zones.sort();
            zones.dedup();
        }
        let blueprint = |zone: &String| {
            let group = managed.zones.get(zone).and_then(|zone| zone.group.as_ref());
            let (has, listed) =
                (group.and_then(|(group, _)| group.subnet.as_ref()), network.subnets.get(zone));
            let subnet = listed.and_then(|listed| {
                listed.iter().find(|one| Some(*one) == has).or(listed.iter().min())
            });
            let lacks = || {
                invalid(format!(
                    "The zone {zone} has no subnet. Add one, or list the other zones in spec.cloudInstances.zones."
                ))
            };
            design.blueprint(self.settings, zone, subnet.ok_or_else(lacks)?)
        };
        zones.iter().map(blueprint).collect()
    }
}
