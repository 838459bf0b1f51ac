//! Helpers that belong to no other module.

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

/// `text` for a container's command or arguments, where the kubelet expands `$(NAME)` and `$$`.
///
/// Any other `$` stays single, so that no pod is rolled for it.
pub fn as_argument(text: &str) -> String {
    let expands = |index: usize| text[index..].starts_with("$$") || text[index..].starts_with("$(");
    let doubled =
        text.char_indices().flat_map(|(index, c)| [Some(c), expands(index).then_some('$')]);
    doubled.flatten().collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_dollar_that_the_kubelet_would_expand_is_doubled() {
        for (text, argument) in
            [("p$(HOME)", "p$$(HOME)"), ("d$$d", "d$$$d"), ("$$(é)", "$$$$(é)"), ("a$b$", "a$b$")]
        {
            assert_eq!(super::as_argument(text), argument);
        }
    }
}
