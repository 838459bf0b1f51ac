//! Takes `Ready` from the EnvoyConfigs of a namespace that has no xDS server, since a server that
//! is gone cannot.

mod observe;
mod plan;
mod reconciler;
#[cfg(test)]
mod tests;

pub(crate) use observe::SERVER_PODS;
pub(crate) use plan::NO_SERVER;
pub(crate) use reconciler::UnservedReconciler;
