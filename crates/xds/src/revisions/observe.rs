use std::collections::BTreeSet;

use kube::api::ListParams;
use kube::{Resource, ResourceExt};
use orlop_api::marin3r::{EnvoyConfig, EnvoyConfigRevision as Revision};
use orlop_reconcile::{Decoded, Error, is_dns_subdomain};

use super::{NODE_LABEL, Nodes};

pub(super) struct Seen {
    /// Those with this node ID, oldest first.
    pub(super) configs: Vec<Decoded<EnvoyConfig>>,
    pub(super) revisions: Vec<Revision>,
}

pub(crate) fn node_of(config: &Decoded<EnvoyConfig>) -> &str {
    config.0.as_ref().map_or_else(
        |undecodable| undecodable.text_at("/spec/nodeID"),
        |config| &config.spec.node_id,
    )
}

impl Nodes<'_> {
    pub(super) async fn config(&self, name: &str) -> Result<Option<Decoded<EnvoyConfig>>, Error> {
        let config = self.api().get_opt(name).await;
        config.map_err(|error| Error::api(format_args!("read EnvoyConfig {name}"), error))
    }

    /// Reads live: a stale revision could be served again just after it was tainted.
    pub(super) async fn observe(
        &self,
        node: &str,
        mut names: BTreeSet<String>,
    ) -> Result<Seen, Error> {
        let mut revisions = Vec::new();
        // Any other ID has no revisions, and must not get into a selector.
        if node.len() <= 63 && is_dns_subdomain(node) {
            let listed = self
                .api::<Decoded<Revision>>()
                .list(&ListParams::default().labels(&format!("{NODE_LABEL}={node}")))
                .await;
            let listed = listed.map_err(|error| {
                Error::listing("envoyconfigrevisions.marin3r.3scale.net", error)
            })?;
            revisions.extend(listed.into_iter().flat_map(|revision| revision.0));
        }
        // A revision is retired only on the word of its own EnvoyConfig, and not of the cache.
        let owners =
            revisions.iter().flat_map(ResourceExt::owner_references).map(|owner| &owner.name);
        names.extend(owners.filter(|name| is_dns_subdomain(name)).cloned());

        let mut configs = Vec::new();
        for name in names {
            configs.extend(self.config(&name).await?);
        }
        configs
            .retain(|config| node_of(config) == node && config.meta().deletion_timestamp.is_none());
        // Times are whole seconds. Of two as old, the one that is being served stays.
        let serves = |config: &Decoded<EnvoyConfig>| {
            revisions.iter().any(|r| orlop_reconcile::is_controlled_by(&r.metadata, config.meta()))
        };
        configs.sort_by_key(|config| {
            (config.creation_timestamp(), !serves(config), config.name_any())
        });
        Ok(Seen { configs, revisions })
    }
}
