use std::time::Duration;

use kube::api::{DeleteParams, PostParams, Preconditions};
use kube::{Api, api::DynamicObject};
use orlop_reconcile::{Action, Change, Error, ObjectId, Step, Writer, async_trait};
use serde_json::{Value, json};

/// An embedder's client may repeat a refused request for minutes.
const PATIENCE: Duration = Duration::from_secs(10);

/// The step that takes one pod off its Node.
#[derive(Clone, Debug, PartialEq)]
pub struct Eviction {
    pub(crate) pod: ObjectId,
    pub(crate) node: String,
    /// It is deleted, which no budget can refuse.
    pub(crate) is_forced: bool,
}

/// What came of an [`Eviction`].
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub enum Removal {
    /// The pod is terminating.
    Evicted,
    /// The same, with its budgets bypassed.
    Forced,
    /// A budget refuses for now.
    Refused,
    /// It had gone already.
    Gone,
}

impl Eviction {
    /// The pod.
    pub fn pod(&self) -> &ObjectId {
        &self.pod
    }

    async fn send(&self, pods: Api<DynamicObject>) -> kube::Result<Removal> {
        let ObjectId { name, uid, .. } = &self.pod;
        if self.is_forced {
            let same = Preconditions { uid: uid.clone(), resource_version: None };
            let deleted = pods.delete(name, &DeleteParams::default().preconditions(same)).await;
            return deleted.map(|_| Removal::Forced);
        }
        let eviction = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": { "name": name },
            "deleteOptions": { "preconditions": { "uid": uid } },
        });
        let sent =
            pods.create_subresource("eviction", name, &PostParams::default(), &eviction).await;
        sent.map(|_: Value| Removal::Evicted)
    }
}

#[async_trait]
impl Step for Eviction {
    type Effect = Removal;

    fn change(&self) -> Option<Change> {
        let reason = match self.is_forced {
            true => format!("the drain of {} is past its timeout, and is forced", self.node),
            false => format!("it is evicted from {}", self.node),
        };
        Some(Change::new(Action::Delete, self.pod.clone(), reason, Vec::new()))
    }

    async fn apply(&self, writer: &Writer<'_>) -> Result<Removal, Error> {
        let kind = kube::api::ApiResource::erase::<k8s_openapi::api::core::v1::Pod>(&());
        let namespace = self.pod.namespace.as_deref().unwrap_or_default();
        let pods = Api::namespaced_with(writer.client().clone(), namespace, &kind);
        match tokio::time::timeout(PATIENCE, self.send(pods)).await.unwrap_or(Ok(Removal::Refused))
        {
            // With 409, another pod has its name now.
            Err(kube::Error::Api(status)) if [404, 409].contains(&status.code) => Ok(Removal::Gone),
            // With 500, it may have two budgets.
            Err(kube::Error::Api(status))
                if [429, 500].contains(&status.code) && !self.is_forced =>
            {
                Ok(Removal::Refused)
            }
            sent => sent.map_err(|error| Error::api(format_args!("evict {}", self.pod), error)),
        }
    }

    fn took_effect(removal: &Removal) -> bool {
        matches!(removal, Removal::Evicted | Removal::Forced)
    }
}
