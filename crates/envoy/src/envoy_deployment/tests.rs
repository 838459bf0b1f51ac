use orlop_api::operator::{DiscoveryService, EnvoyDeployment};
use serde_json::{Value, json};

use super::children::Fleet;
use crate::Settings;
use crate::discovery_service::Names;

fn fleet(name: &str, mut spec: Value) -> EnvoyDeployment {
    (spec["envoyConfigRef"], spec["discoveryServiceRef"]) = (json!("ec"), json!("ds"));
    serde_json::from_value(
        json!({ "metadata": { "name": name, "namespace": "edge", "uid": "1" }, "spec": spec }),
    )
    .unwrap()
}

fn deployment(object: &EnvoyDeployment) -> Value {
    let mut service = DiscoveryService::new("ds", Default::default());
    service.metadata.namespace = Some("edge".into());
    let settings = &Settings::default();
    let fleet = Fleet {
        object,
        settings,
        discovery: Names::of(&service),
        node_id: "node",
        helper_image: "helper",
    };
    fleet.deployment(None, false).manifest().unwrap()
}

// A change to this rolls every user's Envoys.
#[test]
fn the_deployment_is_as_recorded() {
    let spec = json!({
        "adminPort": 9000,
        "ports": [{ "name": "https", "port": 8443 }],
        "extraArgs": ["--log-level", "debug"],
        "shutdownManager": { "serverPort": 9001, "drainTime": 60 },
    });
    insta::assert_snapshot!(format!("{:#}", deployment(&fleet("web", spec))));
}

#[test]
fn a_pinned_helper_gets_only_what_marin3rs_understands() {
    let mut object = fleet("web", json!({ "shutdownManager": { "image": "theirs" } }));
    object.metadata.annotations = Some([("orlop.dev/restricted".into(), "true".into())].into());
    let containers = deployment(&object)["spec"]["template"]["spec"]["containers"].take();
    assert_eq!(containers[1]["lifecycle"]["preStop"]["httpGet"]["path"], "/drain");
    assert_eq!(containers[1]["securityContext"]["readOnlyRootFilesystem"], false);
    assert_eq!(containers[0]["securityContext"]["runAsUser"], 101);
}

#[test]
fn a_bad_spec_has_its_field_named() {
    let port = |name, port, protocol| json!({ "ports": [{ "name": name, "port": port, "protocol": protocol }], "shutdownManager": {} });
    for (spec, field) in [
        (port("a", 9901, "UDP"), None),
        (port("a", 9901, "TCP"), Some("spec.ports[0].port")),
        (port("a", 8090, ""), Some("spec.ports[0].port")),
        (port("a", 0, "UDP"), Some("spec.ports[0].port")),
        (port("a", 1, "tcp"), Some("spec.ports[0].protocol")),
        (port("admin", 1, "TCP"), Some("spec.ports[0].name")),
        (
            json!({ "adminPort": 8090, "shutdownManager": {} }),
            Some("spec.shutdownManager.serverPort"),
        ),
        (
            json!({ "shutdownManager": { "drainTime": i64::MAX } }),
            Some("spec.shutdownManager.drainTime"),
        ),
        (json!({ "duration": "1h30m0s" }), None),
        (json!({ "duration": "2d" }), Some("spec.duration")),
        (json!({ "duration": "99999999999999999999999h" }), Some("spec.duration")),
        (
            json!({ "replicas": { "dynamic": { "minReplicas": 3, "maxReplicas": 2 } } }),
            Some("spec.replicas.dynamic.maxReplicas"),
        ),
    ] {
        let problems = super::problems(&fleet("web", spec));
        assert_eq!(
            Vec::from_iter(problems.iter().map(|problem| &*problem.field)),
            field.as_slice()
        );
    }
    assert_eq!(super::problems(&fleet(&"a".repeat(64), json!({})))[0].field, "metadata.name");
}
