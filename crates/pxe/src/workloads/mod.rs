//! The programs that run inside the boot services' pods, and in the chart's hooks.

mod dnsmasq;
mod file_server;
mod hosts;
mod scaler;

pub use dnsmasq::DnsmasqController;
pub use file_server::StaticFileServer;
pub use scaler::ScalerHook;

/// Why a program failed, as one line.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct WorkloadError(String);
