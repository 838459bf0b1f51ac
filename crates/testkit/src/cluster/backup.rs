//! Takes objects out of one cluster and puts them into another, exactly as they were.

use anyhow::{Context, Result};
use kube::api::DynamicObject;
use kube::discovery::verbs;
use kube::{Discovery, Resource, ResourceExt};
use serde_json::{Value, json};

use super::{CRDS, Cluster};
use crate::eventually;

impl Cluster {
    /// Every object of every kind, without its resource version.
    pub async fn back_up(&self) -> Result<Vec<Value>> {
        let (discovery, mut objects) = (Discovery::new(self.client()).run().await?, Vec::new());
        for group in discovery.groups_alphabetical() {
            let mut kinds = group.recommended_resources();
            kinds.retain(|(_, can)| can.supports_operation(verbs::WATCH));
            kinds.sort_by(|(a, _), (b, _)| a.kind.cmp(&b.kind));
            for (kind, _) in kinds {
                for mut object in self.list(&DynamicObject::url_path(&kind, None)).await? {
                    (object["apiVersion"], object["kind"]) =
                        (json!(kind.api_version), json!(kind.kind));
                    if let Some(metadata) = object["metadata"].as_object_mut() {
                        metadata.remove("resourceVersion");
                    }
                    objects.push(object);
                }
            }
        }
        Ok(objects)
    }

    /// Stores objects, and returns them as the API server then serves them.
    ///
    /// They go straight into etcd. A create would give each a new UID, generation and field manager.
    pub async fn restore(&self, objects: &[Value]) -> Result<Vec<Value>> {
        let discovery = Discovery::new(self.client()).run().await?;
        let (crds, mut served) = (self.names(CRDS).await?, Vec::new());
        for stored in objects {
            let object: DynamicObject = serde_json::from_value(stored.clone())?;
            let type_ = object.types.clone().unwrap_or_default();
            let found = discovery.resolve_typemeta(&type_);
            let (kind, _) = found.with_context(|| format!("{type_:?} is not served"))?;
            let folder = match (kind.group.as_str(), kind.plural.as_str()) {
                ("", "nodes") => "minions".into(),
                ("", "services") => "services/specs".into(),
                (group, plural) if crds.contains(&format!("{plural}.{group}")) => {
                    format!("{group}/{plural}")
                }
                (_, plural) => plural.into(),
            };
            let (namespace, name) = (object.namespace(), object.name_any());
            let path = format!("{}/{name}", DynamicObject::url_path(&kind, namespace.as_deref()));
            let key: Vec<_> = [Some(folder), namespace, Some(name)].into_iter().flatten().collect();
            self.plane.put(&key.join("/"), stored).await?;
            served.push(eventually("it is restored", async || self.get(&path).await).await?);
        }
        Ok(served)
    }
}
