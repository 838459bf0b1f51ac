//! Reads all that a pass plans from.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::api::{DynamicObject, PartialObjectMeta};
use kube::{Api, Client, ResourceExt};
use orlop_api::pxe::{IENode, InventoryEntry, PXE, Phase};
use orlop_reconcile::{
    Cache, Error, Reader, Subjects, Warning, has_flag, is_dns_subdomain, list, list_all,
};

use crate::machines::{Nodes, node_name};
use crate::options::{BootOptions, CONFIG_MAP};
use crate::{SCALER, children};

/// On the PXE: remove the boot services as for a deletion, and keep the PXE.
pub(crate) const STOPPED: &str = "pxe.orlop.dev/stopped";

/// What exists in each place that has, or has had, a child.
pub(crate) type Children = BTreeMap<InventoryEntry, Option<DynamicObject>>;

/// The registered machines.
#[derive(Default)]
pub(crate) struct Machines {
    /// In the order of their names.
    pub(crate) objects: Vec<IENode>,
    pub(crate) undecodable: Vec<Warning>,
    pub(crate) nodes: Nodes,
}

/// A read that failed leaves its part empty, so that the others can go on.
pub(crate) struct Observed {
    /// If it exists and decodes.
    pub(crate) pxe: Option<PXE>,
    pub(crate) is_active: bool,
    pub(crate) options: BootOptions,
    /// `None` if they could not be read.
    pub(crate) registered: Option<Machines>,
    /// `None` unless the PXE is active, and all is there that its children are planned from.
    pub(crate) children: Option<Children>,
}

pub(crate) fn is_leaving(pxe: &PXE) -> bool {
    pxe.metadata.deletion_timestamp.is_some() || has_flag(&pxe.metadata, STOPPED)
}

/// `nodes` has the UID of each Node.
pub(crate) async fn observe(
    namespace: &str,
    nodes: Option<&Cache<String>>,
    subjects: &mut Subjects<PXE>,
    read: &Reader<'_>,
) -> Result<Observed, Error> {
    let client = read.client();
    let found = Api::all(client.clone()).get_opt(SCALER).await;
    subjects.add(found.map_err(|error| Error::api("read the PXE scaler", error))?);
    let options = read.tolerate(options(client, namespace).await);
    let registered = read.tolerate(machines(client, nodes).await);

    let (active, mut children) = (subjects.active().next(), None);
    // A deletion needs neither of those.
    if let Some(pxe) =
        active.filter(|pxe| is_leaving(pxe) || options.is_some() && registered.is_some())
    {
        children = read.tolerate(self::children(client, namespace, pxe).await);
    }
    let unreadable = || {
        BootOptions::Disabled(
            "The boot options cannot be read. See the PXE's Ready condition.".into(),
        )
    };
    Ok(Observed {
        pxe: subjects.all().first().and_then(|pxe| pxe.0.clone().ok()),
        is_active: active.is_some(),
        options: options.unwrap_or_else(unreadable),
        registered,
        children,
    })
}

async fn options(client: &Client, namespace: &str) -> Result<BootOptions, Error> {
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

async fn children(client: &Client, namespace: &str, pxe: &PXE) -> Result<Children, Error> {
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

async fn machines(client: &Client, cache: Option<&Cache<String>>) -> Result<Machines, Error> {
    let mut machines = Machines::default();
    for decoded in list_all::<IENode>(client).await? {
        machines.undecodable.extend(decoded.warning());
        machines.objects.extend(decoded.0.ok());
    }
    machines.objects.sort_by_key(ResourceExt::name_any);

    let nodes = Api::<PartialObjectMeta<Node>>::all(client.clone());
    for machine in &machines.objects {
        let name = node_name(machine);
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
        machines.nodes.present.extend(uid.map(|uid| (name, uid)));
    }

    let Nodes { present, strangers, .. } = &mut machines.nodes;
    if machines.objects.iter().any(|machine| !present.contains_key(&node_name(machine))) {
        *strangers = match cache.and_then(|cache| cache.read(Clone::clone)) {
            Some(uids) => uids.into_iter().collect(),
            None => {
                let all = list(&nodes).await?.into_iter();
                all.map(|node| (node.name_any(), node.uid().unwrap_or_default())).collect()
            }
        };
        strangers.retain(|node, _| !present.contains_key(node));
    }
    Ok(machines)
}
