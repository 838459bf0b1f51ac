//! What passes tell later ones. A restart loses it, and at worst reads or waits a little more.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::group::Refusal;
use crate::record::Sent;

#[derive(Debug, Default)]
pub(crate) struct Memory {
    /// By the Node's name, for outdated ones.
    pub(crate) restraints: BTreeMap<String, Restraint>,
    /// By provider ID, since when an outdated instance has been seen without a Node.
    pub(crate) nodeless: BTreeMap<String, Timestamp>,
    /// By the group's name.
    pub(crate) image_checks: BTreeMap<String, ImageCheck>,
    pub(crate) history: History,
}

/// What the planner knows of earlier passes. The first two are by the group's name.
#[derive(Clone, Debug, Default)]
pub(crate) struct History {
    /// Setting an image is safe to repeat, so its attempts are stored nowhere. Each has how it was refused.
    pub(crate) image_writes: BTreeMap<String, (Sent, Option<(Refusal, String)>)>,
    pub(crate) last_starts: BTreeMap<String, Timestamp>,
    /// By the replacement's name, since when it has stood still.
    pub(crate) frozen: BTreeMap<String, Timestamp>,
}

/// What a Node's pods said against choosing it, when they were last listed.
#[derive(Clone, Debug)]
pub(crate) struct Restraint {
    pub(crate) read_at: Timestamp,
    pub(crate) hold: Option<String>,
    pub(crate) is_protected: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct ImageCheck {
    pub(crate) image: String,
    pub(crate) read_at: Timestamp,
    /// The IDs of the other groups that would get the image too.
    pub(crate) reached: Result<Vec<String>, orlop_cloud::Error>,
}
