//! Envoy's endpoints, from EndpointSlices.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use k8s_openapi::api::discovery::v1::{Endpoint, EndpointConditions, EndpointSlice};
use serde_json::{Value, json};

/// What is kept of an EndpointSlice.
#[derive(Debug, PartialEq)]
pub(crate) struct Slice {
    pub(super) labels: BTreeMap<String, String>,
    ports: BTreeMap<String, i32>,
    hosts: Vec<Host>,
}

#[derive(Debug, PartialEq)]
struct Host {
    ip: IpAddr,
    health: Health,
    pod: Option<String>,
}

/// Best first.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, serde::Serialize)]
#[serde(rename_all = "UPPERCASE")]
enum Health {
    Healthy,
    /// Kubernetes takes this for ready.
    Unknown,
    Draining,
    Unhealthy,
}

impl From<EndpointSlice> for Slice {
    fn from(slice: EndpointSlice) -> Self {
        let ports = slice.ports.into_iter().flatten();
        Self {
            labels: slice.metadata.labels.unwrap_or_default(),
            ports: ports
                .filter_map(|port| Some((port.name.unwrap_or_default(), port.port?)))
                .collect(),
            hosts: slice.endpoints.into_iter().filter_map(Host::of).collect(),
        }
    }
}

impl Slice {
    pub(super) fn has_ports(&self) -> bool {
        !self.ports.is_empty()
    }
}

impl Host {
    fn of(endpoint: Endpoint) -> Option<Self> {
        let EndpointConditions { ready, serving, terminating } =
            endpoint.conditions.unwrap_or_default();
        // With publishNotReadyAddresses, a Service calls ready what is not serving.
        let health = match (terminating, ready.or(serving)) {
            (Some(true), _) => Health::Draining,
            (_, Some(true)) => Health::Healthy,
            (_, Some(false)) => Health::Unhealthy,
            (_, None) => Health::Unknown,
        };
        let pod = endpoint
            .target_ref
            .filter(|to| to.kind.as_deref() == Some("Pod"))
            .and_then(|to| to.name);
        Some(Self { ip: endpoint.addresses.first()?.parse().ok()?, health, pod })
    }
}

/// The names of their ports, if they have some and none is called `port`. A Service with no pods has none.
pub(super) fn other_ports<'a>(slices: &[&'a Slice], port: &str) -> Option<BTreeSet<&'a String>> {
    let names: BTreeSet<_> = slices.iter().flat_map(|slice| slice.ports.keys()).collect();
    (!names.is_empty() && names.iter().all(|name| *name != port)).then_some(names)
}

/// Sorted, and without repeats. With no usable slice it is empty, which is what Envoy should know.
pub(super) fn assignment(name: &str, port: &str, slices: &[&Slice]) -> Value {
    let hosts = slices.iter().filter_map(|slice| Some((&slice.hosts, *slice.ports.get(port)?)));
    let hosts = hosts.flat_map(|(hosts, port)| hosts.iter().map(move |host| (host, port)));
    // A dual-stack Service lists each pod once for each family.
    let with_ipv4: BTreeSet<_> = hosts
        .clone()
        .filter(|(host, _)| host.ip.is_ipv4())
        .flat_map(|(host, _)| &host.pod)
        .collect();
    let is_twin = |host: &Host| {
        host.ip.is_ipv6() && host.pod.as_ref().is_some_and(|pod| with_ipv4.contains(pod))
    };
    let mut by_address = BTreeMap::new();
    for (host, port) in hosts.filter(|(host, _)| !is_twin(host)) {
        // While an endpoint moves between slices, the better report counts.
        let known = by_address.entry((host.ip, port)).or_insert(host.health);
        *known = host.health.min(*known);
    }
    // When under half of a priority's hosts are healthy, Envoy uses them all. So the first has only the best kind.
    let best = by_address.values().min().map_or(Health::Unknown, |best| Health::Unknown.max(*best));
    let hosts = |are_best: bool| {
        let chosen = by_address.iter().filter(|(_, health)| (**health <= best) == are_best);
        Vec::from_iter(chosen.map(|((ip, port), health)| {
            let address = json!({ "socket_address": { "address": ip, "port_value": port } });
            json!({ "endpoint": { "address": address }, "health_status": health })
        }))
    };
    // A host that was merely left out would stay in use for as long as it passed the cluster's health checks.
    let rest = Some(hosts(false)).filter(|rest| !rest.is_empty() && best == Health::Unknown);
    let rest = rest.map(|rest| json!({ "priority": 1, "lb_endpoints": rest }));
    let priorities =
        Vec::from_iter([json!({ "lb_endpoints": hosts(true) })].into_iter().chain(rest));
    json!({ "cluster_name": name, "endpoints": priorities })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each host is its address, its pod, and its conditions with `!` before a false one.
    fn slice(name: &str, port: u16, hosts: &[&str]) -> Slice {
        let endpoint = |host: &&str| {
            let words: Vec<_> = host.split(' ').collect();
            let conditions = words[2..]
                .iter()
                .map(|word| (word.trim_start_matches('!'), !word.starts_with('!')));
            json!({
                "addresses": [words[0], "10.9.9.9"],
                "targetRef": { "kind": "Pod", "name": words[1] },
                "conditions": Value::from_iter(conditions),
            })
        };
        let endpoints = Value::from_iter(hosts.iter().map(endpoint));
        let slice = json!({ "addressType": "IPv4", "ports": [{ "name": name, "port": port }], "endpoints": endpoints });
        serde_json::from_value::<EndpointSlice>(slice).unwrap().into()
    }

    fn served(slices: &[Slice]) -> Vec<String> {
        let found =
            assignment("c", "http", &Vec::from_iter(slices))["endpoints"][0]["lb_endpoints"].take();
        let show = |e: &Value| {
            let socket = &e["endpoint"]["address"]["socket_address"];
            format!("{}:{} {}", socket["address"], socket["port_value"], e["health_status"])
                .replace('"', "")
        };
        found.as_array().unwrap().iter().map(show).collect()
    }

    #[test]
    fn each_slice_has_its_own_port_and_unusable_ones_are_skipped() {
        let slices = [
            slice("http", 81, &["10.0.0.4 d"]),
            slice("http", 80, &["10.0.0.2 b ready !serving", "10.0.0.1 a !ready"]),
            slice("http", 80, &["10.0.0.1 a ready", "example.com e"]),
            slice("other", 80, &["10.0.0.5 f"]),
        ];
        assert_eq!(
            served(&slices),
            ["10.0.0.1:80 HEALTHY", "10.0.0.2:80 HEALTHY", "10.0.0.4:81 UNKNOWN"]
        );
        assert_eq!(other_ports(&Vec::from_iter(&slices), "http"), None);
        assert_eq!(
            Vec::from_iter(other_ports(&Vec::from_iter(&slices), "80").unwrap()),
            ["http", "other"]
        );
    }

    #[test]
    fn what_is_not_ready_is_served_only_while_nothing_is_better() {
        let hosts = ["10.0.0.1 a ready", "10.0.0.2 b terminating serving", "10.0.0.3 c !ready"];
        for (from, expected) in
            ["10.0.0.1:80 HEALTHY", "10.0.0.2:80 DRAINING", "10.0.0.3:80 UNHEALTHY"]
                .iter()
                .enumerate()
        {
            assert_eq!(served(&[slice("http", 80, &hosts[from..])]), [*expected]);
        }
    }

    #[test]
    fn a_pod_with_both_families_is_served_once() {
        let slices =
            [slice("http", 80, &["fd00::1 a", "fd00::2 b"]), slice("http", 80, &["10.0.0.1 a"])];
        assert_eq!(served(&slices), ["10.0.0.1:80 UNKNOWN", "fd00::2:80 UNKNOWN"]);
    }
}
