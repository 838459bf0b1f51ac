//! All the reads of a pass: the objects, then the cloud, then the Nodes, then their pods.

pub(crate) mod admission;
mod choices;
pub(crate) mod images;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use futures::{StreamExt, stream};
use kube::{Resource, ResourceExt};
use orlop_api::update::{PendingNode, ScalingGroup};
use orlop_cloud::Conventions;
use orlop_cloud::members::Members;
use orlop_drain::{
    Budget, Directory, Mark, Node, Nodes, Pod, list_nodes, refresh_nodes, unavailable,
};
use orlop_reconcile::{Cache, Decoded, Error, Reader, Subjects, lock};

use crate::Settings;
use crate::group::{Group, Refusal};
use crate::memory::{History, Memory};
use crate::policy::has_opted_in;
use crate::record::{Machine, Phase, Replacement};
use crate::version::Version;
use orlop_drain::after;

pub(crate) const NO_SCALE_DOWN: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
/// The account's request budget is shared with the cluster-autoscaler.
const CLOUD_READS_AT_ONCE: usize = 4;

/// All that a pass plans from.
#[derive(Clone, Debug, Default)]
pub(crate) struct Observed {
    pub(crate) conventions: Conventions,
    /// Sorted by name.
    pub(crate) groups: Vec<Group>,
    /// The ScalingGroups that have not opted in.
    pub(crate) others: Vec<ScalingGroup>,
    pub(crate) versions: BTreeMap<String, Decoded<Version>>,
    pub(crate) replacements: Vec<Replacement>,
    /// The names of all PendingNodes, other tools' too.
    pub(crate) taken_names: BTreeSet<String>,
    pub(crate) nodes: Nodes,
    /// By name, for the Nodes of open replacements. Only a Node that is here was read live.
    pub(crate) pods: BTreeMap<String, Vec<Pod>>,
    pub(crate) budgets: Vec<Budget>,
    pub(crate) history: History,
    /// What the pass's new names and request IDs are drawn from.
    pub(crate) seed: u128,
    pub(crate) is_plan: bool,
}

impl Observed {
    /// Whether `replacement` is one of `group`.
    pub(crate) fn is_in(&self, replacement: &Replacement, group: &Group) -> bool {
        replacement.record.group == group.name
            && self.is_same_group(&replacement.object.spec.group_id, &group.id)
    }

    pub(crate) fn group_of(&self, replacement: &Replacement) -> Option<&Group> {
        self.groups.iter().find(|group| self.is_in(replacement, group))
    }

    pub(crate) fn is_same_group(&self, a: &str, b: &str) -> bool {
        self.conventions.identity(a) == self.conventions.identity(b)
    }

    fn open(&self) -> impl Iterator<Item = &Replacement> {
        self.replacements.iter().filter(|one| one.record.is_open())
    }

    pub(crate) fn take_census(&mut self) {
        let directory = Directory::new(&self.nodes, &self.conventions);
        self.groups.iter_mut().for_each(|group| group.take_census(&directory, &self.conventions));
    }
}

pub(crate) struct Observer<'a> {
    pub(crate) cloud: &'a dyn Members,
    pub(crate) settings: &'a Settings,
    /// Without it, or while it is not synced, the Nodes are listed.
    pub(crate) nodes: Option<&'a Cache<Arc<Node>>>,
    pub(crate) memory: &'a Mutex<Memory>,
    pub(crate) read: &'a Reader<'a>,
}

impl Observer<'_> {
    pub(crate) async fn observe(
        &self,
        subjects: &mut Subjects<ScalingGroup>,
    ) -> Result<Observed, Error> {
        let objects = self.read.all_in_cluster::<ScalingGroup>().await?;
        let (opted_in, others): (Vec<_>, Vec<_>) =
            objects.into_iter().partition(|object| has_opted_in(object.meta()));
        subjects.add(opted_in);
        let pending = self.read.all_in_cluster::<PendingNode>().await?;
        let versions = self.read.all_in_cluster::<Version>().await?;
        let mut seen = Observed {
            conventions: self.cloud.conventions(),
            others: others.into_iter().filter_map(|object| object.0.ok()).collect(),
            versions: versions.into_iter().map(|version| (version.name_any(), version)).collect(),
            history: lock(self.memory).history.clone(),
            seed: fastrand::u128(..),
            is_plan: self.read.is_plan(),
            ..Observed::default()
        };
        admission::gather(&mut seen, subjects.all(), &pending);

        self.read_rosters(&mut seen).await;
        admission::admit(&mut seen, self.settings, |image| self.cloud.how_to_pin(image));
        self.read_nodes(&mut seen).await?;
        seen.take_census();
        self.check_control_planes(&mut seen).await?;
        self.check_images(&mut seen).await;
        self.read_launch_failures(&mut seen).await;

        let has_choices = |group: &Group| group.is_accepted() && group.due().next().is_some();
        if !seen.pods.is_empty() || seen.groups.iter().any(has_choices) {
            seen.budgets = Budget::all(self.read.client()).await?;
        }
        self.find_holds(&mut seen).await?;
        Ok(seen)
    }

    async fn read_rosters(&self, seen: &mut Observed) {
        let mut groups = Vec::from_iter(seen.groups.iter_mut().filter(|group| !group.is_paused));
        groups.retain(|group| !group.id.is_empty());
        let ids = Vec::from_iter(groups.iter().map(|group| group.id.clone()));
        let read = |id: String| async move { self.cloud.roster(&id).await };
        let mut reads = stream::iter(ids).map(read).buffered(CLOUD_READS_AT_ONCE);
        let (mut failures, mut has_read_one) = (Vec::<orlop_cloud::Error>::new(), false);
        for group in groups {
            let roster = match failures.last().filter(|failure| failure.asks_to_wait()) {
                Some(throttle) => Err(throttle.clone()),
                None => reads.next().await.unwrap_or(Ok(None)),
            };
            has_read_one |= roster.is_ok();
            match roster {
                Ok(roster) => {
                    (group.is_absent, group.roster) = (roster.is_none(), roster.map(Arc::new))
                }
                Err(failure) => {
                    let message = format!("The group could not be read: {}.", failure.summary());
                    group.refuse(Refusal::CloudUnavailable, message);
                    failures.push(failure);
                }
            }
        }
        failures.dedup();
        for failure in failures {
            // One group's trouble must not slow the others down.
            let is_down = failure.is_transient() && !has_read_one;
            self.read.retry_for(unavailable(failure, is_down));
        }
    }

    /// The cache lags, so all that a drain or a termination rests on is read live.
    async fn read_nodes(&self, seen: &mut Observed) -> Result<(), Error> {
        let would_skip_a_drain = seen.open().any(|Replacement { record, .. }| {
            let departing = record.departing().filter(|_| record.phase != Phase::Draining);
            !record.is_removed && departing.is_some_and(|machine| machine.node.is_none())
        });
        let cached =
            self.nodes.filter(|_| !would_skip_a_drain).and_then(|all| all.read(Clone::clone));
        seen.nodes = match cached {
            Some(nodes) => nodes,
            None => list_nodes(self.read.client(), summarize).await?,
        };
        let machines = seen.open().flat_map(|one| one.record.machines());
        let names = machines.filter_map(Machine::node_name).map(String::from).collect();
        let names = refresh_nodes(self.read.client(), &mut seen.nodes, names).await?;
        seen.pods = Pod::by_node(self.read.client(), names, |pods| pods).await?;
        Ok(())
    }

    async fn check_control_planes(&self, seen: &mut Observed) -> Result<(), Error> {
        for group in seen.groups.iter_mut().filter(|group| group.object.is_some()) {
            if let Some(why) = admission::may_run_etcd(group) {
                group.refuse(Refusal::ControlPlaneRefused, why);
            } else if group.is_control_plane() {
                let nodes = group.members().filter_map(|member| member.node.as_ref());
                let names = nodes.map(|node| node.name().to_owned()).collect();
                let found =
                    Pod::by_node(self.read.client(), names, |pods| admission::runs_etcd(&pods))
                        .await?;
                if let Some(why) = found.into_values().flatten().next() {
                    group.refuse(Refusal::ControlPlaneRefused, why);
                }
            }
        }
        Ok(())
    }

    async fn read_launch_failures(&self, seen: &mut Observed) {
        let soon = after(self.read.now(), self.settings.poll_interval);
        let late = seen
            .open()
            .filter(|one| one.record.phase == Phase::Joining && one.record.deadline <= soon);
        let late = BTreeSet::from_iter(late.map(|one| one.record.group.clone()));
        for group in seen.groups.iter_mut().filter(|group| late.contains(&group.name)) {
            if let Some(roster) = &group.roster {
                // It only adds to a message.
                group.launch_failure = self.cloud.launch_failure(roster).await.ok().flatten();
            }
        }
    }
}

/// A Node as it is cached.
pub(crate) fn summarize(node: Node) -> Arc<Node> {
    Arc::new(node.keeping(|key| {
        let prefixes = ["orlop.dev/", "karpenter.sh/do-not-disrupt", "node-role.kubernetes.io/"];
        prefixes.iter().any(|prefix| key.starts_with(prefix))
            || [NO_SCALE_DOWN, Mark::UNBALANCED].contains(&key)
    }))
}
