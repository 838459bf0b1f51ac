//! dnsmasq's options and iPXE's scripts. Names stay out of the former, where `ignore` is a keyword.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use serde_json::{Value, json};

use crate::boot_entry::{Boot, BootEntry};
use crate::options::Options;

/// Each client architecture, with its tag and its iPXE binary.
const ARCHITECTURES: [(u8, &str, &str); 4] = [
    (0, "bios", "undionly.kpxe"),
    (7, "x64", "ipxe-x86_64.efi"),
    (9, "x64", "ipxe-x86_64.efi"),
    (11, "arm64", "ipxe-arm64.efi"),
];

/// The `spec.options` of a DnsmasqOptions. There is no pool, and a MAC that is not listed gets silence.
pub(crate) fn dnsmasq_options(options: &Options, machines: &[&BootEntry]) -> Vec<Value> {
    let mut lines = Vec::new();
    let mut add = |key: &str, values: String| {
        lines.push(json!({ "key": key, "values": values.split(',').collect::<Vec<_>>() }))
    };
    let (network, mask) = (options.subnet.network(), options.subnet.netmask());
    let (server, script) = (options.server, options.url("ipxe/boot.ipxe"));
    add("dhcp-ignore", "tag:!ours".into());
    // Without this tag, iPXE would load itself for ever.
    add("dhcp-userclass", "set:ipxe,iPXE".into());
    if options.leases {
        add("dhcp-range", format!("{network},static,{mask},infinite"));
        // Given no router at all, dnsmasq would offer itself.
        add("dhcp-option", address_option("router", options.gateway.as_slice()));
        if !options.dns_servers.is_empty() {
            add("dhcp-option", address_option("dns-server", &options.dns_servers));
        }
        for (number, tag, _) in ARCHITECTURES {
            add("dhcp-match", format!("set:{tag},option:client-arch,{number}"));
        }
        let mut binaries = ARCHITECTURES.map(|(_, tag, binary)| (tag, binary)).to_vec();
        binaries.dedup();
        for (tag, binary) in binaries {
            add("dhcp-boot", format!("tag:install,tag:!ipxe,tag:{tag},{binary},,{server}"));
        }
        add("dhcp-boot", format!("tag:install,tag:ipxe,{script}"));
    } else {
        add("dhcp-range", format!("{network},proxy,{mask}"));
        // Exactly one may match a UEFI client, or it is sent a menu that some firmware cannot handle.
        for (number, _, binary) in ARCHITECTURES {
            add("pxe-service", format!("tag:install,tag:!ipxe,{number},PXE,{binary},{server}"));
            add("pxe-service", format!("tag:install,tag:ipxe,{number},iPXE,{script}"));
        }
    }
    for machine in machines {
        let macs = machine.macs.iter().map(|mac| mac.joined(":")).collect::<Vec<_>>().join(",");
        let tags = if machine.boot.is_some() { "set:ours,set:install" } else { "set:ours" };
        add(
            "dhcp-host",
            match machine.address {
                // `id:*` keeps one lease across firmware, iPXE and installer.
                Some(address) => format!("{macs},id:*,{tags},{address},infinite"),
                None => format!("{macs},{tags}"),
            },
        );
    }
    lines
}

fn address_option(name: &str, addresses: &[Ipv4Addr]) -> String {
    addresses.iter().fold(format!("option:{name}"), |line, address| format!("{line},{address}"))
}

/// By file name. They exit with 1, as on 0 some firmware opens its menu instead of trying the disk.
pub(crate) fn scripts(machines: &[&BootEntry]) -> BTreeMap<String, String> {
    let first = "#!ipxe\nchain mac-${netX/mac:hexhyp}.ipxe || exit 1\nexit 1\n";
    let mut scripts = BTreeMap::from([("boot.ipxe".into(), first.into())]);
    for machine in machines {
        let Some(Boot { kernel, initrd, cmdlines }) = &machine.boot else { continue };
        for (mac, cmdline) in machine.macs.iter().zip(cmdlines) {
            let arguments = format!("initrd=initrd {cmdline}");
            let script = format!(
                "#!ipxe\nkernel {kernel} {} || exit 1\ninitrd --name initrd {initrd} || exit 1\nboot || exit 1\n",
                arguments.trim_end()
            );
            scripts.insert(format!("mac-{}.ipxe", mac.joined("-")), script);
        }
    }
    scripts
}
