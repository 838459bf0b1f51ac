//! The passes over each node ID: its EnvoyConfig, its revisions, and which of them is served.

mod apply;
mod conditions;
mod history;
mod observe;
mod plan;
mod reconciler;
mod report;

pub(crate) use history::{NODE_LABEL, is_tainted};
pub(crate) use observe::node_of;
pub(crate) use reconciler::RevisionReconciler;
