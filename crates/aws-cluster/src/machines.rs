//! A cluster's AWSMachines, which cluster-api-provider-aws goes on running.

use kube::api::{DynamicObject, ListParams};
use kube::{Api, Client, ResourceExt};
use orlop_reconcile::{Discovery, Error};
use serde_json::Value;

use crate::cluster_api::{GROUP, INFRASTRUCTURE, MANAGED_BY};

const SHOWN: usize = 5;

pub(crate) async fn list(
    client: &Client,
    namespace: &str,
    cluster: &str,
) -> Result<Vec<DynamicObject>, Error> {
    // A longer name is no label's value.
    let resource = Discovery::new(client).kind(INFRASTRUCTURE, "AWSMachine").await?;
    let Some(resource) = resource.filter(|_| cluster.len() <= 63) else { return Ok(Vec::new()) };
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource);
    let params = ListParams::default().labels(&format!("{GROUP}/cluster-name={cluster}"));
    Ok(api.list(&params).await.map_err(|error| Error::api("list AWSMachines", error))?.items)
}

/// A warning about those that do not list their role's groups. `groups` is as in the AWSCluster's status.
///
/// Once the AWSCluster is managed by another, their controller takes every other group off them.
pub(crate) fn without_groups(machines: &[DynamicObject], groups: &Value) -> Option<String> {
    let lacks = |machine: &DynamicObject| {
        let is_control_plane = machine.labels().contains_key(&format!("{GROUP}/control-plane"));
        let roles = ["node", "lb"].into_iter().chain(is_control_plane.then_some("controlplane"));
        let listed = machine.data["spec"]["additionalSecurityGroups"].as_array();
        let is_listed = |id: &&str| listed.into_iter().flatten().any(|group| group["id"] == *id);
        let missing = Vec::from_iter(
            roles.filter_map(|role| groups[role]["id"].as_str()).filter(|id| !is_listed(id)),
        );
        (!missing.is_empty())
            .then(|| format!("{} lacks {}", machine.name_any(), missing.join(" and ")))
    };
    let all = Vec::from_iter(machines.iter().filter_map(lacks));
    (!all.is_empty()).then(|| {
        format!(
            "While the annotation {MANAGED_BY} is set, cluster-api-provider-aws leaves a machine only the groups in \
             its spec.additionalSecurityGroups, which cuts it off. Add the cluster's groups there by ID, on {} \
             AWSMachines: {}.",
            all.len(),
            all[..all.len().min(SHOWN)].join("; ")
        )
    })
}
