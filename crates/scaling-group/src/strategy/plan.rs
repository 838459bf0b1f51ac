//! Decides what one strategy does to its Deployment. No client, no clock, no await.

use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;
use orlop_api::update::{AutoscalingStrategy, AutoscalingStrategySpec};
use orlop_cloud::Conventions;
use orlop_reconcile::{
    ADOPT, Action, Change, Edit, ObjectId, PAUSED, Problem, Progress, Verdict, Warning, has_flag,
    is_paused, oldest,
};
use serde_json::json;

use super::command::{self, Command};
use super::observe::{Observed, target};
use super::validate::check;
use crate::{Settings, flags};

const CONTAINER: &str = "spec.template.spec.containers[0].";
/// The strategy made at start-up.
pub(crate) const SEED: &str = "autoscalingstrategy";
const WOULD_BE_LOST: &str = "FlagsWouldBeLost";
const AWAITING_GROUPS: &str = "AwaitingGroups";
/// On a strategy: the UID of the Deployment that it has taken. From then on, a stray flag is drift.
pub(super) const TAKEN: &str = "orlop.dev/deployment-uid";

#[derive(Debug, PartialEq)]
pub(crate) struct Configure {
    /// Of the Deployment, as it was planned from.
    pub(super) resource_version: Option<String>,
    /// `None` for a Deployment with no container.
    pub(super) command: Option<Vec<String>>,
    pub(super) replicas: i32,
    pub(super) change: Change,
}

#[derive(Debug)]
pub(crate) struct StrategyPlan {
    pub(crate) configure: Option<Configure>,
    /// Why the Deployment may not be written to.
    pub(crate) blocked: Option<Verdict>,
    /// The strategy as it should be once the Deployment is configured.
    pub(super) wanted: AutoscalingStrategy,
    pub(super) warnings: Vec<Warning>,
    /// What lifting the guard would do.
    pub(super) preview: Option<Warning>,
    /// A group's object is yet to come.
    pub(super) awaits_group: bool,
}

pub(super) fn seed(settings: &Settings, conventions: &Conventions) -> AutoscalingStrategy {
    let mut spec = AutoscalingStrategySpec::default();
    let deployment = &settings.autoscaler_deployment;
    spec.enabled = true;
    spec.deployment_name.clone_from(&deployment.name);
    spec.deployment_namespace.clone_from(&deployment.namespace);
    let arguments = [
        ("cloud-provider", conventions.autoscaler_provider),
        ("logtostderr", "true"),
        ("namespace", &deployment.namespace),
        ("stderrthreshold", "info"),
        ("v", "2"),
    ];
    spec.autoscaler_extra_args = arguments.map(|(key, value)| (key.into(), value.into())).into();
    AutoscalingStrategy::new(SEED, spec)
}

pub(crate) fn plan(strategy: &AutoscalingStrategy, seen: &Observed) -> StrategyPlan {
    let mut plan = StrategyPlan {
        configure: None,
        blocked: None,
        wanted: strategy.clone(),
        warnings: Vec::new(),
        preview: None,
        awaits_group: false,
    };
    let spec = &strategy.spec;
    let current = seen.deployment.as_ref().and_then(command_of);
    let built = command::build(spec, seen, current.unwrap_or_default(), &mut plan.warnings);
    let mut replicas =
        seen.deployment.as_ref().and_then(|d| d.spec.as_ref()?.replicas).unwrap_or_default();

    let (permitted, wanted) = (permitted(strategy, seen, &built), i32::from(spec.enabled));
    let command = built.arguments;
    let mut details =
        current.map(|current| command::differences(current, &command)).unwrap_or_default();
    details.extend((wanted != replicas).then(|| format!("replicas: {replicas} -> {wanted}")));
    let mut edits = Edit::between(
        &format!("{CONTAINER}command"),
        &json!(current),
        &json!(current.map(|_| &command)),
    );
    edits.extend(Edit::between("spec.replicas", &json!(replicas), &json!(wanted)));
    plan.awaits_group = built.awaits_group;
    match permitted {
        Err(verdict) => {
            // These hide what may be a secret, which the details do not.
            let said = edits.iter().map(|edit| edit.to_string().replacen(CONTAINER, "", 1));
            let note = format!(
                "Once it is taken over, the Deployment changes so: {}.",
                Vec::from_iter(said).join("; ")
            );
            plan.preview = [WOULD_BE_LOST, AWAITING_GROUPS]
                .contains(&verdict.reason)
                .then(|| Warning::new(ObjectId::of(strategy), "TakeOver", note));
            plan.blocked = Some(verdict);
        }
        Ok(deployment) if is_paused(&deployment.metadata) => {
            let differs = wanted != replicas || current.is_some_and(|current| current != command);
            let message =
                format!("Its Deployment is not as it asks, and has the annotation {PAUSED}.");
            plan.blocked =
                differs.then(|| Verdict::new(Progress::Unknown, "DeploymentPaused", message));
        }
        Ok(deployment) => {
            let command = current.map(|_| command);
            if wanted != replicas || command.as_deref() != current {
                let reason = format!("it differs from {}", ObjectId::of(strategy));
                let change = Change::new(Action::Update, ObjectId::of(deployment), reason, details)
                    .with_edits(edits);
                plan.configure = Some(Configure {
                    resource_version: deployment.resource_version(),
                    command,
                    replicas: wanted,
                    change,
                });
            }
            replicas = wanted;
            plan.wanted
                .annotations_mut()
                .insert(TAKEN.into(), deployment.uid().unwrap_or_default());
        }
    }
    let status = plan.wanted.status.get_or_insert_default();
    (status.enabled, status.replicas) = (Some(replicas != 0), Some(replicas));
    // With no Deployment there is nothing to report, unless an earlier report must be taken back.
    if seen.deployment.is_none() && replicas_of(strategy) == (false, 0) {
        plan.wanted.status.clone_from(&strategy.status);
    }
    plan
}

pub(super) fn replicas_of(strategy: &AutoscalingStrategy) -> (bool, i32) {
    let status = strategy.status.clone().unwrap_or_default();
    (status.enabled.unwrap_or_default(), status.replicas.unwrap_or_default())
}

/// The first container's command, if there is a container.
fn command_of(deployment: &Deployment) -> Option<&[String]> {
    Some(flags::container(deployment)?.command.as_deref().unwrap_or_default())
}

/// The Deployment, if this strategy may write to it.
fn permitted<'a>(
    strategy: &AutoscalingStrategy,
    seen: &'a Observed,
    wanted: &Command,
) -> Result<&'a Deployment, Verdict> {
    let spec = &strategy.spec;
    let name = check(spec).map_err(|problem| Problem::verdict(&[problem]))?;
    let rivals = seen.strategies.iter().filter(|other| target(other).as_ref() == Some(&name));
    let oldest = oldest(rivals, |_| false).map(ResourceExt::name_any);
    if let Some(oldest) = oldest.filter(|oldest| *oldest != strategy.name_any()) {
        let note = format!(
            "The older strategy {oldest} controls the Deployment {name}. Delete one of the two, or \
             change spec.deploymentName."
        );
        return Err(Verdict::stalled("DeploymentContested", note));
    }
    let Some(deployment) = &seen.deployment else {
        let note = format!(
            "The Deployment {name} does not exist. Install the cluster-autoscaler, or correct \
             spec.deploymentNamespace and spec.deploymentName."
        );
        return Err(Verdict::stalled("DeploymentNotFound", note));
    };
    let taken =
        strategy.annotations().get(TAKEN).is_some_and(|uid| deployment.uid().as_ref() == Some(uid));
    if taken || has_flag(&deployment.metadata, ADOPT) {
        return Ok(deployment);
    }
    let lost = command::losses(command_of(deployment).unwrap_or_default(), &wanted.arguments);
    if !lost.is_empty() {
        let note = format!(
            "The Deployment {name} is left as it is, because it would lose flags. Add them to \
             spec.autoscalerExtraArgs, or for --nodes give that ScalingGroup the same min and max and turn \
             autoscaling on, or annotate the Deployment {ADOPT}=true to drop them: {}",
            lost.join(", ")
        );
        return Err(Verdict::stalled(WOULD_BE_LOST, note));
    }
    // If that group turns out not to be ours, the guard must still stand.
    if wanted.awaits_group {
        return Err(Verdict::waiting(
            AWAITING_GROUPS,
            "A group in its --nodes has no ScalingGroup yet. If this lasts, part of the cloud cannot be \
             listed, and `orlop plan` says which. Move the flag of a stranger's group to the container's args.",
        ));
    }
    Ok(deployment)
}
