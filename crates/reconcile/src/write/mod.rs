//! Writing to the cluster. Every write is conditional on what was read.

pub(crate) mod children;
pub(crate) mod request;
pub(crate) mod scope;
