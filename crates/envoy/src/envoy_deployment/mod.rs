//! EnvoyDeployment: a fleet of Envoys, with its certificate, autoscaler and disruption budget.

mod children;
mod plan;
mod pod;
mod problems;
#[cfg(test)]
mod tests;

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;
use kube::api::DynamicObject;
use orlop_api::marin3r::EnvoyConfig;
use orlop_api::operator::{DiscoveryService, DiscoveryServiceCertificate, EnvoyDeployment};
use orlop_reconcile::{Decoded, Error, Problem, is_taken_over};

use crate::certificate::{TRUST, value};
use crate::decision::{Decision, Reconciled};
use crate::reader::Reader;
use crate::recent::Recent;
use crate::{Settings, pods};

const ADMIN_PORT: i32 = 9901;
const SHUTDOWN_PORT: i32 = 8090;

#[derive(Default)]
pub(crate) struct Seen {
    service: Option<Decoded<DiscoveryService>>,
    config: Option<Decoded<EnvoyConfig>>,
    certificate: Option<DynamicObject>,
    deployment: Option<DynamicObject>,
    autoscaler: Option<DynamicObject>,
    budget: Option<DynamicObject>,
    /// The client certificate's Secret is an inherited one, still without `ca.crt`.
    lacks_trust: bool,
    /// The namespace's Deployments of ours. They are read only while a new helper image waits.
    neighbours: Vec<DynamicObject>,
}

fn workload_name(fleet: &EnvoyDeployment) -> String {
    format!("marin3r-envoydeployment-{}", fleet.name_any())
}

fn certificate_name(fleet: &EnvoyDeployment) -> String {
    format!("envoy-client-cert-{}", fleet.name_any())
}

impl Reconciled for EnvoyDeployment {
    type Seen = Seen;

    const PRUNABLE: &[&str] = pods::PRUNABLE;

    fn problems(&self) -> Vec<Problem> {
        problems::of(self)
    }

    async fn observe(&self, reader: &Reader<'_>, settings: &Settings) -> Result<Seen, Error> {
        let (name, certificate_name) = (workload_name(self), certificate_name(self));
        let (service, config, certificate, deployment, autoscaler, budget) = tokio::try_join!(
            reader.get(&self.spec.discovery_service_ref),
            reader.get(&self.spec.envoy_config_ref),
            reader.child::<DiscoveryServiceCertificate>(&certificate_name),
            reader.child::<Deployment>(&name),
            reader.child::<HorizontalPodAutoscaler>(&name),
            reader.child::<PodDisruptionBudget>(&name),
        )?;
        let secret = match deployment.as_ref().is_some_and(|live| !is_taken_over(&live.metadata)) {
            true => reader.secret(&certificate_name).await?,
            false => None,
        };
        let neighbours = match deployment
            .as_ref()
            .is_some_and(|live| plan::awaits_image(self, live, settings))
        {
            true => reader.children::<Deployment>(pods::OUR_CHILDREN).await?,
            false => Vec::new(),
        };
        let lacks_trust = secret.is_some_and(|secret| value(&secret, TRUST).is_empty());
        Ok(Seen {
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

    async fn presume(&self, reader: &Reader<'_>, recent: &Recent) -> Result<Option<Seen>, Error> {
        let (spec, name, certificate) = (&self.spec, workload_name(self), certificate_name(self));
        reader.follow::<Deployment>(&name);
        reader.follow::<DiscoveryServiceCertificate>(&certificate);
        // If any name is a stranger's, nothing may be created. The Deployment goes first, and finds
        // out by itself; the others must be known beforehand.
        if !recent.lacks_certificate(reader.namespace, &certificate) {
            return Ok(None);
        }
        let scales = spec.replicas.as_ref().is_some_and(|replicas| replicas.dynamic.is_some());
        let budgeted = spec.pod_disruption_budget.is_some();
        let (service, config) = (&spec.discovery_service_ref, &spec.envoy_config_ref);
        let (service, config, autoscaler, budget) = tokio::try_join!(
            recent.shared::<DiscoveryService, _>(reader, service, reader.get(service)),
            recent.shared::<EnvoyConfig, _>(reader, config, reader.get(config)),
            async {
                if scales { reader.child::<HorizontalPodAutoscaler>(&name).await } else { Ok(None) }
            },
            async {
                if budgeted { reader.child::<PodDisruptionBudget>(&name).await } else { Ok(None) }
            },
        )?;
        let seen =
            |(service, config)| Seen { service, config, autoscaler, budget, ..Seen::default() };
        Ok(service.zip(config).map(seen))
    }

    fn decide(&self, seen: &Seen, settings: &Settings, _: Timestamp) -> Decision<Self> {
        plan::decide(self, seen, settings)
    }

    fn report_fields(&mut self) -> (&mut Option<Vec<Condition>>, &mut Option<i64>) {
        let status = self.status.get_or_insert_default();
        (&mut status.conditions, &mut status.observed_generation)
    }
}
