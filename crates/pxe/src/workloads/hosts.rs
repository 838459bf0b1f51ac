//! The part of dnsmasq's configuration that it can read again while it runs.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

/// A configuration, split into its hosts and the rest.
pub(super) struct Split {
    /// In the form of a `dhcp-hostsfile`.
    pub(super) hosts: String,
    pub(super) rest: String,
}

impl Split {
    pub(super) fn of(configuration: &str) -> Self {
        let (mut hosts, mut rest) = (String::new(), String::new());
        for line in configuration.split_inclusive('\n') {
            match line.strip_prefix("dhcp-host=") {
                Some(host) => hosts += host,
                None => rest += line,
            }
        }
        Self { hosts, rest }
    }
}

/// What a running dnsmasq has been given.
pub(super) struct Given {
    rest: String,
    /// The cards that may hold a lease of each address.
    lessees: BTreeMap<Ipv4Addr, Vec<String>>,
}

impl Given {
    pub(super) fn new(split: &Split) -> Self {
        Self { rest: split.rest.clone(), lessees: lessees(&split.hosts).collect() }
    }

    /// Takes in new hosts. False if they need a restart: it gives no card an address that another has leased.
    pub(super) fn admit(&mut self, split: &Split) -> bool {
        let mut keeps_cards = |(address, cards): (_, Vec<_>)| {
            self.lessees
                .insert(address, cards.clone())
                .into_iter()
                .flatten()
                .all(|old| cards.contains(&old))
        };
        lessees(&split.hosts).all(&mut keeps_cards) && self.rest == split.rest
    }
}

fn lessees(hosts: &str) -> impl Iterator<Item = (Ipv4Addr, Vec<String>)> {
    hosts.lines().filter_map(|host| {
        let cards = host.split(',').filter(|field| field.matches(':').count() == 5);
        Some((
            host.split(',').find_map(|field| field.parse().ok())?,
            cards.map(String::from).collect(),
        ))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_other_directives_and_an_address_that_changes_hands_need_a_restart() {
        let with = |range: &str, hosts: &[(u8, u8)]| {
            let host = |(card, address): &(u8, u8)| {
                format!("dhcp-host=52:54:00:00:00:0{card},id:*,192.0.2.{address}\n")
            };
            Split::of(
                &(format!("dhcp-range={range}\n") + &String::from_iter(hosts.iter().map(host))),
            )
        };
        let mut given = Given::new(&with("a", &[(1, 11)]));
        assert!(
            given.admit(&with("a", &[(1, 11), (2, 12)])) && given.admit(&with("a", &[(2, 13)]))
        );
        assert!(!given.admit(&with("b", &[(2, 13)])));
        assert!(!given.admit(&with("a", &[(3, 11)])));
    }
}
