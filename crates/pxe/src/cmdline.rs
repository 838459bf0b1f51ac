//! A kernel's command line, and its placeholders.

use std::net::Ipv4Addr;

use crate::options::Options;
use crate::syntax::{self, CMDLINE_RULE, Mac};

const PLACEHOLDERS: [&str; 10] =
    ["name", "nodeName", "address", "mac", "gateway", "netmask", "dns", "dns1", "dns2", "files"];

/// It is safe in a script, and has only known placeholders.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cmdline(String);

/// What the placeholders stand for on one machine.
pub(crate) struct Values<'a> {
    pub(crate) name: &'a str,
    pub(crate) node: &'a str,
    pub(crate) address: Option<Ipv4Addr>,
    pub(crate) options: &'a Options,
}

impl Cmdline {
    /// Lines are joined, as a YAML block has several. An error ends a sentence.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let line = Vec::from_iter(text.split_ascii_whitespace()).join(" ");
        // Other braces are the installer's, as in cloud-init's inline configuration.
        let is_word = |inner: &str| {
            !inner.is_empty()
                && inner.chars().all(|c| c.is_ascii_alphanumeric() || "_-.[]".contains(c))
        };
        let mistyped = line.match_indices('{').find_map(|(start, _)| {
            let inner = line[start + 1..].split_once('}')?.0;
            let is_known = PLACEHOLDERS.contains(&inner);
            let is_wrapped = line[..start].ends_with(['{', '$']);
            (is_word(inner.trim()) && (is_wrapped || !is_known)).then_some((inner, is_known))
        });
        let is_unclosed = |name: &&str| {
            let opening = format!("{{{name}");
            line.split(' ').any(|word| word.ends_with(&opening))
        };
        if let Some(name) = PLACEHOLDERS.into_iter().find(is_unclosed) {
            return Err(format!("has {{{name} with no closing brace. Add one."));
        }
        let all = PLACEHOLDERS.map(|name| format!("{{{name}}}")).join(", ");
        match mistyped {
            Some((name, true)) => {
                Err(format!("has a $ or a second brace before {{{name}}}. Remove that."))
            }
            Some((name, false)) => {
                Err(format!("has {{{name:.40}}}, which is no placeholder. Use {all}."))
            }
            None if syntax::is_cmdline(&line) => Ok(Self(line)),
            None => Err(CMDLINE_RULE.into()),
        }
    }

    /// For the script of one of the machine's cards. An error ends a sentence.
    pub(crate) fn expand(&self, values: &Values<'_>, mac: Mac) -> Result<String, String> {
        let Values { name, node, address, options } = values;
        let servers = Vec::from_iter(options.dns_servers.iter().map(ToString::to_string));
        let all: [(Option<String>, &str); PLACEHOLDERS.len()] = [
            (Some((*name).into()), ""),
            (Some((*node).into()), ""),
            (address.map(|address| address.to_string()), "spec.address"),
            (Some(mac.joined(":")), ""),
            (options.gateway.map(|gateway| gateway.to_string()), "the boot option gateway"),
            (Some(options.subnet.netmask().to_string()), ""),
            (servers.first().map(|_| servers.join(",")), "the boot option dnsServers"),
            (servers.first().cloned(), "the boot option dnsServers"),
            (servers.get(1).cloned(), "a second address in the boot option dnsServers"),
            (Some(options.url("files")), ""),
        ];
        let mut line = self.0.clone();
        for (name, (value, source)) in PLACEHOLDERS.into_iter().zip(all) {
            let placeholder = format!("{{{name}}}");
            if line.contains(&placeholder) {
                line = line.replace(
                    &placeholder,
                    &value.ok_or_else(|| format!("uses {placeholder}. Set {source}."))?,
                );
            }
        }
        syntax::is_cmdline(&line)
            .then_some(line)
            .ok_or_else(|| format!("once expanded, {CMDLINE_RULE}"))
    }
}
