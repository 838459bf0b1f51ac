//! A step as the write that the loop makes.

use orlop_api::update::ScalingGroupSpec;
use orlop_reconcile::ObjectStep;

use super::plan::Step;

pub(super) fn write(step: &Step) -> Option<ObjectStep> {
    match step {
        Step::Create(object) => {
            let ScalingGroupSpec { group_id, node_group_name, role, autoscaling, min, max, .. } =
                &object.spec;
            let role = role.map_or("unknown".into(), |role| role.to_string());
            let details = vec![format!(
                "groupId {group_id:?}, nodeGroupName {node_group_name:?}, role {role}, min {min}, max {max}{}",
                if *autoscaling { ", autoscaling as now" } else { "" }
            )];
            Some(ObjectStep::create(object).because("new cloud group").detailed(details))
        }
        Step::Update { object, wanted } => {
            let [from, to] = [object, wanted].map(|group| &group.spec.node_group_name);
            let step = ObjectStep::update(object, wanted, &[])?;
            let details = vec![format!("spec.nodeGroupName: {from:?} -> {to:?}")];
            Some(step.because("the group's node-group tag changed").detailed(details))
        }
        Step::Delete { object, cause } => {
            // The user's settings are lost with the object, so the log keeps them.
            let ScalingGroupSpec { min, max, autoscaling, .. } = object.spec;
            let lost = format!("it had min {min}, max {max}, autoscaling {autoscaling}");
            let step = ObjectStep::delete(object)?.detailed(vec![cause.clone(), lost]);
            Some(step.because("its group has been gone for the removal grace"))
        }
    }
}
