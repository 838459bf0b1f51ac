//! The `pxe` controller on a real API server, and its file server.

#[path = "../common/mod.rs"]
mod common;
mod file_server;
mod lab;
mod machines;
mod rows;
mod services;
