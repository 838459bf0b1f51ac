//! The namespace's EnvoyConfigs and revisions, kept from watches so that a pass reads none.

mod content;
mod objects;
mod stored;

pub(crate) use content::{Compiled, Content, Contents};
pub(crate) use objects::Objects;
pub(crate) use stored::{NODE_LABEL, OfNode, Stored, Text, node_of};
