use kube::api::DynamicObject;

/// Whether a Deployment's rollout is under way. A pod of the current template that cannot start is none.
pub fn has_old_pods(deployment: &DynamicObject) -> bool {
    Some(count(deployment, "observedGeneration")) < deployment.metadata.generation
        || count(deployment, "updatedReplicas") < count(deployment, "replicas")
}

/// Whether every pod of a Deployment is of the current template, and available.
pub fn is_rolled_out(deployment: &DynamicObject) -> bool {
    let wanted = deployment.data["spec"]["replicas"].as_i64().unwrap_or(1);
    !has_old_pods(deployment)
        && ["replicas", "availableReplicas"].map(|field| count(deployment, field)) == [wanted; 2]
}

fn count(deployment: &DynamicObject, field: &str) -> i64 {
    deployment.data["status"][field].as_i64().unwrap_or_default()
}
