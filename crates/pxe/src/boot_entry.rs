//! What the boot services give one machine, from its spec and the boot options.

use std::net::Ipv4Addr;

use orlop_api::pxe::IENodeSpec;
use orlop_reconcile::{Problem, is_dns_subdomain};

use crate::cmdline::{Cmdline, Values};
use crate::options::Options;
use crate::syntax::{self, FILE_RULE, Mac};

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
    /// One for each MAC.
    pub(crate) cmdlines: Vec<String>,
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
    let node = spec.node_name.as_deref();
    require(
        node.is_none_or(is_dns_subdomain),
        "spec.nodeName",
        "is not a Node's name. Use a-z, 0-9, - and dots.",
    )?;
    let mut macs = Vec::new();
    for (index, text) in spec.macs.iter().enumerate() {
        let mac =
            Mac::parse(text).map_err(|why| Problem::new(format!("spec.macs[{index}]"), why))?;
        macs.extend(Some(mac).filter(|mac| !macs.contains(mac)));
    }
    let address = spec.address.as_deref().map(str::parse::<Ipv4Addr>).transpose();
    let address = address.map_err(|_| {
        Problem::new("spec.address", "is not an IPv4 address. Give one such as 192.0.2.11.")
    })?;
    let given = &spec.boot;
    require(given.kernel.as_deref().is_none_or(syntax::is_file), "spec.boot.kernel", FILE_RULE)?;
    require(given.initrd.as_deref().is_none_or(syntax::is_file), "spec.boot.initrd", FILE_RULE)?;
    let cmdline = given.cmdline.as_deref().map(Cmdline::parse).transpose();
    let cmdline = cmdline.map_err(|why| Problem::new("spec.boot.cmdline", why))?;
    let Some(options) = options else { return Ok(None) };

    if let Some(why) = why_no_lease(address, options).filter(|_| options.leases) {
        let fix =
            format!("Give a host of {} other than the server and the gateway.", options.subnet);
        return Err(Problem::new("spec.address", format!("{why}. {fix}")));
    }
    let url = |field: &str, given: &Option<String>, default: &Option<String>| match given
        .as_ref()
        .or(default.as_ref())
    {
        Some(file) if syntax::after_scheme(file).is_some() => Ok(file.clone()),
        Some(file) => Ok(options.url(&format!("files/{file}"))),
        None => Err(Problem::new(
            format!("spec.boot.{field}"),
            format!("is missing. Set it, or the boot option {field}."),
        )),
    };
    let values = Values { name, node: node.unwrap_or(name), address, options };
    let cmdlines =
        macs.iter().map(|mac| cmdline.as_ref().unwrap_or(&options.cmdline).expand(&values, *mac));
    let cmdlines = cmdlines.collect::<Result<_, _>>();
    let boot = Boot {
        cmdlines: cmdlines
            .map_err(|why| Problem::new("spec.boot.cmdline", format!("or its default, {why}")))?,
        kernel: url("kernel", &given.kernel, &options.kernel)?,
        initrd: url("initrd", &given.initrd, &options.initrd)?,
    };
    Ok(Some(BootEntry { macs, address: address.filter(|_| options.leases), boot: Some(boot) }))
}

fn why_no_lease(address: Option<Ipv4Addr>, options: &Options) -> Option<String> {
    let Some(address) = address else { return Some("is needed in dhcp mode".into()) };
    let faults = [
        (!options.subnet.contains(&address), "outside the subnet"),
        (!syntax::is_host(options.subnet, address), "the subnet's first or last address"),
        (address == options.server, "the server's own"),
        (Some(address) == options.gateway, "the gateway's"),
    ];
    faults
        .iter()
        .find(|(holds, _)| *holds)
        .map(|(_, what)| format!("is {address}, which is {what}"))
}
