use std::fmt::Debug;
use std::time::Duration;

use kube::api::{Patch, PatchParams, Request};
use kube::{Api, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::write::request;
use crate::{Error, ErrorKind, MANAGER, ObjectId};

const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

/// One pass's working copy of one object.
///
/// Open it, edit it, and close it on every way out. Only what changed is sent, so fields unknown to
/// `K` survive and an unchanged object costs no write. Each write is conditional on the
/// `resourceVersion` that was read, so a user's edit in the meantime is a conflict and is kept.
///
/// ```no_run
/// # use k8s_openapi::api::core::v1::Node;
/// # use orlop_reconcile::{Error, Pass, Scope};
/// # async fn steps(_: &mut Scope<Node>) -> Result<(), Error> { Ok(()) }
/// # async fn reconcile(api: kube::Api<Node>, node: Node, pass: Pass) -> Result<(), Error> {
/// let mut scope = Scope::open(api, node);
/// let outcome = pass.apply(steps(&mut scope)).await;
/// scope.close(outcome).await
/// # }
/// ```
#[must_use = "edits are lost unless the scope is closed"]
pub struct Scope<K> {
    api: Api<K>,
    stored: K,
    working: K,
    prunable: &'static [&'static str],
}

impl<K> Scope<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Serialize,
{
    /// Opens a scope on `object` as it was read. Its kind must have a status subresource.
    pub fn open(api: Api<K>, object: K) -> Self {
        Self { api, stored: object.clone(), working: object, prunable: &[] }
    }

    /// Names the status fields that another project's CRD for this kind would prune.
    ///
    /// Our own CRD must give each a default. Then an object without one shows that the installed
    /// CRD prunes it, and setting it does not count as a change.
    pub fn prunable_status(mut self, fields: &'static [&'static str]) -> Self {
        self.prunable = fields;
        self
    }

    /// The working copy.
    pub fn object(&self) -> &K {
        &self.working
    }

    /// The working copy, to edit.
    pub fn object_mut(&mut self) -> &mut K {
        &mut self.working
    }

    /// Whether closing it would write.
    pub fn is_edited(&self) -> bool {
        patches(&json!(self.stored), &json!(self.working), self.prunable) != (None, None)
    }

    /// Stores the edits so far, for what must be on record before an effect.
    pub async fn checkpoint(&mut self) -> Result<(), Error> {
        let encode = |object| serde_json::to_value(object).map_err(Error::other);
        let (body, status) =
            patches(&encode(&self.stored)?, &encode(&self.working)?, self.prunable);
        if let Some(body) = body {
            self.send(body, false).await?;
        }
        if let Some(status) = status {
            self.send(json!({ "status": status }), true).await?;
        }
        self.stored = self.working.clone();
        Ok(())
    }

    /// Stores the edits whatever the `outcome` of the pass, and reports the failures of both.
    pub async fn close<T>(mut self, outcome: Result<T, Error>) -> Result<T, Error> {
        match (outcome, self.checkpoint().await) {
            (outcome, Ok(())) => outcome,
            (Ok(_), Err(closing)) => Err(closing),
            (Err(failure), Err(closing)) => Err(failure.and(closing)),
        }
    }

    async fn send(&mut self, mut patch: Value, to_status: bool) -> Result<(), Error> {
        let id = ObjectId::of(&self.stored);
        patch["metadata"]["resourceVersion"] = json!(self.stored.meta().resource_version);
        let (params, patch) = (PatchParams::apply(MANAGER), Patch::Merge(patch));
        let collection = Request::new(self.api.resource_url());
        let request = match to_status {
            true => collection.patch_subresource("status", &id.name, &params, &patch),
            false => collection.patch(&id.name, &params, &patch),
        };
        let client = self.api.clone().into_client();
        let reply =
            tokio::time::timeout(WRITE_TIMEOUT, request::send_for_metadata(&client, request))
                .await
                .map_err(|_| {
                    Error::new(ErrorKind::Deadline, format!("cannot update {id}: timed out"))
                })?
                .map_err(|error| Error::api(format_args!("update {id}"), error))?;
        // Otherwise the next write would conflict with this one.
        for copy in [&mut self.stored, &mut self.working] {
            copy.meta_mut().resource_version.clone_from(&reply.resource_version);
            copy.meta_mut().generation = reply.generation;
        }
        Ok(())
    }
}

/// The merge patches for the object and for its status, where they differ.
fn patches(stored: &Value, working: &Value, prunable: &[&str]) -> (Option<Value>, Option<Value>) {
    let Some(Value::Object(mut body)) = diff(stored, working) else { return (None, None) };
    let pruned =
        |field: &String| prunable.contains(&field.as_str()) && stored["status"][field].is_null();
    let status = match body.remove("status") {
        Some(Value::Object(mut fields)) => {
            fields.retain(|field, _| !pruned(field));
            (!fields.is_empty()).then_some(Value::Object(fields))
        }
        other => other,
    };
    ((!body.is_empty()).then_some(Value::Object(body)), status)
}

/// The JSON merge patch that turns `from` into `to`, unless they are equal.
fn diff(from: &Value, to: &Value) -> Option<Value> {
    let (Value::Object(from), Value::Object(to)) = (from, to) else {
        return (from != to).then(|| to.clone());
    };
    let removed = from.keys().filter(|key| !to.contains_key(*key));
    let changed = to.iter().filter_map(|(key, value)| {
        Some((key.clone(), diff(from.get(key).unwrap_or(&Value::Null), value)?))
    });
    let patch: Map<_, _> = removed.map(|key| (key.clone(), Value::Null)).chain(changed).collect();
    (!patch.is_empty()).then_some(Value::Object(patch))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_changed_is_sent_and_status_goes_apart() {
        let stored = json!({ "spec": { "a": 1, "b": 2, "c": [1] }, "status": { "x": 1, "y": 1 } });
        assert_eq!(patches(&stored, &stored, &[]), (None, None));
        let working = json!({ "spec": { "a": 1, "c": [1, 2] }, "status": { "x": 0, "y": 1 } });
        assert_eq!(
            patches(&stored, &working, &[]),
            (Some(json!({ "spec": { "b": null, "c": [1, 2] } })), Some(json!({ "x": 0 })))
        );
    }

    #[test]
    fn a_field_that_the_crd_prunes_is_no_change() {
        let working = json!({ "status": { "x": 1, "extra": 2 } });
        let pruned = json!({ "status": { "x": 1 } });
        assert_eq!(patches(&pruned, &working, &["extra"]), (None, None));
        let defaulted = json!({ "status": { "x": 1, "extra": -1 } });
        assert_eq!(patches(&defaulted, &working, &["extra"]), (None, Some(json!({ "extra": 2 }))));
    }
}
