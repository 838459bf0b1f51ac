//! The API server's own account of what the controller asked of it.

use std::fmt;
use std::path::Path;

use anyhow::Result;
use serde_json::Value;

/// Records the requests of `user` and of pods.
pub(crate) fn policy(user: &str) -> Value {
    serde_json::json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived", "ResponseStarted"],
        "rules": [
            { "level": "Metadata", "users": [user] },
            { "level": "Metadata", "userGroups": ["system:serviceaccounts"] },
            { "level": "None" },
        ],
    })
}

/// One request of the controller's, or of a pod's.
#[derive(Clone, PartialEq)]
pub struct Request {
    /// Who made it.
    pub user: String,
    /// `get`, `list`, `patch` and so on.
    pub verb: String,
    /// The plural, with `/status` or the like after it.
    pub resource: String,
    /// The object's name, if it has one.
    pub name: String,
    /// The reply's status.
    pub code: u64,
    /// Its path and query.
    pub uri: String,
}

impl Request {
    pub(crate) fn is_write(&self) -> bool {
        !matches!(self.verb.as_str(), "get" | "list" | "watch") && self.resource != "leases"
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} {} {} -> {}", self.user, self.verb, self.resource, self.name, self.code)
    }
}

pub(crate) fn read(log: &Path) -> Result<Vec<Request>> {
    let log = std::fs::read_to_string(log)?;
    // The last line may be only half written.
    let lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    lines
        .map(|line| {
            let entry: Value = serde_json::from_str(line)?;
            let text = |path| entry.pointer(path).and_then(Value::as_str).unwrap_or_default();
            let resource = [text("/objectRef/resource"), text("/objectRef/subresource")].join("/");
            Ok(Request {
                user: text("/user/username").into(),
                verb: text("/verb").into(),
                resource: resource.trim_end_matches('/').into(),
                name: text("/objectRef/name").into(),
                uri: text("/requestURI").into(),
                code: entry["responseStatus"]["code"].as_u64().unwrap_or_default(),
            })
        })
        .collect()
}
