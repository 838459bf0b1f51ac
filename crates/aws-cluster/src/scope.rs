//! The working state of one pass over one cluster.

use std::sync::Arc;

use kube::{Api, ResourceExt};
use orlop_api::infrastructure::{Subnet, Vpc};
use orlop_cloud::network::Network;
use orlop_reconcile::{Error, ObjectId, Problem, Scope};
use serde_json::{Value, json};

use crate::clients::Clients;
use crate::cluster_api::Owner;
use crate::kinds::{ClusterKind, Object, field};
use crate::model::{self, API_PORT, Model};
use crate::record::Record;

/// The generic [`Scope`], with a cluster's client and accessors. Edits touch only our own paths.
#[must_use = "edits are lost unless the scope is closed"]
pub(crate) struct ClusterScope<F: ClusterKind> {
    scope: Scope<Object<F>>,
    /// Whether the installed CRD keeps `observedGeneration`.
    pub(crate) keeps_generations: bool,
}

impl<F: ClusterKind> ClusterScope<F> {
    pub(crate) fn open(api: Api<Object<F>>, object: Object<F>) -> Self {
        let keeps_generations = !object.status["observedGeneration"].is_null();
        let prunable: &[_] = match F::FAMILY {
            model::ApiFamily::Legacy => &["conditions", "observedGeneration"],
            model::ApiFamily::Current => &["initialization", "observedGeneration"],
        };
        Self { scope: Scope::open(api, object).prunable_status(prunable), keeps_generations }
    }

    pub(crate) fn object(&self) -> &Object<F> {
        self.scope.object()
    }

    pub(crate) fn object_mut(&mut self) -> &mut Object<F> {
        self.scope.object_mut()
    }

    pub(crate) fn id(&self) -> ObjectId {
        ObjectId::of(self.object())
    }

    pub(crate) fn name(&self) -> String {
        self.object().name_any()
    }

    pub(crate) fn namespace(&self) -> String {
        self.object().namespace().unwrap_or_default()
    }

    pub(crate) fn is_deleting(&self) -> bool {
        self.object().metadata.deletion_timestamp.is_some()
    }

    /// What the object asks for, and what we have recorded on it.
    pub(crate) fn decode(&self, owner: Option<&Owner>) -> Result<(Model, Record), Problem> {
        let (spec, record) = (F::decode(self.object())?, Record::read(&self.object().metadata)?);
        let name = owner.map_or_else(|| self.name(), |owner| owner.name.clone());
        let model = Model {
            family: F::FAMILY,
            namespace: self.namespace(),
            cluster: model::or(&record.cluster, &name).into(),
            port: owner.and_then(|owner| owner.port).unwrap_or(API_PORT),
            spec,
        };
        Ok((model, record))
    }

    /// Where the cluster was built, whatever the spec says now.
    pub(crate) fn region<'a>(model: &'a Model, record: &'a Record) -> &'a str {
        model::or(&record.region, &model.spec.region)
    }

    pub(crate) async fn aws(
        clients: &Clients,
        model: &Model,
        record: &Record,
    ) -> Result<Arc<dyn Network>, orlop_cloud::Error> {
        clients.get(Self::region(model, record)).await
    }

    /// Takes the object: adds the finalizer and the record.
    pub(crate) fn claim(&mut self, model: &Model, record: &mut Record) {
        record.object = format!("{}/{}", self.namespace(), self.name());
        record.region = Self::region(model, record).into();
        record.cluster.clone_from(&model.cluster);
        record.write(&mut self.object_mut().metadata);
        if !self.has_finalizer() {
            self.object_mut().finalizers_mut().push(F::FINALIZER.into());
        }
    }

    pub(crate) fn has_finalizer(&self) -> bool {
        self.object().finalizers().iter().any(|finalizer| finalizer == F::FINALIZER)
    }

    pub(crate) fn release(&mut self) {
        self.object_mut().finalizers_mut().retain(|finalizer| finalizer != F::FINALIZER);
    }

    /// Saves to the spec what differs between the VPC as it was decoded and as it should be.
    pub(crate) fn set_vpc(&mut self, decoded: &Vpc, wanted: &Vpc) {
        self.edit_network("vpc", &json!(decoded), &json!(wanted));
    }

    /// The same for the subnets.
    pub(crate) fn set_subnets(&mut self, decoded: &[Subnet], wanted: &[Subnet]) {
        self.edit_network("subnets", &json!(decoded), &json!(wanted));
    }

    fn edit_network(&mut self, key: &str, decoded: &Value, wanted: &Value) {
        if decoded != wanted {
            overlay(field(field(&mut self.object_mut().spec, F::NETWORK), &[key]), decoded, wanted);
        }
    }

    /// Saves one field of the network's status, or with `None` removes it.
    pub(crate) fn set_network(&mut self, key: &str, value: Option<Value>) {
        let status = &mut self.object_mut().status;
        match value {
            Some(value) => *field(field(status, F::NETWORK_STATUS), &[key]) = value,
            None => {
                let network = status.pointer_mut(&format!("/{}", F::NETWORK_STATUS.join("/")));
                network.and_then(Value::as_object_mut).map(|network| network.remove(key));
            }
        }
    }

    pub(crate) fn is_edited(&self) -> bool {
        self.scope.is_edited()
    }

    pub(crate) async fn checkpoint(&mut self) -> Result<(), Error> {
        self.scope.checkpoint().await
    }

    /// Patches the spec and then the status, each only if it changed.
    pub(crate) async fn close<T>(self, outcome: Result<T, Error>) -> Result<T, Error> {
        self.scope.close(outcome).await
    }
}

/// Makes in `stored` the edits that turn `before` into `after`, and no others.
fn overlay(stored: &mut Value, before: &Value, after: &Value) {
    match (&mut *stored, after) {
        _ if before == after => {}
        (Value::Object(stored), Value::Object(after)) => {
            stored.retain(|key, _| after.contains_key(key) || before.get(key).is_none());
            for (key, value) in after.iter().filter(|(key, value)| before[key] != **value) {
                overlay(stored.entry(key).or_insert(Value::Null), &before[key], value);
            }
        }
        (Value::Array(stored), Value::Array(after)) => {
            stored.resize(after.len(), Value::Null);
            for (index, (stored, after)) in stored.iter_mut().zip(after).enumerate() {
                overlay(stored, &before[index], after);
            }
        }
        _ => stored.clone_from(after),
    }
}
