//! Writing to the cluster. Every write is conditional on what was read.

pub(crate) mod children;
mod diff;
pub(crate) mod object_step;
mod request;
pub(crate) mod scope;
pub(crate) mod writer;
