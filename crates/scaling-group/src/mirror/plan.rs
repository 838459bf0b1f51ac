//! Decides a pass. No client, no clock, no await.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use orlop_api::update::{NodeRole, ScalingGroup, ScalingGroupSpec};
use orlop_cloud::{Conventions, ErrorKind, Group};
use orlop_reconcile::{MANAGED_BY, MANAGER, ObjectId, Warning, is_managed};

use super::observe::{Listed, Observed};
use super::presence::Presence;
use super::tags::{Profile, profile};
use super::{limits, naming};
use crate::Settings;
use crate::listed::claimed;

const NODE_VERSION: &str = "constellation-version";

#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "a pass has few steps, and all are large")]
pub(super) enum Step {
    Create(ScalingGroup),
    Update { object: ScalingGroup, wanted: ScalingGroup },
    Delete { object: ScalingGroup, cause: String },
}

#[derive(Debug, Default)]
pub(crate) struct MirrorPlan {
    /// At most one for each object, so they may be applied in any order.
    pub(super) steps: Vec<Step>,
    pub(super) warnings: Vec<Warning>,
    /// How long until an object's removal grace ends.
    pub(super) next_removal: Option<Duration>,
}

pub(super) fn plan(
    settings: &Settings,
    conventions: &Conventions,
    seen: &Observed,
    now: Timestamp,
) -> MirrorPlan {
    let mut planner = Planner { settings, conventions, seen, now, plan: MirrorPlan::default() };
    planner.plan.warnings.extend(seen.versions.values().filter_map(|version| version.warning()));
    seen.objects.active().for_each(|object| planner.plan_object(object));
    if let Ok(listed) = &seen.listing {
        planner.add_newcomers(listed);
        planner.warn_about_listing(listed);
    }
    planner.plan
}

struct Planner<'a> {
    settings: &'a Settings,
    conventions: &'a Conventions,
    seen: &'a Observed,
    now: Timestamp,
    plan: MirrorPlan,
}

impl Planner<'_> {
    fn plan_object(&mut self, object: &ScalingGroup) {
        let Self { settings, conventions, seen, now, .. } = *self;
        let (identity, owner) = (conventions.identity(&object.spec.group_id), settings.owner());
        let listed = seen.listing.as_ref().ok();
        let presence = listed.map(|listed| Presence::of(object, &identity, &owner, listed, seen));

        if let Some(presence) = &presence
            && let Some(wait) = presence.time_to_removal(object, settings.removal_grace, now)
        {
            if wait.is_zero() {
                let (object, cause) = (object.clone(), presence.message());
                return self.plan.steps.push(Step::Delete { object, cause });
            }
            self.plan.next_removal =
                Some(self.plan.next_removal.map_or(wait, |next| next.min(wait)));
        }

        let mut wanted = object.clone();
        if let Some(group) = seen.group(&identity) {
            let profile = profile(settings, conventions, group);
            if group.tags.has(&owner) && profile.mirrored {
                self.warn_about_role(object, &profile);
                wanted.spec.node_group_name = profile.node_group;
            }
            self.warn_about_size(object, group);
            self.warn_about_autoscaling(object, group);
        }
        if wanted.spec != object.spec {
            self.plan.steps.push(Step::Update { object: object.clone(), wanted });
        }
    }

    fn add_newcomers(&mut self, listed: &Listed) {
        let Self { settings, conventions, seen, .. } = *self;
        let claimed = claimed(seen.objects.all(), conventions);
        let newcomers: BTreeMap<_, _> = (listed.mirrored(settings, conventions))
            .filter(|(identity, _)| !claimed.contains(*identity))
            .map(|(identity, group)| (identity.as_str(), group.name.as_str()))
            .collect();
        let names =
            naming::assign(&newcomers, seen.objects.all().iter().map(|o| o.name_any()).collect());

        for identity in newcomers.keys() {
            let group = &listed.groups[*identity];
            let Some(name) = names.get(identity) else {
                let taken = naming::hashed(identity, &group.name);
                let note = format!("It gets no object until the ScalingGroup {taken} is deleted.");
                self.warn(ObjectId::external("Cloud group", &group.id), "NameTaken", note);
                continue;
            };
            let mut object = new_object(name, group, profile(settings, conventions, group));
            limits::start(&mut object.spec, group, &seen.autoscalers);
            self.warn_about_autoscaling(&object, group);
            self.plan.steps.push(Step::Create(object));
        }
    }

    fn warn_about_role(&mut self, object: &ScalingGroup, profile: &Profile) {
        let left_blank = object.spec.role.is_none() && !is_managed(&object.metadata);
        if profile.role != object.spec.role && !left_blank {
            let show = |role: Option<NodeRole>| role.map_or("unknown".into(), |r| r.to_string());
            let note = format!(
                "spec.role is {}, but by the group's tags it is {}. Correct spec.role or the tag {}.",
                show(object.spec.role),
                show(profile.role),
                self.settings.role_tag,
            );
            self.warn(ObjectId::of(object), "RoleChanged", note);
        }
    }

    fn warn_about_size(&mut self, object: &ScalingGroup, group: &Group) {
        let ScalingGroupSpec { autoscaling, max, role, .. } = object.spec;
        let bounded = (autoscaling || max > 0) && role != Some(NodeRole::ControlPlane);
        if let Some(size) = group.size.filter(|size| bounded && *size > i64::from(max)) {
            let note = format!(
                "spec.max is {max}, but the group has {size} nodes. Raise spec.max, or autoscaling \
                 will hold the group below its present size."
            );
            self.warn(ObjectId::of(object), "MaxBelowSize", note);
        }
    }

    fn warn_about_autoscaling(&mut self, object: &ScalingGroup, group: &Group) {
        let ScalingGroupSpec { autoscaling: true, min, max, .. } = object.spec else { return };
        if let Some(bounds) =
            group.bounds.as_ref().filter(|own| !(own.contains(&min) && own.contains(&max)))
        {
            let note = format!(
                "spec.min and spec.max are {min} and {max}, but the cloud keeps the group between {} and {}. \
                 Change either, or autoscaling stops at the cloud's bounds.",
                bounds.start(),
                bounds.end()
            );
            self.warn(ObjectId::of(object), "OutsideCloudBounds", note);
        }
        if let Some(caveat) = &group.autoscaler_caveat {
            self.warn(ObjectId::of(object), "AutoscalerMayFail", caveat.clone());
        }
    }

    fn warn_about_listing(&mut self, listed: &Listed) {
        for gap in &listed.gaps {
            let scope = if gap.scope.is_empty() { "(all)" } else { &gap.scope };
            let note = format!("A group of ours may be hidden here: {}.", gap.cause.summary());
            self.warn(ObjectId::external("Cloud scope", scope), "ListingIncomplete", note);
        }
        for denial in self.seen.read_errors().filter(|error| error.kind() == ErrorKind::Denied) {
            let warning = Warning::new(
                ObjectId::external("Cloud scope", "(all)"),
                "ReadDenied",
                denial.summary(),
            );
            if !self.plan.warnings.contains(&warning) {
                self.plan.warnings.push(warning);
            }
        }
        if listed.groups.is_empty() && listed.gaps.is_empty() {
            let Settings { uid_tag, cluster_uid, .. } = self.settings;
            let note = format!(
                "No group has the tag {uid_tag}={cluster_uid}. Check --uid-tag, --cluster-uid and \
                 the region or scope."
            );
            self.warn(ObjectId::external("Cloud scope", "(all)"), "NoGroups", note);
        }
    }

    fn warn(&mut self, object: ObjectId, reason: &'static str, note: String) {
        self.plan.warnings.push(Warning::new(object, reason, note));
    }
}

fn new_object(name: &str, group: &Group, profile: Profile) -> ScalingGroup {
    let mut object = ScalingGroup::new(name, ScalingGroupSpec::default());
    object.labels_mut().insert(MANAGED_BY.into(), MANAGER.into());
    object.metadata.generation = Some(1);
    let spec = &mut object.spec;
    spec.node_image = NODE_VERSION.into();
    spec.group_id.clone_from(&group.id);
    spec.autoscaler_group_name = group.autoscaler_name.clone().unwrap_or_default();
    spec.node_group_name = profile.node_group;
    spec.role = profile.role;
    object
}
