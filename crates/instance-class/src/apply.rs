use kube::api::{Patch, PatchParams};
use orlop_reconcile::{Change, Error, ErrorKind, MANAGER, Step, Writer, async_trait};
use serde_json::json;

use crate::plan::{SetConsumers, stored_list};

#[async_trait]
impl Step for SetConsumers {
    /// Whether the list was stored. It is not if the CRD prunes it.
    type Effect = bool;

    fn change(&self) -> Option<Change> {
        Some(self.change.clone())
    }

    async fn apply(&self, writer: &Writer<'_>) -> Result<bool, Error> {
        let (api, class) = (self.kind.api(writer.client()), &self.change.object);
        let patch = Patch::Merge(json!({
            "metadata": { "resourceVersion": self.resource_version },
            "status": { "nodeGroupConsumers": self.consumers },
        }));
        let params = PatchParams::apply(MANAGER);
        let reply = match self.kind.status_subresource {
            true => api.patch_status(&class.name, &params, &patch).await,
            false => api.patch(&class.name, &params, &patch).await,
        };
        match reply.map_err(|error| Error::api(format_args!("update {class}"), error)) {
            // The class has gone, or its CRD has changed.
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(Error::stale(error.to_string()))
            }
            reply => Ok(*stored_list(&reply?) == json!(self.consumers)),
        }
    }

    fn took_effect(stored: &bool) -> bool {
        *stored
    }
}
