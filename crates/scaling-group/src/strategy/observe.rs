use k8s_openapi::api::apps::v1::Deployment;
use kube::{Api, Client};
use orlop_api::update::{AutoscalingStrategy, ScalingGroup};
use orlop_reconcile::{Decoded, Error};

use crate::DeploymentName;
use crate::listed::Awaited;

/// All that a pass over one strategy plans from.
#[derive(Default)]
pub(crate) struct Observed {
    pub(crate) strategies: Vec<Decoded<AutoscalingStrategy>>,
    pub(crate) groups: Vec<Decoded<ScalingGroup>>,
    pub(crate) awaited: Awaited,
    pub(crate) deployment: Option<Deployment>,
}

impl Observed {
    pub(crate) async fn read_deployment(
        &mut self,
        client: &Client,
        strategy: &AutoscalingStrategy,
    ) -> Result<(), Error> {
        self.deployment = None;
        if let Some(target) = named_by(strategy) {
            self.deployment = read_deployment(client, &target).await?;
        }
        Ok(())
    }
}

pub(crate) async fn read_deployment(
    client: &Client,
    target: &DeploymentName,
) -> Result<Option<Deployment>, Error> {
    let read = Api::namespaced(client.clone(), &target.namespace).get_opt(&target.name).await;
    read.map_err(|error| Error::api(format_args!("read Deployment {target}"), error))
}

/// The Deployment that `strategy` names, if that is a valid name.
pub(super) fn named_by(strategy: &AutoscalingStrategy) -> Option<DeploymentName> {
    DeploymentName::new(&strategy.spec.deployment_namespace, &strategy.spec.deployment_name)
}

/// The same for one that may not decode.
pub(crate) fn target(strategy: &Decoded<AutoscalingStrategy>) -> Option<DeploymentName> {
    match &strategy.0 {
        Ok(strategy) => named_by(strategy),
        Err(undecodable) => DeploymentName::new(
            undecodable.text_at("/spec/deploymentNamespace"),
            undecodable.text_at("/spec/deploymentName"),
        ),
    }
}
