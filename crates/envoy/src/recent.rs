//! What lets a new object's first pass go without reads of its own.
//!
//! All of it may be stale. So such a pass only creates, in a way that fails if the child exists;
//! whatever else is to be done, or goes wrong, is left to a pass that reads live.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use orlop_reconcile::{Cache, Error, lock};
use tokio::sync::OnceCell;

use crate::reader::{Namespaced, ObjectKey, Reader};
use crate::summary::{Newborn, Summary};

/// How long a shared read is kept at most, should its watch be stuck. One is an issuer's key.
const SHARED_FOR: Duration = Duration::from_secs(5);

type SharedRead = Arc<OnceCell<Box<dyn Any + Send + Sync>>>;

pub(crate) struct Recent {
    /// One for each watched namespace.
    certificates: Vec<Cache<Summary>>,
    newborns: Mutex<BTreeMap<ObjectKey, Newborn>>,
    shared: Mutex<BTreeMap<ObjectKey, SharedRead>>,
    /// By child, the object whose first pass is creating it.
    creators: Mutex<BTreeMap<ObjectKey, ObjectKey>>,
}

impl Recent {
    pub(crate) fn new(certificates: Vec<Cache<Summary>>) -> Self {
        let (newborns, shared, creators) = Default::default();
        Self { certificates, newborns, shared, creators }
    }

    /// Keeps an object for its first pass. A later edit drops it.
    pub(crate) fn set_newborn(&self, address: &ObjectKey, newborn: Option<Newborn>) {
        match newborn {
            Some(newborn) => lock(&self.newborns).insert(address.clone(), newborn),
            None => lock(&self.newborns).remove(address),
        };
    }

    pub(crate) fn take_newborn<K: Namespaced>(&self, address: &ObjectKey) -> Option<Box<K>> {
        lock(&self.newborns).remove(address)?.downcast().ok()
    }

    /// Whether the watches have a whole list, and no certificate of this name.
    pub(crate) fn lacks_certificate(&self, namespace: &str, name: &str) -> bool {
        let key = format!("{namespace}/{name}");
        self.certificates
            .iter()
            .all(|cache| cache.read(|all| all.contains_key(&key)) == Some(false))
    }

    /// Makes `read` once for all the first passes that need the `K` called `name`.
    pub(crate) async fn shared<K: Namespaced, T: Any + Clone + Send + Sync>(
        &self,
        reader: &Reader<'_>,
        name: &str,
        read: impl Future<Output = Result<T, Error>>,
    ) -> Result<Option<T>, Error> {
        let address = reader.follow::<K>(name);
        // The place is taken before the read, so an event that overtakes the reply still drops it.
        let place = lock(&self.shared).entry(address).or_default().clone();
        let value = place.get_or_try_init(async || Ok::<_, Error>(Box::new(read.await?) as _));
        Ok(value.await?.downcast_ref().cloned())
    }

    /// The next event of `child` is its creation or older, and so is no news to `creator`.
    pub(crate) fn expect(&self, child: ObjectKey, creator: &ObjectKey) {
        lock(&self.creators).insert(child, creator.clone());
    }

    pub(crate) fn expect_nothing(&self, creator: &ObjectKey) {
        lock(&self.creators).retain(|_, known| known != creator);
    }

    /// Takes in an event, and returns who need not be told of it.
    pub(crate) fn changed(&self, address: &ObjectKey) -> Option<ObjectKey> {
        lock(&self.shared).remove(address);
        lock(&self.creators).remove(address)
    }

    /// After a new list, any object of the kind may have changed.
    pub(crate) fn relisted(&self, kind: &str) {
        lock(&self.shared).retain(|address, _| address.kind != kind);
        lock(&self.creators).retain(|address, _| address.kind != kind);
    }

    pub(crate) async fn expire_forever(&self) {
        loop {
            tokio::time::sleep(SHARED_FOR).await;
            lock(&self.shared).clear();
        }
    }
}
