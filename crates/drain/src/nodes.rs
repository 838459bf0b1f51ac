//! The cluster's Nodes, and which belongs to which instance.

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::{Api, Client};
use orlop_cloud::Conventions;
use orlop_cloud::members::Instance;
use orlop_reconcile::{Error, is_dns_subdomain, list};

use crate::Node;

/// By name.
pub type Nodes = BTreeMap<String, Arc<Node>>;

/// All of them, read live.
pub async fn list_nodes(client: &Client, summarize: fn(Node) -> Arc<Node>) -> Result<Nodes, Error> {
    let listed = list(&Api::all(client.clone())).await?.into_iter().map(summarize);
    Ok(listed.map(|node| (node.name().to_owned(), node)).collect())
}

/// Reads some again, live and with their volumes. Returns the names of those that exist.
pub async fn refresh_nodes(
    client: &Client,
    nodes: &mut Nodes,
    mut names: Vec<String>,
) -> Result<Vec<String>, Error> {
    let api = Api::<Node>::all(client.clone());
    for name in names.iter().filter(|name| is_dns_subdomain(name)) {
        let node = api.get_opt(name).await;
        match node.map_err(|error| Error::api(format_args!("read the Node {name}"), error))? {
            Some(node) => nodes.insert(name.clone(), Arc::new(node)),
            None => nodes.remove(name),
        };
    }
    names.retain(|name| nodes.contains_key(name));
    Ok(names)
}

/// Finds an instance's Node.
pub struct Directory<'a> {
    conventions: &'a Conventions,
    nodes: &'a Nodes,
    by_provider_id: BTreeMap<String, &'a Arc<Node>>,
}

impl<'a> Directory<'a> {
    /// Of these Nodes.
    pub fn new(nodes: &'a Nodes, conventions: &'a Conventions) -> Self {
        // A machine that has registered again under another name counts by the Node that is alive.
        let (ready, unready): (Vec<_>, Vec<_>) = nodes.values().partition(|node| node.is_ready());
        let entry = |node: &'a Arc<Node>| (conventions.identity(node.provider_id()), node);
        let mut by_provider_id = BTreeMap::from_iter(unready.into_iter().map(entry));
        by_provider_id.extend(ready.into_iter().map(entry));
        Self { conventions, nodes, by_provider_id }
    }

    /// The one with this provider ID.
    pub fn by_provider_id(&self, id: &str) -> Option<&'a Arc<Node>> {
        self.by_provider_id.get(&self.conventions.identity(id)).copied()
    }

    /// One with the instance's name or address whose provider ID is missing,
    /// or is not spelt as the cloud's own provider does it.
    pub fn namesake(&self, instance: &Instance) -> Option<&'a Arc<Node>> {
        let scheme = |id: &str| id.split(':').next().map(str::to_lowercase);
        self.nodes.values().find(|node| {
            instance.addresses.iter().any(|address| node.answers_to(address))
                && (scheme(node.provider_id()) != scheme(&instance.provider_id)
                    || node.provider_id().rsplit('/').next() == Some(&instance.id))
        })
    }
}
