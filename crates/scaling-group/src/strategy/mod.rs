//! The loop that keeps each strategy's cluster-autoscaler Deployment in step.

mod apply;
mod command;
mod observe;
mod plan;
mod reconciler;
mod report;
#[cfg(test)]
mod tests;
mod validate;

pub(crate) use observe::{Observed, read_deployment, target};
pub(crate) use plan::{SEED, plan};
pub(crate) use reconciler::StrategyReconciler;
pub(crate) use validate::check;
