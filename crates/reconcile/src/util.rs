//! Two helpers that belong to no other module.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use tokio::net::TcpListener;

/// Listens on `address`, or with none on all interfaces: of both families, on a host that has IPv6.
pub async fn listen(address: Option<IpAddr>, port: u16) -> io::Result<TcpListener> {
    let everywhere = vec![Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()];
    let choices = address.map_or(everywhere, |address| vec![address]);
    let choices: Vec<_> = choices.into_iter().map(|ip| SocketAddr::new(ip, port)).collect();
    TcpListener::bind(&choices[..]).await
}

/// Locks a mutex, even after a panic: a queue outlives a pass that panics, and so must its state.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
