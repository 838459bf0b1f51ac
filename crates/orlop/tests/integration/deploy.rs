//! The chart and the plain manifests, with no Node.

use std::path::Path;

use orlop_testkit::generated::{self, CONTROLLERS, helm, root};
use orlop_testkit::{Cluster, Finished, Result, documents, name_of};

use crate::common::{ALL_IN_ONE, our_crds};

async fn render(settings: &str) -> Result<Finished> {
    helm(None, &["template", "orlop", "deploy/helm/orlop", "--set", settings]).await
}

#[tokio::test]
async fn the_generated_files_are_current() -> Result<()> {
    let (mut expected, stored) =
        (generated::from_code(Path::new(ALL_IN_ONE)).await?, generated::on_disk()?);
    expected.extend(generated::from_chart().await?);
    let stale =
        expected.keys().chain(stored.keys()).find(|path| expected.get(*path) != stored.get(*path));
    assert_eq!(stale, None, "run `cargo xtask codegen`");
    let chart = documents(&std::fs::read_to_string(root().join("deploy/helm/orlop/Chart.yaml"))?)?;
    assert_eq!([&chart[0]["version"], &chart[0]["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
    Ok(())
}

#[tokio::test]
async fn nothing_is_on_by_default_and_no_other_projects_crd_comes_unasked() -> Result<()> {
    assert_eq!(render("replicas=1").await?.success()?.trim(), "");
    let all = CONTROLLERS.map(|name| format!("controllers.{name}.enabled=true")).join(",");
    let more = "controllers.scaling-group.flags.cloud=azure,controllers.scaling-group.flags.cluster-uid=a$(b),replicas=2,\
                controllers.scaling-group.serviceAccountAnnotations.identity=x,image.registry=example.com/a/,image.pullSecrets={s},\
                monitoring.alerts=true,monitoring.dashboard=true,monitoring.serviceMonitor=true";
    let objects = documents(&render(&format!("{all},{more}")).await?.success()?)?;
    let of_kind = |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind);
    for crd in of_kind("CustomResourceDefinition") {
        assert!(
            !["deckhouse.io", "k8s.io"].iter().any(|group| name_of(crd).ends_with(group)),
            "{}",
            name_of(crd)
        );
        assert_eq!(crd["metadata"]["annotations"]["helm.sh/resource-policy"], "keep");
    }
    let kinds = [
        "CustomResourceDefinition",
        "Deployment",
        "PodDisruptionBudget",
        "ServiceMonitor",
        "PrometheusRule",
        "ConfigMap",
    ];
    assert_eq!(kinds.map(|kind| of_kind(kind).count()), [11, 5, 5, 1, 1, 1]);
    assert_eq!(
        of_kind("ServiceAccount")
            .filter(|account| account["metadata"]["annotations"]["identity"] == "x")
            .count(),
        1
    );
    let deployments: String = of_kind("Deployment").map(ToString::to_string).collect();
    for flag in [
        "--cluster-uid=a$$(b)",
        "--envoy-helper-image=example.com/a/orlop-envoy:",
        "--image-pull-secret=s\"",
    ] {
        assert!(deployments.contains(flag), "{flag}");
    }
    Ok(())
}

#[tokio::test]
async fn a_mistake_in_the_values_is_named() -> Result<()> {
    let both = "controllers.envoy.enabled=true,controllers.pxe.enabled=true";
    for (settings, said) in [
        ("mode=one", "mode"),
        ("controllers.envoi.enabled=true", "envoi"),
        ("controllers.envoy.flags.leader-elect=false", "leader-elect"),
        ("controllers.scaling-group.flags.cluster-uid=12345678", "cluster-uid"),
        ("controllers.scaling-group.enabled=true", "lacks cloud or cluster-uid"),
        (&format!("{both},controllers.pxe.namespace=default"), "privileged"),
        (
            &format!("{both},mode=all-in-one,controllers.envoy.env.A=a,controllers.pxe.env.A=b"),
            "controllers.pxe.env.A differs",
        ),
    ] {
        let failed = render(settings).await?;
        assert!(
            failed.code == Some(1) && failed.stderr.contains(said),
            "{settings}: {}",
            failed.stderr
        );
    }
    Ok(())
}

#[tokio::test]
async fn the_plain_manifests_apply_and_pass_restricted_pod_security() -> Result<()> {
    let cluster = Cluster::start().await?;
    cluster.install_crds(our_crds("pxe").await?).await?;
    let apply = async |file: &str| {
        cluster
            .kubectl(&[
                "apply",
                "--warnings-as-errors",
                "-f",
                &root().join("deploy").join(file).to_string_lossy(),
            ])
            .await?
            .success()
    };
    // In this namespace, a Deployment whose pods would be refused gets a warning.
    apply("namespace.yaml").await?;
    apply("pxe-scaler.yaml").await?;
    for name in CONTROLLERS.iter().chain(&["all-in-one"]) {
        let applied = apply(&format!("manifests/{name}.yaml")).await?;
        assert!(applied.contains("deployment.apps/orlop"), "{applied}");
    }
    Ok(())
}
