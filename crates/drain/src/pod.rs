//! A Node's pods, and the budgets that protect them.

use std::collections::BTreeMap;
use std::fmt;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::ListParams;
use kube::core::{Selector, SelectorExt};
use kube::{Api, Client, ResourceExt};
use orlop_reconcile::{Error, ObjectId, list};

use crate::annotations::{do_not_disrupt, find};

const LISTS_AT_ONCE: usize = 8;
const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

/// What a drain needs to know of a pod that has not finished.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Pod {
    /// Its name and UID.
    pub id: ObjectId,
    /// Its labels.
    pub labels: BTreeMap<String, String>,
    /// The name of the DaemonSet that it belongs to.
    pub daemon_set: Option<String>,
    /// Whether it is Ready.
    pub is_ready: bool,
    /// The annotation by which it holds its Node.
    pub hold: Option<&'static str>,
    pub(crate) is_mirror: bool,
    /// When its grace period ends, if it is terminating.
    pub(crate) ends: Option<Timestamp>,
}

impl Pod {
    /// The unfinished pods of one Node, read live: all of them, or an error.
    pub async fn on(client: &Client, node: &str) -> Result<Vec<Self>, Error> {
        let chosen = ListParams::default().fields(&format!("spec.nodeName={node}"));
        let listed = Api::<core::Pod>::all(client.clone()).list(&chosen).await;
        let listed =
            listed.map_err(|error| Error::api(format_args!("list the pods of {node}"), error))?;
        Ok(listed.items.iter().filter_map(Self::of).collect())
    }

    /// What `digest` makes of the pods of each of several Nodes.
    pub async fn by_node<T: Send>(
        client: &Client,
        nodes: Vec<String>,
        digest: impl Fn(Vec<Self>) -> T + Send + Sync,
    ) -> Result<BTreeMap<String, T>, Error> {
        let digest = &digest;
        let list = |node: String| async move {
            Self::on(client, &node).await.map(|pods| (node.clone(), digest(pods)))
        };
        stream::iter(nodes).map(list).buffer_unordered(LISTS_AT_ONCE).try_collect().await
    }

    /// How it holds its Node, if it does. It completes "the Node …".
    pub fn holds(&self) -> Option<String> {
        self.hold.map(|key| format!("runs the pod {self}, which has the annotation {key}"))
    }

    /// `None` if it has finished.
    pub fn of(pod: &core::Pod) -> Option<Self> {
        let (meta, status) = (&pod.metadata, pod.status.as_ref());
        let phase = status.and_then(|status| status.phase.as_deref());
        let mut conditions = status.into_iter().flat_map(|status| &status.conditions).flatten();
        let owner = pod.owner_references().iter().find(|owner| owner.controller == Some(true));
        (!matches!(phase, Some("Succeeded" | "Failed"))).then(|| Self {
            id: ObjectId::of(pod),
            labels: pod.labels().clone(),
            daemon_set: owner.filter(|owner| owner.kind == "DaemonSet").map(|set| set.name.clone()),
            is_ready: conditions.any(|one| one.type_ == "Ready" && one.status == "True"),
            hold: do_not_disrupt(meta).or(find(meta, &[SAFE_TO_EVICT], "false")),
            is_mirror: pod.annotations().contains_key("kubernetes.io/config.mirror"),
            ends: meta.deletion_timestamp.as_ref().map(|time| time.0),
        })
    }

    /// Whether a drain has to move it.
    pub fn must_move(&self) -> bool {
        self.daemon_set.is_none() && !self.is_mirror
    }

    /// Whether its budgets would refuse its eviction now. With two, they always do.
    pub fn is_protected(&self, budgets: &[Budget]) -> bool {
        let mut own = self.budgets(budgets);
        self.must_move()
            && own.next().is_some_and(|first| first.allowed < 1 || own.next().is_some())
    }

    pub(crate) fn budgets<'a>(&self, all: &'a [Budget]) -> impl Iterator<Item = &'a Budget> {
        all.iter().filter(|budget| {
            budget.namespace == self.id.namespace && budget.selector.matches(&self.labels)
        })
    }
}

impl fmt::Display for Pod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.id.namespace.as_deref().unwrap_or_default(), self.id.name)
    }
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug)]
pub struct Budget {
    pub(crate) name: String,
    namespace: Option<String>,
    selector: Selector,
    allowed: i32,
}

impl Budget {
    /// All of the cluster's, read live.
    pub async fn all(client: &Client) -> Result<Vec<Self>, Error> {
        Ok(list(&Api::all(client.clone())).await?.into_iter().filter_map(Self::of).collect())
    }

    /// `None` if it selects nothing.
    pub fn of(budget: PodDisruptionBudget) -> Option<Self> {
        Some(Self {
            name: budget.metadata.name?,
            namespace: budget.metadata.namespace,
            selector: budget.spec?.selector?.try_into().ok()?,
            allowed: budget
                .status
                .and_then(|status| status.disruptions_allowed.into())
                .unwrap_or(0),
        })
    }
}
