//! The writes of a pass. None touches a paused object.

use std::fmt::Debug;

use k8s_openapi::NamespaceResourceScope;
use kube::api::{DeleteParams, Preconditions};
use kube::{Resource, ResourceExt};
use orlop_api::marin3r::{EnvoyConfigRevision as Revision, FINALIZER};
use orlop_reconcile::{
    Action, Change, Error, ErrorKind, ObjectId, Scope, create_params, is_paused,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Nodes;
use crate::NAME;

impl Nodes<'_> {
    /// Stores an edit, if it is one and the object is not paused.
    pub(super) async fn edit<K>(&self, object: K, edit: impl FnOnce(&mut K)) -> Result<K, Error>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
            + Clone
            + Debug
            + DeserializeOwned
            + Serialize,
    {
        if is_paused(object.meta()) {
            return Ok(object);
        }
        let mut scope = Scope::open(self.api(), object).prunable_status(&["observedGeneration"]);
        edit(scope.object_mut());
        scope.checkpoint().await?;
        Ok(scope.object().clone())
    }

    pub(super) async fn create(&self, revision: Revision) -> Result<Revision, Error> {
        let change = Change::new(
            Action::Create,
            ObjectId::of(&revision),
            "its EnvoyConfig has changed",
            Vec::new(),
        );
        let params = create_params();
        let created = self.api().create(&params, &revision).await;
        let created =
            created.map_err(|error| Error::api(format_args!("create {}", change.object), error))?;
        change.log_applied(NAME);
        Ok(created)
    }

    pub(super) async fn let_go(&self, revision: Revision) -> Result<(), Error> {
        match self
            .edit(revision, |revision| revision.finalizers_mut().retain(|f| f != FINALIZER))
            .await
        {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }

    pub(super) async fn delete(&self, revision: Revision, reason: &str) -> Result<(), Error> {
        if is_paused(&revision.metadata) {
            return Ok(());
        }
        let change = Change::new(Action::Delete, ObjectId::of(&revision), reason, Vec::new());
        let unchanged =
            Preconditions { uid: revision.uid(), resource_version: revision.resource_version() };
        let deleted = self
            .api::<Revision>()
            .delete(&revision.name_any(), &DeleteParams::default().preconditions(unchanged))
            .await;
        let terminating = deleted
            .map_err(|error| Error::api(format_args!("delete {}", change.object), error))?
            .left();
        change.log_applied(NAME);
        match terminating {
            Some(revision) => self.let_go(revision).await,
            None => Ok(()),
        }
    }
}
