//! Which groups may be handed to the cluster-autoscaler.

use orlop_api::update::{NodeRole, ScalingGroup, ScalingGroupSpec};
use orlop_reconcile::{Problem, Truth, find_condition};

use crate::CLOUD_GROUP_PRESENT;

/// What is wrong with a spec that asks for autoscaling.
///
/// One bad `--nodes` makes the cluster-autoscaler reject its configuration for every group.
pub(crate) fn spec_problem(spec: &ScalingGroupSpec) -> Option<Problem> {
    identity_problem(spec).or_else(|| limits_problem(spec)).filter(|_| spec.autoscaling)
}

/// Why it can have no `--nodes` at all.
pub(crate) fn identity_problem(spec: &ScalingGroupSpec) -> Option<Problem> {
    Some(if spec.role == Some(NodeRole::ControlPlane) {
        Problem::new(
            "spec.role",
            "is ControlPlane, which is never autoscaled. Turn spec.autoscaling off.",
        )
    } else if spec.role != Some(NodeRole::Worker) {
        Problem::new("spec.role", "is not set. Set it to Worker if these nodes are workers.")
    } else if spec.autoscaler_group_name.trim().is_empty() {
        let message = "is empty. Set it, or turn spec.autoscaling off if the cluster-autoscaler cannot \
                       address this group.";
        Problem::new("spec.autoscalerGroupName", message)
    } else {
        return None;
    })
}

/// Why its limits are refused.
pub(crate) fn limits_problem(spec: &ScalingGroupSpec) -> Option<Problem> {
    let (ScalingGroupSpec { min, max, .. }, kept) =
        (spec, "Until then, the autoscaler keeps any limits that it has.");
    if *min < 0 {
        return Some(Problem::new("spec.min", format!("is {min}. Set it to 0 or more. {kept}")));
    }
    (max < min).then(|| {
        Problem::new(
            "spec.max",
            format!("({max}) is below spec.min ({min}). Raise one or lower the other. {kept}"),
        )
    })
}

/// Whether the group was last seen gone, or going.
pub(crate) fn is_gone(group: &ScalingGroup) -> bool {
    let status = group.status.as_ref();
    let present = status.and_then(|status| find_condition(&status.conditions, CLOUD_GROUP_PRESENT));
    present.is_some_and(|present| Truth::of(present) == Truth::False)
}
