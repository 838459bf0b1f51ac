//! What every loop promises, checked on each in the same way.
//!
//! To add a loop, implement [`subject::Subject`] for it in `subjects.rs`, and add a line to the list there.

mod clauses;
mod rig;
mod subject;
mod subjects;
