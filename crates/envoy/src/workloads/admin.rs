//! Plain HTTP inside the pod.

use std::error::Error;
use std::io;

use axum::body::Body;
use axum::http::{Method, Request};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;

#[derive(Debug, PartialEq)]
pub(super) enum Failure {
    /// Nothing listens there.
    Refused,
    Other(String),
}

impl<E: Error + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        let mut causes =
            std::iter::successors(Some(&error as &dyn Error), |cause| (*cause).source());
        let refused = causes.any(|c| {
            c.downcast_ref::<io::Error>()
                .is_some_and(|e| e.kind() == io::ErrorKind::ConnectionRefused)
        });
        if refused { Self::Refused } else { Self::Other(error.to_string()) }
    }
}

pub(super) async fn call(method: Method, url: &str) -> Result<String, Failure> {
    let request = Request::builder().method(method).uri(url).body(Body::empty())?;
    let response = Client::builder(TokioExecutor::new()).build_http().request(request).await?;
    if !response.status().is_success() {
        return Err(Failure::Other(response.status().to_string()));
    }
    let body = axum::body::to_bytes(Body::new(response.into_body()), 16 << 20).await?;
    Ok(String::from_utf8_lossy(&body).into())
}

/// The connections open on all listeners, of any protocol, from the plain form of `/stats`.
///
/// It adds up the workers' counts. A listener's total can share its name with the admin
/// interface's, which no worker serves, and the Prometheus names change with a `stat_prefix`.
pub(super) fn open_connections(stats: &str) -> u64 {
    let of_a_worker = |line: &str| {
        let (name, value) = line.strip_prefix("listener.")?.rsplit_once(": ")?;
        let (_, worker) = name.strip_suffix(".downstream_cx_active")?.rsplit_once(".worker_")?;
        worker.parse::<u32>().ok().and(value.parse().ok())
    };
    stats.lines().filter_map(of_a_worker).fold(0, u64::saturating_add)
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_connection_to_a_listener_counts_once_and_no_other_does() {
        let stats = "http.admin.downstream_cx_active: 1\n\
                     listener.[__]_80.downstream_cx_active: 5\n\
                     listener.[__]_80.worker_0.downstream_cx_active: 2\n\
                     listener.[__]_80.worker_11.downstream_cx_active: 3\n\
                     listener.admin.downstream_cx_active: 1\n\
                     listener.admin.main_thread.downstream_cx_active: 1\n\
                     listener.a.worker_pool.downstream_cx_active: 10\n\
                     listener.a.worker_pool.worker_0.downstream_cx_active: 10\n";
        assert_eq!(super::open_connections(stats), 15);
    }
}
