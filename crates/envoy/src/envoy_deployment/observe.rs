use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use kube::api::DynamicObject;
use orlop_api::marin3r::EnvoyConfig;
use orlop_api::operator::{DiscoveryService, DiscoveryServiceCertificate, EnvoyDeployment};
use orlop_reconcile::{Decoded, Error, Reader, is_taken_over};

use super::names::{certificate_name, workload_name};
use crate::Settings;
use crate::certificate::{TRUST, value};
use crate::pods::{self, HELPER_IMAGE};

#[derive(Default)]
pub(crate) struct Observed {
    pub(super) service: Option<Decoded<DiscoveryService>>,
    pub(super) config: Option<Decoded<EnvoyConfig>>,
    pub(super) certificate: Option<DynamicObject>,
    pub(super) deployment: Option<DynamicObject>,
    pub(super) autoscaler: Option<DynamicObject>,
    pub(super) budget: Option<DynamicObject>,
    /// The client certificate's Secret is an inherited one, still without `ca.crt`.
    pub(super) lacks_trust: bool,
    /// The namespace's Deployments of ours. They are read only while a new helper image waits.
    pub(super) neighbours: Vec<DynamicObject>,
}

pub(super) async fn observe(
    fleet: &EnvoyDeployment,
    read: &Reader<'_>,
    settings: &Settings,
) -> Result<Observed, Error> {
    let (name, certificate_name) = (workload_name(fleet), certificate_name(fleet));
    let (service, config, certificate, deployment, autoscaler, budget) = tokio::try_join!(
        read.get(&fleet.spec.discovery_service_ref),
        read.get(&fleet.spec.envoy_config_ref),
        read.child::<DiscoveryServiceCertificate>(&certificate_name),
        read.child::<Deployment>(&name),
        read.child::<HorizontalPodAutoscaler>(&name),
        read.child::<PodDisruptionBudget>(&name),
    )?;
    let secret = match deployment.as_ref().is_some_and(|live| !is_taken_over(&live.metadata)) {
        true => read.get::<Secret>(&certificate_name).await?,
        false => None,
    };
    let neighbours =
        match deployment.as_ref().is_some_and(|live| awaits_image(fleet, live, settings)) {
            true => read.children::<Deployment>(pods::OUR_CHILDREN).await?,
            false => Vec::new(),
        };
    let lacks_trust = secret.is_some_and(|secret| value(&secret, TRUST).is_empty());
    Ok(Observed {
        service,
        config,
        certificate,
        deployment,
        autoscaler,
        budget,
        lacks_trust,
        neighbours,
    })
}

/// Whether the pods would roll just because the operator is another.
pub(super) fn awaits_image(
    object: &EnvoyDeployment,
    live: &DynamicObject,
    settings: &Settings,
) -> bool {
    let spec = &object.spec;
    let uses_helper = spec.init_manager.as_ref().is_none_or(|manager| manager.image.is_none())
        || spec.shutdown_manager.as_ref().is_some_and(|manager| manager.image.is_none());
    !is_taken_over(&live.metadata) || (uses_helper && !runs_helper(live, settings))
}

pub(super) fn runs_helper(deployment: &DynamicObject, settings: &Settings) -> bool {
    deployment.annotations().get(HELPER_IMAGE) == Some(&settings.helper_image)
}
