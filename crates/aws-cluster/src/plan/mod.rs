//! Decides a pass. No client, no clock, no await.
//!
//! A plan holds every step from here to the end. Steps name what does not exist yet by its role and
//! zone, and only those whose inputs exist are runnable.

mod balancer;
mod gateways;
mod groups;
mod layout;
mod ownership;
mod planner;
mod step;
mod subnets;
mod teardown;
mod vpc;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use orlop_api::infrastructure::{Endpoint, Subnet, Vpc};
use orlop_cloud::network::{Balancer, SecurityGroup};
use orlop_reconcile::{Problem, Progress, Verdict};

pub(crate) use ownership::Ownership;
use planner::Planner;
pub(crate) use step::Step;

use crate::model::Model;
use crate::observe::AwsState;
use crate::record::Record;

/// All that a plan is made from.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub(crate) model: &'a Model,
    pub(crate) record: &'a Record,
    pub(crate) seen: &'a AwsState,
    pub(crate) now: Timestamp,
    pub(crate) visibility_delay: Duration,
}

/// What has a condition of its own, in the order of building.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Part {
    Vpc,
    Subnets,
    InternetGateway,
    NatGateways,
    RouteTables,
    ClusterSecurityGroups,
    LoadBalancer,
}

impl Part {
    pub(crate) const ALL: [Self; 7] = [
        Self::Vpc,
        Self::Subnets,
        Self::InternetGateway,
        Self::NatGateways,
        Self::RouteTables,
        Self::ClusterSecurityGroups,
        Self::LoadBalancer,
    ];
}

#[derive(Debug)]
pub(crate) struct NetworkPlan {
    pub(crate) steps: Vec<Step>,
    /// To be stored before any step.
    pub(crate) record: Record,
    pub(crate) findings: Findings,
    /// The parts that are not ready.
    pub(crate) unready: PartVerdicts,
    /// Reasons and notes.
    pub(crate) warnings: Vec<(&'static str, String)>,
}

/// What a pass has learnt, for the object's spec and status.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    pub(crate) vpc: Vpc,
    pub(crate) subnets: Vec<Subnet>,
    pub(crate) groups: BTreeMap<String, SecurityGroup>,
    pub(crate) balancer: Option<Balancer>,
    pub(crate) balancer_zones: Vec<String>,
    pub(crate) nat_addresses: Vec<String>,
    pub(crate) endpoint: Option<Endpoint>,
    /// The zones with a private subnet, and whether the balancer is in each.
    pub(crate) failure_domains: BTreeMap<String, bool>,
}

#[derive(Debug, Default)]
pub(crate) struct PartVerdicts(BTreeMap<Part, Verdict>);

impl PartVerdicts {
    /// Keeps a part's first verdict, unless a later one is worse.
    pub(crate) fn note(&mut self, part: Part, verdict: Verdict) {
        let known = self.0.entry(part).or_insert_with(|| verdict.clone());
        if severity(&verdict) > severity(known) {
            *known = verdict;
        }
    }

    pub(crate) fn get(&self, part: Part) -> Option<&Verdict> {
        self.0.get(&part)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The worst, and of those the earliest.
    pub(crate) fn worst(&self) -> Option<&Verdict> {
        self.0.values().rev().max_by_key(|verdict| severity(verdict))
    }
}

fn severity(verdict: &Verdict) -> u8 {
    match (verdict.progress, verdict.reason) {
        (Progress::Stalled, _) => 2,
        (_, "InProgress" | "Deleting") => 0,
        _ => 1,
    }
}

/// The plan for a cluster that should exist, or why nothing at all may be written.
pub(crate) fn build(input: Input<'_>) -> Result<NetworkPlan, Verdict> {
    let mut planner = Planner::new(input);
    planner.check_fixed_fields()?;
    planner.ownership.check_namesakes(&input.seen.resources, input.record.endpoint.is_some())?;
    let vpc = planner.vpc()?;
    let subnets = planner.subnets(&vpc)?;
    let nat_addresses = planner.gateways_and_routes(&vpc, &subnets)?;
    let groups = planner.groups(&vpc)?;
    let stale_rules = planner.authorize(&vpc, &groups, &nat_addresses);
    if let Some(balancer_moved) = planner.balancer(&vpc, &subnets, &groups)? {
        planner.revoke(stale_rules, balancer_moved);
    }
    Ok(planner.finish_building())
}

/// The plan for a cluster that should be gone. It is once nothing is unready.
pub(crate) fn tear_down(input: Input<'_>) -> Result<NetworkPlan, Verdict> {
    let mut planner = Planner::new(input);
    planner.tear_down()?;
    Ok(planner.decision)
}

pub(crate) fn invalid(problems: impl IntoIterator<Item = Problem>) -> Verdict {
    let problems: Vec<_> = problems.into_iter().map(|problem| problem.to_string()).collect();
    Verdict::stalled("InvalidSpec", problems.join(" "))
}
