use kube::Client;
use kube::api::{ApiResource, Patch, PatchParams};
use serde_json::{Value, json};

use crate::write::request;
use crate::{Change, Error, MANAGER};

/// A write to a child, conditional on its being as it was read.
#[derive(Clone, Debug)]
pub struct ChildStep {
    pub(super) resource: ApiResource,
    pub(super) manager: &'static str,
    pub(super) change: Change,
    pub(super) write: Write,
}

#[derive(Clone, Debug)]
pub(super) enum Write {
    Create(Value),
    Update {
        manifest: Value,
        /// A merge patch of `metadata` without which the apply would fail, or leave too much.
        preparation: Option<Value>,
    },
    Merge(Value),
    Delete {
        resource_version: Option<String>,
    },
}

impl ChildStep {
    /// The step in words.
    pub fn change(&self) -> &Change {
        &self.change
    }

    /// Does nothing, as every creation is a conflict if the child exists.
    #[deprecated = "every creation is guarded"]
    pub fn unless_present(&mut self) {}

    /// Makes the write.
    pub async fn apply(&self, client: &Client) -> Result<(), Error> {
        let Change { action, object, .. } = &self.change;
        let failed = |error| Error::api(format_args!("{action} {object}"), error);
        let collection = request::collection(&self.resource, object);
        let send = |params: &PatchParams, patch: Patch<&Value>| {
            request::send_for_metadata(client, collection.patch(&object.name, params, &patch))
        };
        let params = PatchParams::apply(self.manager);
        let written = match &self.write {
            Write::Create(manifest) => send(&params, Patch::Apply(manifest)).await,
            Write::Merge(patch) => send(&PatchParams::apply(MANAGER), Patch::Merge(patch)).await,
            Write::Update { manifest, preparation } => {
                let mut manifest = manifest.clone();
                if let Some(preparation) = preparation {
                    let version = &mut manifest["metadata"]["resourceVersion"];
                    let mut patch = json!({ "metadata": preparation });
                    patch["metadata"]["resourceVersion"] = version.take();
                    let prepared = send(&params, Patch::Merge(&patch)).await.map_err(failed)?;
                    *version = json!(prepared.resource_version);
                }
                send(&params.force(), Patch::Apply(&manifest)).await
            }
            Write::Delete { resource_version } => {
                let version = resource_version.as_deref();
                return request::delete_if_unchanged(client, &collection, object, version).await;
            }
        };
        written.map(drop).map_err(failed)
    }
}
