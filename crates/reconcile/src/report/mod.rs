//! Telling users: conditions, Events, plans and `orlop status`.

pub(crate) mod conditions;
pub(crate) mod edit;
pub(crate) mod events;
pub(crate) mod plan;
mod secrecy;
pub(crate) mod status;
