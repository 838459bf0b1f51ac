//! Reads all that a pass plans from.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::api::{DynamicObject, PartialObjectMeta};
use kube::{Api, Client, ResourceExt};
use orlop_api::pxe::{IENode, InventoryEntry, PXE, Phase};
use orlop_reconcile::{Cache, Decoded, Error, Warning, is_dns_subdomain, list_all};

use crate::machines::Nodes;
use crate::options::{BootOptions, CONFIG_MAP};
use crate::{SCALER, children};

/// What exists in each place that has, or has had, a child.
pub(crate) type Children = BTreeMap<InventoryEntry, Option<DynamicObject>>;

/// The registered machines.
#[derive(Default)]
pub(crate) struct Machines {
    /// In the order of their names.
    pub(crate) machines: Vec<IENode>,
    pub(crate) undecodable: Vec<Warning>,
    pub(crate) nodes: Nodes,
}

pub(crate) async fn pxe(client: &Client) -> Result<Option<Decoded<PXE>>, Error> {
    Api::all(client.clone())
        .get_opt(SCALER)
        .await
        .map_err(|error| Error::api("read the PXE scaler", error))
}

pub(crate) async fn options(client: &Client, namespace: &str) -> Result<BootOptions, Error> {
    let read = Api::<ConfigMap>::namespaced(client.clone(), namespace).get_opt(CONFIG_MAP).await;
    Ok(
        match read.map_err(|error| {
            Error::api(format_args!("read the ConfigMap {namespace}/{CONFIG_MAP}"), error)
        })? {
            Some(config_map) => BootOptions::parse(&config_map.data.unwrap_or_default()),
            None => BootOptions::Disabled(format!(
                "There is no ConfigMap {CONFIG_MAP} in the namespace {namespace}."
            )),
        },
    )
}

pub(crate) async fn children(
    client: &Client,
    namespace: &str,
    pxe: &PXE,
) -> Result<Children, Error> {
    let listed = pxe.status.iter().flat_map(|status| status.inventory.iter().cloned());
    let mut children = Children::new();
    // The fixed places too, as status can be lost.
    for entry in listed.chain(children::places(namespace)).collect::<BTreeSet<_>>() {
        let Some(kind) = children::kind_of(&entry) else { continue };
        let read = Api::namespaced_with(client.clone(), &entry.namespace, &kind)
            .get_opt(&entry.name)
            .await;
        // The rights to an earlier namespace may have gone with the move, which must not hold up this one.
        if entry.namespace != namespace
            && matches!(&read, Err(kube::Error::Api(status)) if status.code == 403)
        {
            continue;
        }
        let live = read.map_err(|error| {
            Error::api(format_args!("read the {} {}", entry.kind, entry.name), error)
        })?;
        children.insert(entry, live);
    }
    Ok(children)
}

/// `cache` has the UID of each Node.
pub(crate) async fn fleet(
    client: &Client,
    cache: Option<&Cache<String>>,
) -> Result<Machines, Error> {
    let mut fleet = Machines::default();
    for decoded in list_all::<IENode>(client).await? {
        fleet.undecodable.extend(decoded.warning());
        fleet.machines.extend(decoded.0.ok());
    }
    fleet.machines.sort_by_key(ResourceExt::name_any);

    let nodes = Api::<PartialObjectMeta<Node>>::all(client.clone());
    for machine in &fleet.machines {
        let name = machine.name_any();
        // The cache may lag, so its silence alone starts no installation.
        let phase = machine.status.as_ref().and_then(|status| status.phase);
        let installing = matches!(phase, Some(Phase::Pending | Phase::Written));
        let uid = match cache.and_then(|cache| cache.read(|uids| uids.get(&name).cloned())) {
            Some(uid) if uid.is_some() || installing => uid,
            _ if !is_dns_subdomain(&name) => None,
            _ => {
                let node = nodes
                    .get_opt(&name)
                    .await
                    .map_err(|error| Error::api(format_args!("read the Node {name}"), error))?;
                node.and_then(|node| node.metadata.uid)
            }
        };
        fleet.nodes.present.extend(uid.map(|uid| (name, uid)));
    }
    Ok(fleet)
}
