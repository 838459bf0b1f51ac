//! One pass over one node ID: its EnvoyConfig, its revisions and its snapshot.

mod early;
mod history;
mod observe;
mod snapshots;
mod status;
mod writes;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::NamespaceResourceScope;
use kube::{Api, Resource, ResourceExt};
use orlop_api::marin3r::{EnvoyConfig, EnvoyConfigRevision as Revision};
use orlop_reconcile::{
    Context, Decoded, Dependencies, Error, Events, Next, ObjectId, Pass, Warning,
    controller_reference, is_controlled_by, is_paused, lock,
};

pub(crate) use early::KnownRevision;
pub(crate) use observe::node_of;
pub(crate) use snapshots::Source;

use self::history::{NODE_LABEL, is_tainted};
use self::observe::Seen;
use self::snapshots::Compiled;
use self::status::Outcome;
use crate::NAME;
use crate::ads::Hub;
use crate::config::Resources;
use crate::decoder::Decoder;

const RESYNC: Duration = Duration::from_secs(30);

pub(crate) struct Nodes<'a> {
    context: &'a Context,
    namespace: &'a str,
    hub: &'a Hub,
    events: Events,
    decoder: Decoder,
    /// By node, the revision that was last encoded.
    compiled: Mutex<BTreeMap<String, Arc<Compiled>>>,
    pub(crate) sources: Dependencies<String, Source>,
}

impl<'a> Nodes<'a> {
    pub(crate) fn new(context: &'a Context, namespace: &'a str, hub: &'a Hub) -> Self {
        let (decoder, compiled, sources) = Default::default();
        Self {
            context,
            namespace,
            hub,
            events: Events::new(context, NAME),
            decoder,
            compiled,
            sources,
        }
    }

    fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.context.client.clone(), self.namespace)
    }

    /// `names` are the EnvoyConfigs that were last seen with this node ID. `before_edit` are the
    /// revisions that were last seen with it, if an edit is what this pass is for.
    pub(crate) async fn reconcile(
        &self,
        node: &str,
        names: BTreeSet<String>,
        before_edit: Option<Vec<KnownRevision>>,
        pass: &Pass,
    ) -> Result<Next, Error> {
        if let (Some(known), Some(name), 1) = (before_edit, names.first(), names.len())
            && let Err(error) = pass.apply(Box::pin(self.serve_early(node, name, &known))).await
        {
            tracing::debug!(controller = NAME, node, "{error}; the whole pass will try again");
        }
        pass.apply(self.converge(node, names)).await
    }

    async fn converge(&self, node: &str, names: BTreeSet<String>) -> Result<Next, Error> {
        let Seen { configs, revisions } = self.observe(node, names).await?;
        let owner = configs.first();
        let mut revisions = self.sort_out(owner, revisions).await?;
        let warnings: Vec<Warning> = configs.iter().filter_map(Decoded::warning).collect();
        self.events.report(node, &warnings).await;

        let config = match owner {
            Some(Decoded(Ok(config))) if !is_paused(&config.metadata) => config,
            // It is frozen or unreadable, so what it last published goes on being served.
            Some(_) => {
                self.serve_published(node, &revisions).await?;
                return Ok(Next::After(RESYNC));
            }
            None => {
                self.hub.publish(node, None);
                self.sources.forget(&node.to_owned());
                lock(&self.compiled).remove(node);
                return Ok(Next::Idle);
            }
        };
        let outcome = self.publish(config, &mut revisions).await;
        // A write that keeps failing must not leave a new server with nothing to serve.
        if outcome.is_err() && self.hub.snapshot(node).is_none() {
            self.serve_published(node, &revisions).await?;
        }
        let outcome = outcome?;
        self.report(config, revisions, &outcome).await?;
        for rival in configs[1..].iter().flat_map(|rival| &rival.0) {
            self.edit(rival.clone(), |rival| {
                status::of_rival(rival, &config.name_any(), Timestamp::now())
            })
            .await?;
        }
        Ok(Next::After(if outcome.clients.pending { status::LAG } else { RESYNC }))
    }

    async fn serve_published(&self, node: &str, revisions: &[Revision]) -> Result<(), Error> {
        let published = revisions.iter().find(|revision| history::is_published(revision));
        if let Some(Ok(compiled)) = published.map(|revision| self.compile(node, revision)) {
            self.serve(node, &compiled).await?;
        }
        Ok(())
    }

    /// Lets terminating revisions go, retires those of other EnvoyConfigs, and returns the owner's.
    async fn sort_out(
        &self,
        owner: Option<&Decoded<EnvoyConfig>>,
        all: Vec<Revision>,
    ) -> Result<Vec<Revision>, Error> {
        let mut kept = Vec::new();
        for revision in all {
            match (owner, history::controller_of(&revision)) {
                _ if revision.metadata.deletion_timestamp.is_some() => {
                    self.let_go(revision).await?
                }
                (Some(owner), Some(_)) if is_controlled_by(&revision.metadata, owner.meta()) => {
                    kept.push(revision)
                }
                (_, Some(by)) if by.kind == "EnvoyConfig" => {
                    self.delete(revision, "its EnvoyConfig no longer serves this node").await?
                }
                // A backup's restore drops owner references, and the taints must not go with them.
                (Some(owner), None) => {
                    kept.push(
                        self.edit(revision, |r| {
                            r.owner_references_mut().extend(controller_reference(owner))
                        })
                        .await?,
                    );
                }
                _ => {}
            }
        }
        Ok(kept)
    }

    /// Makes the desired revision, taints what has failed, and serves the newest that has not.
    async fn publish(
        &self,
        config: &EnvoyConfig,
        revisions: &mut Vec<Revision>,
    ) -> Result<Outcome, Error> {
        let node = &config.spec.node_id;
        let mut outcome = Outcome::default();
        match Resources::of_config(config) {
            Err(problem) => outcome.invalid = Some(problem.to_string()),
            Ok(resources) => match history::find(revisions, &resources) {
                Some(known) => outcome.desired = Some(known.name_any()),
                None => {
                    let created = self.create(history::new_revision(config, resources)).await?;
                    outcome.desired = Some(revisions.push_mut(created).name_any());
                }
            },
        }
        history::order(revisions, config, outcome.desired.as_deref());

        for revision in revisions.iter_mut().rev().filter(|revision| !is_tainted(revision)) {
            let compiled = self.compile(node, revision);
            let fault = match &compiled {
                Ok(_) => {
                    self.rejection(node, revision).map(|message| ("ResourcesFailing", message))
                }
                Err(problem) => Some(("FailedLoadingResources", problem.to_string())),
            };
            match (fault, compiled) {
                // marin3r may know a type that we do not, and Envoy is running on it.
                (Some((_, problem)), Err(_)) if history::is_inherited(revision) => {
                    if outcome.desired != revision.metadata.name && !history::is_published(revision)
                    {
                        continue;
                    }
                    outcome.invalid.get_or_insert(problem);
                    outcome.published = Some(revision.name_any());
                    return Ok(outcome);
                }
                // On record first, or a crash would serve it again.
                (Some((reason, message)), _) => {
                    tracing::warn!(controller = NAME, object = %ObjectId::of(revision), reason, "tainted; its status says why");
                    *revision = self
                        .edit(revision.clone(), |r| {
                            status::taint(r, reason, &message, Timestamp::now())
                        })
                        .await?;
                }
                (None, compiled) => {
                    outcome.published = Some(revision.name_any());
                    return self.serve_into(node, compiled.ok(), outcome).await;
                }
            }
        }
        // All are tainted. Serving nothing would leave new Envoys empty.
        let accepted = revisions.iter().rev().filter(|revision| history::was_accepted(revision));
        let fallback = accepted.filter_map(|revision| self.compile(node, revision).ok()).next();
        self.serve_into(node, fallback, outcome).await
    }

    async fn serve_into(
        &self,
        node: &str,
        compiled: Option<Arc<Compiled>>,
        mut outcome: Outcome,
    ) -> Result<Outcome, Error> {
        if let Some(compiled) = compiled {
            outcome.missing_sources = self.serve(node, &compiled).await?;
        }
        outcome.served = self.hub.snapshot(node);
        outcome.clients = status::Clients::of(&self.hub.clients(node), outcome.served.as_deref());
        Ok(outcome)
    }

    /// Envoy's message, if every client has given up on the revision's own content.
    fn rejection(&self, node: &str, revision: &Revision) -> Option<String> {
        let served = self
            .hub
            .snapshot(node)
            .filter(|served| revision.metadata.uid.as_ref() == Some(&served.revision))?;
        // A taint could not be stored on a paused one, and a rollback without it would flap.
        history::rejection(&self.hub.clients(node), &served)
            .filter(|_| !is_paused(&revision.metadata))
    }

    async fn report(
        &self,
        config: &EnvoyConfig,
        mut revisions: Vec<Revision>,
        outcome: &Outcome,
    ) -> Result<(), Error> {
        let now = Timestamp::now();
        for old in history::take_surplus(&mut revisions, |revision| outcome.needs(revision)) {
            self.delete(old, "ten newer revisions are kept").await?;
        }
        // The published one goes last, so that two never claim to be.
        let (published, others) =
            revisions.iter().partition::<Vec<_>, _>(|revision| outcome.is_published(revision));
        for revision in others.into_iter().chain(published) {
            self.edit(revision.clone(), |revision| status::of_revision(revision, outcome, now))
                .await?;
        }
        self.edit(config.clone(), |config| status::of_config(config, &revisions, outcome, now))
            .await
            .map(drop)
    }
}
