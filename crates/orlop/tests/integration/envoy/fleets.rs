//! What must hold of EnvoyDeployments on marin3r's CRDs and on ours.

use orlop_testkit::manifests::{collection, object, path};
use orlop_testkit::{Result, eventually, eventually_eq, openssl};
use serde_json::{Value, json};

use super::lab::{CERTIFICATE, Lab};

const FLEET: &str = "EnvoyDeployment";
const HPA: &str = "HorizontalPodAutoscaler";
const PDB: &str = "PodDisruptionBudget";
const NAME: &str = "marin3r-envoydeployment-web";
const ENVOY: &str = "/spec/template/spec/containers/0";
const INIT_IMAGE: &str = "/spec/template/spec/initContainers/0/image";

pub(crate) fn labels(component: &str, instance: &str) -> Value {
    json!({
        "app.kubernetes.io/name": "marin3r",
        "app.kubernetes.io/managed-by": "marin3r-operator",
        "app.kubernetes.io/component": component,
        "app.kubernetes.io/instance": instance,
    })
}

pub(crate) fn conflicting_specs() -> [(Value, &'static str); 2] {
    [
        (json!({ "replicas": { "static": 1, "dynamic": { "maxReplicas": 2 } } }), "spec.replicas"),
        (
            json!({ "podDisruptionBudget": { "minAvailable": 1, "maxUnavailable": 1 } }),
            "spec.podDisruptionBudget",
        ),
    ]
}

pub(crate) async fn follow_their_spec_and_rest(lab: Lab) -> Result<()> {
    let cluster = &lab.cluster;
    let running = lab.orlop.run().await?;
    // The API server respells these quantities, which must not pass for drift.
    let resources =
        json!({ "requests": { "cpu": "0.5", "memory": "1024Mi" }, "limits": { "cpu": 1 } });
    let spec = json!({
        "replicas": { "static": 3 },
        "resources": resources,
        "ports": [{ "name": "http", "port": 8080 }],
        "podDisruptionBudget": { "minAvailable": 1 },
        "shutdownManager": {},
    });
    lab.fleet("web", spec).await?;
    let missing = cluster.event("web", "ReferenceNotFound").await?;
    assert!(
        missing.contains("DiscoveryService ds") && missing.contains("EnvoyConfig ec"),
        "{missing}"
    );
    assert_eq!(cluster.names(&collection("Deployment")).await?, [""; 0]);
    lab.add_references().await?;
    lab.expect("Deployment", NAME, "/spec/replicas", json!(3)).await?;
    lab.get("Secret", "envoy-client-cert-web").await?;
    lab.finish_rollout(NAME).await?;
    lab.expect(FLEET, "web", "/status/deploymentStatus/availableReplicas", json!(3)).await?;

    let dynamic = json!({ "minReplicas": 2, "maxReplicas": 9 });
    lab.edit(FLEET, "web", json!({ "replicas": { "static": null, "dynamic": dynamic } })).await?;
    lab.expect(HPA, NAME, "/spec/maxReplicas", json!(9)).await?;
    lab.converged().await?;
    assert_eq!(lab.get("Deployment", NAME).await?["spec"]["replicas"], 3);

    cluster.kubectl(&["scale", "deployment", NAME, "--replicas=7"]).await?.success()?;
    cluster.kubectl(&["rollout", "restart", "deployment", NAME]).await?.success()?;
    lab.edit("EnvoyConfig", "ec", json!({ "nodeID": "other" })).await?;
    let kept = lab.expect("Deployment", NAME, &format!("{ENVOY}/args/3"), json!("other")).await?;
    assert_eq!(kept["spec"]["replicas"], 7);
    assert!(
        kept["spec"]["template"]["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"]
            .is_string()
    );
    let behavior = json!({ "behavior": { "scaleDown": { "stabilizationWindowSeconds": 17 } } });
    lab.edit(FLEET, "web", json!({ "replicas": { "dynamic": behavior } })).await?;
    lab.expect(HPA, NAME, "/spec/behavior/scaleDown/stabilizationWindowSeconds", json!(17)).await?;

    cluster.kubectl(&["set", "image", "deployment", NAME, "envoy=drifted"]).await?.success()?;
    lab.expect("Deployment", NAME, &format!("{ENVOY}/image"), json!("envoyproxy/envoy:v1.29.0"))
        .await?;
    cluster
        .patch(
            &path("Deployment", NAME),
            json!([{ "op": "remove", "path": format!("{ENVOY}/readinessProbe") }]),
        )
        .await?;
    lab.expect("Deployment", NAME, &format!("{ENVOY}/readinessProbe/periodSeconds"), json!(5))
        .await?;
    let handler = json!([
    { "op": "add", "path": "/spec/template/spec/nodeSelector", "value": { "theirs": "kept" } },
    { "op": "replace", "path": format!("{ENVOY}/livenessProbe"), "value": { "tcpSocket": { "port": 1 } } },
    ]);
    let edited = cluster.patch(&path("Deployment", NAME), handler).await?;
    let repaired = lab
        .expect("Deployment", NAME, &format!("{ENVOY}/livenessProbe/httpGet/path"), json!("/ready"))
        .await?;
    assert_eq!(repaired["spec"]["template"]["spec"]["nodeSelector"]["theirs"], "kept");
    let generation = |deployment: &Value| deployment["metadata"]["generation"].as_i64();
    assert_eq!(generation(&repaired), generation(&edited).map(|edited| edited + 1));
    lab.edit(PDB, NAME, json!({ "minAvailable": null, "maxUnavailable": 5 })).await?;
    lab.expect(PDB, NAME, "/spec/minAvailable", json!(1)).await?;
    for kind in [HPA, PDB] {
        lab.converged().await?;
        cluster.delete(&path(kind, NAME)).await?;
        lab.get(kind, NAME).await?;
    }

    let fixed = json!({ "replicas": { "static": 7, "dynamic": null }, "podDisruptionBudget": { "minAvailable": null } });
    lab.edit(FLEET, "web", fixed).await?;
    lab.expect_gone(HPA, NAME).await?;
    lab.expect_gone(PDB, NAME).await?;
    assert_eq!(lab.get("Deployment", NAME).await?["spec"]["replicas"], 7);
    lab.edit("Deployment", NAME, json!({ "replicas": 1 })).await?;
    lab.expect("Deployment", NAME, "/spec/replicas", json!(7)).await?;

    let from_four = json!({ "static": null, "dynamic": { "minReplicas": 4, "maxReplicas": 5 } });
    for (replicas, count) in [(json!({ "static": 0 }), 0), (from_four, 4)] {
        lab.edit(FLEET, "web", json!({ "replicas": replicas })).await?;
        lab.expect("Deployment", NAME, "/spec/replicas", json!(count)).await?;
    }

    // A stranger's object of the same name is neither deleted nor overwritten.
    let stranger =
        lab.add(PDB, "marin3r-envoydeployment-second", json!({ "minAvailable": 9 })).await?;
    lab.fleet(
        "second",
        json!({ "replicas": { "dynamic": { "minReplicas": 4, "maxReplicas": 5 } } }),
    )
    .await?;
    lab.expect("Deployment", "marin3r-envoydeployment-second", "/spec/replicas", json!(4)).await?;
    lab.edit(FLEET, "second", json!({ "podDisruptionBudget": { "minAvailable": 1 } })).await?;
    assert!(cluster.event("second", "NameConflict").await?.contains(PDB));
    assert_eq!(lab.get(PDB, "marin3r-envoydeployment-second").await?, stranger);
    lab.expect_quiet(running, 8).await
}

/// Creates an object as marin3r does: by a plain write, which owns every field.
async fn leave(lab: &Lab, owner: &Value, labels: Value, mut child: Value) -> Result<Value> {
    let reference = json!({
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": true,
        "blockOwnerDeletion": true,
    });
    (child["metadata"]["ownerReferences"], child["metadata"]["labels"]) =
        (json!([reference]), labels);
    let collection = collection(child["kind"].as_str().unwrap_or_default());
    lab.cluster.create(&format!("{collection}?fieldManager=marin3r"), child).await
}

/// A certificate and its Secret, with an RSA key in PKCS#1, made by OpenSSL.
async fn leave_certificate(
    lab: &Lab,
    owner: &Value,
    name: &str,
    common_name: &str,
    days: u32,
    issuer: Option<&str>,
) -> Result<Value> {
    let file = |name: &str, ending| {
        lab.cluster.scratch(&format!("{name}.{ending}")).to_string_lossy().into_owned()
    };
    openssl(&format!("genrsa -traditional -out {} 2048", file(name, "key"))).await?;
    let signing = issuer.map_or(
        "-addext basicConstraints=critical,CA:TRUE -addext keyUsage=keyCertSign".into(),
        |ca| {
            format!(
                "-CA {} -CAkey {} -addext basicConstraints=CA:FALSE",
                file(ca, "crt"),
                file(ca, "key")
            )
        },
    );
    let subject = format!(
        "-subj /O=marin3r.3scale.net/CN={common_name} -addext subjectAltName=DNS:{common_name}"
    );
    let request = format!(
        "req -config /dev/null -x509 -days {days} -key {} {subject} {signing}",
        file(name, "key")
    );
    std::fs::write(file(name, "crt"), openssl(&request).await?)?;

    let signer = issuer.map_or(
        json!({ "selfSigned": {} }),
        |ca| json!({ "caSigned": { "caSecretRef": { "name": ca, "namespace": "default" } } }),
    );
    let spec = json!({ "commonName": common_name, "validFor": days * 86400, "isCA": issuer.is_none(), "signer": signer, "secretRef": { "name": name } });
    let certificate = leave(lab, owner, json!({}), object(CERTIFICATE, name, spec)).await?;
    let [pem, key] = ["crt", "key"].map(|ending| std::fs::read_to_string(file(name, ending)));
    let data = json!({ "tls.crt": pem?, "tls.key": key? });
    let secret = json!({ "kind": "Secret", "metadata": { "name": name }, "type": "kubernetes.io/tls", "stringData": data });
    leave(lab, &certificate, json!({}), secret).await
}

async fn leave_deployment(
    lab: &Lab,
    owner: &Value,
    name: &str,
    labels: Value,
    strategy: &str,
    pod: Value,
) -> Result<Value> {
    let template = json!({ "metadata": { "labels": labels }, "spec": pod });
    let spec = json!({ "replicas": 4, "selector": { "matchLabels": labels }, "strategy": { "type": strategy }, "template": template });
    leave(lab, owner, labels, object("Deployment", name, spec)).await
}

pub(crate) async fn leave_server(lab: &Lab, service: &Value) -> Result<Value> {
    let pod = json!({ "containers": [{ "name": "marin3r", "image": "marin3r" }] });
    leave_deployment(lab, service, "marin3r-ds", labels("discovery-service", "ds"), "Recreate", pod)
        .await
}

pub(crate) async fn take_over(lab: Lab) -> Result<()> {
    let service = lab.add_references().await?;
    let authority =
        leave_certificate(&lab, &service, "marin3r-ca-cert-ds", "marin3r-ca-ds", 1095, None)
            .await?;
    leave_server(&lab, &service).await?;
    let mut left = Vec::new();
    for name in ["a", "b"] {
        let fleet = lab
            .fleet(
                name,
                json!({ "shutdownManager": {}, "replicas": { "dynamic": { "maxReplicas": 9 } } }),
            )
            .await?;
        let hook = json!({ "httpGet": { "path": "/drain", "port": 8090 } });
        let manager = json!({ "name": "envoy-shtdn-mgr", "image": "marin3r", "livenessProbe": hook, "lifecycle": { "preStop": hook } });
        let pod = json!({
            "initContainers": [{ "name": "envoy-init-mgr", "image": "marin3r" }],
            "containers": [{ "name": "envoy", "image": "envoyproxy/envoy:v1.29.0" }, manager],
        });
        let (deployment, client) =
            (format!("marin3r-envoydeployment-{name}"), format!("envoy-client-cert-{name}"));
        let secret =
            leave_certificate(&lab, &fleet, &client, &client, 2, Some("marin3r-ca-cert-ds"))
                .await?;
        let old = leave_deployment(
            &lab,
            &fleet,
            &deployment,
            labels("envoy-deployment", name),
            "RollingUpdate",
            pod,
        )
        .await?;
        left.push((deployment, old, client, secret));
    }
    let plan = lab.orlop.output(&["plan"]).await?;
    assert!(plan.stdout.contains("it is taken over from its earlier controller"), "{plan:?}");
    assert_eq!((plan.code, lab.cluster.writes()?), (Some(2), vec![]));

    let running = lab.orlop.run().await?;
    lab.expect("Deployment", "marin3r-ds", "/spec/strategy/type", json!("RollingUpdate")).await?;
    lab.converged().await?;
    assert_eq!(lab.get("Secret", "marin3r-ca-cert-ds").await?, authority);
    let (ca, signed) =
        (lab.mount("marin3r-ca-cert-ds").await?, lab.mount("marin3r-server-cert-ds").await?);
    openssl(&format!(
        "verify -purpose sslserver -CAfile {}/tls.crt {}/tls.crt",
        ca.display(),
        signed.display()
    ))
    .await?;
    for (deployment, old, client, secret) in &left {
        assert_eq!(
            lab.get("Deployment", deployment).await?,
            *old,
            "no Envoy rolls before xDS serves"
        );
        let kept = lab
            .expect("Secret", client, "/data/ca.crt", authority["data"]["tls.crt"].clone())
            .await?;
        assert_eq!(kept["data"]["tls.crt"], secret["data"]["tls.crt"]);
    }

    lab.finish_rollout("marin3r-ds").await?;
    for expected in 1..=2 {
        let rolled = async || {
            let mut all = lab.cluster.list(&collection("Deployment")).await?;
            all.retain(|deployment| {
                deployment.pointer(INIT_IMAGE).is_some_and(|image| image == "helper:1")
            });
            anyhow::ensure!(all.len() >= expected, "too few have rolled");
            Ok(all)
        };
        eventually("a fleet rolls", rolled).await?;
        lab.converged().await?;
        let rolled = rolled().await?;
        assert_eq!(rolled.len(), expected, "one fleet rolls at a time");
        for deployment in rolled {
            lab.finish_rollout(orlop_testkit::name_of(&deployment)).await?;
        }
    }
    for (deployment, old, ..) in &left {
        let new = lab.get("Deployment", deployment).await?;
        assert_eq!(
            [&new["metadata"]["uid"], &new["spec"]["replicas"]],
            [&old["metadata"]["uid"], &json!(4)]
        );
        assert_eq!(new["spec"]["template"]["spec"]["containers"][1]["livenessProbe"], json!(null));
        assert_eq!(new["metadata"]["generation"], 2, "it rolls once");
        assert_eq!(new["metadata"]["ownerReferences"], old["metadata"]["ownerReferences"]);
    }
    lab.expect_quiet(running, 8).await
}

#[tokio::test]
async fn only_extra_arguments_are_left_for_the_kubelet_to_expand() -> Result<()> {
    let lab = Lab::start().await?;
    lab.add_references().await?;
    let spec = json!({ "clusterID": "c$$c", "adminAccessLogPath": "/$(POD_NAME)", "extraArgs": ["$(OWN)"] });
    lab.fleet("web", spec).await?;
    let _running = lab.orlop.run().await?;
    let pod = lab.get("Deployment", "marin3r-envoydeployment-web").await?["spec"].to_string();
    for argument in [r#""c$$$c""#, r#""/$$(POD_NAME)""#, r#""$(OWN)""#] {
        assert!(pod.contains(argument), "{pod}");
    }
    Ok(())
}

#[tokio::test]
async fn no_rollout_may_take_a_pod_before_another_is_ready() -> Result<()> {
    let (lab, name) = (Lab::start().await?, "marin3r-envoydeployment-web");
    lab.add_references().await?;
    lab.fleet("web", json!({ "replicas": { "static": 4 } })).await?;
    let _running = lab.orlop.run().await?;
    let read = async || {
        Ok(lab.get("Deployment", name).await?["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"].take())
    };
    assert_eq!(read().await?, 0);
    let earlier =
        json!({ "spec": { "strategy": { "rollingUpdate": { "maxUnavailable": "25%" } } } });
    lab.cluster.patch(&path("Deployment", name), earlier).await?;
    eventually_eq("what may be unavailable", json!(0), read).await
}
