//! The limits that a new ScalingGroup starts with.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Container;
use orlop_api::update::{AutoscalingStrategy, NodeRole, ScalingGroupSpec};
use orlop_cloud::Group;
use orlop_reconcile::{Error, ErrorKind, Reader};

use crate::flags::{self, Flag};
use crate::{Settings, strategy};

/// The containers of the Deployments that strategies name, or that the start-up strategy will.
pub(super) async fn autoscalers(
    settings: &Settings,
    read: &Reader<'_>,
) -> Result<Vec<Container>, Error> {
    let strategies = match read.all_in_cluster::<AutoscalingStrategy>().await {
        Err(error) if error.kind() == ErrorKind::MissingCrd => Vec::new(),
        all => all?,
    };
    let named = strategies.iter().filter_map(strategy::target);
    let mut containers = Vec::new();
    for target in BTreeSet::from_iter(named.chain([settings.autoscaler_deployment.clone()])) {
        let deployment = strategy::read_deployment(read.client(), &target).await?;
        containers.extend(deployment.as_ref().and_then(flags::container).cloned());
    }
    Ok(containers)
}

/// Sets those that an autoscaler has for `group`, or else the defaults.
pub(super) fn start(spec: &mut ScalingGroupSpec, group: &Group, autoscalers: &[Container]) {
    let commands = || autoscalers.iter().filter_map(|container| container.command.as_deref());
    let arguments = || autoscalers.iter().filter_map(|container| container.args.as_deref());
    let limits = |list| Flag::of_group(list, group.autoscaler_name.as_ref()?)?.limits();
    let commanded = commands().find_map(limits);
    let discovers = commands()
        .chain(arguments())
        .flat_map(Flag::all)
        .any(|flag| flag.name == "node-group-auto-discovery");
    let default = match group.bounds.clone().map(std::ops::RangeInclusive::into_inner) {
        Some(bounds) if discovers => bounds,
        Some((least, most)) => (1.min(most).max(least), 10.min(most).max(least)),
        None => (1, 10),
    };
    (spec.min, spec.max) = commanded.or_else(|| arguments().find_map(limits)).unwrap_or(default);
    // We leave `args` alone, so for a group that is named there we would add a second flag.
    spec.autoscaling = commanded.is_some() && spec.role == Some(NodeRole::Worker);
}
