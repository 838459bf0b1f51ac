//! Which groups a pass is about, and which of them are refused. No client, no clock, no await.

use kube::{Resource, ResourceExt};
use orlop_api::update::{NodeRole, PendingNode, ScalingGroup};
use orlop_drain::{Node, Pod};
use orlop_reconcile::{Decoded, Problem, is_managed, is_paused, oldest};

use super::Observed;
use crate::Settings;
use crate::group::{Group, Refusal, Target};
use crate::policy::{EXTERNAL_ETCD, Policy};
use crate::record::{RECORD, Record, Replacement};

/// Fills in the groups and the replacements, from the objects alone.
pub(crate) fn gather(
    seen: &mut Observed,
    opted_in: &[Decoded<ScalingGroup>],
    pending: &[Decoded<PendingNode>],
) {
    let living =
        Vec::from_iter(opted_in.iter().filter(|one| one.meta().deletion_timestamp.is_none()));
    seen.groups = living.iter().map(|object| group_of(object, &living, seen)).collect();

    for object in pending {
        let (name, id) =
            (object.name_any(), group_id(object, |one| &one.spec.group_id, "/spec/groupID"));
        let record = object.0.as_ref().ok().and_then(|one| Some((one.clone(), Record::of(one)?)));
        let refusal = match record {
            _ if !is_managed(object.meta()) => (
                Refusal::ForeignRollout,
                format!(
                    "The PendingNode {name} is not Orlop's, so Constellation's node operator may \
                     be running. Stop it, and delete that object."
                ),
            ),
            Some((object, record)) => {
                seen.replacements
                    .extend(Some(Replacement { object, record }).filter(|one| !one.is_released()));
                seen.taken_names.insert(name);
                continue;
            }
            None => (
                Refusal::InvalidSpec,
                format!(
                    "The annotation {RECORD} of the PendingNode {name} cannot be read. Check the \
                     group's size by hand, then remove that object's finalizer and delete it."
                ),
            ),
        };
        seen.taken_names.insert(name);
        let identity = seen.conventions.identity(id);
        for group in
            seen.groups.iter_mut().filter(|one| seen.conventions.identity(&one.id) == identity)
        {
            group.refuse(refusal.0, &refusal.1);
        }
    }

    for Replacement { object, record } in seen.replacements.clone() {
        let (name, id) = (&record.group, &object.spec.group_id);
        let is_known = |group: &Group| group.name == *name && seen.is_same_group(&group.id, id);
        if record.is_open() && !seen.groups.iter().any(is_known) {
            let left = seen.others.iter().chain(opted_in.iter().flat_map(|object| &object.0));
            let meta =
                left.map(|object| &object.metadata).find(|meta| meta.name.as_ref() == Some(name));
            seen.groups.push(Group {
                name: name.clone(),
                id: id.clone(),
                has_left: true,
                is_paused: meta.is_some_and(is_paused),
                policy: meta.map(|meta| Policy::read(meta).0).unwrap_or_default(),
                ..Group::default()
            });
        }
    }
    seen.groups.sort_by(|a, b| a.name.cmp(&b.name));
}

fn group_id<'a, K>(object: &'a Decoded<K>, field: fn(&K) -> &String, pointer: &str) -> &'a str {
    object
        .0
        .as_ref()
        .map_or_else(|undecodable| undecodable.text_at(pointer), |object| field(object))
}

fn group_of(
    decoded: &Decoded<ScalingGroup>,
    all: &[&Decoded<ScalingGroup>],
    seen: &Observed,
) -> Group {
    let id_of = |object| group_id(object, |one: &ScalingGroup| &one.spec.group_id, "/spec/groupId");
    let (object, (policy, mut problems)) = (decoded.0.as_ref().ok(), Policy::read(decoded.meta()));
    let (name, id) = (decoded.name_any(), id_of(decoded));
    let rivals = all.iter().copied().filter(|other| seen.is_same_group(id_of(other), id));
    let holder =
        oldest(rivals, |_| false).map(ResourceExt::name_any).filter(|holder| *holder != name);
    if id.is_empty() {
        problems
            .push(Problem::new("spec.groupId", "is empty. Set it to the cloud's ID of the group."));
    } else if let Some(holder) = holder {
        let message =
            format!("names the group that {holder} rolls out already. Delete one of the two.");
        problems.push(Problem::new("spec.groupId", message));
    }
    let version = object.and_then(|object| seen.versions.get(&object.spec.node_image));
    let mut group = Group {
        name,
        id: id.into(),
        object: object.cloned(),
        is_paused: object.is_none()
            || is_paused(decoded.meta())
            || version.is_some_and(|version| is_paused(version.meta())),
        policy,
        ..Group::default()
    };
    if !problems.is_empty() {
        group.refuse(Refusal::InvalidSpec, Problem::verdict(&problems).message);
    }
    group
}

/// Finds each group's target, and refuses those that what the cloud has said rules out.
pub(crate) fn admit(
    seen: &mut Observed,
    settings: &Settings,
    how_to_pin: impl Fn(&str) -> Option<&'static str>,
) {
    for group in &mut seen.groups {
        let roster = group.roster.clone();
        if group.is_absent {
            let message =
                "The cloud has no such group. Check spec.groupId, and the region or scope.";
            group.refuse(Refusal::CloudUnavailable, message);
        }
        if roster.as_ref().is_some_and(|roster| !roster.tags.has(&settings.owner())) {
            let (key, value) = (&settings.uid_tag, &settings.cluster_uid);
            let message =
                format!("The group lacks the tag {key}={value}. If it is this cluster's, tag it.");
            group.refuse(Refusal::NotTagged, message);
        }
        let Some(name) = group.object.as_ref().map(|object| object.spec.node_image.clone()) else {
            continue;
        };
        if let Some(why) = roster.as_ref().and_then(|roster| roster.unsupported.as_ref()) {
            group.refuse(Refusal::UnsupportedGroup, format!("The group cannot be rolled. {why}"));
        }
        if let Some(roster) = roster.filter(|roster| roster.is_owned()) {
            group.target = roster.launches.revision.clone().map(Target::Revision);
            if group.target.is_none() {
                group.refuse(
                    Refusal::UnsupportedGroup,
                    "The group has an owner, but its template has no revision.",
                );
            }
            continue;
        }

        let version = seen
            .versions
            .get(&name)
            .map(|version| version.0.as_ref().map(|one| one.spec.image.trim()));
        let (refusal, message) = match version {
            Some(Ok(image)) if !image.is_empty() => match how_to_pin(image) {
                None => {
                    group.target = Some(Target::Image(seen.conventions.image_identity(image)));
                    group.image = Some(image.into());
                    continue;
                }
                Some(form) => (
                    Refusal::ImageNotPinned,
                    format!(
                        "No instance would ever report the image {image:.200}. In the NodeVersion {name}, give {form}."
                    ),
                ),
            },
            Some(_) => (
                Refusal::NodeVersionUnavailable,
                format!("Set spec.image in the NodeVersion {name}."),
            ),
            None if name.is_empty() => (
                Refusal::NodeVersionUnavailable,
                "Set spec.nodeImage to a NodeVersion's name.".into(),
            ),
            None => (
                Refusal::NodeVersionUnavailable,
                format!(
                    "spec.nodeImage names the NodeVersion {name}, which does not exist. Create it."
                ),
            ),
        };
        group.refuse(refusal, message);
    }
}

pub(crate) fn is_control_plane(node: &Node) -> bool {
    let roles = ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
    roles.iter().any(|role| node.labels().contains_key(*role))
}

/// Ending a node that runs etcd leaves a dead member behind, and a few of those cost the quorum.
pub(super) fn may_run_etcd(group: &Group) -> Option<String> {
    let mut nodes = group.members().filter_map(|member| member.node.as_ref());
    match group.object.as_ref()?.spec.role {
        Some(NodeRole::ControlPlane) if group.policy.has_external_etcd => None,
        Some(NodeRole::Worker) => nodes.find(|node| is_control_plane(node)).map(|node| {
            format!(
                "The Node {} is labelled as control plane, and may run etcd. Correct spec.role.",
                node.name()
            )
        }),
        Some(_) => Some(format!(
            "Its nodes may run etcd, so replace them by hand. If etcd runs elsewhere, annotate {EXTERNAL_ETCD}=true."
        )),
        None => {
            Some("Its nodes may run etcd. If they are workers, set spec.role to Worker.".into())
        }
    }
}

/// The `component` and `k8s-app` labels of a pod in `kube-system`.
pub(crate) fn components(pod: &Pod) -> impl Iterator<Item = &String> {
    let is_system = pod.id.namespace.as_deref() == Some("kube-system");
    ["component", "k8s-app"]
        .into_iter()
        .filter(move |_| is_system)
        .filter_map(|key| pod.labels.get(key))
}

pub(super) fn runs_etcd(pods: &[Pod]) -> Option<String> {
    let etcd = pods.iter().find(|pod| components(pod).any(|name| name.starts_with("etcd")))?;
    Some(format!("The pod {etcd} runs etcd on one of its nodes, so replace them by hand."))
}
