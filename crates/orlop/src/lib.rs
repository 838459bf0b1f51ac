//! The command line of Orlop's binaries. It is theirs alone, and no interface for other programs:
//! to embed a controller, use its own crate.
#![doc(hidden)]

pub mod controllers;

mod cli;
mod crds;
mod list;
mod manifests;
mod namespaces;
mod output;
mod plan;
mod rbac;
mod status;
mod validate;

pub use cli::main;
