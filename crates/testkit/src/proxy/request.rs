//! A request as the proxy sees it, and what may befall it.

use axum::http::Method;

/// What befalls a request.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Fault {
    /// It fails with 500, and has no effect.
    Fail,
    /// It takes effect, and the connection breaks.
    LoseReply,
    /// A write gets 409.
    Conflict,
    /// It gets 429.
    Throttle,
    /// A watch loses its next event, and breaks.
    DropWatch,
    /// A watch's events come late.
    DelayWatch,
    /// A watch is told that its history is gone.
    ExpireWatch,
}

/// A request that the proxy has seen.
#[derive(Clone, Debug)]
pub struct Seen {
    /// Its method.
    pub method: Method,
    /// Its path, without the query.
    pub path: String,
    /// Whether it is a watch.
    pub watch: bool,
    /// Its `Accept` header.
    pub accept: String,
    /// What befell it.
    pub fault: Option<Fault>,
}

impl Seen {
    /// Whether it is a get or a list.
    pub fn is_read(&self) -> bool {
        self.method == Method::GET && !self.watch
    }

    /// Whether it changes anything but a Lease or an Event.
    pub fn is_write(&self) -> bool {
        self.method != Method::GET
            && !["/leases", "/events"].iter().any(|kind| self.path.contains(kind))
    }
}
