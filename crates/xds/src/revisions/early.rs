//! Serves an edit before the node's revisions are listed, which is most of a pass.
//!
//! A revision that has only just been created is the desired one and has no taint, so the pass
//! would serve it whatever the list said. Its name is a hash of its content, so that creating it
//! fails if it is not new. All else is left to the pass, which follows at once.

use kube::{Resource, ResourceExt};
use orlop_api::marin3r::EnvoyConfigRevision as Revision;
use orlop_reconcile::{Decoded, Error, is_paused};

use super::{NODE_LABEL, Nodes, history};
use crate::config::Resources;

/// What the watch keeps of a revision. When it changes, the node needs a pass.
#[derive(Clone, PartialEq)]
pub(crate) struct KnownRevision {
    pub(crate) node: String,
    identity: (Option<String>, Option<i64>),
    tainted: bool,
    /// The UID of its EnvoyConfig.
    owner: Option<String>,
    /// `None` unless it is the hash of its content, as an inherited one's is not.
    version: Option<String>,
}

impl KnownRevision {
    pub(crate) fn of(decoded: Decoded<Revision>) -> Self {
        let revision = decoded.0.as_ref().ok();
        Self {
            node: decoded.labels().get(NODE_LABEL).cloned().unwrap_or_default(),
            identity: (decoded.uid(), decoded.meta().generation),
            tainted: revision.is_some_and(history::is_tainted),
            owner: history::controller_of(&decoded).map(|owner| owner.uid.clone()),
            version: revision
                .filter(|revision| !history::is_inherited(revision))
                .map(|revision| revision.spec.version.clone()),
        }
    }
}

impl Nodes<'_> {
    /// `name` is the node's only EnvoyConfig.
    pub(super) async fn serve_early(
        &self,
        node: &str,
        name: &str,
        known: &[KnownRevision],
    ) -> Result<(), Error> {
        let Some(Decoded(Ok(config))) = self.config(name).await? else { return Ok(()) };
        let meta = &config.metadata;
        let active = meta.deletion_timestamp.is_none() && !is_paused(meta);
        let Ok(resources) = Resources::of_config(&config) else { return Ok(()) };
        let wanted = history::new_revision(&config, resources);
        // An inherited revision may have this content under another name, and a taint with it.
        let differs = |other: &KnownRevision| {
            other.owner == meta.uid
                && other.version.as_ref().is_some_and(|version| *version != wanted.spec.version)
        };
        if active && config.spec.node_id == node && !known.is_empty() && known.iter().all(differs) {
            let created = self.create(wanted).await?;
            if let Ok(compiled) = self.compile(node, &created) {
                self.serve(node, &compiled).await?;
            }
        }
        Ok(())
    }
}
