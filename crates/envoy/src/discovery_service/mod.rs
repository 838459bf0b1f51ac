//! DiscoveryService: a namespace's xDS server, with its certificate authority.

mod children;
pub(crate) mod finalizers;
mod names;

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Service, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::DynamicObject;
use kube::{Resource, ResourceExt};
use orlop_api::marin3r::EnvoyConfig;
use orlop_api::operator::{DiscoveryService, DiscoveryServiceCertificate};
use orlop_reconcile::{
    Child, Decoded, Error, Problem, Verdict, is_controlled_by, is_dns_label, is_taken_over,
};

use children::Server;
pub(crate) use children::server_permissions;
pub(crate) use names::Names;

use crate::decision::{Decision, Reconciled};
use crate::reader::Reader;
use crate::validate::Checks;
use crate::{Settings, certificate, pods};

pub(crate) struct Seen {
    /// The namespace's oldest DiscoveryService.
    oldest: Option<String>,
    certificates: [Option<DynamicObject>; 3],
    access: [Option<DynamicObject>; 3],
    service: Option<DynamicObject>,
    /// Services with our labels, among them any under an earlier name.
    labelled_services: Vec<DynamicObject>,
    deployment: Option<DynamicObject>,
    server_certificate_hash: Option<String>,
    /// What our server could not serve. It is looked for only before replacing another's.
    unservable: Option<String>,
}

/// Why our server could not serve `config`.
pub(crate) fn unservable(config: &Decoded<EnvoyConfig>, settings: &Settings) -> Option<String> {
    match &config.0 {
        Ok(config) => settings.config_check.as_ref()?(config),
        Err(_) => config.warning().map(|warning| warning.note),
    }
}

impl Reconciled for DiscoveryService {
    type Seen = Seen;

    const PRUNABLE: &[&str] = pods::PRUNABLE;

    fn problems(&self) -> Vec<Problem> {
        let (spec, names, mut checks) = (&self.spec, Names::of(self), Checks::default());
        checks.own_name(&self.name_any());
        let ports = [
            ("xdsServerPort", names.xds_port),
            ("metricsPort", names.metrics_port),
            ("probePort", names.probe_port),
        ];
        checks.ports(&ports.map(|(field, port)| (format!("spec.{field}"), port)));
        let usable = is_dns_label(&names.service)
            && names.service.starts_with(|c: char| c.is_ascii_alphabetic());
        checks.require(
            usable,
            "spec.serviceConfig.name",
            "gives no valid Service name. Use at most 63 of a-z, 0-9 and -.",
        );
        let known =
            ["", "ClusterIP", "LoadBalancer", "Headless"].contains(&names::service_type(self));
        checks.require(
            known,
            "spec.serviceConfig.type",
            "is unknown. Give ClusterIP, LoadBalancer or Headless.",
        );
        if let Some(pki) = &spec.pki_config {
            for (field, options) in [
                ("rootCertificateAuthority", &pki.root_certificate_authority),
                ("serverCertificate", &pki.server_certificate),
            ] {
                checks.name(&format!("spec.pkiConfg.{field}.secretName"), &options.secret_name);
                checks
                    .lifetime(&format!("spec.pkiConfg.{field}.duration"), Some(&options.duration));
            }
            let distinct = names.ca_secret != names.server_secret;
            checks.require(
                distinct,
                "spec.pkiConfg.serverCertificate.secretName",
                "is also the CA's. Give each its own.",
            );
        }
        checks.0
    }

    async fn observe(&self, reader: &Reader<'_>, settings: &Settings) -> Result<Seen, Error> {
        let names = Names::of(self);
        let certificate =
            |index: usize| reader.child::<DiscoveryServiceCertificate>(&names.certificates[index]);
        let selector =
            format!("{},app.kubernetes.io/component=discovery-service", pods::OUR_CHILDREN);
        let certificates = tokio::try_join!(certificate(0), certificate(1), certificate(2))?.into();
        let access = tokio::try_join!(
            reader.child::<ServiceAccount>(&names.workload),
            reader.child::<Role>(&names.workload),
            reader.child::<RoleBinding>(&names.workload),
        )?;
        let (all, service, labelled_services, deployment, secret) = tokio::try_join!(
            reader.all::<Self>(),
            reader.child::<Service>(&names.service),
            reader.children::<Service>(&selector),
            reader.child::<Deployment>(&names.workload),
            reader.secret(&names.server_secret),
        )?;
        let living = all.iter().filter(|other| other.meta().deletion_timestamp.is_none());
        // Times are whole seconds. Of two as old, the one that is already running stays.
        let idle = |other: &Self| {
            other.status.as_ref().is_none_or(|status| status.deployment_name.is_none())
        };
        let oldest = living.min_by_key(|other| {
            (other.creation_timestamp(), other.0.as_ref().is_ok_and(idle), other.name_any())
        });

        let mut problem = None;
        if self.spec.image.is_none()
            && deployment.as_ref().is_some_and(|live| !is_taken_over(&live.metadata))
        {
            let named = |config| {
                Some(format!(
                    "{}: {}",
                    ResourceExt::name_any(config),
                    unservable(config, settings)?
                ))
            };
            problem = reader.all::<EnvoyConfig>().await?.iter().find_map(named);
        }
        Ok(Seen {
            oldest: oldest.map(ResourceExt::name_any),
            certificates,
            access: access.into(),
            service,
            labelled_services,
            deployment,
            server_certificate_hash: secret.as_ref().map(certificate::fingerprint),
            unservable: problem,
        })
    }

    fn decide(&self, seen: &Seen, settings: &Settings, _: Timestamp) -> Decision<Self> {
        if let Some(oldest) = seen.oldest.as_ref().filter(|oldest| **oldest != self.name_any()) {
            let message = format!(
                "The older DiscoveryService {oldest} serves this namespace. Delete one of the two."
            );
            return Decision::new(self, Verdict::stalled("NamespaceTaken", message));
        }
        let server = Server { object: self, settings, names: Names::of(self) };
        let mut children: Vec<_> = server
            .certificates()
            .into_iter()
            .zip(seen.certificates.iter().map(Option::as_ref))
            .collect();
        children.extend(server.access().into_iter().zip(seen.access.iter().map(Option::as_ref)));

        // A cluster IP cannot be added or taken away, so such a Service goes, and the next pass makes it anew.
        let headless = |service: &DynamicObject| service.data["spec"]["clusterIP"] == "None";
        let outgrown = |service: &&DynamicObject| {
            let fits = service.name_any() == server.names.service
                && headless(service) == server.is_headless();
            !fits && is_controlled_by(&service.metadata, &self.metadata)
        };
        if seen.service.as_ref().filter(outgrown).is_none() {
            children.push((server.service(), seen.service.as_ref()));
        }
        let obsolete = seen.labelled_services.iter().filter(outgrown);
        children.extend(
            obsolete
                .map(|service| (Child::of::<Service>(self, &service.name_any()), Some(service))),
        );

        let held = match (&seen.unservable, &seen.server_certificate_hash) {
            (Some(problem), _) => Some(Verdict::stalled(
                "ConfigNotServable",
                format!(
                    "The running server stays, as Orlop's could not serve the EnvoyConfig {problem}"
                ),
            )),
            (None, None) => Some(Verdict::waiting(
                "AwaitingCertificate",
                format!(
                    "The Secret {} does not exist yet. See its certificate's status.",
                    server.names.server_secret
                ),
            )),
            (None, Some(hash)) => {
                children.push((server.deployment(hash), seen.deployment.as_ref()));
                None
            }
        };
        let mut decision = Decision::new(self, Verdict::ready("", ""));
        if let Err(conflict) = decision.bring_into_line(children) {
            return decision.conflict(&conflict);
        }
        let status = decision.wanted.status.get_or_insert_default();
        let rollout = pods::report(
            status,
            &server.names.workload,
            seen.deployment.as_ref(),
            !decision.steps.is_empty(),
        );
        decision.verdict = held.unwrap_or(rollout);
        decision
    }

    fn report_fields(&mut self) -> (&mut Option<Vec<Condition>>, &mut Option<i64>) {
        let status = self.status.get_or_insert_default();
        (&mut status.conditions, &mut status.observed_generation)
    }
}
