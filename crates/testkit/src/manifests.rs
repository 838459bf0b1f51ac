//! The collections and objects that tests and the demo share.

use serde_json::{Value, json};

/// All ScalingGroups.
pub const SCALING_GROUPS: &str = "/apis/update.edgeless.systems/v1alpha1/scalinggroups";
/// All AutoscalingStrategies.
pub const STRATEGIES: &str = "/apis/update.edgeless.systems/v1alpha1/autoscalingstrategies";
/// All NodeVersions.
pub const NODE_VERSIONS: &str = "/apis/update.edgeless.systems/v1alpha1/nodeversions";
/// All PendingNodes.
pub const PENDING_NODES: &str = "/apis/update.edgeless.systems/v1alpha1/pendingnodes";
/// All Nodes.
pub const NODES: &str = "/api/v1/nodes";
/// The Deployments in `kube-system`.
pub const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/kube-system/deployments";

/// An object of `update.edgeless.systems`.
pub fn update_object(kind: &str, name: &str, spec: Value) -> Value {
    let api_version = "update.edgeless.systems/v1alpha1";
    json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": name }, "spec": spec })
}

/// The NodeVersion that new ScalingGroups name.
pub fn node_version(image: &str) -> Value {
    update_object("NodeVersion", "constellation-version", json!({ "image": image }))
}

/// A ScalingGroup of workers that follows [`node_version`], and has opted in to rollouts.
pub fn rolled_group(name: &str, id: &str) -> Value {
    let spec = json!({ "groupId": id, "role": "Worker", "nodeImage": "constellation-version" });
    let mut group = update_object("ScalingGroup", name, spec);
    group["metadata"]["annotations"] = json!({ "orlop.dev/rollout": "auto" });
    group
}

/// A cluster-autoscaler Deployment with no replicas.
pub fn autoscaler(name: &str, command: &[&str]) -> Value {
    let labels = json!({ "app": name });
    let container =
        json!({ "name": "main", "image": "autoscaler", "command": command, "args": ["--theirs"] });
    json!({
        "metadata": { "name": name },
        "spec": {
            "replicas": 0,
            "selector": { "matchLabels": labels },
            "template": { "metadata": { "labels": labels }, "spec": { "containers": [container] } },
        },
    })
}

/// The command of a Deployment's first container.
pub fn command(deployment: &Value) -> Vec<String> {
    let command = &deployment["spec"]["template"]["spec"]["containers"][0]["command"];
    serde_json::from_value(command.clone()).unwrap_or_default()
}

/// All NodeGroups.
pub const NODE_GROUPS: &str = "/apis/deckhouse.io/v1/nodegroups";
/// The Secrets in `kube-system`.
pub const SECRETS: &str = "/api/v1/namespaces/kube-system/secrets";

/// All instance classes of the kind `<provider>InstanceClass`.
pub fn classes(provider: &str) -> String {
    format!("/apis/deckhouse.io/v1/{}instanceclasses", provider.to_lowercase())
}

/// An instance class that Deckhouse's CRDs accept too.
pub fn instance_class(provider: &str, name: &str) -> Value {
    let size = match provider {
        "Azure" => "machineSize",
        "GCP" => "machineType",
        _ => "instanceType",
    };
    let kind = format!("{provider}InstanceClass");
    json!({ "apiVersion": "deckhouse.io/v1", "kind": kind, "metadata": { "name": name }, "spec": { size: "large" } })
}

/// A `CloudEphemeral` NodeGroup, scaled to zero, that uses a class.
pub fn node_group(name: &str, provider: &str, class: &str) -> Value {
    let reference = json!({ "kind": format!("{provider}InstanceClass"), "name": class });
    json!({
        "apiVersion": "deckhouse.io/v1",
        "kind": "NodeGroup",
        "metadata": { "name": name },
        "spec": {
            "nodeType": "CloudEphemeral",
            "cloudInstances": { "classReference": reference, "minPerZone": 0, "maxPerZone": 0 },
        },
    })
}

/// The Secret that makes `kind` the active one.
pub fn provider_secret(kind: &str) -> Value {
    let data = json!({ "instanceClassKind": kind, "aws": r#"{"secretAccessKey":"hunter2"}"# });
    json!({ "metadata": { "name": "d8-node-manager-cloud-provider" }, "stringData": data })
}

/// The collection of a kind in the namespace `default`, for the kinds around Envoy.
pub fn collection(kind: &str) -> String {
    let api = match kind {
        "EnvoyConfig" | "EnvoyConfigRevision" => "apis/marin3r.3scale.net/v1alpha1",
        "Deployment" => "apis/apps/v1",
        "HorizontalPodAutoscaler" => "apis/autoscaling/v2",
        "PodDisruptionBudget" => "apis/policy/v1",
        "Role" | "RoleBinding" => "apis/rbac.authorization.k8s.io/v1",
        "EndpointSlice" => "apis/discovery.k8s.io/v1",
        "Secret" | "Service" | "ServiceAccount" | "Pod" => "api/v1",
        _ => "apis/operator.marin3r.3scale.net/v1alpha1",
    };
    format!("/{api}/namespaces/default/{}s", kind.to_lowercase())
}

/// The path of one such object.
pub fn path(kind: &str, name: &str) -> String {
    format!("{}/{name}", collection(kind))
}

/// An object of such a kind.
pub fn object(kind: &str, name: &str, spec: Value) -> Value {
    let collection = collection(kind);
    let api_version = collection.split("/namespaces").next().unwrap_or_default();
    let api_version = api_version.trim_start_matches("/apis/").trim_start_matches("/api/");
    json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": name }, "spec": spec })
}
