//! What an AWSCluster's pass reads of Cluster API, in whichever version that is served.

use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use kube::{Api, Client, ResourceExt};
use orlop_reconcile::{Discovery, Error, list};

pub(crate) const GROUP: &str = "cluster.x-k8s.io";
pub(crate) const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";
pub(crate) const MANAGED_BY: &str = "cluster.x-k8s.io/managed-by";
pub(crate) const PAUSED: &str = "cluster.x-k8s.io/paused";

/// The Cluster that owns an AWSCluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Owner {
    pub(crate) name: String,
    pub(crate) exists: bool,
    pub(crate) paused: bool,
    pub(crate) port: Option<i32>,
    /// The name of its infrastructure object.
    pub(crate) infrastructure: String,
    /// The version in which it was read, if Cluster API is installed.
    resource: Option<ApiResource>,
}

impl Owner {
    pub(crate) fn of(cluster: DynamicObject) -> Self {
        let spec = &cluster.data["spec"];
        let port = spec["clusterNetwork"]["apiServerPort"].as_i64().filter(|port| *port != 0);
        Self {
            name: cluster.name_any(),
            exists: true,
            paused: spec["paused"] == true,
            port: port.map(|port| port.try_into().unwrap_or(-1)),
            infrastructure: spec["infrastructureRef"]["name"].as_str().unwrap_or_default().into(),
            resource: None,
        }
    }

    /// The Cluster that an owner reference names.
    pub(crate) fn name_of(owned: &ObjectMeta) -> Option<&String> {
        let mut references = owned.owner_references.iter().flatten();
        let reference = references
            .find(|to| to.kind == "Cluster" && to.api_version.split('/').next() == Some(GROUP));
        reference.map(|to| &to.name).filter(|name| orlop_reconcile::is_dns_subdomain(name))
    }

    /// `None` if no owner reference names a Cluster.
    pub(crate) async fn read(client: &Client, owned: &ObjectMeta) -> Result<Option<Self>, Error> {
        let Some(name) = Self::name_of(owned).cloned() else { return Ok(None) };
        let resource = Discovery::new(client).kind(GROUP, "Cluster").await?;
        let unread = Self { name, resource, ..Self::default() };
        unread.again(client, owned.namespace.as_deref().unwrap_or_default()).await.map(Some)
    }

    /// The Cluster that will own an AWSCluster once Cluster API has seen it. If there is none, one of its name that does not exist.
    pub(crate) async fn future(client: &Client, owned: &ObjectMeta) -> Result<Self, Error> {
        let (name, mut clusters) = (owned.name.clone().unwrap_or_default(), Vec::new());
        if let Some(resource) = Discovery::new(client).kind(GROUP, "Cluster").await? {
            let namespace = owned.namespace.as_deref().unwrap_or_default();
            clusters = list(&Api::namespaced_with(client.clone(), namespace, &resource)).await?;
        }
        let found =
            clusters.into_iter().map(Self::of).find(|cluster| cluster.infrastructure == name);
        Ok(found.unwrap_or(Self { name, ..Self::default() }))
    }

    /// As it is now.
    pub(crate) async fn again(&self, client: &Client, namespace: &str) -> Result<Self, Error> {
        let (name, mut cluster) = (self.name.clone(), None);
        if let Some(resource) = &self.resource {
            let read =
                Api::namespaced_with(client.clone(), namespace, resource).get_opt(&name).await;
            cluster =
                read.map_err(|error| Error::api(format_args!("read the Cluster {name}"), error))?;
        }
        let now = cluster.map_or_else(|| Self { name, ..Self::default() }, Self::of);
        Ok(Self { resource: self.resource.clone(), ..now })
    }
}
