//! Decides a fleet's pass. No client, no clock, no await.

use kube::api::DynamicObject;
use kube::{Resource, ResourceExt};
use orlop_api::operator::{DiscoveryService, EnvoyDeployment};
use orlop_reconcile::{Decoded, Verdict, is_controlled_by, is_taken_over};

use super::children::Fleet;
use super::{Seen, certificate_name, workload_name};
use crate::Settings;
use crate::decision::Decision;
use crate::discovery_service::Names;
use crate::pods::{self, HELPER_IMAGE};

pub(super) fn decide(
    object: &EnvoyDeployment,
    seen: &Seen,
    settings: &Settings,
) -> Decision<EnvoyDeployment> {
    let spec = &object.spec;
    let service =
        referenced(&seen.service, "spec.discoveryServiceRef", &spec.discovery_service_ref);
    let config = referenced(&seen.config, "spec.envoyConfigRef", &spec.envoy_config_ref);
    let (service, config) = match (service, config) {
        (Ok(service), Ok(config)) => (service, config),
        (service, config) => {
            let missing: Vec<_> = service.err().into_iter().chain(config.err()).collect();
            return Decision::new(object, Verdict::stalled("ReferenceNotFound", missing.join(" ")));
        }
    };
    let live =
        seen.deployment.as_ref().filter(|live| is_controlled_by(&live.metadata, &object.metadata));
    let new_image = live.is_some_and(|live| awaits_image(object, live, settings));
    let held = if seen.lacks_trust {
        let message = format!(
            "The pods need ca.crt in the Secret {}. See its certificate's status.",
            certificate_name(object)
        );
        Some(Verdict::waiting("AwaitingCertificate", message))
    } else {
        new_image.then(|| reason_to_wait(object, service, seen, settings)).flatten()
    };

    // While only the image waits, all else goes ahead on the old one.
    let old_image =
        live.and_then(|live| live.annotations().get(HELPER_IMAGE)).filter(|_| held.is_some());
    let fleet = Fleet {
        object,
        settings,
        discovery: Names::of(service),
        node_id: &config.spec.node_id,
        helper_image: old_image.unwrap_or(&settings.helper_image),
    };
    let frozen = live
        .is_some_and(|live| seen.lacks_trust || (held.is_some() && !is_taken_over(&live.metadata)));
    let stopped =
        seen.autoscaler.is_none() && live.is_some_and(|live| live.data["spec"]["replicas"] == 0);
    let children = [
        (!frozen).then(|| (fleet.deployment(stopped), seen.deployment.as_ref())),
        Some((fleet.certificate(), seen.certificate.as_ref())),
        Some((fleet.autoscaler(), seen.autoscaler.as_ref())),
        Some((fleet.budget(), seen.budget.as_ref())),
    ];
    let mut decision = Decision::new(object, Verdict::ready("", ""));
    if let Err(conflict) = decision.bring_into_line(children.into_iter().flatten()) {
        return decision.conflict(&conflict);
    }
    let status = decision.wanted.status.get_or_insert_default();
    let rollout = pods::report(status, &workload_name(object), live, !decision.steps.is_empty());
    decision.exclusive = new_image && held.is_none();
    decision.verdict = stalled_certificate(object, seen).or(held).unwrap_or(rollout);
    decision
}

fn stalled_certificate(object: &EnvoyDeployment, seen: &Seen) -> Option<Verdict> {
    let mut conditions = seen.certificate.as_ref()?.data["status"]["conditions"].as_array()?.iter();
    let why = conditions.find(|condition| condition["type"] == "Stalled")?["message"].as_str()?;
    Some(Verdict::stalled(
        "CertificateStalled",
        format!("The certificate {} is stalled: {why}", certificate_name(object)),
    ))
}

fn referenced<'a, K: Resource<DynamicType = ()>>(
    found: &'a Option<Decoded<K>>,
    field: &str,
    name: &str,
) -> Result<&'a K, String> {
    let named = format!("{field} names the {} {name}", K::kind(&()));
    match found {
        Some(Decoded(Ok(object))) => Ok(object),
        Some(_) => Err(format!("{named}, which has a field of the wrong type. Correct it.")),
        None => Err(format!("{named}, which does not exist. Create it in this namespace.")),
    }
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

fn runs_helper(deployment: &DynamicObject, settings: &Settings) -> bool {
    deployment.annotations().get(HELPER_IMAGE) == Some(&settings.helper_image)
}

/// New pods come up empty without xDS, and a bad image should cost one fleet and not all.
fn reason_to_wait(
    object: &EnvoyDeployment,
    service: &DiscoveryService,
    seen: &Seen,
    settings: &Settings,
) -> Option<Verdict> {
    let server =
        seen.neighbours.iter().find(|other| is_controlled_by(&other.metadata, &service.metadata));
    if !server.is_some_and(|server| {
        runs_helper(server, settings) && orlop_reconcile::is_rolled_out(server)
    }) {
        let message =
            format!("The pods are updated once the DiscoveryService {} is.", service.name_any());
        return Some(Verdict::waiting("AwaitingDiscoveryService", message));
    }
    let others =
        seen.neighbours.iter().filter(|other| !is_controlled_by(&other.metadata, &object.metadata));
    let rolling =
        others.filter(|other| runs_helper(other, settings) && orlop_reconcile::has_old_pods(other));
    let first = rolling.map(ResourceExt::name_any).min()?;
    Some(Verdict::waiting(
        "AwaitingTurn",
        format!("The pods are updated once the Deployment {first} has rolled out."),
    ))
}
