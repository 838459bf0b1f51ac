//! The ScalingGroup through which the cluster-autoscaler and `node-rollout` learn of a cloud group.

use kube::ResourceExt;
use orlop_api::update::{NodeRole, ScalingGroup};
use orlop_cloud::provision::Provisioned;
use orlop_reconcile::{MANAGED_BY, MANAGER, ObjectStep, is_paused};

use super::{Planner, Work};
use crate::managed::Zone;
use crate::spec::ROLLOUT;

const LABEL: &str = "orlop.dev/node-group";
/// What the cloud group launches. Its change wakes `node-rollout`, which seldom reads a cloud at rest.
const REVISION: &str = "orlop.dev/revision";

impl Planner<'_> {
    /// Whether it is stored as it should be. That of a retired zone lets nothing more be added.
    pub(super) fn keep_scaling_group(&mut self, zone: &Zone, group: &Provisioned) -> bool {
        let spec = self.managed.spec.as_ref().filter(|_| zone.blueprint.is_some());
        let mut wanted = match (&zone.scaling_group, spec) {
            (Some(stored), _) => stored.clone(),
            (None, Some(_)) => self.new_object(zone, group),
            (None, None) => return true,
        };
        wanted.labels_mut().insert(LABEL.into(), self.managed.name().into());
        wanted.spec.node_image.clear();
        wanted.spec.autoscaling = spec.is_some_and(|spec| spec.max > spec.min);
        let is_ours =
            |key: &str| if spec.is_some() { key.starts_with(ROLLOUT) } else { key == ROLLOUT };
        wanted.metadata.annotations.iter_mut().for_each(|all| all.retain(|key, _| !is_ours(key)));
        if let Some(spec) = spec {
            (wanted.spec.min, wanted.spec.max) = (spec.min, spec.max);
            wanted.annotations_mut().extend(spec.rollout.clone());
            let launched =
                zone.group.as_ref().and_then(|(_, roster)| roster.launches.revision.clone());
            wanted.annotations_mut().extend(launched.map(|revision| (REVISION.into(), revision)));
        }
        let step = match &zone.scaling_group {
            Some(stored) if *stored == wanted => return true,
            Some(stored) if is_paused(&stored.metadata) => {
                let work = if spec.is_some() { Work::Provisioning } else { Work::Deleting };
                self.note(
                    work,
                    format!(
                        "The ScalingGroup {} is paused, and needs an edit. Lift the pause.",
                        stored.name_any()
                    ),
                );
                return false;
            }
            Some(stored) => ObjectStep::update(stored, &wanted, &[]),
            None => Some(ObjectStep::create(&wanted)),
        };
        let (spec, mode) =
            (&wanted.spec, wanted.annotations().get(ROLLOUT).map_or("off", String::as_str));
        let details = vec![format!(
            "min {}, max {}, autoscaling {}, rollout {mode}",
            spec.min, spec.max, spec.autoscaling
        )];
        self.write(step.map(|step| step.detailed(details)));
        false
    }

    pub(super) fn write(&mut self, step: Option<ObjectStep>) {
        let reason = format!("it follows the NodeGroup {}", self.managed.name());
        self.plan
            .writes
            .extend(step.map(|step| step.because(reason).on_behalf_of(self.managed.id())));
    }

    /// As `scaling-group` would make it, only sooner.
    fn new_object(&self, zone: &Zone, group: &Provisioned) -> ScalingGroup {
        let mut object = ScalingGroup::new(&zone.name, Default::default());
        object.labels_mut().insert(MANAGED_BY.into(), MANAGER.into());
        let spec = &mut object.spec;
        (spec.group_id, spec.autoscaler_group_name) =
            (group.id.clone(), group.autoscaler_name.clone());
        (spec.node_group_name, spec.role) = (self.managed.name().into(), Some(NodeRole::Worker));
        object
    }
}
