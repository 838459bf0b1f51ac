//! The tags that `node-group` sets and `scaling-group` reads.

use clap::{Args, Command};

#[derive(Args)]
pub(super) struct TagFlags {
    /// The tag whose value is worker or control-plane
    #[arg(long, value_name = "KEY", default_value = "constellation-role")]
    pub(super) role_tag: String,

    /// The tag that holds the name of a group's pool or NodeGroup
    #[arg(long, value_name = "KEY", default_value = "constellation-node-group")]
    pub(super) node_group_tag: String,
}

impl TagFlags {
    /// Adds them, unless another controller has.
    pub(super) fn add_once(command: Command) -> Command {
        let has_them = command.get_arguments().any(|flag| flag.get_id() == "role_tag");
        if has_them { command } else { Self::augment_args(command) }
    }
}
