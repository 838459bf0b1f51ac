use serde_json::{Value, json};

/// A container's security context with no privileges. Unless `user` is root, it passes restricted
/// Pod Security. With no `user`, the platform chooses one.
pub fn unprivileged(user: Option<u32>, read_only_root: bool) -> Value {
    json!({
        "runAsUser": user,
        "runAsGroup": user,
        "runAsNonRoot": user != Some(0),
        "allowPrivilegeEscalation": false,
        "readOnlyRootFilesystem": read_only_root,
        "capabilities": { "drop": ["ALL"] },
        "seccompProfile": { "type": "RuntimeDefault" },
    })
}
