//! Who may be installed. No client, no clock, no await.

use std::collections::BTreeMap;

use kube::ResourceExt;
use orlop_api::pxe::{IENode, Phase};
use orlop_reconcile::is_paused;

use crate::boot_entry::{BootEntry, check};
use crate::options::Options;
use crate::syntax::Mac;

/// `<installGeneration>/<Node UID>`. An annotation, as a restore from backup often drops status.
pub(crate) const INSTALLED_MARKER: &str = "pxe.orlop.dev/installed";
/// The name of a Node that may be this machine. The doubt must outlast that Node.
pub(crate) const SIMILAR_NODE: &str = "pxe.orlop.dev/similar-node";
/// The generation that an installer has finished writing to disk.
const WRITTEN: &str = "pxe.orlop.dev/written";

/// What is known of the Nodes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Nodes {
    /// The UID of each machine's, by name.
    pub(crate) present: BTreeMap<String, String>,
    /// The same for those that have gone since the last pass, and may have been missed by it.
    pub(crate) departed: BTreeMap<String, String>,
    /// The same for those that are no machine's. Read only if a machine lacks its own.
    pub(crate) strangers: BTreeMap<String, String>,
}

#[derive(Debug)]
pub(crate) struct Machine {
    pub(crate) object: IENode,
    /// The installed marker as it should be stored.
    pub(crate) installed_marker: Option<String>,
    pub(crate) phase: Phase,
    pub(crate) message: String,
    /// It may have joined under this name, and so gets no installer.
    pub(crate) similar_node: Option<String>,
    pub(crate) served: Option<BootEntry>,
}

pub(crate) fn node_name(object: &IENode) -> String {
    object.spec.node_name.clone().unwrap_or_else(|| object.name_any())
}

/// Whether two names are equal, or one is the other with a domain after it.
pub(crate) fn resembles(a: &str, b: &str) -> bool {
    let extends = |long: &str, short| {
        long.strip_prefix(short).is_some_and(|rest: &str| rest.starts_with('.'))
    };
    a == b || extends(a, b) || extends(b, a)
}

/// Without `options`, only what needs none is checked and nobody is served.
pub(crate) fn plan(objects: &[IENode], nodes: &Nodes, options: Option<&Options>) -> Vec<Machine> {
    let mut claims = BTreeMap::<String, Vec<&IENode>>::new();
    for object in objects {
        claimed(object).into_iter().for_each(|claim| claims.entry(claim).or_default().push(object));
    }
    let rival = |object: &IENode| {
        claimed(object).into_iter().find_map(|claim| {
            let other = claims
                .get(&claim)?
                .iter()
                .find(|other| other.metadata.name != object.metadata.name)?;
            Some(format!(
                "It shares {claim} with the IENode {}. Correct one of them.",
                other.name_any()
            ))
        })
    };
    objects.iter().map(|object| plan_one(object, nodes, options, rival(object))).collect()
}

fn claimed(object: &IENode) -> Vec<String> {
    let macs = object.spec.macs.iter().flat_map(|text| Mac::parse(text)).map(|mac| mac.joined(":"));
    macs.chain(object.spec.address.clone())
        .chain([format!("the Node {}", node_name(object))])
        .collect()
}

fn plan_one(
    object: &IENode,
    nodes: &Nodes,
    options: Option<&Options>,
    rival: Option<String>,
) -> Machine {
    let (name, generation) = (object.name_any(), object.spec.install_generation());
    let node = nodes.present.get(&node_name(object));
    // `kubectl replace` drops annotations, and keeps status.
    let copy = object.status.as_ref().and_then(|status| status.installed.as_ref());
    let mut installed_marker = object.annotations().get(INSTALLED_MARKER).or(copy).cloned();
    if let Some(uid) = node.or(nodes.departed.get(&node_name(object)))
        && installed_marker
            .as_deref()
            .and_then(parse_marker)
            .is_none_or(|(_, marked)| marked != uid)
    {
        installed_marker = Some(format!("{generation}/{uid}"));
    }
    let asks_again = installed_marker.as_deref().map(|installed_marker| {
        parse_marker(installed_marker).is_some_and(|(installed, _)| installed < generation)
    });
    let marked = installed_marker.as_deref().and_then(parse_marker).map(|(_, uid)| uid);
    // `spec.nodeName` may have been changed since.
    let former = nodes.strangers.iter().find(|(_, uid)| Some(uid.as_str()) == marked);
    let checked = check(&name, &object.spec, options);
    let written =
        object.annotations().get(WRITTEN).is_some_and(|text| text.trim().parse() == Ok(generation));

    let (phase, mut message, mut served) = match (node, asks_again, checked, rival) {
        (Some(_), Some(true), ..) => {
            (Phase::ReinstallWaiting, "It is reinstalled once you delete its Node.".into(), None)
        }
        (Some(_), ..) => (Phase::Installed, "Its Node has joined.".into(), None),
        (None, Some(true), ..) if former.is_some() => {
            let former = former.map_or("", |(name, _)| name);
            (
                Phase::ReinstallWaiting,
                format!("It is reinstalled once you delete its Node {former}."),
                None,
            )
        }
        (None, Some(false), ..) if marked.is_none() => {
            let message = format!(
                "The annotation {INSTALLED_MARKER} cannot be read. Set it to <installGeneration>/<Node UID>."
            );
            (Phase::NodeMissing, message, None)
        }
        (None, Some(false), ..) => {
            let message = "It was installed, and its Node is gone. To wipe and reinstall it, raise spec.installGeneration.";
            (Phase::NodeMissing, message.into(), None)
        }
        _ if object.metadata.deletion_timestamp.is_some() => {
            (Phase::Invalid, "It is being deleted.".into(), None)
        }
        (.., Err(problem), _) => (Phase::Invalid, problem.to_string(), None),
        (.., Some(rival)) => (Phase::Invalid, rival, None),
        (.., Ok(served), None) if written => {
            let served = served
                .filter(|served| served.address.is_some())
                .map(|served| BootEntry { boot: None, ..served });
            (
                Phase::Written,
                "Its installer has finished, and its Node has yet to join.".into(),
                served,
            )
        }
        (.., Ok(served), None) => {
            (Phase::Pending, "It boots its installer from the network.".into(), served)
        }
    };
    let similar_node =
        similar_node(object, nodes).filter(|_| matches!(phase, Phase::Pending | Phase::Written));
    if let Some(node) = &similar_node {
        message = format!(
            "It gets no installer, as the Node {node} may be this machine. If it is, set spec.nodeName to that. \
             If not, set it to {name}."
        );
        served.take_if(|served| served.boot.is_some());
    }
    let served = served.filter(|_| !is_paused(&object.metadata));
    Machine { object: object.clone(), installed_marker, phase, message, similar_node, served }
}

fn similar_node(object: &IENode, nodes: &Nodes) -> Option<String> {
    let name = object.spec.node_name.is_none().then(|| object.name_any())?;
    let remembered =
        object.annotations().get(SIMILAR_NODE).filter(|node| !nodes.present.contains_key(*node));
    nodes.strangers.keys().find(|node| resembles(node, &name)).or(remembered).cloned()
}

fn parse_marker(installed_marker: &str) -> Option<(i64, &str)> {
    let (generation, uid) = installed_marker.split_once('/').filter(|(_, uid)| !uid.is_empty())?;
    Some((generation.parse().ok()?, uid))
}
