//! The restarts that a plan cannot list, as they wait for an earlier step.

use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, ResourceExt};
use orlop_api::operator::EnvoyDeployment;
use orlop_reconcile::{Context, Decoded, Error, Impact, ObjectId, Plan, Warning, is_paused, list};

use super::names::workload_name;
use super::observe::awaits_image;
use crate::Settings;

pub(crate) async fn warn_of_restarts(
    context: &Context,
    settings: &Settings,
    plan: &mut Plan,
) -> Result<(), Error> {
    let deployments = ApiResource::erase::<Deployment>(&());
    for api in context.apis::<Decoded<EnvoyDeployment>>() {
        for fleet in list(&api)
            .await?
            .into_iter()
            .flat_map(|fleet| fleet.0)
            .filter(|fleet| !is_paused(&fleet.metadata))
        {
            let (namespace, name) = (fleet.namespace().unwrap_or_default(), workload_name(&fleet));
            let is_listed = plan.changes.iter().any(|change| {
                change.impact == Some(Impact::Restarts)
                    && change.object.name == name
                    && change.object.namespace == fleet.metadata.namespace
            });
            let live = Api::<DynamicObject>::namespaced_with(
                context.client.clone(),
                &namespace,
                &deployments,
            )
            .get_opt(&name)
            .await;
            let live = live.map_err(|error| {
                Error::api(format_args!("read the Deployment {namespace}/{name}"), error)
            })?;
            if !is_listed && live.is_some_and(|live| awaits_image(&fleet, &live, settings)) {
                let note = "Its pods are replaced in a later pass, after the xDS server's and one fleet at a time.";
                plan.warnings.push(Warning::new(ObjectId::of(&fleet), "PodsWillRestart", note));
            }
        }
    }
    Ok(())
}
