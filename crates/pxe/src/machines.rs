//! Who may be installed. No client, no clock, no await.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use kube::ResourceExt;
use orlop_api::pxe::{IENode, IENodeSpec, Phase};
use orlop_reconcile::{Problem, is_paused};

use crate::options::Options;
use crate::syntax::{self, CMDLINE_RULE, FILE_RULE, Mac};

/// `<installGeneration>/<Node UID>`. An annotation, as a restore from backup often drops status.
pub(crate) const INSTALLED_MARKER: &str = "pxe.orlop.dev/installed";
/// The generation that an installer has finished writing to disk.
const WRITTEN: &str = "pxe.orlop.dev/written";

/// What is known of the Nodes that have an IENode.
#[derive(Clone, Debug, Default)]
pub(crate) struct Nodes {
    /// The UID of each, by name.
    pub(crate) present: BTreeMap<String, String>,
    /// The same for those that have gone since the last pass, and may have been missed by it.
    pub(crate) departed: BTreeMap<String, String>,
}

/// What the boot services give one machine.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct BootEntry {
    pub(crate) macs: Vec<Mac>,
    /// Only where we lease addresses.
    pub(crate) address: Option<Ipv4Addr>,
    /// `None` for a machine that gets its address and no more.
    pub(crate) boot: Option<Boot>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Boot {
    pub(crate) kernel: String,
    pub(crate) initrd: String,
    pub(crate) cmdline: String,
}

#[derive(Debug)]
pub(crate) struct Machine {
    pub(crate) object: IENode,
    /// The installed marker as it should be stored.
    pub(crate) installed_marker: Option<String>,
    pub(crate) phase: Phase,
    pub(crate) message: String,
    pub(crate) served: Option<BootEntry>,
}

/// Without `options`, only what needs none is checked and nobody is served.
pub(crate) fn plan(objects: &[IENode], nodes: &Nodes, options: Option<&Options>) -> Vec<Machine> {
    let mut claims = BTreeMap::<String, Vec<&IENode>>::new();
    for object in objects {
        claimed(&object.spec)
            .into_iter()
            .for_each(|claim| claims.entry(claim).or_default().push(object));
    }
    let rival = |object: &IENode| {
        claimed(&object.spec).into_iter().find_map(|claim| {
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

fn claimed(spec: &IENodeSpec) -> Vec<String> {
    let macs = spec.macs.iter().filter_map(|text| Mac::parse(text)).map(|mac| mac.joined(":"));
    macs.chain(spec.address.clone()).collect()
}

fn plan_one(
    object: &IENode,
    nodes: &Nodes,
    options: Option<&Options>,
    rival: Option<String>,
) -> Machine {
    let (name, generation) = (object.name_any(), object.spec.install_generation());
    let node = nodes.present.get(&name);
    // `kubectl replace` drops annotations, and keeps status.
    let copy = object.status.as_ref().and_then(|status| status.installed.as_ref());
    let mut installed_marker = object.annotations().get(INSTALLED_MARKER).or(copy).cloned();
    if let Some(uid) = node.or(nodes.departed.get(&name))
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
    let checked = check(&name, &object.spec, options);
    let written =
        object.annotations().get(WRITTEN).is_some_and(|text| text.trim().parse() == Ok(generation));

    let (phase, message, served) = match (node, asks_again, checked, rival) {
        (Some(_), Some(true), ..) => {
            (Phase::ReinstallWaiting, "It is reinstalled once you delete its Node.".into(), None)
        }
        (Some(_), ..) => (Phase::Installed, "Its Node has joined.".into(), None),
        (None, Some(false), ..) if installed_marker.as_deref().and_then(parse_marker).is_none() => {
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
    let served = served.filter(|_| !is_paused(&object.metadata));
    Machine { object: object.clone(), installed_marker, phase, message, served }
}

fn parse_marker(installed_marker: &str) -> Option<(i64, &str)> {
    let (generation, uid) = installed_marker.split_once('/').filter(|(_, uid)| !uid.is_empty())?;
    Some((generation.parse().ok()?, uid))
}

/// What the machine would be served, once there are options.
pub(crate) fn check(
    name: &str,
    spec: &IENodeSpec,
    options: Option<&Options>,
) -> Result<Option<BootEntry>, Problem> {
    let require = |holds: bool, field: &str, message: &str| {
        holds.then_some(()).ok_or_else(|| Problem::new(field, message))
    };
    require(
        (1..=8).contains(&spec.macs.len()),
        "spec.macs",
        "has too few or too many. Give 1 to 8.",
    )?;
    require(spec.install_generation() >= 1, "spec.installGeneration", "is below 1. Raise it.")?;
    let mut macs = Vec::new();
    for (index, text) in spec.macs.iter().enumerate() {
        let rule = "is not a unicast MAC address. Give one such as 52:54:00:12:34:56.";
        let mac =
            Mac::parse(text).ok_or_else(|| Problem::new(format!("spec.macs[{index}]"), rule))?;
        macs.extend(Some(mac).filter(|mac| !macs.contains(mac)));
    }
    let address = spec.address.as_deref().map(str::parse::<Ipv4Addr>).transpose();
    let address = address.map_err(|_| {
        Problem::new("spec.address", "is not an IPv4 address. Give one such as 192.0.2.11.")
    })?;
    let given = &spec.boot;
    require(given.kernel.as_deref().is_none_or(syntax::is_file), "spec.boot.kernel", FILE_RULE)?;
    require(given.initrd.as_deref().is_none_or(syntax::is_file), "spec.boot.initrd", FILE_RULE)?;
    require(
        given.cmdline.as_deref().is_none_or(syntax::is_cmdline),
        "spec.boot.cmdline",
        CMDLINE_RULE,
    )?;
    let Some(options) = options else { return Ok(None) };

    let free = |address| {
        syntax::is_host(options.subnet, address)
            && address != options.server
            && Some(address) != options.gateway
    };
    let rule = format!(
        "is needed in dhcp mode. Give a host of {} other than the server and the gateway.",
        options.subnet
    );
    require(!options.leases || address.is_some_and(free), "spec.address", &rule)?;
    let url = |field: &str, given: &Option<String>, default: &Option<String>| match given
        .as_ref()
        .or(default.as_ref())
    {
        Some(file) if file.starts_with("http://") => Ok(file.clone()),
        Some(file) => Ok(options.url(&format!("files/{file}"))),
        None => Err(Problem::new(
            format!("spec.boot.{field}"),
            format!("is missing. Set it, or the boot option {field}."),
        )),
    };
    let cmdline = given.cmdline.as_ref().or(options.cmdline.as_ref()).map_or("", String::as_str);
    require(
        address.is_some() || !cmdline.contains("{address}"),
        "spec.address",
        "is missing, and the command line uses it. Set it.",
    )?;
    let cmdline = cmdline
        .replace("{name}", name)
        .replace("{address}", &address.map(|address| address.to_string()).unwrap_or_default())
        .replace("{files}", &options.url("files"));
    require(
        syntax::is_cmdline(&cmdline),
        "spec.boot.cmdline",
        &format!("or its default, once expanded, {CMDLINE_RULE}"),
    )?;
    let boot = Boot {
        kernel: url("kernel", &given.kernel, &options.kernel)?,
        initrd: url("initrd", &given.initrd, &options.initrd)?,
        cmdline,
    };
    Ok(Some(BootEntry { macs, address: address.filter(|_| options.leases), boot: Some(boot) }))
}
