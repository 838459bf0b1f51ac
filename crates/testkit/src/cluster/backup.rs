//! Takes objects out of a cluster and puts them back: exactly as they were, or as a backup tool does.

use anyhow::{Context, Result, anyhow, ensure};
use kube::api::DynamicObject;
use kube::discovery::{pinned_kind, verbs};
use kube::{Discovery, Resource, ResourceExt};
use serde_json::{Value, json};

use super::{CRDS, Cluster};
use crate::process::{Process, isolated};
use crate::{eventually, name_of, tool};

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

    /// Deletes an object of a backup at once, whatever its finalizers, if it exists.
    pub async fn lose(&self, object: &Value) -> Result<()> {
        let path = format!("{}/{}", self.collection_of(object).await?, name_of(object));
        let gone = async || {
            _ = self.patch(&path, json!({ "metadata": { "finalizers": null } })).await;
            match self.delete(&path).await {
                Err(error) if has_code(&error, 404) => Ok(()),
                outcome => outcome.and(Err(anyhow!("it was still there"))),
            }
        };
        eventually(&format!("{path} is gone"), gone).await
    }

    /// Creates an object of a backup as a backup tool does: with a new UID and no status. Its owner
    /// references stay as they are, and so do its managed fields if it has any.
    ///
    /// Returns the object, or `None` if its name is taken.
    pub async fn recreate(&self, object: &Value) -> Result<Option<Value>> {
        let (collection, mut copy) = (self.collection_of(object).await?, object.clone());
        copy["status"].take();
        for field in ["uid", "resourceVersion", "creationTimestamp", "generation"] {
            copy["metadata"][field].take();
        }
        let managed = copy["metadata"]["managedFields"].take();
        let created = match self.create(&format!("{collection}?fieldManager=restore"), copy).await {
            Err(error) if has_code(&error, 409) => return Ok(None),
            created => created?,
        };
        if !managed.is_null() {
            let path = format!("{collection}/{}", name_of(object));
            // The garbage collector may have been faster.
            _ = self.patch(&path, json!({ "metadata": { "managedFields": managed } })).await;
        }
        Ok(Some(created))
    }

    /// The path of the collection that an object of a backup belongs in.
    pub async fn collection_of(&self, object: &Value) -> Result<String> {
        let object: DynamicObject = serde_json::from_value(object.clone())?;
        let type_ = object.types.as_ref().context("it has no kind")?.try_into()?;
        let (kind, _) = pinned_kind(&self.client(), &type_).await?;
        Ok(DynamicObject::url_path(&kind, object.namespace().as_deref()))
    }

    /// Runs the real garbage collector for the kinds that are installed, until the result is dropped.
    pub async fn collect_garbage(&self) -> Result<Process> {
        let mut command = isolated(&tool("kube-controller-manager")?);
        command.arg("--kubeconfig").arg(self.admin_kubeconfig()).args([
            "--controllers=garbage-collector-controller",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=500",
        ]);
        let mut collector = Process::start(&mut command)?;
        let owner = json!({ "apiVersion": "v1", "kind": "ConfigMap", "name": "gone", "uid": "0" });
        let garbage = json!({ "metadata": { "name": "garbage", "ownerReferences": [owner] } });
        let config_maps = "/api/v1/namespaces/default/configmaps";
        self.create(config_maps, garbage).await?;
        let collected = async |_: &Process| {
            ensure!(!self.names(config_maps).await?.contains(&"garbage".into()), "it has not");
            Ok(())
        };
        collector.until_ready("the garbage collector starts", collected).await?;
        Ok(collector)
    }
}

fn has_code(error: &anyhow::Error, code: u16) -> bool {
    matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == code)
}
