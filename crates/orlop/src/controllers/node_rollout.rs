use std::sync::Arc;
use std::time::Duration;

use clap::{ArgMatches, Args, FromArgMatches};
use orlop_manager::parse_duration;
use orlop_node_rollout::{NodeRolloutController, Settings};
use orlop_reconcile::Controller;

use super::cloud::CloudFlags;
use super::{About, Entry, shown};

/// The `node-rollout` controller.
pub const NODE_ROLLOUT: Entry = Entry {
    name: orlop_node_rollout::NAME,
    about: About {
        job: "Replaces a ScalingGroup's outdated nodes, a new one first. It runs only when named",
        replaces: "The rest of Constellation's node operator",
        page: "node-rollouts.md",
    },
    must_be_named: true,
    add_flags: |command| Flags::augment_args(CloudFlags::add_once(command)),
    crds: orlop_node_rollout::crds,
    rbac: || vec![(orlop_node_rollout::NAME, orlop_node_rollout::rbac())],
    status: |context| Box::pin(orlop_node_rollout::status(context)),
    build: |matches| Box::pin(build(matches)),
    validator: || Box::new(orlop_node_rollout::validate),
    extras: None,
    workloads: &[],
};

fn defaults() -> Settings {
    Settings::new("")
}

#[derive(Args)]
#[group(id = "node-rollout")]
#[command(next_help_heading = "node-rollout")]
struct Flags {
    /// The most replacements that are open in the cluster at once
    #[arg(long, value_name = "COUNT", default_value_t = defaults().max_concurrent)]
    rollout_max_concurrent: usize,

    /// How long after its replacement began a new node must be usable
    #[arg(long, value_name = "DURATION", default_value = shown(defaults().join_timeout), value_parser = parse_duration)]
    rollout_join_timeout: Duration,

    /// How long a new node must have been Ready before the old one is drained
    #[arg(long, value_name = "DURATION", default_value = shown(defaults().min_ready), value_parser = parse_duration)]
    rollout_min_ready: Duration,

    /// The same for the first node on an image
    #[arg(long, value_name = "DURATION", default_value = shown(defaults().canary_soak), value_parser = parse_duration)]
    rollout_canary_soak: Duration,

    /// How often the cloud is read while a group has work to do
    #[arg(long, value_name = "DURATION", default_value = shown(defaults().poll_interval), value_parser = parse_duration)]
    rollout_poll_interval: Duration,

    /// How often it is read otherwise
    #[arg(long, value_name = "DURATION", default_value = shown(defaults().resync_interval), value_parser = parse_duration)]
    rollout_resync_interval: Duration,

    /// How long a cloud write is looked for before it is sent again
    #[arg(long, value_name = "DURATION", default_value = shown(defaults().visibility_delay), value_parser = parse_duration)]
    rollout_visibility_delay: Duration,
}

async fn build(matches: &ArgMatches) -> anyhow::Result<Arc<dyn Controller>> {
    let (flags, cloud) =
        (Flags::from_arg_matches(matches)?, CloudFlags::from_arg_matches(matches)?);
    let mut settings = Settings::new(cloud.cluster_uid());
    settings.uid_tag.clone_from(&cloud.uid_tag);
    settings.max_concurrent = flags.rollout_max_concurrent;
    settings.join_timeout = flags.rollout_join_timeout;
    settings.min_ready = flags.rollout_min_ready;
    settings.canary_soak = flags.rollout_canary_soak;
    settings.poll_interval = flags.rollout_poll_interval;
    settings.resync_interval = flags.rollout_resync_interval;
    settings.visibility_delay = flags.rollout_visibility_delay;
    Ok(Arc::new(NodeRolloutController::new(cloud.connect().await?.members(), settings)?))
}
