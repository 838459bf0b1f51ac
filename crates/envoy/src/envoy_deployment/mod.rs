//! EnvoyDeployment: a fleet of Envoys, with its certificate, autoscaler and disruption budget.

mod children;
mod names;
mod observe;
mod plan;
mod pod;
mod reconciler;
#[cfg(test)]
mod tests;
mod validate;

pub(crate) use reconciler::FleetReconciler;
pub(crate) use validate::problems;
