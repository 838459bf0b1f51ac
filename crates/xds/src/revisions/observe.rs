use std::collections::BTreeSet;
use std::sync::Arc;

use kube::api::ListParams;
use kube::{Api, Client, Resource, ResourceExt};
use orlop_api::marin3r::{EnvoyConfig, EnvoyConfigRevision as Revision};
use orlop_reconcile::{
    Decoded, Error, ObjectKey, Reader, Subjects, is_controlled_by, is_dns_subdomain, oldest,
};

use super::history::NODE_LABEL;
use crate::ads::{Hub, StreamReport};
use crate::snapshot::Snapshot;

pub(crate) struct Observed {
    pub(super) node: String,
    /// Those with this node ID.
    pub(super) configs: Subjects<EnvoyConfig>,
    pub(super) revisions: Vec<Revision>,
    pub(super) served: Option<Arc<Snapshot>>,
    pub(super) streams: Vec<StreamReport>,
}

impl Observed {
    /// The EnvoyConfig that has the node ID.
    pub(super) fn owner(&self) -> Option<&Decoded<EnvoyConfig>> {
        oldest(self.configs.all(), |config| {
            self.revisions.iter().any(|r| is_controlled_by(&r.metadata, config.meta()))
        })
    }
}

pub(crate) fn node_of(config: &Decoded<EnvoyConfig>) -> &str {
    config.0.as_ref().map_or_else(
        |undecodable| undecodable.text_at("/spec/nodeID"),
        |config| &config.spec.node_id,
    )
}

/// Reads live: a stale revision could be served again just after it was tainted.
///
/// `names` are the EnvoyConfigs that were last seen with this node ID.
pub(super) async fn observe(
    ObjectKey { namespace, name: node, .. }: &ObjectKey,
    (mut names, hub): (BTreeSet<String>, &Hub),
    configs: &mut Subjects<EnvoyConfig>,
    read: &Reader<'_>,
) -> Result<Observed, Error> {
    let listed = revisions(read.client(), namespace, node).await;
    // A revision is retired only on the word of its own EnvoyConfig, read after it.
    let owners = listed.iter().flatten().flat_map(ResourceExt::owner_references);
    names.extend(owners.map(|owner| owner.name.clone()));
    for name in &names {
        configs.add(read.get(name).await?.filter(|config| node_of(config) == node));
    }
    let revisions = listed?;
    Ok(Observed {
        node: node.clone(),
        configs: configs.clone(),
        revisions,
        served: hub.snapshot(node),
        streams: hub.clients(node),
    })
}

async fn revisions(client: &Client, namespace: &str, node: &str) -> Result<Vec<Revision>, Error> {
    // Any other ID has no revisions, and must not get into a selector.
    if node.len() > 63 || !is_dns_subdomain(node) {
        return Ok(Vec::new());
    }
    let api = Api::<Decoded<Revision>>::namespaced(client.clone(), namespace);
    let listed = api.list(&ListParams::default().labels(&format!("{NODE_LABEL}={node}"))).await;
    let listed =
        listed.map_err(|error| Error::listing("envoyconfigrevisions.marin3r.3scale.net", error))?;
    Ok(listed.into_iter().flat_map(|revision| revision.0).collect())
}
