use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};

use anyhow::{Context, Result};

/// A loopback port that no other test, in any process, takes while this lives.
#[derive(Debug)]
pub struct Port {
    /// Its number.
    pub number: u16,
    _claim: File,
}

impl Port {
    /// Claims one.
    pub fn reserve() -> Result<Self> {
        let user = std::env::var("USER").unwrap_or_default();
        let claims = std::env::temp_dir().join(format!("orlop-ports-{user}"));
        fs::create_dir_all(&claims)?;
        // Below the range from which the kernel picks ports for outgoing connections.
        let mut free = (20000..30000).filter_map(|number: u16| {
            let claim = File::create(claims.join(number.to_string())).ok()?;
            claim.try_lock().ok()?;
            TcpListener::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
            Some(Self { number, _claim: claim })
        });
        free.next().with_context(|| format!("no port could be claimed in {}", claims.display()))
    }

    /// It on 127.0.0.1.
    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.number).into()
    }

    /// It as an `http` URL, with no slash at the end.
    pub fn url(&self) -> String {
        format!("http://{}", self.address())
    }
}

impl From<&Port> for u16 {
    fn from(port: &Port) -> Self {
        port.number
    }
}
