//! Azure, on its own SDK.

mod config;
mod credentials;
mod members;
mod model;
mod provision;
mod scale_sets;
mod transport;
mod trim;

pub use config::Options;
pub use scale_sets::ScaleSets;
