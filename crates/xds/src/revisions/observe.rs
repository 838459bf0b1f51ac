use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kube::{Resource, ResourceExt};
use orlop_api::marin3r::{EnvoyConfig, EnvoyConfigRevision as Revision};
use orlop_reconcile::{Decoded, Error, Reader, Subjects, is_controlled_by, lock, oldest};

use super::history;
use crate::ads::{Hub, StreamReport};
use crate::decoder::Decoder;
use crate::snapshot::Snapshot;
use crate::sources::{Sources, Supply};
use crate::startup::Startup;
use crate::store::{Content, Contents, Objects, Stored, Text, node_of};

/// All that the passes observe. The watches and the streams keep it current.
pub(crate) struct Inputs {
    pub(crate) configs: Mutex<Objects<EnvoyConfig>>,
    pub(crate) revisions: Mutex<Objects<Revision>>,
    pub(crate) sources: Sources,
    pub(crate) startup: Startup,
    pub(super) hub: Arc<Hub>,
    contents: Contents,
}

/// The resources of an EnvoyConfig or a revision.
#[derive(Clone)]
pub(super) struct Spec {
    pub(super) text: Arc<Text>,
    pub(super) content: Arc<Content>,
}

#[derive(Default)]
pub(crate) struct Observed {
    pub(super) node: String,
    /// Those with this node ID. They and the revisions are without their resources.
    pub(super) configs: Subjects<EnvoyConfig>,
    pub(super) revisions: Vec<Revision>,
    /// By name.
    pub(super) config_specs: BTreeMap<String, Spec>,
    pub(super) revision_specs: BTreeMap<String, Spec>,
    /// The UIDs of the EnvoyConfigs that are known to exist, with this node ID or another.
    pub(super) owners: BTreeSet<String>,
    pub(super) supply: Supply,
    pub(super) served: Option<Arc<Snapshot>>,
    pub(super) streams: Vec<StreamReport>,
    /// For how much longer Envoys may be missing only because this server is new.
    pub(super) reconnecting: Option<Duration>,
}

impl Observed {
    /// The EnvoyConfig that has the node ID.
    pub(super) fn owner(&self) -> Option<&Decoded<EnvoyConfig>> {
        oldest(self.configs.all(), |config| {
            // By name, which outlasts a restore from backup.
            let mut owners = self.revisions.iter().filter_map(history::controller_of);
            owners.any(|by| Some(&by.name) == config.meta().name.as_ref())
        })
    }

    pub(super) fn is_served(&self, revision: &Revision) -> bool {
        self.served
            .as_ref()
            .is_some_and(|served| revision.metadata.uid.as_ref() == Some(&served.revision))
    }
}

impl Inputs {
    pub(crate) fn new(
        namespace: &str,
        hub: Arc<Hub>,
        decoder: &Arc<Decoder>,
        startup: Startup,
    ) -> Self {
        let (sources, contents) =
            (Sources::new(decoder.clone()), Contents::new(namespace, decoder.clone()));
        Self {
            configs: Mutex::default(),
            revisions: Mutex::default(),
            sources,
            startup,
            hub,
            contents,
        }
    }

    /// Asks the API server only for a Secret that has changed, and for an owner that is in doubt.
    pub(super) async fn observe(
        &self,
        node: &str,
        subjects: &mut Subjects<EnvoyConfig>,
        read: &Reader<'_>,
    ) -> Result<Observed, Error> {
        let listed = lock(&self.configs).of(node).zip(lock(&self.revisions).of(node));
        let (mut configs, mut revisions) =
            listed.ok_or_else(|| Error::stale("a first list is under way"))?;
        // One that has lost its label is no node's, and is left alone.
        revisions.retain(|revision| revision.brief.0.is_ok() && !node.is_empty());
        let confirmed = confirm_owners(&mut configs, &revisions, read).await;
        let owners = configs.iter().filter_map(ResourceExt::uid).collect();
        configs.retain(|config| node_of(config) == node);
        subjects.add(configs.iter().map(|config| config.brief.clone()));
        confirmed?;

        let named = configs.iter().map(|config| (config.name_any(), config.text.clone()));
        let (names, texts): (Vec<_>, Vec<_>) = named
            .chain(revisions.iter().map(|revision| (revision.name_any(), revision.text.clone())))
            .unzip();
        let contents = self.contents.of(node, &texts).await?;
        let compiled = contents.iter().flat_map(|content| &content.compiled);
        let generators: Vec<_> =
            compiled.flat_map(|compiled| compiled.generators.iter().cloned()).collect();
        let supply = self.sources.supply(node, &generators, read).await?;

        let specs = texts.into_iter().zip(contents).map(|(text, content)| Spec { text, content });
        let mut specs = names.into_iter().zip(specs);
        Ok(Observed {
            node: node.into(),
            configs: subjects.clone(),
            config_specs: specs.by_ref().take(configs.len()).collect(),
            revision_specs: specs.collect(),
            revisions: revisions.into_iter().flat_map(|revision| revision.brief.0).collect(),
            owners,
            supply,
            served: self.hub.snapshot(node),
            streams: self.hub.clients(node),
            reconnecting: self.startup.reconnecting(),
        })
    }
}

/// One watch may lag the other, so a revision is retired or adopted only on a live read of its EnvoyConfig.
async fn confirm_owners(
    configs: &mut Vec<Stored<EnvoyConfig>>,
    revisions: &[Stored<Revision>],
    read: &Reader<'_>,
) -> Result<(), Error> {
    let is_owned = |revision: &Stored<_>| {
        configs.iter().any(|config| is_controlled_by(revision.meta(), config.meta()))
    };
    let mut names = BTreeSet::new();
    for revision in revisions.iter().filter(|revision| !is_owned(revision)) {
        match history::controller_of(revision) {
            Some(by) => names.extend((by.kind == "EnvoyConfig").then(|| by.name.clone())),
            None => names.extend(configs.iter().map(ResourceExt::name_any)),
        }
    }
    for name in names {
        let live = read.get(&name).await?;
        configs.retain(|config| config.name_any() != name);
        configs.extend(live);
    }
    Ok(())
}
