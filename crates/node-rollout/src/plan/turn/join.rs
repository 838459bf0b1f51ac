//! From a larger group to a new node that works.

use std::cmp::Reverse;

use kube::Resource;
use orlop_drain::{Node, Pod};

use super::Turn;
use crate::group::Member;
use crate::observe::admission::components;
use crate::plan::gates::is_proven;
use crate::record::{Machine, Phase};
use orlop_drain::after;

const BLOCKING_TAINTS: [&str; 2] = ["node.kubernetes.io/", "node.cloudprovider.kubernetes.io/"];

impl Turn<'_> {
    pub(super) fn join(&mut self) {
        let Some(heir) = self.heir() else {
            return match self.claim() {
                true => self.follow_the_zone(),
                false => self.wait_until_the_deadline("no instance has been launched".into()),
            };
        };
        let Some(node) = heir.node.as_ref().filter(|_| heir.is_on_target == Some(true)) else {
            let id = &heir.instance.id;
            return match heir.is_on_target {
                Some(false) => {
                    self.fail(format!("the new instance {id} has not booted the target"))
                }
                Some(true) => {
                    self.wait_until_the_deadline(format!("the new instance {id} has no Node"))
                }
                None => self.wait_until_the_deadline(format!(
                    "the image of the new instance {id} is not known"
                )),
            };
        };
        let Some(pods) = self.scene.seen.pods.get(node.name()) else {
            return self.wait(format!("the new node {} has just appeared", node.name()));
        };
        let (now, settings, record) = (self.scene.now, self.scene.settings, self.stored());
        let is_canary = !is_proven(self.scene, &self.plan.findings, &record.target);
        let least = if is_canary {
            settings.canary_soak.max(settings.min_ready)
        } else {
            settings.min_ready
        };
        let fault = self
            .fault(heir, node, pods)
            .map(|fault| format!("the new node {} {fault}", node.name()));
        match (fault, node.ready_since()) {
            (None, Some(since)) if now >= after(since, least) => self.enter(Phase::Draining),
            (None, Some(since)) if is_canary && since <= record.deadline => {
                self.wait(format!("the new node {} is soaking", node.name()));
            }
            (fault, _) => {
                let young =
                    || format!("the new node {} has not been Ready for long enough", node.name());
                self.wait_until_the_deadline(fault.unwrap_or_else(young));
            }
        }
    }

    /// Takes a member that the group did not have before as the new instance, if there is one.
    pub(super) fn claim(&mut self) -> bool {
        let (record, findings) = (self.stored(), &self.plan.findings);
        let is_new = |member: &&Member| match (&record.new_name, &member.instance.id) {
            (Some(name), id) => name == id,
            (None, id) => {
                !record.members.contains(id) && !findings.involves(self.scene.seen, self.group, id)
            }
        };
        let newcomers = self.group.members().filter(is_new);
        // A later replacement cannot claim what its group had when it began, so we take that first.
        let rivals = |id| {
            let open = findings.open_in(self.scene.seen, self.group);
            open.filter(|one| one.record.new.is_none() && !one.record.members.contains(id)).count()
        };
        // Then the youngest, which has the fewest pods to lose, should this be undone.
        let chosen = newcomers.min_by_key(|&member| {
            let created = member.node.as_ref().map(|node| Reverse(&node.meta().creation_timestamp));
            let is_wrong = member.is_on_target == Some(false);
            (is_wrong, rivals(&member.instance.id), member.is_on_target.is_none(), created)
        });
        self.record().new = chosen.map(Machine::of);
        self.wait("the new instance has just appeared");
        chosen.is_some()
    }

    /// Pods with volumes cannot leave their zone, and AWS would even the zones out without a drain.
    fn follow_the_zone(&mut self) {
        let (seen, group) = (self.scene.seen, self.group);
        let Some((heir, old)) = self.heir().zip(group.member(&self.stored().old.id)) else {
            return;
        };
        let is_free =
            |member: &Member| !self.plan.findings.involves(seen, group, &member.instance.id);
        let is_beside = |member: &Member| member.instance.zone == heir.instance.zone;
        let neighbour = group
            .choices()
            .into_iter()
            .find(|one| is_beside(one) && is_free(one) && one.instance.id != heir.instance.id);
        if let Some(neighbour) = neighbour.filter(|_| !is_beside(old)) {
            self.record().old = Machine::of(neighbour);
        }
    }

    /// Why the node could not take the old one's pods. It completes "the new node …".
    fn fault(&self, heir: &Member, node: &Node, pods: &[Pod]) -> Option<String> {
        let old = self.stored().old.node_name().and_then(|name| self.scene.seen.pods.get(name));
        let works_on_old = |pod: &Pod| {
            let is_twin = |other: &Pod| {
                (&other.daemon_set, &other.id.namespace) == (&pod.daemon_set, &pod.id.namespace)
            };
            old.into_iter().flatten().any(|other| other.is_ready && is_twin(other))
        };
        let broken =
            pods.iter().find(|pod| pod.daemon_set.is_some() && !pod.is_ready && works_on_old(pod));
        let taint =
            node.taints().find(|key| BLOCKING_TAINTS.iter().any(|prefix| key.starts_with(prefix)));
        let serves =
            |pod: &Pod| pod.is_ready && components(pod).any(|name| name == "kube-apiserver");
        let identity = |id| self.scene.seen.conventions.identity(id);
        if identity(node.provider_id()) != identity(&heir.instance.provider_id) {
            Some(format!("lacks the provider ID {}", heir.instance.provider_id))
        } else if !node.is_ready() {
            Some("is not Ready".into())
        } else if node.is_cordoned() {
            Some("is cordoned".into())
        } else if let Some(key) = taint {
            Some(format!("has the taint {key}"))
        } else if let Some(pod) = broken {
            Some(format!("has the DaemonSet pod {pod}, which is not Ready"))
        } else {
            (self.group.is_control_plane() && !pods.iter().any(serves))
                .then(|| "has no Ready kube-apiserver".into())
        }
    }

    fn wait_until_the_deadline(&mut self, lack: String) {
        if self.scene.now < self.stored().deadline {
            return self.wait(lack);
        }
        let cause = self
            .group
            .launch_failure
            .as_ref()
            .map(|cause| format!(" (the cloud says: {cause:.300})"));
        self.fail(format!("at the deadline, {lack}{}", cause.unwrap_or_default()));
    }
}
