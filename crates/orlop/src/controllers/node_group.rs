use std::sync::Arc;
use std::time::Duration;

use clap::{ArgMatches, Args, FromArgMatches};
use orlop_manager::parse_duration;
use orlop_node_group::{NodeGroupController, Settings};
use orlop_reconcile::Controller;

use super::cloud::CloudFlags;
use super::tags::TagFlags;
use super::{About, Entry, Extras, shown};

/// The `node-group` controller.
pub const NODE_GROUP: Entry = Entry {
    name: orlop_node_group::NAME,
    about: About {
        job: "Makes a cloud group for each zone of a NodeGroup, from its class. It runs only when named",
        replaces: "That part of Deckhouse's node-manager",
        page: "node-groups.md",
    },
    must_be_named: true,
    add_flags: |command| Flags::augment_args(TagFlags::add_once(CloudFlags::add_once(command))),
    crds: orlop_node_group::crds,
    rbac: || vec![(orlop_node_group::NAME, orlop_node_group::rbac("$OWN"))],
    status: |context| Box::pin(orlop_node_group::status(context)),
    build: |matches| Box::pin(build(matches)),
    validator: || Box::new(orlop_node_group::validate),
    extras: Some(&Extras {
        adviser: Some(|| Box::new(orlop_node_group::advise)),
        preview: None,
        commands: &[],
    }),
    workloads: &[],
};

fn defaults() -> Settings {
    Settings::new("")
}

#[derive(Args)]
#[group(id = "node-group")]
#[command(next_help_heading = "node-group")]
struct Flags {
    /// The location of new scale sets [default: from --cloud-config]
    #[arg(long, value_name = "NAME")]
    azure_location: Option<String>,

    /// How often the cloud is read while work is under way
    #[arg(long, value_name = "DURATION", default_value = shown(defaults().poll_interval), value_parser = parse_duration)]
    node_group_poll_interval: Duration,

    /// How often it is read otherwise
    #[arg(long, value_name = "DURATION", default_value = shown(defaults().resync_interval), value_parser = parse_duration)]
    node_group_resync_interval: Duration,

    /// How long a cloud write is looked for before it is sent again
    #[arg(long, value_name = "DURATION", default_value = shown(defaults().visibility_delay), value_parser = parse_duration)]
    node_group_visibility_delay: Duration,
}

async fn build(matches: &ArgMatches) -> anyhow::Result<Arc<dyn Controller>> {
    let (flags, mut cloud) =
        (Flags::from_arg_matches(matches)?, CloudFlags::from_arg_matches(matches)?);
    let mut settings = Settings::new(cloud.cluster_uid());
    settings.uid_tag.clone_from(&cloud.uid_tag);
    TagFlags { role_tag: settings.role_tag, node_group_tag: settings.node_group_tag } =
        TagFlags::from_arg_matches(matches)?;
    settings.poll_interval = flags.node_group_poll_interval;
    settings.resync_interval = flags.node_group_resync_interval;
    settings.visibility_delay = flags.node_group_visibility_delay;
    cloud.azure_location = flags.azure_location;
    Ok(Arc::new(NodeGroupController::new(cloud.connect().await?.provisioner(), settings)?))
}
