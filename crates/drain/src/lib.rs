//! Cordons and drains Nodes, for the controllers that end instances.
//!
//! A pass reads a [`Node`] and its [`Pod`]s, and asks [`Drain::advance`] what is left to do. That is
//! a pure function, and its [`Eviction`]s are steps for the loop.

mod annotations;
mod drain;
mod eviction;
mod marks;
mod node;
mod pod;

pub use annotations::Annotations;
pub use drain::{Drain, Left, Policy};
pub use eviction::{Eviction, Removal};
pub use marks::{Ledger, Mark};
pub use node::Node;
pub use pod::{Budget, Pod};

use orlop_reconcile::Permission;

/// What marking, draining and deleting Nodes needs.
pub fn rbac() -> Vec<Permission> {
    vec![
        Permission::new("", &["nodes"], &["get", "list", "watch", "patch", "delete"]),
        Permission::new("", &["pods"], &["list", "delete"]),
        Permission::new("", &["pods/eviction"], &["create"]),
        Permission::new("policy", &["poddisruptionbudgets"], &["list"]),
    ]
}
