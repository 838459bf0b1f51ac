//! Every read of a namespace's pass.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::{DynamicObject, ListParams, ObjectMeta};
use kube::{Api, Resource, ResourceExt};
use orlop_api::marin3r::EnvoyConfig;
use orlop_api::operator::DiscoveryService;
use orlop_reconcile::{Decoded, Error, ErrorKind, Identity, PAUSED, Reader, list};
use serde::{Deserialize, Deserializer, Serialize};

use crate::discovery_service::workload_name;

pub(crate) const SERVER_PODS: &str =
    "app.kubernetes.io/name=marin3r,app.kubernetes.io/component=discovery-service";

/// What runs, or should run, a namespace's xDS server.
#[derive(Default)]
pub(super) struct Servers {
    /// Each DiscoveryService that is not terminating, with its Deployment.
    pub(super) services: Vec<(ObjectMeta, Option<DynamicObject>)>,
    pub(super) pods: Vec<DynamicObject>,
}

/// An EnvoyConfig without what may be large.
#[derive(Clone, Debug, Deserialize, Resource, Serialize)]
#[resource(inherit = EnvoyConfig)]
pub(super) struct Brief {
    #[serde(deserialize_with = "small_metadata")]
    pub(super) metadata: ObjectMeta,
    #[serde(default)]
    pub(super) status: BriefStatus,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(super) struct BriefStatus {
    #[serde(default)]
    pub(super) conditions: Vec<Condition>,
}

/// Managed fields and `kubectl`'s annotation each mirror the spec.
fn small_metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    let mut metadata =
        ObjectMeta { managed_fields: None, ..Deserialize::deserialize(deserializer)? };
    metadata.annotations.iter_mut().for_each(|all| all.retain(|key, _| key == PAUSED));
    Ok(metadata)
}

pub(super) async fn has_configs(namespace: &str, read: &Reader<'_>) -> Result<bool, Error> {
    let api = Api::<Identity<EnvoyConfig>>::namespaced(read.client().clone(), namespace);
    let first = api.list(&ListParams::default().limit(1)).await;
    match first.map_err(|error| Error::listing("envoyconfigs.marin3r.3scale.net", error)) {
        Err(error) if error.kind() == ErrorKind::MissingCrd => Ok(false),
        first => Ok(!first?.items.is_empty()),
    }
}

/// The pass is not subscribed to them, or each edit of a served one would start it.
pub(super) async fn configs(namespace: &str, read: &Reader<'_>) -> Result<Vec<Brief>, Error> {
    let all = list(&Api::<Decoded<Brief>>::namespaced(read.client().clone(), namespace)).await?;
    Ok(all.into_iter().flat_map(|config| config.0).collect())
}

pub(super) async fn servers(read: &Reader<'_>) -> Result<Servers, Error> {
    let mut services = Vec::new();
    for service in read.all::<DiscoveryService>().await? {
        if service.meta().deletion_timestamp.is_none() {
            let deployment = read.child::<Deployment>(&workload_name(&service.name_any())).await?;
            services.push((service.meta().clone(), deployment));
        }
    }
    Ok(Servers { services, pods: read.children::<Pod>(SERVER_PODS).await? })
}
