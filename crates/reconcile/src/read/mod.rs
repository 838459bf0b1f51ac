//! Reading and watching the cluster.

pub(crate) mod decoded;
pub(crate) mod dependencies;
pub(crate) mod discovery;
pub(crate) mod identity;
pub(crate) mod reader;
pub(crate) mod tasks;
pub(crate) mod watch;
