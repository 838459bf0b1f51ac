//! Writes what a pass found and how it went into the object.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use orlop_cloud::network::{Balancer, SecurityGroup, Source, attribute};
use orlop_reconcile::{Conditions, Truth, Verdict};
use serde_json::{Map, Value, json};

use crate::kinds::{ClusterKind, field};
use crate::model::{self, ApiFamily};
use crate::plan::{Findings, Part, PartVerdicts};
use crate::scope::ClusterScope;
use crate::unsupported::Unsupported;

const NANOSECONDS: i64 = 1_000_000_000;

/// What a pass has to say. A field that it did not get to leaves its conditions as they were.
#[derive(Default)]
pub(crate) struct Report {
    pub(crate) paused: bool,
    pub(crate) verdict: Option<Verdict>,
    pub(crate) parts: Option<PartVerdicts>,
    pub(crate) unsupported: Option<Unsupported>,
    pub(crate) warnings: Vec<(&'static str, String)>,
}

impl<F: ClusterKind> ClusterScope<F> {
    pub(crate) fn set_findings(&mut self, findings: &Findings) {
        let groups: Map<_, _> =
            findings.groups.iter().map(|(role, found)| (role.clone(), group(found))).collect();
        self.set_network("securityGroups", (!groups.is_empty()).then(|| groups.into()));
        let found = findings.balancer.as_ref();
        self.set_network("apiServerElb", found.map(|found| balancer(F::FAMILY, found, findings)));
        let addresses = Some(&findings.nat_addresses)
            .filter(|all| !all.is_empty() && F::FAMILY == ApiFamily::Current);
        self.set_network("natGatewaysIPs", addresses.map(|addresses| json!(addresses)));
    }

    /// Call it once the spec is stored, so that the generation is the one that was acted on.
    pub(crate) fn set_conditions(&mut self, report: &Report, now: Timestamp) {
        let generation = self.object().metadata.generation.filter(|_| self.keeps_generations);
        let status = &mut self.object_mut().status;
        let stored = status["conditions"].as_array().cloned().unwrap_or_default();
        let before: Vec<Condition> =
            stored.iter().filter_map(|c| serde_json::from_value(c.clone()).ok()).collect();
        let mut after = before.clone();
        report.set(Conditions::new(&mut after, generation, now), F::FAMILY);

        // Other controllers' conditions have fields that ours lack, and must stay as they are.
        let encode = |condition: &Condition| match before.contains(condition) {
            true => stored
                .iter()
                .find(|raw| raw["type"] == condition.type_)
                .cloned()
                .unwrap_or_default(),
            false => json!(condition),
        };
        *field(status, &["conditions"]) = after.iter().map(encode).collect();
        if let Some(generation) = generation.filter(|_| !report.paused) {
            status["observedGeneration"] = json!(generation);
        }
        if F::FAMILY == ApiFamily::Current && status["ready"].is_null() {
            status["ready"] = json!(false);
        }
    }
}

impl Report {
    // Upstream's CRD refuses an empty message, and one over 10 KiB.
    fn set(&self, mut conditions: Conditions<'_>, family: ApiFamily) {
        let short = |text: &str| text[..text.floor_char_boundary(10240)].to_owned();
        if let Some(Verdict { progress, reason, message, .. }) = &self.verdict {
            conditions.report(*progress, reason, &short(message));
        }
        match (family, self.paused) {
            (_, true) => conditions.set(
                "Paused",
                Truth::True,
                "Paused",
                "This object or its Cluster is paused.",
            ),
            (ApiFamily::Current, false) => {
                conditions.set("Paused", Truth::False, "NotPaused", "It is reconciled.")
            }
            (ApiFamily::Legacy, false) => {}
        }
        if let Some(Unsupported { blocking, advisory }) = &self.unsupported {
            let listed = |fields: &[String], effect: &str| {
                (!fields.is_empty()).then(|| format!("{effect}: {}.", fields.join(", ")))
            };
            let parts = [
                listed(blocking, "Not supported, so nothing is built"),
                listed(advisory, "Left to other components"),
            ];
            let message = parts.into_iter().flatten().collect::<Vec<_>>().join(" ");
            let (status, reason) = match (blocking.is_empty(), advisory.is_empty()) {
                (true, true) => (Truth::True, "Supported"),
                (true, false) => (Truth::False, "FieldsIgnored"),
                (false, _) => (Truth::False, "FieldsUnsupported"),
            };
            conditions.set(
                "SpecSupported",
                status,
                reason,
                &short(model::or(&message, "Every field is implemented.")),
            );
        }
        for (unready, part) in
            self.parts.iter().flat_map(|unready| Part::ALL.map(|part| (unready, part)))
        {
            let type_ = format!("{part:?}Ready");
            match unready.get(part) {
                Some(verdict) => {
                    conditions.set(&type_, Truth::False, verdict.reason, &short(&verdict.message))
                }
                None => conditions.set(&type_, Truth::True, "Ready", "It is as the spec asks."),
            }
        }
    }
}

fn group(group: &SecurityGroup) -> Value {
    let mut rules: Vec<_> = group.rules.iter().collect();
    rules.sort();
    let rules = rules.into_iter().filter_map(|rule| {
        let (key, source) = match &rule.source {
            Source::Cidr(cidr) => ("cidrBlocks", cidr),
            Source::Ipv6(cidr) => ("ipv6CidrBlocks", cidr),
            Source::Group(id) => ("sourceSecurityGroupIds", id),
            _ => return None,
        };
        // Upstream's CRD admits no other protocols.
        let protocol = model::protocol(&rule.protocol);
        ["-1", "4", "tcp", "udp", "icmp", "58", "50"].contains(&protocol.as_str()).then(|| {
            let (from, to) = rule.ports;
            json!({ "description": rule.description, "protocol": protocol, "fromPort": from, "toPort": to, key: [source] })
        })
    });
    json!({ "id": group.id, "name": group.name, "tags": group.tags, "ingressRule": rules.collect::<Value>() })
}

fn balancer(family: ApiFamily, found: &Balancer, findings: &Findings) -> Value {
    let sorted = |ids: &[String]| ids.iter().cloned().collect::<std::collections::BTreeSet<_>>();
    let mut status = json!({
        "name": found.name,
        "dnsName": found.dns_name,
        "scheme": if found.internal { "internal" } else { "internet-facing" },
        "subnetIds": sorted(&found.subnets),
        "securityGroupIds": sorted(&found.groups),
        "tags": found.tags,
    });
    let mut listeners: Vec<_> = found.listeners.iter().collect();
    listeners.sort_by_key(|listener| listener.port);
    if found.classic {
        let idle =
            found.attributes.get(attribute::IDLE_TIMEOUT).and_then(|text| text.parse::<i32>().ok());
        status["attributes"] =
            json!({ "idleTimeout": i64::from(idle.unwrap_or_default()) * NANOSECONDS });
        let listeners = listeners.iter().map(|listener| {
            let target = listener.target.parse::<i32>().unwrap_or_default();
            json!({ "protocol": "TCP", "port": listener.port, "instanceProtocol": "TCP", "instancePort": target })
        });
        status["listeners"] = listeners.collect();
    } else {
        status["arn"] = json!(found.id);
        status["elbAttributes"] = json!(found.attributes);
        let listeners = listeners.iter().filter_map(|listener| {
            // An ARN ends in `targetgroup/<name>/<id>`.
            let name = listener.target.rsplit('/').nth(1)?;
            let target = json!({ "name": name, "port": model::API_PORT, "protocol": "TCP", "vpcId": found.vpc });
            Some(json!({ "protocol": "TCP", "port": listener.port, "targetGroup": target }))
        });
        status["elbListeners"] = listeners.collect();
    }
    if let Some(check) = &found.health_check {
        status["healthChecks"] = json!({
            "target": check.target,
            "interval": i64::from(check.interval) * NANOSECONDS,
            "timeout": i64::from(check.timeout) * NANOSECONDS,
            "healthyThreshold": check.healthy,
            "unhealthyThreshold": check.unhealthy,
        });
    }
    if family == ApiFamily::Current {
        status["availabilityZones"] = json!(findings.balancer_zones);
        status["loadBalancerType"] = json!(if found.classic { "classic" } else { "nlb" });
        if found.classic {
            let cross_zone =
                found.attributes.get(attribute::CROSS_ZONE).is_some_and(|on| on == "true");
            status["attributes"]["crossZoneLoadBalancing"] = json!(cross_zone);
        }
    }
    status
}
