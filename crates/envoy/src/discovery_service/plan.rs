//! Decides a DiscoveryService's pass. No client, no clock, no await.

use k8s_openapi::api::core::v1::Service;
use kube::ResourceExt;
use kube::api::DynamicObject;
use orlop_api::operator::{DiscoveryService, WorkloadStatus};
use orlop_reconcile::{Child, ChildStep, Decision, Verdict, is_controlled_by};

use super::children::Server;
use super::names::Names;
use super::observe::Observed;
use crate::report::Findings;
use crate::{Settings, pods};

pub(super) fn plan(
    object: &DiscoveryService,
    seen: &Observed,
    settings: &Settings,
) -> (Decision<ChildStep>, Findings<WorkloadStatus>) {
    if let Some(oldest) = seen.oldest.as_ref().filter(|oldest| **oldest != object.name_any()) {
        let message = format!(
            "The older DiscoveryService {oldest} serves this namespace. Delete one of the two."
        );
        let verdict = Verdict::stalled("NamespaceTaken", message);
        return (Decision::default(), Findings::new(&object.status, verdict));
    }
    let server = Server { object, settings, names: Names::of(object) };
    let mut children: Vec<_> = server
        .certificates()
        .into_iter()
        .zip(seen.certificates.iter().map(Option::as_ref))
        .collect();
    children.extend(server.access().into_iter().zip(seen.access.iter().map(Option::as_ref)));

    // A cluster IP cannot be added or taken away, so such a Service goes, and the next pass makes it anew.
    let headless = |service: &DynamicObject| service.data["spec"]["clusterIP"] == "None";
    let outgrown = |service: &&DynamicObject| {
        let fits =
            service.name_any() == server.names.service && headless(service) == server.is_headless();
        !fits && is_controlled_by(&service.metadata, &object.metadata)
    };
    if seen.service.as_ref().filter(outgrown).is_none() {
        children.push((server.service(), seen.service.as_ref()));
    }
    let obsolete = seen.labelled_services.iter().filter(outgrown);
    children.extend(
        obsolete.map(|service| (Child::of::<Service>(object, &service.name_any()), Some(service))),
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
    let steps = match pods::steps(children) {
        Ok(steps) => steps,
        Err(conflict) => {
            return (Decision::default(), Findings::conflict(&object.status, &conflict));
        }
    };
    let (mut status, live) = (object.status.clone().unwrap_or_default(), seen.deployment.as_ref());
    let rollout = pods::report(&mut status, &server.names.workload, live, !steps.is_empty());
    let findings = Findings { status: Some(status), verdict: held.unwrap_or(rollout), again: None };
    (Decision::of(steps), findings)
}
