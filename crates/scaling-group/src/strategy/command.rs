//! The cluster-autoscaler's command line.

use std::collections::BTreeMap;

use kube::{Resource, ResourceExt};
use orlop_api::update::{AutoscalingStrategySpec, ScalingGroup, ScalingGroupSpec};
use orlop_reconcile::{Decoded, ObjectId, PAUSED, Warning, as_argument, is_paused};

use super::observe::Observed;
use crate::eligibility;
use crate::flags::{Flag, NODES};

const PROGRAM: &str = "./cluster-autoscaler";

pub(super) struct Command {
    pub(super) arguments: Vec<String>,
    /// It keeps a `--nodes` only because that group's object is yet to come.
    pub(super) awaits_group: bool,
}

/// The whole command, with a warning for each group that does not get what it asks.
pub(super) fn build(
    spec: &AutoscalingStrategySpec,
    seen: &Observed,
    current: &[String],
    warnings: &mut Vec<Warning>,
) -> Command {
    let mut arguments = nodes(&seen.groups, current, warnings);
    arguments.extend(
        spec.autoscaler_extra_args.iter().map(|(name, value)| Flag { name, value }.to_argument()),
    );
    let has_owner = |group: &str| {
        seen.groups.iter().any(|object| as_argument(autoscaler_name(object)) == group)
            || Flag::all(&arguments).any(|flag| flag.group() == Some(group))
    };
    let is_awaited = |flag: &Flag<'_>| {
        flag.group().is_some_and(|group| seen.awaited.has(group) && !has_owner(group))
    };
    let awaited = Vec::from_iter(Flag::all(current).filter(is_awaited).map(Flag::to_argument));
    let awaits_group = !awaited.is_empty();
    arguments.extend(awaited);
    arguments.sort();
    arguments.insert(0, PROGRAM.into());
    Command { arguments, awaits_group }
}

fn autoscaler_name(group: &Decoded<ScalingGroup>) -> &str {
    match &group.0 {
        Ok(group) => &group.spec.autoscaler_group_name,
        Err(undecodable) => undecodable.text_at("/spec/autoscalerGroupName"),
    }
}

fn nodes(
    groups: &[Decoded<ScalingGroup>],
    current: &[String],
    warnings: &mut Vec<Warning>,
) -> Vec<String> {
    let mut groups: Vec<_> = groups.iter().collect();
    groups.sort_by_key(|group| &group.meta().name);
    let mut winners: BTreeMap<&str, (String, String)> = BTreeMap::new();
    for decoded in groups {
        let name = autoscaler_name(decoded);
        let has = Flag::of_group(current, name).map(Flag::to_argument);
        let flag = match &decoded.0 {
            Ok(group) => {
                flag_for(group, has, winners.get(name).map(|(winner, _)| winner), warnings)
            }
            // We cannot tell what it asks for, so it keeps what it has.
            Err(_) => has,
        };
        if let Some(flag) = flag {
            winners.entry(name).or_insert((decoded.name_any(), flag));
        }
    }
    winners.into_values().map(|(_, flag)| flag).collect()
}

/// `has` is its flag now, and `rival` an object that has taken its name.
fn flag_for(
    group: &ScalingGroup,
    has: Option<String>,
    rival: Option<&String>,
    warnings: &mut Vec<Warning>,
) -> Option<String> {
    let ScalingGroupSpec { autoscaling, min, max, autoscaler_group_name: name, .. } = &group.spec;
    let asked = autoscaling.then(|| format!("--{NODES}={min}:{max}:{}", as_argument(name)));
    let mut warn = |reason, note| warnings.push(Warning::new(ObjectId::of(group), reason, note));
    if is_paused(&group.metadata) {
        if asked != has {
            let kept = has.as_deref().unwrap_or("no --nodes for it");
            warn(
                "Paused",
                format!(
                    "Its spec is not applied, and the autoscaler keeps {kept}. Remove {PAUSED}."
                ),
            );
        }
        return has;
    }
    let asked = asked?;
    let (note, flag) = if let Some(problem) = eligibility::identity_problem(&group.spec) {
        (problem.to_string(), None)
    } else if eligibility::is_gone(group) {
        let note = "The group in spec.groupId is gone from the cloud or from this cluster; see the \
                    condition CloudGroupPresent.";
        (note.into(), None)
    } else if let Some(rival) = rival {
        let note = format!(
            "spec.autoscalerGroupName is also that of {rival}, whose bounds are used. Turn \
             spec.autoscaling off in one of them."
        );
        (note, None)
    } else if let Some(problem) = eligibility::limits_problem(&group.spec) {
        (problem.to_string(), has)
    } else {
        return Some(asked);
    };
    warn("NotAutoscaled", note);
    flag
}

/// The flags of `current` that `wanted` lacks or changes, for people to read.
pub(super) fn losses(current: &[String], wanted: &[String]) -> Vec<String> {
    let is_kept = |old: &Flag<'_>| Flag::all(wanted).any(|new| new == *old);
    let describe = |old: Flag<'_>| {
        let is_namesake = |other: &Flag<'_>| other.name == old.name;
        match Flag::all(current).filter(is_namesake).any(|other| other != old) {
            _ if old.name == NODES => old.to_argument(),
            true => format!("--{} (it is repeated, so move it to the container's args)", old.name),
            false if Flag::all(wanted).any(|new| is_namesake(&new)) => {
                format!("--{} (its value)", old.name)
            }
            false => format!("--{}", old.name),
        }
    };
    let mut lost = Vec::from_iter(Flag::all(current).filter(|old| !is_kept(old)).map(describe));
    lost.sort();
    lost.dedup();
    lost
}

/// A key of `autoscalerExtraArgs` that would not make a flag.
pub(super) fn malformed_key(spec: &AutoscalingStrategySpec) -> Option<&str> {
    let malformed = |key: &&String| {
        key.is_empty()
            || key.starts_with('-')
            || key.contains(|c: char| c == '=' || c.is_whitespace())
    };
    spec.autoscaler_extra_args.keys().find(malformed).map(String::as_str)
}

/// The arguments that come and go. Values other than of `--nodes` may be secret, and are hidden.
pub(super) fn differences(from: &[String], to: &[String]) -> Vec<String> {
    let shown = |argument: &String| match Flag::all(std::slice::from_ref(argument))
        .next()
        .map(|flag| flag.name)
    {
        _ if argument == PROGRAM => argument.clone(),
        Some(NODES) => argument.clone(),
        Some(name) => format!("--{name}=…"),
        None => "(an argument)".into(),
    };
    let gone =
        from.iter().filter(|old| !to.contains(old)).map(|old| format!("command: - {}", shown(old)));
    let come =
        to.iter().filter(|new| !from.contains(new)).map(|new| format!("command: + {}", shown(new)));
    gone.chain(come).collect()
}
