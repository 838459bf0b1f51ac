//! Reading and watching the cluster.

pub(crate) mod decoded;
pub(crate) mod discovery;
pub(crate) mod glimpse;
pub(crate) mod references;
pub(crate) mod tasks;
pub(crate) mod watch;
