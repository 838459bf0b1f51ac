//! The API servers' load balancer, and the endpoint that it gives.

use std::collections::BTreeSet;

use orlop_api::infrastructure::Endpoint;
use orlop_cloud::network::{Balancer, HealthCheck, Kind, Listener, TargetGroup, Write, attribute};
use orlop_reconcile::Verdict;

use super::Part;
use super::groups::Groups;
use super::planner::{Planner, Ref, Slot};
use super::subnets::Subnet;
use super::vpc::Vpc;
use crate::model::API_PORT;
use crate::names;
use crate::record::FixedBalancer;

impl<'a> Planner<'a> {
    /// Returns whether the balancer can reach the control plane by our rules alone, or `None` if it never will.
    pub(super) fn balancer(
        &mut self,
        vpc: &Vpc,
        subnets: &[Subnet],
        groups: &Groups,
    ) -> Result<Option<bool>, Verdict> {
        self.part = Part::LoadBalancer;
        let (model, name) = (self.model, self.model.balancer_name());
        let private = subnets.iter().filter(|subnet| !subnet.public);
        self.decision.findings.failure_domains =
            private.map(|subnet| (subnet.zone.clone(), false)).collect();
        let given = Some(&model.spec.control_plane_endpoint).filter(|given| !given.host.is_empty());
        let published = self.observed.record.endpoint.as_ref().or(given);
        if !model.has_balancer() {
            match published.filter(|endpoint| endpoint.port != 0) {
                Some(endpoint) => self.decision.findings.endpoint = Some(endpoint.clone()),
                None => {
                    let message = "The balancer is disabled. Set the host and port of spec.controlPlaneEndpoint.";
                    self.note(Verdict::waiting("AwaitingEndpoint", message));
                }
            }
            return Ok(Some(true));
        }

        let is_here = |id: &&String| {
            self.all.groups.iter().any(|group| group.id == **id && group.vpc == vpc.at.id)
        };
        let mut additional =
            model.balancer().additional_security_groups.iter().filter(|_| vpc.seen);
        if let Some(id) = additional.find(|id| !is_here(id)) {
            let fix = format!("has {id}, which is no group of the VPC. Correct it.");
            self.note(self.invalid("controlPlaneLoadBalancer.additionalSecurityGroups", fix));
        }
        let found = self.find_balancer(vpc, &name)?;
        if let Some(endpoint) = published.filter(|endpoint| {
            found.is_none_or(|found| !found.dns_name.eq_ignore_ascii_case(&endpoint.host))
        }) {
            let was_built = self.observed.record.endpoint.is_some()
                || !self.decision.findings.groups.is_empty();
            if !was_built {
                let fix = format!(
                    "is not the name of the balancer {name}. Remove it, or disable the balancer."
                );
                return Err(self.invalid("controlPlaneEndpoint.host", fix));
            } else if found.is_none() && self.young_intent("balancer").is_some() {
                self.wait(format!("AWS does not list the balancer {name}."));
            } else {
                let message = format!(
                    "No balancer {name} answers at the endpoint {}. A new one would have another DNS \
                     name than the cluster's certificates, so none is created. Replace the cluster.",
                    endpoint.host
                );
                self.note(Verdict::stalled("BalancerGone", message));
            }
            return Ok(Some(found.is_none()));
        }
        if let Some(endpoint) =
            published.filter(|endpoint| ![0, model.port].contains(&endpoint.port))
        {
            let message = format!(
                "The Cluster's spec.clusterNetwork.apiServerPort is fixed once used. Set it back to {}.",
                endpoint.port
            );
            return Err(Verdict::stalled("FixedFieldChanged", message));
        }

        let moved = match found {
            Some(theirs) if !self.is_ours(&theirs.id) => {
                let admitted = groups
                    .get("apiserver-lb")
                    .is_some_and(|group| theirs.groups.contains(&group.id));
                if !admitted && model.spec.network.additional_control_plane_ingress_rules.is_empty()
                {
                    let note = format!(
                        "The control plane's group does not admit your balancer {name}. Name the balancer's group in \
                         securityGroupOverrides.apiserver-lb, or add to additionalControlPlaneIngressRules."
                    );
                    self.warn("BalancerNotAdmitted", note);
                    // A rule that was added by hand may be all that lets it in.
                    self.report_balancer(theirs);
                    return Ok(None);
                }
                true
            }
            _ => self.manage_balancer(
                vpc,
                found,
                &self.balancer_subnets(vpc, subnets, found)?,
                groups,
            ),
        };
        if let Some(found) = found {
            self.report_balancer(found);
        }
        Ok(Some(moved))
    }

    fn find_balancer(&self, vpc: &Vpc, name: &str) -> Result<Option<&'a Balancer>, Verdict> {
        let namesakes = self.all.balancers.iter().filter(|balancer| balancer.name == name);
        let found =
            namesakes.min_by_key(|b| (b.classic != self.model.is_classic(), !self.is_ours(&b.id)));
        let Some(found) = found else { return Ok(None) };
        let any_cluster = names::cluster_tag("");
        let has_owner = found
            .tags
            .iter()
            .any(|(key, value)| key.starts_with(&any_cluster) && value == names::OWNED);
        let users_own = !self.model.balancer().name.is_empty() && !has_owner;
        let elsewhere = vpc.seen && found.vpc != vpc.at.id;
        if elsewhere || !(self.is_ours(&found.id) || users_own && vpc.seen) {
            let field = self.model.family.path("controlPlaneLoadBalancer.name");
            let fix = if self.model.is_legacy() {
                "Rename the cluster".into()
            } else {
                format!("Set {field} to another name")
            };
            return Err(Verdict::stalled(
                "NameConflict",
                format!("{} exists and is not ours. {fix}.", found.head()),
            ));
        }
        let same =
            found.classic == self.model.is_classic() && found.internal == self.model.is_internal();
        if !same && self.is_ours(&found.id) {
            let fix = format!(
                "has another type or scheme than {}, which cannot change. Set them back.",
                found.head()
            );
            return Err(self.invalid("controlPlaneLoadBalancer", fix));
        }
        Ok(Some(found))
    }

    fn manage_balancer(
        &mut self,
        vpc: &Vpc,
        found: Option<&Balancer>,
        subnets: &[(Ref, String)],
        groups: &Groups,
    ) -> bool {
        let (model, name) = (self.model, self.model.balancer_name());
        let (classic, internal, given) =
            (model.is_classic(), model.is_internal(), model.balancer());
        let slot = self.slot(
            Kind::Balancer,
            "balancer",
            &name,
            if model.is_legacy() { "" } else { &name },
            "apiserver",
        );
        let own_group = groups.get("apiserver-lb").into_iter().map(|group| &group.id);
        let mut wanted_groups: BTreeSet<_> =
            own_group.chain(&given.additional_security_groups).cloned().collect();
        if let Some(found) = found {
            let is_strange = |id: &&String| !wanted_groups.contains(*id) && !self.is_ours(id);
            let mut strange = found.groups.iter().filter(is_strange).cloned().collect();
            wanted_groups
                .extend(self.hold(&found.head(), &mut strange, |id| format!("the group {id}")));
        }
        let rules = vpc.at.once(self.is_ready(Part::ClusterSecurityGroups));
        let gateway = vpc.at.once(self.is_ready(Part::InternetGateway));
        let needs: Vec<_> = subnets.iter().map(|(at, _)| at).chain([&rules, &gateway]).collect();

        let first = Listener { port: model.port, target: API_PORT.to_string() };
        let create = |tags, _| Write::CreateBalancer {
            name: name.clone(),
            internal,
            subnets: subnets.iter().map(|(at, _)| at.id.clone()).collect(),
            groups: wanted_groups.iter().cloned().collect(),
            listener: classic.then(|| first.clone()),
            tags,
        };
        let at = self.fill(&slot, found.map(Balancer::head), &needs, create);

        if self
            .decision
            .steps
            .last()
            .is_some_and(|step| step.runnable && step.kind == Kind::Balancer)
        {
            self.decision.record.balancer =
                Some(FixedBalancer { name: name.clone(), classic, internal });
        }

        let listener =
            found.and_then(|found| found.listeners.iter().find(|l| l.port == model.port));
        let cross_zone = (attribute::CROSS_ZONE, &*given.cross_zone_load_balancing.to_string());
        let attributes = found.map(|found| &found.attributes);
        let target = if classic {
            self.health_check(&slot, &at, found.and_then(|found| found.health_check.as_ref()));
            self.set_attributes(
                &slot,
                &at,
                attributes,
                &[cross_zone, (attribute::IDLE_TIMEOUT, "600")],
            );
            Ref::to(&first.target)
        } else {
            self.set_attributes(&slot, &at, attributes, &[cross_zone]);
            self.target_group(vpc, listener)
        };
        if listener.is_none() && (found.is_some() || !classic) {
            let listener = Listener { port: model.port, target: target.id.clone() };
            self.step(
                &slot,
                &[&at, &target],
                Write::CreateListener { balancer: at.id.clone(), listener },
            );
        }

        let Some(found) = found else { return self.young_intent(&slot.key).is_none() };
        self.move_subnets(&slot, found, subnets);
        if found.groups.iter().cloned().collect::<BTreeSet<_>>() == wanted_groups {
            return true;
        }
        if !classic && found.groups.is_empty() {
            let note = format!(
                "{name} was created without security groups and cannot get any, so its ingress rules do not apply."
            );
            self.warn("BalancerWithoutGroups", note);
            return true;
        }
        self.step(
            &slot,
            &[&rules],
            Write::SetGroups { balancer: at.id, groups: wanted_groups.into_iter().collect() },
        );
        false
    }

    fn health_check(&mut self, slot: &Slot, at: &Ref, found: Option<&HealthCheck>) {
        let check = self.model.health_check();
        if self.model.is_classic() && matches!(check.parts().0, "SSL" | "HTTPS") {
            let note = "A classic balancer shares no cipher with Kubernetes 1.30 and later, so this \
                        healthCheckProtocol will fail. Use TCP, or a network balancer.";
            self.warn("HealthCheckMayFail", note.into());
        }
        if found != Some(&check) {
            self.step(slot, &[at], Write::SetHealthCheck { id: at.id.clone(), check });
        }
    }

    fn target_group(&mut self, vpc: &Vpc, listener: Option<&Listener>) -> Ref {
        let name = names::target_group(&self.ownership.owner);
        let in_use =
            listener.and_then(|l| self.all.target_groups.iter().find(|group| group.id == l.target));
        if let Some(theirs) = in_use.filter(|group| !self.is_ours(&group.id)) {
            return Ref::to(&theirs.id);
        }
        let found = in_use.or_else(|| {
            self.all.target_groups.iter().find(|g| g.name == name && self.is_ours(&g.id))
        });
        let slot = self.slot(
            Kind::TargetGroup,
            "target-group",
            "apiserver",
            &self.model.balancer_name(),
            "apiserver",
        );
        let check = self.model.health_check();
        let create = |tags, _| Write::CreateTargetGroup {
            vpc: vpc.at.id.clone(),
            name: name.clone(),
            port: API_PORT,
            check: check.clone(),
            tags,
        };
        let at = self.fill(&slot, found.map(TargetGroup::head), &[&vpc.at], create);
        if let Some(found) = found {
            self.health_check(&slot, &at, found.health_check.as_ref());
        }
        let wanted = [
            ("preserve_client_ip.enabled", &*self.model.balancer().preserve_client_ip.to_string()),
            ("target_health_state.unhealthy.connection_termination.enabled", "false"),
            ("target_health_state.unhealthy.draining_interval_seconds", "300"),
        ];
        self.set_attributes(&slot, &at, found.map(|found| &found.attributes), &wanted);
        at
    }

    fn report_balancer(&mut self, found: &Balancer) {
        if !found.failure.is_empty() {
            let message =
                format!("The balancer {} has failed: {}. Delete it.", found.name, found.failure);
            self.note(Verdict::stalled("BalancerFailed", message));
        } else if !found.active || found.dns_name.is_empty() {
            self.wait(format!("The balancer {} is provisioning.", found.name));
        }
        let zones: BTreeSet<_> =
            found.subnets.iter().filter_map(|id| self.zone_of(id)).cloned().collect();
        if let Some(why) = self.why_no_control_plane(&zones) {
            self.remark("NoControlPlaneZone", format!("The layout {why}"));
        }
        let ready = self.is_ready(Part::LoadBalancer);
        let (model, findings) = (self.model, &mut self.decision.findings);
        findings
            .failure_domains
            .iter_mut()
            .for_each(|(zone, balanced)| *balanced = zones.contains(zone));
        findings.balancer_zones = zones.into_iter().collect();
        findings.balancer = Some(found.clone());
        let (classic, internal) = (model.is_classic(), model.is_internal());
        self.decision.record.balancer =
            Some(FixedBalancer { name: found.name.clone(), classic, internal });
        if ready || self.observed.record.endpoint.is_some() {
            let mut endpoint = Endpoint::default();
            (endpoint.host, endpoint.port) = (found.dns_name.clone(), model.port);
            findings.endpoint = Some(endpoint);
        }
    }
}
