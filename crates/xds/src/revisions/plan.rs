//! Decides which revisions there should be, and which is served. No client, no clock, no await.

use std::sync::Arc;

use jiff::Timestamp;
use kube::core::finalizers::FinalizerExt;
use kube::{Resource, ResourceExt};
use orlop_api::marin3r::{EnvoyConfig, EnvoyConfigRevision as Revision, FINALIZER};
use orlop_reconcile::{ObjectStep, Problem, controller_reference, is_controlled_by, is_paused};

use super::history::{self, is_published, is_tainted};
use super::observe::Observed;
use crate::config::Resources;
use crate::serving::Compiled;

pub(super) type Compile<'a> = &'a dyn Fn(&Revision) -> Result<Arc<Compiled>, Problem>;

/// What a node's Envoys are to get.
#[derive(Clone, Default)]
pub(super) enum Target {
    /// The node has no EnvoyConfig.
    Nothing,
    #[default]
    Unchanged,
    Revision(Box<Revision>, Arc<Compiled>),
}

/// Which revision an EnvoyConfig wants, and which it gets.
#[derive(Default)]
pub(super) struct Choice {
    /// Names of revisions.
    pub(super) desired: Option<String>,
    pub(super) published: Option<String>,
    /// Why the spec cannot be served, where no taint says it.
    pub(super) invalid: Option<String>,
}

#[derive(Default)]
pub(crate) struct NodePlan {
    /// A revision or a taint is on record before it is acted on, or a crash would undo the act.
    pub(super) first: Vec<ObjectStep>,
    pub(super) target: Target,
    /// What goes on being served, with live endpoints, if `first` cannot be stored.
    pub(super) meanwhile: Target,
    /// The owner's revisions, oldest first.
    pub(super) revisions: Vec<Revision>,
    /// Those that are terminating, or of an EnvoyConfig that no longer has the node ID.
    pub(super) retired: Vec<Revision>,
    /// The owner, unless it is paused or does not decode.
    pub(super) config: Option<EnvoyConfig>,
    pub(super) choice: Choice,
}

pub(super) fn plan(seen: &Observed, compile: Compile<'_>, now: Timestamp) -> NodePlan {
    let (owner, mut plan) = (seen.owner(), NodePlan::default());
    for mut revision in seen.revisions.iter().cloned() {
        match (owner, history::controller_of(&revision)) {
            _ if revision.metadata.deletion_timestamp.is_some() => plan.retired.push(revision),
            (Some(owner), Some(_)) if is_controlled_by(&revision.metadata, owner.meta()) => {
                plan.revisions.push(revision)
            }
            (_, Some(by)) if by.kind == "EnvoyConfig" => plan.retired.push(revision),
            // A backup's restore drops owner references, and the taints must not go with them.
            (Some(owner), None) => {
                let adopt = |revision: &mut Revision| {
                    revision.owner_references_mut().extend(controller_reference(owner))
                };
                plan.first.extend(edit(&mut revision, "it has lost its owner", adopt));
                plan.revisions.push(revision);
            }
            _ => {}
        }
    }
    let Some(owner) = owner else { return NodePlan { target: Target::Nothing, ..plan } };

    let is_served = |revision: &&Revision| {
        seen.served.as_ref().is_some_and(|s| revision.uid().as_ref() == Some(&s.revision))
    };
    let current = plan
        .revisions
        .iter()
        .find(is_served)
        .or_else(|| plan.revisions.iter().find(|r| is_published(r)))
        .cloned();
    let keep =
        || current.as_ref().and_then(|revision| target(revision, compile)).unwrap_or_default();
    plan.config = owner.0.as_ref().ok().filter(|config| seen.configs.is_active(config)).cloned();
    match plan.config.clone() {
        Some(config) => {
            plan.add_desired(&config);
            history::order(&mut plan.revisions, &config, plan.choice.desired.as_deref());
            plan.choose(seen, compile, now);
        }
        // It is frozen or unreadable, so what it last published goes on being served.
        None => plan.target = keep(),
    }
    if !plan.first.is_empty() {
        plan.meanwhile = keep();
    }
    plan
}

impl NodePlan {
    fn add_desired(&mut self, config: &EnvoyConfig) {
        let resources = match Resources::of_config(config) {
            Ok(resources) => resources,
            Err(problem) => return self.choice.invalid = Some(problem.to_string()),
        };
        if let Some(known) = history::find(&self.revisions, &resources) {
            return self.choice.desired = Some(known.name_any());
        }
        let new = history::new_revision(config, resources);
        // An earlier EnvoyConfig with the same content may have left one of this name.
        for mut namesake in
            self.retired.extract_if(.., |old| old.metadata.name == new.metadata.name)
        {
            self.first.extend(remove_finalizer(&mut namesake));
            self.first.extend(delete_retired(&namesake));
        }
        self.first.push(ObjectStep::create(&new).because("its EnvoyConfig has changed"));
        self.choice.desired = Some(self.revisions.push_mut(new).name_any());
    }

    /// Taints what has failed, and picks the newest that has not.
    fn choose(&mut self, seen: &Observed, compile: Compile<'_>, now: Timestamp) {
        for revision in self.revisions.iter_mut().rev().filter(|revision| !is_tainted(revision)) {
            let (reason, message) = match (compile(revision), rejection(seen, revision)) {
                (Ok(compiled), None) => {
                    self.choice.published = Some(revision.name_any());
                    return self.target = Target::Revision(Box::new(revision.clone()), compiled);
                }
                (Ok(_), Some(message)) => ("ResourcesFailing", message),
                // marin3r may know a type that we do not, and Envoy is running on it.
                (Err(problem), _) if history::is_inherited(revision) => {
                    if self.choice.desired != revision.metadata.name && !is_published(revision) {
                        continue;
                    }
                    self.choice.invalid.get_or_insert(problem.to_string());
                    return self.choice.published = Some(revision.name_any());
                }
                (Err(problem), _) => ("FailedLoadingResources", problem.to_string()),
            };
            let why = format!("it is tainted as {reason}, and its status says why");
            self.first.extend(edit(revision, &why, |revision| {
                history::taint(revision, reason, &message, now)
            }));
        }
        // All are tainted. Serving nothing would leave new Envoys empty.
        let mut accepted =
            self.revisions.iter().rev().filter(|revision| history::was_accepted(revision));
        self.target = accepted.find_map(|revision| target(revision, compile)).unwrap_or_default();
    }
}

fn target(revision: &Revision, compile: Compile<'_>) -> Option<Target> {
    Some(Target::Revision(Box::new(revision.clone()), compile(revision).ok()?))
}

/// Envoy's message, if every client has given up on the revision's own content.
fn rejection(seen: &Observed, revision: &Revision) -> Option<String> {
    let served =
        seen.served.as_ref().filter(|served| revision.uid().as_ref() == Some(&served.revision))?;
    // A taint could not be stored on a paused one, and a rollback without it would flap.
    history::rejection(&seen.streams, served).filter(|_| !is_paused(&revision.metadata))
}

/// Edits our copy, and returns the step that stores the edit.
pub(super) fn edit(
    revision: &mut Revision,
    reason: &str,
    edit: impl FnOnce(&mut Revision),
) -> Option<ObjectStep> {
    let stored = revision.clone();
    edit(revision);
    Some(ObjectStep::update(&stored, revision, &[])?.because(reason))
}

pub(super) fn remove_finalizer(revision: &mut Revision) -> Option<ObjectStep> {
    let remove = |revision: &mut Revision| _ = revision.remove_finalizer(FINALIZER);
    revision.has_finalizer(FINALIZER).then(|| edit(revision, "it is no longer served", remove))?
}

pub(super) fn delete_retired(revision: &Revision) -> Option<ObjectStep> {
    let step =
        ObjectStep::delete(revision).filter(|_| revision.metadata.deletion_timestamp.is_none())?;
    Some(step.because("its EnvoyConfig no longer serves this node"))
}
