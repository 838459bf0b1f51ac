//! Finds what keeps outdated nodes from being chosen, without listing every pod in every pass.

use std::collections::BTreeMap;

use orlop_drain::{Budget, Pod};
use orlop_reconcile::{Error, lock};

use super::{Observed, Observer};
use crate::group::Group;
use crate::memory::Restraint;
use orlop_drain::after;

/// Of the Nodes whose pods are known, those of this many in each group are listed again in a pass.
const REFRESHED: usize = 16;

type Restraints = BTreeMap<String, Restraint>;

impl Observer<'_> {
    pub(super) async fn find_holds(&self, seen: &mut Observed) -> Result<(), Error> {
        self.hold_nodeless(seen);
        let now = self.read.now();
        let (earlier, mut kept) = (lock(self.memory).restraints.clone(), Restraints::new());
        for group in seen.groups.iter_mut().filter(|group| group.is_accepted()) {
            let nodes = group.choices().into_iter().filter_map(|member| member.node.as_ref());
            let mut nodes = Vec::from_iter(nodes.map(|node| node.name().to_owned()));
            nodes.sort_by_key(|name| earlier.get(name).map(|known| known.read_at));
            let unknown = nodes.partition_point(|name| !earlier.contains_key(name));
            let rest = nodes.split_off(nodes.len().min(unknown + REFRESHED));
            kept.extend(
                rest.into_iter()
                    .filter_map(|name| Some((name.clone(), earlier.get(&name)?.clone()))),
            );

            // Then the front runners are listed, until what is known of them is of this pass.
            while !nodes.is_empty() {
                let digest = |pods: Vec<Pod>| restraint(&pods, &seen.budgets, now);
                kept.extend(Pod::by_node(self.read.client(), nodes, digest).await?);
                restrain(group, &kept);
                let front = group.choices().into_iter().take(seen.replacements.len() + 1);
                let is_old =
                    |name: &&str| kept.get(*name).is_some_and(|known| known.read_at != now);
                nodes =
                    front.map(|member| member.name()).filter(is_old).map(String::from).collect();
            }
        }
        lock(self.memory).restraints = kept;
        Ok(())
    }

    /// An instance without a Node may be about to get one, and pods with it.
    fn hold_nodeless(&self, seen: &mut Observed) {
        let (now, mut memory) = (self.read.now(), lock(self.memory));
        let mut earlier = std::mem::take(&mut memory.nodeless);
        let instances = seen.groups.iter_mut().flat_map(|group| group.instances.values_mut());
        for member in instances.filter(|member| member.is_outdated() && member.node.is_none()) {
            let id = &member.instance.provider_id;
            let since = earlier.remove(id).unwrap_or(now);
            memory.nodeless.insert(id.clone(), since);
            if now < after(since, self.settings.join_timeout) {
                member.hold = Some("has no Node, and may still join".into());
            }
        }
    }
}

fn restraint(pods: &[Pod], budgets: &[Budget], now: jiff::Timestamp) -> Restraint {
    Restraint {
        read_at: now,
        hold: pods.iter().find_map(Pod::holds),
        is_protected: pods.iter().any(|pod| pod.is_protected(budgets)),
    }
}

fn restrain(group: &mut Group, known: &Restraints) {
    for member in group.instances.values_mut() {
        if let Some(restraint) = member.node.as_ref().and_then(|node| known.get(node.name())) {
            (member.hold, member.is_protected) = (restraint.hold.clone(), restraint.is_protected);
        }
    }
}
