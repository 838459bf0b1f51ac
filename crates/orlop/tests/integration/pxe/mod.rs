//! The `pxe` controller on a real API server, and its file server.

mod file_server;
pub(crate) mod lab;
mod machines;
mod rows;
mod services;
