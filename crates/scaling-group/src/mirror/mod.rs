//! The loop that keeps one ScalingGroup, with its status, for each of the cluster's groups.
//!
//! One pass serves all objects, since one listing does. That also leaves their conditions, which
//! can only be written as a whole list, with a single writer.

mod apply;
mod limits;
mod naming;
mod observe;
mod plan;
mod presence;
mod reconciler;
mod report;
mod tags;
#[cfg(test)]
mod tests;

pub(crate) use reconciler::MirrorReconciler;
