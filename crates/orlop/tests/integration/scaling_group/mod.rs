//! The `scaling-group` controller: the real binary, a real API server, and the real cloud SDKs.

mod autoscaler;
mod aws;
mod azure;
mod every_cloud;
mod gcp;
mod safety;
mod strategies;
