//! When passes run, and for how long.

pub(crate) mod backoff;
pub(crate) mod pass;
pub(crate) mod schedule;
pub(crate) mod workers;
