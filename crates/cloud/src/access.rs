//! What Azure and GCP share: a settings file, an endpoint and a bearer token from a file.

use std::io;
use std::path::{Path, PathBuf};

use url::{Host, Url};

use crate::{Error, ErrorKind};

pub(crate) fn invalid(summary: impl Into<String>) -> Error {
    Error::new(ErrorKind::Invalid, summary)
}

/// The text of the file that was `chosen`, or else of `usual` if that exists.
pub(crate) fn read_config(chosen: Option<&Path>, usual: &Path) -> Result<Option<String>, Error> {
    let path = chosen.unwrap_or(usual);
    match std::fs::read(path) {
        Ok(bytes) => Ok(Some(decode(&bytes))),
        Err(error) if chosen.is_none() && error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) => Err(invalid(format!(
            "cannot read {}: {error}; point --cloud-config at a readable file",
            path.display()
        ))),
    }
}

/// Text as editors save it. This follows a byte order mark, as PowerShell writes UTF-16.
fn decode(bytes: &[u8]) -> String {
    encoding_rs::UTF_8.decode(bytes).0.into()
}

/// Parses the URL of a server that will be sent credentials.
pub(crate) fn endpoint(setting: &str, text: &str) -> Result<Url, Error> {
    let is_private = |url: &Url| match (url.scheme(), url.host()) {
        ("https", Some(_)) => true,
        ("http", Some(Host::Ipv4(address))) => address.is_loopback(),
        ("http", Some(Host::Ipv6(address))) => address.is_loopback(),
        ("http", Some(Host::Domain(name))) => name == "localhost",
        _ => false,
    };
    Url::parse(text).ok().filter(is_private).ok_or_else(|| {
        invalid(format!(
            "{setting} is not usable; give an https:// URL, or an http:// one on loopback"
        ))
    })
}

/// Whether `name` stays one segment when the SDKs, which do not escape it, put it in a path.
pub(crate) fn is_segment(name: &str) -> bool {
    name.chars().all(|c| c.is_alphanumeric() || "-_.():".contains(c)) && name.contains(|c| c != '.')
}

/// A file with a token in it. Whoever issues the token rotates the file, so it is read on each use.
#[derive(Clone, Debug)]
pub(crate) struct TokenFile(pub(crate) PathBuf);

impl TokenFile {
    pub(crate) async fn read(&self) -> Result<String, Error> {
        let unusable = |why: &dyn std::fmt::Display| {
            let summary = format!("cannot use the token file {}: {why}", self.0.display());
            Error::new(ErrorKind::Denied, summary)
        };
        let text = decode(&tokio::fs::read(&self.0).await.map_err(|error| unusable(&error))?);
        match text.trim() {
            token if !token.is_empty() && token.bytes().all(|b| b.is_ascii_graphic()) => {
                Ok(token.into())
            }
            _ => Err(unusable(&"it must hold one token and nothing else")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_never_cross_a_network_in_the_clear() {
        for good in ["https://management.example/", "http://127.0.0.1:1", "http://localhost:1"] {
            assert!(endpoint("it", good).is_ok(), "{good}");
        }
        for bad in ["http://management.example", "management.example", "file:///x", ""] {
            assert!(endpoint("it", bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_byte_order_mark_gives_the_encoding() {
        for bytes in [&b"ab"[..], b"\xEF\xBB\xBFab", b"\xFF\xFEa\0b\0", b"\xFE\xFF\0a\0b"] {
            assert_eq!(decode(bytes), "ab");
        }
    }
}
