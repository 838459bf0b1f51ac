use orlop_api::update::AutoscalingStrategySpec;
use orlop_reconcile::Problem;

use super::command;
use crate::DeploymentName;

/// The Deployment that a well-formed spec names.
pub(crate) fn check(spec: &AutoscalingStrategySpec) -> Result<DeploymentName, Problem> {
    if let Some(key) = command::malformed_key(spec) {
        let key = key.split('=').next().unwrap_or_default();
        let message = format!(
            "has a malformed key, {key:?}. Give the flag's name alone, with no dashes in front, no \
             \"=\" and no spaces."
        );
        return Err(Problem::new("spec.autoscalerExtraArgs", message));
    }
    DeploymentName::new(&spec.deployment_namespace, &spec.deployment_name).ok_or_else(|| {
        let message = "or spec.deploymentNamespace is not a valid name. Set them to those of the \
                       cluster-autoscaler's Deployment.";
        Problem::new("spec.deploymentName", message)
    })
}
