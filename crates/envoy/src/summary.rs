//! What the watches keep of our own kinds: enough to tell a user's edit from our report.

use std::any::Any;
use std::sync::Mutex;

use kube::Resource;
use kube::api::ObjectMeta;
use orlop_api::operator::DiscoveryServiceCertificate;
use orlop_reconcile::{Decoded, find_condition, lock, short_hash};

use crate::reader::Namespaced;

pub(crate) type Newborn = Box<dyn Any + Send>;

pub(crate) struct Summary {
    pub(crate) terminating: bool,
    /// It changes when a pass is called for.
    version: String,
    /// The whole object, from its event until it is taken, if no status was ever written to it.
    newborn: Mutex<Option<Newborn>>,
}

impl PartialEq for Summary {
    fn eq(&self, other: &Self) -> bool {
        self.version == other.version
    }
}

impl Summary {
    pub(crate) fn of_metadata(mut object: impl Resource) -> Self {
        Self::new(object.meta_mut())
    }

    pub(crate) fn of_object<K: Namespaced>(mut decoded: Decoded<K>) -> Self {
        let mut managers = decoded.meta().managed_fields.iter().flatten();
        let reported = managers.any(|entry| entry.subresource.as_deref() == Some("status"));
        let summary = Self::new(decoded.meta_mut());
        let newborn =
            decoded.0.ok().filter(|_| !reported).map(|object| Box::new(object) as Newborn);
        Self { newborn: Mutex::new(newborn), ..summary }
    }

    /// A fleet reports its certificate's being stalled, so that counts as a change too.
    pub(crate) fn of_certificate(decoded: Decoded<DiscoveryServiceCertificate>) -> Self {
        let status = decoded.0.as_ref().ok().and_then(|object| object.status.as_ref());
        let stalled =
            status.and_then(|status| find_condition(status.conditions.as_ref()?, "Stalled"));
        let stalled = stalled.map(|condition| short_hash(&condition.message));
        let mut summary = Self::of_object(decoded);
        summary.version.extend(stalled);
        summary
    }

    pub(crate) fn take_newborn(&self) -> Option<Newborn> {
        lock(&self.newborn).take()
    }

    fn new(meta: &mut ObjectMeta) -> Self {
        meta.managed_fields = None;
        let resource_version = meta.resource_version.take();
        let version = short_hash(serde_json::to_vec(meta).unwrap_or_default());
        meta.resource_version = resource_version;
        Self { terminating: meta.deletion_timestamp.is_some(), version, newborn: Mutex::default() }
    }
}
