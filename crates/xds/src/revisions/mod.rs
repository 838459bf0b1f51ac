//! The passes over each node ID: its EnvoyConfig, its revisions, and which of them is served.

mod apply;
mod choice;
mod clients;
mod conditions;
pub(crate) mod history;
mod observe;
mod offer;
mod plan;
mod reconciler;
mod report;
#[cfg(test)]
mod tests;

pub(crate) use history::is_tainted;
pub(crate) use observe::Inputs;
pub(crate) use reconciler::RevisionReconciler;
