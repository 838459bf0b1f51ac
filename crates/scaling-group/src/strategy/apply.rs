use k8s_openapi::api::apps::v1::Deployment;
use kube::Api;
use kube::api::{Patch, PatchParams};
use orlop_reconcile::{Change, Error, MANAGER, Step, Writer, async_trait};
use serde_json::json;

use super::plan::Configure;

#[async_trait]
impl Step for Configure {
    type Effect = ();

    fn change(&self) -> Option<Change> {
        Some(self.change.clone())
    }

    /// Sets our two fields, on condition that the Deployment is as it was planned from.
    async fn apply(&self, writer: &Writer<'_>) -> Result<(), Error> {
        let set = |path, value| json!({ "op": "add", "path": path, "value": value });
        let mut operations = vec![
            set("/metadata/resourceVersion", json!(self.resource_version)),
            set("/spec/replicas", json!(self.replicas)),
        ];
        let command = self.command.as_ref();
        operations
            .extend(command.map(|c| set("/spec/template/spec/containers/0/command", json!(c))));
        let patch =
            Patch::<()>::Json(serde_json::from_value(json!(operations)).map_err(Error::other)?);

        let id = &self.change.object;
        let namespace = id.namespace.as_deref().unwrap_or_default();
        let api = Api::<Deployment>::namespaced(writer.client().clone(), namespace);
        let patched = api.patch(&id.name, &PatchParams::apply(MANAGER), &patch).await;
        patched.map(drop).map_err(|error| Error::api(format_args!("update {id}"), error))
    }
}
