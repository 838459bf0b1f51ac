//! The default subnets.

use std::collections::BTreeSet;

use ipnet::Ipv4Net;
use orlop_api::infrastructure::Subnet;

use crate::model::{Model, overlap};
use crate::names::visibility;

/// A public and a private subnet in each chosen zone, or `None` if the VPC is too small for them.
///
/// `seed` orders the zones for `Random`, so that a crash or a second look gives the same choice.
pub(super) fn spread(
    model: &Model,
    vpc: Ipv4Net,
    zones: &[String],
    seed: &str,
) -> Option<Vec<Subnet>> {
    let given = &model.spec.network.vpc;
    let mut zones = zones.to_vec();
    if given.availability_zone_selection == "Random" {
        zones.sort_by_cached_key(|zone| orlop_reconcile::short_hash(format!("{seed}/{zone}")));
    }
    zones.truncate(given.availability_zone_usage_limit.unwrap_or(3).try_into().unwrap_or(1).max(1));

    let pairs = zones.iter().zip(ranges(vpc, zones.len(), given.subnet_schema == "PreferPublic")?);
    let subnets = pairs.flat_map(|(zone, (public, private))| {
        [(true, public), (false, private)].map(|(is_public, range)| {
            let mut subnet = subnet(range, zone, is_public);
            subnet.id = label(model, is_public, zone);
            subnet
        })
    });
    Some(subnets.collect())
}

/// The public and the private range of each zone.
fn ranges(vpc: Ipv4Net, zones: usize, prefers_public: bool) -> Option<Vec<(Ipv4Net, Ipv4Net)>> {
    let mut large = cut(vpc, zones + 1)?.into_iter();
    let small = cut(large.next()?, zones)?.into_iter().take(zones);
    Some(if prefers_public { large.zip(small).collect() } else { small.zip(large).collect() })
}

fn label(model: &Model, public: bool, zone: &str) -> String {
    format!("{}-subnet-{}-{zone}", model.cluster, visibility(public))
}

/// If the listed subnets are a default layout that the spec no longer asks for: the field, and the fix.
pub(super) fn outgrown(
    model: &Model,
    vpc: Ipv4Net,
    region_zones: usize,
) -> Option<(&'static str, String)> {
    let (given, listed) = (&model.spec.network.vpc, &model.spec.network.subnets);
    let is_public = |subnet: &Subnet| subnet.is_public == Some(true);
    if listed.is_empty()
        || listed.iter().any(|s| s.id != label(model, is_public(s), &s.availability_zone))
    {
        return None;
    }
    let (zones, used) = (
        listed.len() / 2,
        BTreeSet::from_iter(listed.iter().map(|s| (s.cidr_block.clone(), is_public(s)))),
    );
    let is_layout = |prefers_public: &bool| {
        let pairs = ranges(vpc, zones, *prefers_public).into_iter().flatten();
        used == pairs
            .flat_map(|(public, private)| {
                [(public.to_string(), true), (private.to_string(), false)]
            })
            .collect()
    };
    let schema =
        if [false, true].into_iter().find(is_layout)? { "PreferPublic" } else { "PreferPrivate" };
    let limit = given.availability_zone_usage_limit.and_then(|limit| usize::try_from(limit).ok());
    let only = "chooses only the first subnets, and those exist";
    if limit.is_some_and(|limit| limit.min(region_zones) != zones.min(region_zones)) {
        let used = Vec::from_iter(used.iter().filter_map(|(range, _)| range.parse().ok()));
        let room = match Vec::from_iter(free(vpc, &used).iter().map(ToString::to_string)) {
            free if free.is_empty() => "The VPC has no room for another zone".into(),
            free => format!(
                "To add a zone, list its subnets in spec.network.subnets, within {}",
                free.join(", ")
            ),
        };
        return Some((
            "network.vpc.availabilityZoneUsageLimit",
            format!("{only}. Set it back to {zones}. {room}."),
        ));
    }
    (![schema, ""].contains(&&*given.subnet_schema))
        .then(|| ("network.vpc.subnetSchema", format!("{only}. Set it back to {schema}.")))
}

/// The largest parts of `range` that overlap none of `used`.
fn free(range: Ipv4Net, used: &[Ipv4Net]) -> Vec<Ipv4Net> {
    if !used.iter().any(|other| overlap(range, *other)) {
        return vec![range];
    }
    let halves = cut(range, 2).filter(|_| !used.iter().any(|other| other.contains(&range)));
    halves.into_iter().flatten().flat_map(|half| free(half, used)).collect()
}

/// The legacy default: the VPC's first /24 is private, and its second public.
pub(super) fn legacy(vpc: Ipv4Net, zone: &str, public: bool) -> Option<Subnet> {
    Some(subnet(vpc.subnets(24).ok()?.nth(public.into())?, zone, public))
}

/// Cuts a range into the smallest power of two of equal parts that is at least `parts`.
fn cut(range: Ipv4Net, parts: usize) -> Option<Vec<Ipv4Net>> {
    let length = range.prefix_len() + u8::try_from(parts.next_power_of_two().ilog2()).ok()?;
    (length <= 28).then(|| range.subnets(length).ok()).flatten().map(Iterator::collect)
}

fn subnet(range: Ipv4Net, zone: &str, public: bool) -> Subnet {
    let mut subnet = Subnet::default();
    subnet.cidr_block = range.to_string();
    subnet.availability_zone = zone.into();
    subnet.is_public = Some(public);
    subnet
}
