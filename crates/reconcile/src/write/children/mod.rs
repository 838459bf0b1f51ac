//! Objects that another object owns.
//!
//! A child is written by server-side apply, and only when it differs. It differs if the hash of what
//! we want has changed, or if we no longer own one of its fields: whoever edits a field takes it from
//! us. Comparing values would mistake the API server's defaults and spellings for drift.

mod managed_fields;
mod owner;
mod rollout;
mod security;
mod step;

use std::collections::BTreeMap;

use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

pub use owner::{NotOurs, controller_reference, is_controlled_by};
pub use rollout::{has_old_pods, is_rolled_out};
pub use security::unprivileged;
pub use step::ChildStep;
use step::Write;

use crate::{Action, Change, MANAGER, ObjectId, is_paused, json_hash};

const HASH: &str = "orlop.dev/desired-hash";

/// Whether we have ever written this child, as opposed to finding it left by another controller.
pub fn is_taken_over(child: &ObjectMeta) -> bool {
    child.annotations.as_ref().is_some_and(|annotations| annotations.contains_key(HASH))
}

/// A child's place, and what should be there. By default that is nothing.
#[derive(Clone, Debug)]
pub struct Child {
    resource: ApiResource,
    owner: ObjectId,
    metadata: ObjectMeta,
    body: Option<Value>,
    initial: Option<(&'static str, Value)>,
    manager: &'static str,
}

impl Child {
    /// The child `name` of kind `K`, in `owner`'s namespace.
    pub fn of<K: Resource<DynamicType = ()>>(
        owner: &impl Resource<DynamicType = ()>,
        name: &str,
    ) -> Self {
        Self::of_kind(ApiResource::erase::<K>(&()), owner, name)
    }

    /// The same for a kind that is chosen at run time.
    pub fn of_kind(
        resource: ApiResource,
        owner: &impl Resource<DynamicType = ()>,
        name: &str,
    ) -> Self {
        let metadata = ObjectMeta {
            name: Some(name.into()),
            namespace: owner.meta().namespace.clone(),
            owner_references: Some(controller_reference(owner)),
            ..ObjectMeta::default()
        };
        Self {
            resource,
            owner: ObjectId::of(owner),
            metadata,
            body: None,
            initial: None,
            manager: MANAGER,
        }
    }

    /// Puts it in a namespace, for an owner that has none.
    #[must_use]
    pub fn in_namespace(mut self, namespace: &str) -> Self {
        self.metadata.namespace = Some(namespace.into());
        self
    }

    /// Applies it as another field manager than [`MANAGER`].
    #[must_use]
    pub fn managed_as(mut self, manager: &'static str) -> Self {
        self.manager = manager;
        self
    }

    /// Sets its labels.
    #[must_use]
    pub fn labelled(mut self, labels: BTreeMap<String, String>) -> Self {
        self.metadata.labels = Some(labels);
        self
    }

    /// Adds an annotation.
    #[must_use]
    pub fn annotated(mut self, key: &str, value: &str) -> Self {
        self.metadata.annotations.get_or_insert_default().insert(key.into(), value.into());
        self
    }

    /// Wants it to exist with these top-level fields. Nulls and empty lists in them are left out.
    #[must_use]
    pub fn with(mut self, mut body: Value) -> Self {
        drop_empty(&mut body);
        self.body = Some(body);
        self
    }

    /// Sets a field of the spec at creation, and afterwards leaves it to others.
    #[must_use]
    pub fn starting_with(mut self, field: &'static str, value: Value) -> Self {
        self.initial = Some((field, value));
        self
    }

    /// The whole object as we want it, if we do.
    pub fn manifest(&self) -> Option<Value> {
        let mut manifest = self.body.clone()?;
        manifest["apiVersion"] = json!(self.resource.api_version);
        manifest["kind"] = json!(self.resource.kind);
        manifest["metadata"] = json!(self.metadata);
        Some(manifest)
    }

    /// The step that brings `live` into line, if one is needed. `live` must have its managed fields.
    pub fn plan(&self, live: Option<&DynamicObject>) -> Result<Option<ChildStep>, NotOurs> {
        let ApiResource { api_version, kind, .. } = &self.resource;
        let id =
            ObjectId::new(api_version, kind, live.map_or(&self.metadata, |live| &live.metadata));
        let owner = ObjectMeta { uid: self.owner.uid.clone(), ..ObjectMeta::default() };
        let step = |action, reason: String, details, write| {
            let change = Change::new(action, id.clone(), reason, details);
            Ok(Some(ChildStep {
                resource: self.resource.clone(),
                manager: self.manager,
                change,
                write,
            }))
        };
        let (manifest, live) = match (self.manifest(), live) {
            (None, None) => return Ok(None),
            (Some(manifest), None) => {
                let write = Write::Create(self.stamped(manifest, None));
                return step(Action::Create, format!("{} needs it", self.owner), Vec::new(), write);
            }
            (manifest, Some(live)) if !is_controlled_by(&live.metadata, &owner) => {
                return manifest.map_or(Ok(None), |_| Err(NotOurs::new(id)));
            }
            (_, Some(live))
                if is_paused(&live.metadata) || live.metadata.deletion_timestamp.is_some() =>
            {
                return Ok(None);
            }
            (None, Some(live)) => {
                let write = Write::Delete { resource_version: live.resource_version() };
                return step(
                    Action::Delete,
                    format!("{} no longer needs it", self.owner),
                    Vec::new(),
                    write,
                );
            }
            (Some(manifest), Some(live)) => (manifest, live),
        };

        let unchanged = live.annotations().get(HASH) == Some(&json_hash(&manifest));
        let inherited = managed_fields::inherit(
            live,
            self.manager,
            self.owner.uid.as_deref().unwrap_or_default(),
        );
        let reason = if inherited.is_some() {
            "it is taken over from its earlier controller".into()
        } else if !unchanged {
            format!("{} wants it otherwise", self.owner)
        } else if !managed_fields::owns_all(live, self.manager, &manifest) {
            "someone else has edited it".into()
        } else {
            return Ok(None);
        };
        let details = managed_fields::differing_paths(&manifest, &json!(live));
        let mut preparations =
            managed_fields::displacements("/spec", &manifest["spec"], &live.data["spec"]);
        preparations.extend(inherited.map(|entries| json!({ "op": "replace", "path": "/metadata/managedFields", "value": entries })));
        let manifest = self.stamped(manifest, Some(live));
        step(Action::Update, reason, details, Write::Update { manifest, preparations })
    }

    /// The step that sets `live` to no replicas and changes nothing else, if it is ours and has some.
    pub fn scale_to_zero(&self, live: Option<&DynamicObject>) -> Option<ChildStep> {
        let live = live.filter(|live| live.data["spec"]["replicas"] != 0)?;
        let mut step = Self { body: None, ..self.clone() }.plan(Some(live)).ok()??;
        // Without its hash it counts as changed, and not as edited by someone else, when it is wanted again.
        let metadata =
            json!({ "resourceVersion": live.resource_version(), "annotations": { HASH: null } });
        step.write = Write::Merge(json!({ "metadata": metadata, "spec": { "replicas": 0 } }));
        (step.change.action, step.change.details) =
            (Action::Update, vec!["spec.replicas: 0".into()]);
        Some(step)
    }

    /// Adds what the hash does not cover.
    fn stamped(&self, mut manifest: Value, live: Option<&DynamicObject>) -> Value {
        manifest["metadata"]["annotations"][HASH] = json!(json_hash(&manifest));
        if let Some((field, initial)) = &self.initial {
            // Leaving out a field that we own would reset it, so the live value is sent back.
            manifest["spec"][field] =
                live.map_or(initial, |live| &live.data["spec"][field]).clone();
        }
        // No object has version 1, and an apply that creates does not look at it. Without it, a
        // stranger's object that has just appeared would become ours if no field differed.
        let version = live.map_or(Some("1".into()), ResourceExt::resource_version);
        manifest["metadata"]["resourceVersion"] = json!(version);
        if let Some(live) = live {
            // With this, an apply cannot bring a deleted object back.
            manifest["metadata"]["uid"] = json!(live.uid());
        }
        manifest
    }
}

fn drop_empty(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| {
                !field.is_null() && field.as_array().is_none_or(|list| !list.is_empty())
            });
            fields.values_mut().for_each(drop_empty);
        }
        Value::Array(items) => {
            items.retain(|item| !item.is_null());
            items.iter_mut().for_each(drop_empty);
        }
        _ => {}
    }
}
