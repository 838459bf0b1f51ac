//! Which subnets the balancer is in, and how it gets there.

use orlop_cloud::network::{Balancer, Write};
use orlop_reconcile::Verdict;

use super::planner::{Planner, Ref, Slot};
use super::subnets::Subnet;
use super::vpc::Vpc;

impl<'a> Planner<'a> {
    /// Each with its zone.
    pub(super) fn balancer_subnets(
        &self,
        vpc: &Vpc,
        subnets: &[Subnet],
    ) -> Result<Vec<(Ref, String)>, Verdict> {
        let (given, field) = (&self.model.balancer().subnets, "controlPlaneLoadBalancer.subnets");
        let mut chosen: Vec<(Ref, String)> = Vec::new();
        for id in given {
            let listed =
                subnets.iter().find(|s| s.label == *id).map(|s| (s.at.clone(), s.zone.clone()));
            let existing = self.all.subnets.iter().find(|s| s.id == *id && s.vpc == vpc.at.id);
            match listed.or(existing.map(|subnet| (Ref::to(id), subnet.zone.clone()))) {
                None => {
                    return Err(self.invalid(
                        field,
                        format!("has {id}, which is no subnet of the VPC. Correct it."),
                    ));
                }
                Some((_, zone)) if chosen.iter().any(|(_, other)| *other == zone) => {
                    return Err(
                        self.invalid(field, format!("has two subnets in {zone}. Remove one."))
                    );
                }
                Some(subnet) => chosen.push(subnet),
            }
        }
        let public = !self.model.is_internal() || subnets.iter().all(|subnet| subnet.public);
        for subnet in subnets.iter().filter(|subnet| given.is_empty() && subnet.public == public) {
            if !chosen.iter().any(|(_, zone)| *zone == subnet.zone) {
                chosen.push((subnet.at.clone(), subnet.zone.clone()));
            }
        }
        if chosen.is_empty() {
            return Err(self.invalid(
                "network.subnets",
                "has no public subnet for the balancer. Add one, or make the balancer internal.",
            ));
        }
        Ok(chosen)
    }

    pub(super) fn zone_of(&self, subnet: &str) -> Option<&'a String> {
        self.all.subnets.iter().find(|known| known.id == subnet).map(|subnet| &subnet.zone)
    }

    pub(super) fn move_subnets(&mut self, slot: &Slot, found: &Balancer, wanted: &[(Ref, String)]) {
        let (needs, balancer): (Vec<_>, _) =
            (wanted.iter().map(|(at, _)| at).collect(), found.id.clone());
        let ids: Vec<_> = needs.iter().map(|at| at.id.clone()).collect();
        let extra: Vec<_> = found.subnets.iter().filter(|id| !ids.contains(id)).cloned().collect();
        if extra.is_empty() && ids.len() == found.subnets.len() {
            return;
        }
        // A classic balancer has one subnet in a zone, and never none at all.
        let free = wanted
            .iter()
            .filter(|(_, zone)| !found.subnets.iter().any(|id| self.zone_of(id) == Some(zone)));
        let joinable: Vec<_> = free.map(|(at, _)| at.id.clone()).collect();
        let write = if !found.classic {
            Write::SetSubnets { balancer, subnets: ids }
        } else if !joinable.is_empty() {
            Write::AttachSubnets { balancer, subnets: joinable }
        } else if found.subnets.len() > 1 {
            Write::DetachSubnets { balancer, subnets: extra.into_iter().take(1).collect() }
        } else {
            let fix = "would leave the balancer with no subnet for a moment. First add one in another zone.";
            return self.note(self.invalid("controlPlaneLoadBalancer.subnets", fix));
        };
        self.step(slot, &needs, write);
    }
}
