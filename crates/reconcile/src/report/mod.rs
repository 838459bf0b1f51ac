//! Telling users: conditions, Events, plans and `orlop status`.

pub(crate) mod conditions;
pub(crate) mod events;
pub(crate) mod plan;
pub(crate) mod status;
