//! The ConfigMap `boot-options`.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use orlop_reconcile::{Problem, is_dns_subdomain};

use crate::cmdline::Cmdline;
use crate::syntax::{self, FILE_RULE};

pub(crate) const CONFIG_MAP: &str = "boot-options";
const KEYS: [&str; 13] = [
    "artifactClaim",
    "cmdline",
    "dnsServers",
    "enabled",
    "gateway",
    "httpPort",
    "initrd",
    "interface",
    "kernel",
    "mode",
    "nodeName",
    "serverAddress",
    "subnet",
];

#[derive(Debug)]
pub(crate) enum BootOptions {
    /// With the reason, as a sentence.
    Disabled(String),
    Invalid(Vec<Problem>),
    Enabled(Options),
}

#[derive(Clone, Debug)]
pub(crate) struct Options {
    /// Whether we lease addresses, and do not only add boot data to another server's leases.
    pub(crate) leases: bool,
    pub(crate) node: String,
    pub(crate) interface: String,
    pub(crate) server: Ipv4Addr,
    pub(crate) subnet: Ipv4Net,
    pub(crate) gateway: Option<Ipv4Addr>,
    pub(crate) dns_servers: Vec<Ipv4Addr>,
    pub(crate) http_port: u16,
    pub(crate) kernel: Option<String>,
    pub(crate) initrd: Option<String>,
    pub(crate) cmdline: Cmdline,
    pub(crate) claim: String,
}

impl Options {
    pub(crate) fn url(&self, path: &str) -> String {
        format!("http://{}:{}/{path}", self.server, self.http_port)
    }
}

impl BootOptions {
    pub(crate) fn parse(data: &BTreeMap<String, String>) -> Self {
        let mut reader = Reader { data, problems: Vec::new() };
        let enabled =
            reader.optional("enabled", "is neither true nor false. Give one of them.", |text| {
                text.to_lowercase().parse().ok()
            });
        let mut unknown = data.keys().filter(|key| !KEYS.contains(&key.as_str()));
        if reader.problems.is_empty() && enabled != Some(true) {
            // The unknown key may be a misspelt `enabled`.
            let hint = unknown
                .next()
                .filter(|_| enabled.is_none())
                .map(|key| format!(" Its key {key} is unknown."));
            return Self::Disabled(format!(
                "The ConfigMap {CONFIG_MAP} does not set enabled to true.{}",
                hint.unwrap_or_default()
            ));
        }
        for key in unknown {
            reader.reject(key, &format!("is not a boot option. Use {}.", KEYS.join(", ")));
        }
        match reader.options() {
            Some(options) if reader.problems.is_empty() => Self::Enabled(options),
            _ => Self::Invalid(reader.problems),
        }
    }
}

struct Reader<'a> {
    data: &'a BTreeMap<String, String>,
    problems: Vec<Problem>,
}

impl Reader<'_> {
    fn reject(&mut self, key: &str, message: &str) {
        self.problems.push(Problem::new(format!("data.{key}"), message));
    }

    fn optional<T>(
        &mut self,
        key: &str,
        rule: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        let text = self.data.get(key).map(|text| text.trim()).filter(|text| !text.is_empty())?;
        let parsed = parse(text);
        if parsed.is_none() {
            self.reject(key, rule);
        }
        parsed
    }

    fn required<T>(
        &mut self,
        key: &str,
        rule: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        if self.data.get(key).is_none_or(|text| text.trim().is_empty()) {
            self.reject(key, "is missing. Set it.");
        }
        self.optional(key, rule, parse)
    }

    fn options(&mut self) -> Option<Options> {
        let text_if =
            |valid: fn(&str) -> bool| move |text: &str| valid(text).then(|| text.to_owned());
        let name_rule = "is not an object's name. Use a-z, 0-9, - and dots.";
        let leases =
            self.optional("mode", "is not a mode. Use proxy or dhcp.", |text| {
                match &*text.to_lowercase() {
                    "proxy" => Some(false),
                    "dhcp" => Some(true),
                    _ => None,
                }
            });
        let node = self.required("nodeName", name_rule, text_if(is_dns_subdomain));
        let claim = self.required("artifactClaim", name_rule, text_if(is_dns_subdomain));
        let interface = self.required(
            "interface",
            "is not an interface's name. Give one such as eno1.",
            text_if(syntax::is_interface),
        );
        let subnet = self.required(
            "subnet",
            "is not an IPv4 network. Give one such as 192.0.2.0/24.",
            |text| {
                text.parse().ok().filter(|subnet: &Ipv4Net| {
                    subnet.trunc() == *subnet && (1..=30).contains(&subnet.prefix_len())
                })
            },
        );
        let host = |text: &str| {
            text.parse()
                .ok()
                .filter(|address| subnet.is_none_or(|subnet| syntax::is_host(subnet, *address)))
        };
        let host_rule = "is not a host's IPv4 address inside subnet. Correct one of them.";
        let server = self.required("serverAddress", host_rule, host);
        let gateway = self.optional("gateway", host_rule, host);
        let dns_servers = self.optional(
            "dnsServers",
            "is not a list of addresses. Give up to 8 IPv4 addresses, with commas.",
            |text| {
                text.split(',')
                    .map(|address| address.trim().parse().ok())
                    .collect::<Option<Vec<_>>>()
                    .filter(|all| all.len() <= 8)
            },
        );
        let http_port = self.optional("httpPort", "is not a port. Give 1024 to 65535.", |text| {
            text.parse().ok().filter(|port| *port >= 1024)
        });
        let kernel = self.optional("kernel", FILE_RULE, text_if(syntax::is_file));
        let initrd = self.optional("initrd", FILE_RULE, text_if(syntax::is_file));
        let cmdline = Cmdline::parse(self.data.get("cmdline").map_or("", String::as_str));
        let cmdline = cmdline.map_err(|why| self.reject("cmdline", &why)).unwrap_or_default();
        Some(Options {
            leases: leases.unwrap_or(false),
            node: node?,
            interface: interface?,
            server: server?,
            subnet: subnet?,
            gateway,
            dns_servers: dns_servers.unwrap_or_default(),
            http_port: http_port.unwrap_or(8080),
            kernel,
            initrd,
            cmdline,
            claim: claim?,
        })
    }
}
