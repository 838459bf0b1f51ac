//! An operator that runs Orlop's `instance-class` controller beside a kube `Controller` of its own.
//!
//! `own-operator manifests` prints the CRDs and the role that it needs. With no argument it runs.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use kube::runtime::controller::Action;
use kube::runtime::watcher;
use kube::{Api, Client, Config, ResourceExt};
use orlop_instance_class::InstanceClassController;
use orlop_reconcile::{
    CancellationToken, Context, Controller, Lease, LeaseTiming, Permission, Term,
};
use serde_json::{Value, json};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    // Libraries install no TLS provider, logger or signal handler.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let embedded = InstanceClassController::default();
    if std::env::args().nth(1).as_deref() == Some("manifests") {
        println!("{:#}", manifests(&embedded));
        return Ok(());
    }

    let (mut config, stop) = (Config::infer().await?, CancellationToken::new());
    let context = Context::new(Client::try_from(config.clone())?, stop.clone());
    config.default_retry = false;
    // It is the Lease that Orlop's own binaries take, so that the two can never both act.
    let lease =
        Lease::new(&context, Client::try_from(config)?, embedded.name(), LeaseTiming::default());
    tokio::spawn(async move { tokio::signal::ctrl_c().await.map(|()| stop.cancel()) });

    let both = async { tokio::join!(embedded.run(context.clone()), greet_config_maps(&context)).0 };
    match lease.lead(both).await {
        Term::Finished(outcome) => Ok(outcome?),
        Term::Lost => anyhow::bail!("the Lease was lost"),
        _ => Ok(()),
    }
}

/// The operator's own work: it annotates the ConfigMaps that are labelled `example.com/greet`.
async fn greet_config_maps(context: &Context) {
    let api = Api::<ConfigMap>::default_namespaced(context.client.clone());
    let reconcile = async |map: Arc<ConfigMap>, api: Arc<Api<ConfigMap>>| {
        let patch = Patch::Merge(
            json!({ "metadata": { "annotations": { "example.com/greeting": "hello" } } }),
        );
        api.patch(&map.name_any(), &PatchParams::default(), &patch)
            .await
            .map(|_| Action::await_change())
    };
    kube::runtime::Controller::new(
        api.clone(),
        watcher::Config::default().labels("example.com/greet"),
    )
    .graceful_shutdown_on(context.stop.clone().cancelled_owned())
    .run(reconcile, |_, _, _| Action::requeue(Duration::from_secs(5)), Arc::new(api))
    .for_each(async |_| ())
    .await;
}

fn manifests(embedded: &dyn Controller) -> Value {
    let own = Permission::new("", &["configmaps"], &["list", "watch", "patch"]);
    // A Role for each `permission.namespace` would be narrower.
    let rules: Vec<_> = embedded
        .rbac()
        .into_iter()
        .chain([Lease::permission(), own])
        .map(|permission| permission.rule)
        .collect();
    let role = json!({ "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": { "name": "own-operator" }, "rules": rules });
    let items: Value = embedded.crds().iter().map(|crd| json!(crd)).chain([role]).collect();
    json!({ "apiVersion": "v1", "kind": "List", "items": items })
}
