use std::fmt::Debug;

use kube::api::Request;
use kube::{Api, Resource};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::diff::patches;
use super::request;
use crate::{Error, ObjectId};

/// A working copy of one object, for a pass that runs on a bare [`Queue`](crate::Queue).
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
        !patches(&json!(self.stored), &json!(self.working), self.prunable).is_empty()
    }

    /// Stores the edits so far, for what must be on record before an effect.
    pub async fn checkpoint(&mut self) -> Result<(), Error> {
        let encode = |object| serde_json::to_value(object).map_err(Error::other);
        for patch in patches(&encode(&self.stored)?, &encode(&self.working)?, self.prunable) {
            self.send(patch).await?;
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

    async fn send(&mut self, patch: Value) -> Result<(), Error> {
        let (id, version) =
            (ObjectId::of(&self.stored), self.stored.meta().resource_version.as_deref());
        let (client, collection) =
            (self.api.clone().into_client(), Request::new(self.api.resource_url()));
        let reply =
            request::merge_if_unchanged(&client, &collection, &id, version, (patch, true)).await?;
        // Otherwise the next write would conflict with this one.
        for copy in [&mut self.stored, &mut self.working] {
            copy.meta_mut().resource_version.clone_from(&reply.resource_version);
            copy.meta_mut().generation = reply.generation;
        }
        Ok(())
    }
}
