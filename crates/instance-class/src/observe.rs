use std::collections::BTreeSet;

use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, ObjectMeta};
use orlop_api::deckhouse::NodeGroup;
use orlop_reconcile::{Error, ErrorKind, Reader, StoredObject, Subjects, Warning};
use serde::{Deserialize, Serialize};

use crate::kinds::{self, ServedKind};
use crate::provider::{self, Provider};
use crate::usage::{ClassName, Usage};

/// A class of any kind.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Class {
    pub(crate) kind: ServedKind,
    pub(crate) object: DynamicObject,
}

impl Class {
    pub(crate) fn name(&self) -> ClassName {
        ClassName { kind: self.kind.kind.clone(), name: self.object.name_any() }
    }
}

impl StoredObject for Class {
    fn key_kind() -> String {
        "InstanceClass".into()
    }

    fn object_meta(&self) -> &ObjectMeta {
        &self.object.metadata
    }

    fn api_resource(&self) -> ApiResource {
        self.kind.resource()
    }
}

pub(crate) struct Observed {
    pub(crate) provider: Provider,
    /// The active kind, if it is served.
    pub(crate) active: Option<ServedKind>,
    pub(crate) classes: Subjects<Class>,
    /// The kinds whose classes could not be listed.
    pub(crate) unread: BTreeSet<String>,
    pub(crate) forbidden: Vec<Warning>,
    pub(crate) usage: Usage,
}

pub(crate) async fn observe(
    classes: &mut Subjects<Class>,
    read: &Reader<'_>,
) -> Result<Observed, Error> {
    let client = read.client();
    let secret = provider::api(client).get_opt(provider::SECRET).await;
    let secret =
        secret.map_err(|e| Error::api(format_args!("read the Secret {}", provider::SECRET), e))?;
    let provider = secret.map(Provider::from).unwrap_or_default();
    let kinds = kinds::discover(client, &provider).await?;

    let (mut found, mut unread, mut forbidden) = (Vec::new(), BTreeSet::new(), Vec::new());
    for kind in kinds.values() {
        match kind.list(client).await {
            Ok(Some(objects)) => {
                found
                    .extend(objects.into_iter().map(|object| Class { kind: kind.clone(), object }));
                continue;
            }
            Ok(None) => forbidden.push(kind.forbidden()),
            Err(error) => read.retry_for(error),
        }
        unread.insert(kind.kind.clone());
    }
    // After the classes, so that no list is emptied on the word of groups that are older than it.
    let groups = read.all_in_cluster::<NodeGroup>().await;
    // A cluster without NodeGroups is waited for, and that is no news to its classes.
    if !groups.as_ref().is_err_and(|error| error.kind() == ErrorKind::MissingCrd) {
        classes.add_decoded(found);
    }
    let mut usage = Usage::default();
    groups?.into_iter().for_each(|group| usage.add(&group.into()));
    let active = provider.kind.as_ref().and_then(|kind| kinds.get(kind)).cloned();
    Ok(Observed { provider, active, classes: classes.clone(), unread, forbidden, usage })
}
