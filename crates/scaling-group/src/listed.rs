//! What the mirror tells the strategies of the cloud, so that no `--nodes` goes for want of an object.

use std::collections::BTreeSet;
use std::sync::Mutex;

use orlop_api::update::ScalingGroup;
use orlop_cloud::Conventions;
use orlop_reconcile::{Decoded, as_argument, lock};

/// The identity and the autoscaler's name of each group that is mirrored. `None` until the cloud has been listed.
#[derive(Default)]
pub(crate) struct LastListing(Mutex<Option<Vec<(String, String)>>>);

/// The groups that may be about to get an object.
#[derive(Clone, Debug)]
pub(crate) enum Awaited {
    Any,
    /// As a command spells their names.
    These(BTreeSet<String>),
}

impl LastListing {
    pub(crate) fn set(&self, groups: Vec<(String, String)>) {
        *lock(&self.0) = Some(groups);
    }

    pub(crate) fn awaited(
        &self,
        objects: &[Decoded<ScalingGroup>],
        conventions: &Conventions,
    ) -> Awaited {
        let Some(groups) = &*lock(&self.0) else { return Awaited::Any };
        let claimed = claimed(objects, conventions);
        let unclaimed = groups.iter().filter(|(identity, _)| !claimed.contains(identity));
        Awaited::These(unclaimed.map(|(_, name)| as_argument(name)).collect())
    }
}

impl Awaited {
    pub(crate) fn has(&self, group: &str) -> bool {
        match self {
            Self::Any => true,
            Self::These(groups) => groups.contains(group),
        }
    }
}

impl Default for Awaited {
    fn default() -> Self {
        Self::These(BTreeSet::new())
    }
}

/// The identities of the groups that have an object.
pub(crate) fn claimed(
    objects: &[Decoded<ScalingGroup>],
    conventions: &Conventions,
) -> BTreeSet<String> {
    let identity = |object: &Decoded<ScalingGroup>| match &object.0 {
        Ok(object) => conventions.identity(&object.spec.group_id),
        Err(undecodable) => conventions.identity(undecodable.text_at("/spec/groupId")),
    };
    objects.iter().map(identity).collect()
}
