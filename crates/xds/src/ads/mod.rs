//! The aggregated discovery service.

mod gate;
mod grpc;
mod hub;
mod metrics;
mod rejection;
mod server;
mod session;
mod subscription;
#[cfg(test)]
mod tests;
mod tls;
mod transition;

pub(crate) use gate::listener as gate_listener;
pub(crate) use hub::{Hub, StreamReport};
pub(crate) use metrics::{CLIENT_METRIC, Metrics};
pub(crate) use server::serve;
pub(crate) use subscription::AckState;
pub(crate) use tls::Tls;
pub use tls::TlsError;
