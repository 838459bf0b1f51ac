use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ListParams;
use orlop_api::marin3r::{self, EnvoyConfig};
use orlop_api::operator::{self, DiscoveryService, DiscoveryServiceCertificate, EnvoyDeployment};
use orlop_reconcile::{
    Context, Controller, Decoded, Error, Events, Identity, ObjectId, Pass, Permission, Plan,
    Problem, Status, Warning, async_trait,
};
use serde_json::Value;

use crate::discovery_service::{self, finalizers};
use crate::driver::Driver;
use crate::{NAME, Settings, run};

/// The `envoy` controller.
pub struct EnvoyController {
    settings: Settings,
}

impl EnvoyController {
    /// A controller with these settings.
    pub fn new(settings: Settings) -> Self {
        Self { settings }
    }
}

/// The CRDs of all five kinds.
pub fn crds() -> Vec<CustomResourceDefinition> {
    [marin3r::crds(), operator::crds()].concat()
}

/// All that the controller may ask of the API server, the Lease apart.
pub fn rbac() -> Vec<Permission> {
    let own = ["get", "list", "watch", "create", "patch", "delete"];
    let kinds = ["discoveryservicecertificates", "discoveryservices", "envoydeployments"];
    let statuses = kinds.map(|kind| format!("{kind}/status"));
    let group = "operator.marin3r.3scale.net";
    let mut permissions = vec![
        Permission::new(group, &kinds[..1], &own[..5]),
        Permission::new(group, &kinds[1..], &own[..3]),
        Permission::new(group, &statuses.each_ref().map(String::as_str), &["patch"]),
        Permission::new("", &["secrets", "serviceaccounts"], &own[..5]),
        Permission::new("", &["services"], &own),
        Permission::new("apps", &["deployments"], &own[..5]),
        Permission::new("autoscaling", &["horizontalpodautoscalers"], &own),
        Permission::new("policy", &["poddisruptionbudgets"], &own),
        Permission::new("rbac.authorization.k8s.io", &["roles", "rolebindings"], &own[..5]),
        Events::permission(),
    ];
    // Only one who has a right may grant it.
    permissions.extend(discovery_service::server_permissions());
    permissions
}

#[async_trait]
impl Controller for EnvoyController {
    fn name(&self) -> &'static str {
        NAME
    }

    fn crds(&self) -> Vec<CustomResourceDefinition> {
        crds()
    }

    fn rbac(&self) -> Vec<Permission> {
        rbac()
    }

    async fn run(&self, context: Context) -> Result<(), Error> {
        run::run(&context, &self.settings).await;
        Ok(())
    }

    async fn status(&self, context: &Context) -> Result<Vec<Status>, Error> {
        crate::status(context).await
    }

    fn validate(&self, manifest: &Value) -> Option<Vec<Problem>> {
        crate::validate(manifest)
    }

    async fn plan(&self, context: Context) -> Result<Plan, Error> {
        let (driver, mut report) = (Driver::new(&context, &self.settings), Plan::default());
        let reads = async {
            driver.preview::<DiscoveryService>(&mut report).await?;
            driver.preview::<EnvoyDeployment>(&mut report).await?;
            driver.preview::<DiscoveryServiceCertificate>(&mut report).await?;
            finalizers::preview(&context, &mut report).await?;
            self.preview_takeover(&context, &mut report).await
        };
        Pass::new(Duration::from_secs(10 * 60), context.stop.clone()).observe(reads).await?;
        Ok(report)
    }
}

impl EnvoyController {
    /// Warns of what works under marin3r and would not under us.
    async fn preview_takeover(&self, context: &Context, report: &mut Plan) -> Result<(), Error> {
        for api in context.apis::<Decoded<EnvoyConfig>>() {
            for config in orlop_reconcile::list(&api).await? {
                let problem = discovery_service::unservable(&config, &self.settings);
                report.warnings.extend(
                    problem
                        .map(|why| Warning::new(ObjectId::of(&config), "ConfigNotServable", why)),
                );
            }
        }
        let injected = ListParams::default().labels("marin3r.3scale.net/status=enabled");
        for api in context.apis::<Identity<Pod>>() {
            for pod in api.list(&injected).await.map_err(|error| Error::api("list pods", error))? {
                let note =
                    "Orlop injects no sidecars. Keep marin3r's injector while such pods exist.";
                report.warnings.push(Warning::new(ObjectId::of(&pod), "SidecarInjected", note));
            }
        }
        Ok(())
    }
}
