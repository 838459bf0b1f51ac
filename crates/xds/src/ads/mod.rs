//! The aggregated discovery service.

mod grpc;
mod hub;
mod metrics;
mod server;
mod session;
#[cfg(test)]
mod tests;
mod tls;

pub(crate) use hub::{Hub, StreamReport};
pub(crate) use metrics::Metrics;
pub(crate) use server::serve;
pub(crate) use session::AckState;
pub(crate) use tls::Tls;
pub use tls::TlsError;
