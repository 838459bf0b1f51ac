//! Writes to etcd behind the API server's back.

use anyhow::Result;
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use super::ControlPlane;

impl ControlPlane {
    /// Stores `object` under the API server's `key`. It reads JSON for any kind.
    pub(crate) async fn put(&self, key: &str, object: &Value) -> Result<()> {
        let entry = json!({
            "key": ByteString(format!("/registry/{key}").into()),
            "value": ByteString(object.to_string().into()),
        });
        let request = crate::http_client()?.post(self.etcd_ports[0].url() + "/v3/kv/put");
        request.body(entry.to_string()).send().await?.error_for_status()?;
        Ok(())
    }
}
