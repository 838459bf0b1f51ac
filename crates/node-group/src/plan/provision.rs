//! A zone's template, its group and its size.

use std::sync::Arc;

use orlop_cloud::members::Roster;
use orlop_cloud::provision::{Blueprint, Cloud, Order, Provisioned, Template};
use orlop_reconcile::{Action, Impact};

use super::{Planner, Work};
use crate::apply::Call;
use crate::managed::Zone;

impl<'a> Planner<'a> {
    pub(super) fn provide(&mut self, name: &str, zone: &'a Zone, blueprint: &Arc<Blueprint>) {
        self.record.tag_keys.extend(blueprint.group_tags.keys().cloned());
        let template = self.template(zone, blueprint);
        let Some((group, roster)) = zone.group.as_ref().filter(|(group, _)| !group.is_deleting)
        else {
            self.note(Work::Provisioning, format!("The group of the zone {name} is being made."));
            return self.create_group(zone, blueprint, template.filter(|_| zone.group.is_none()));
        };
        let is_mirrored = self.keep_scaling_group(zone, group);
        if !is_mirrored {
            self.note(
                Work::Provisioning,
                format!("The ScalingGroup of the zone {name} is being written."),
            );
        }
        if self.update(zone, (group, blueprint), template.as_deref()) {
            self.note(
                Work::Provisioning,
                format!("The group of the zone {name} is getting its new template or tags."),
            );
        } else {
            // A member's revision may be read from its template.
            let is_run = |one: &Template| {
                roster
                    .instances
                    .iter()
                    .any(|instance| instance.boot.template.as_ref() == Some(&one.name))
            };
            for old in
                zone.templates.iter().filter(|one| one.name != blueprint.template && !is_run(one))
            {
                self.delete_template(old);
            }
        }

        let Some(max) = self.managed.spec.as_ref().map(|spec| spec.max) else { return };
        let bounds = roster.bounds.as_ref().map(|bounds| (*bounds.start(), *bounds.end()));
        let wanted = bounds.map(|(least, most)| {
            // A lower maximum would have the cloud end nodes without a drain.
            let may_lower = !zone.has_open_replacement && roster.size <= max;
            (
                if zone.has_open_replacement { least } else { blueprint.min },
                if may_lower { blueprint.max } else { most.max(blueprint.max) },
            )
        });
        let is_bounded = self.set_bounds(zone, roster, wanted);
        if zone.has_open_replacement {
            return self.leave_marks(zone);
        }
        if !is_bounded || !(blueprint.min..=max).contains(&roster.size) {
            let message = format!(
                "The group of the zone {name} has the size {}, and is to have {} to {max}.",
                roster.size, blueprint.min
            );
            match self.managed.surplus(zone) {
                // The autoscaler must know the new maximum, or it would add what we remove.
                1.. if is_bounded && is_mirrored => self.shrink(zone, roster),
                1.. => self.leave_marks(zone),
                0 if is_bounded
                    && (roster.size < blueprint.min
                        || roster.instances.len() <= max.unsigned_abs() as usize) =>
                {
                    self.resize(zone, roster, roster.size.clamp(blueprint.min, max));
                }
                0 => {}
            }
            self.note(Work::Scaling, message);
        }
    }

    /// The reference of the blueprint's template, once that exists.
    fn template(&mut self, zone: &Zone, blueprint: &Arc<Blueprint>) -> Option<String> {
        let is_stored = !self.managed.is_new;
        if self.scene.cloud == Cloud::Azure {
            return is_stored.then(|| blueprint.template.clone());
        }
        let found = zone.templates.iter().find(|one| one.name == blueprint.template);
        if found.is_none() {
            let name = if is_stored { blueprint.template.clone() } else { self.shown(zone) };
            let change = self.change(
                Action::Create,
                ("Template", &name),
                &format!("the zone {} needs it", blueprint.zone),
                vec![machine(blueprint)],
            );
            match is_stored {
                true => self.send(
                    &blueprint.template,
                    Call::Provision(Order::CreateTemplate(blueprint.clone())),
                    change,
                    None,
                ),
                false => self.foresee(change),
            }
        }
        found.map(|template| template.reference.clone())
    }

    /// A name depends on the token, so a plan cannot know it until that is stored.
    pub(super) fn shown(&self, zone: &Zone) -> String {
        match zone.name.rsplit_once('-').filter(|_| self.managed.is_new) {
            Some((stem, _)) => format!("{stem}-<new>"),
            None => zone.name.clone(),
        }
    }

    fn create_group(&mut self, zone: &Zone, blueprint: &Arc<Blueprint>, template: Option<String>) {
        let (name, Blueprint { subnet, min, .. }) = (self.shown(zone), &**blueprint);
        let details = vec![format!("{min} nodes in {subnet}"), machine(blueprint)];
        let reason = format!("the zone {} has no group", blueprint.zone);
        let change = self.change(Action::Create, ("CloudGroup", &name), &reason, details);
        match template {
            Some(template) => {
                let news = (
                    "GroupCreated",
                    format!("The cloud group {name} is created in {}.", blueprint.zone),
                );
                self.send(
                    &zone.name,
                    Call::Provision(Order::CreateGroup(blueprint.clone(), template)),
                    change,
                    Some(news),
                );
            }
            None => self.foresee(change),
        }
        if zone.scaling_group.is_none() {
            self.foresee(self.change(
                Action::Create,
                ("ScalingGroup", &name),
                "its cloud group will need it",
                Vec::new(),
            ));
        }
    }

    /// Whether the group differs from its blueprint in anything but its size.
    fn update(
        &mut self,
        zone: &Zone,
        (group, blueprint): (&Provisioned, &Arc<Blueprint>),
        template: Option<&str>,
    ) -> bool {
        let (mut details, mut removed) = (Vec::new(), Vec::new());
        if let Some(tags) = &group.tags {
            let wrong =
                blueprint.group_tags.iter().filter(|(key, value)| tags.get(key) != Some(value));
            details.extend(wrong.map(|(key, _)| format!("set the tag {key}")));
            let is_wanted = |key: &String| {
                blueprint.group_tags.keys().any(|own| {
                    own == key
                        || (self.scene.cloud == Cloud::Azure && own.eq_ignore_ascii_case(key))
                })
            };
            removed.extend(
                self.record
                    .tag_keys
                    .iter()
                    .filter(|key| tags.get(key).is_some() && !is_wanted(key))
                    .cloned(),
            );
            details.extend(removed.iter().map(|key| format!("remove the tag {key}")));
        }
        let has_drifted = group.machine.as_ref().is_some_and(|has| {
            let wanted = &blueprint.machine;
            !has.kind.eq_ignore_ascii_case(&wanted.kind)
                || !has.image.eq_ignore_ascii_case(&wanted.image)
                || has.disk_gb != wanted.disk_gb
        });
        let is_switched = template != Some(&group.template) || has_drifted;
        if !is_switched && details.is_empty() {
            return false;
        }

        let outdated = zone.members().filter(|member| zone.is_outdated(member)).count();
        let is_revised = zone.group.as_ref().is_some_and(|(_, roster)| {
            roster.launches.revision.as_ref() != Some(&blueprint.revision)
        });
        let changed =
            self.managed.inputs.iter().filter(|(name, hash)| {
                self.record.inputs.get(*name).is_some_and(|was| was != *hash)
            });
        let changed = Vec::from_iter(changed.map(|(name, _)| name.as_str())).join(", ");
        let effect = match (is_revised, &*changed) {
            (false, _) => "no node is replaced".into(),
            (true, "") => format!("a new revision: {outdated} nodes will be replaced"),
            (true, changed) => {
                format!("a new revision, with another {changed}: {outdated} nodes will be replaced")
            }
        };
        details.insert(0, effect.clone());
        let reason =
            if is_switched { "its template is out of date" } else { "its tags are out of date" };
        let mut change = self.change(Action::Update, ("CloudGroup", &zone.name), reason, details);
        change.impact = (is_revised && outdated > 0).then_some(Impact::Restarts);
        match template {
            Some(template) => {
                let order = Order::Update {
                    id: group.id.clone(),
                    blueprint: blueprint.clone(),
                    template: template.into(),
                    removed,
                };
                let news = (
                    "TemplateChanged",
                    format!("The cloud group {} has a new template: {effect}.", zone.name),
                );
                self.send(&zone.name, Call::Provision(order), change, is_switched.then_some(news));
            }
            None => self.foresee(change),
        }
        true
    }

    /// Whether the group has the `wanted` bounds, or is on a cloud that has none.
    pub(super) fn set_bounds(
        &mut self,
        zone: &Zone,
        roster: &Arc<Roster>,
        wanted: Option<(i32, i32)>,
    ) -> bool {
        let Some(((min, max), has)) =
            wanted.zip(roster.bounds.as_ref()).filter(|((min, max), has)| **has != (*min..=*max))
        else {
            return true;
        };
        let details = vec![format!("bounds: {} to {} -> {min} to {max}", has.start(), has.end())];
        let change =
            self.change(Action::Update, ("CloudGroup", &zone.name), "its bounds differ", details);
        self.send(
            &format!("{} size", zone.name),
            Call::Provision(Order::SetBounds(roster.clone(), min, max)),
            change,
            None,
        );
        false
    }

    pub(super) fn resize(&mut self, zone: &Zone, roster: &Arc<Roster>, size: i32) {
        let reason = if size > roster.size {
            "it is below its minimum"
        } else {
            "no instance fills its size"
        };
        let change = self.change(
            Action::Update,
            ("CloudGroup", &zone.name),
            reason,
            vec![format!("size: {} -> {size}", roster.size)],
        );
        self.send(
            &format!("{} size", zone.name),
            Call::Provision(Order::Resize(roster.clone(), size)),
            change,
            None,
        );
    }

    pub(super) fn delete_template(&mut self, template: &Template) {
        let change = self.change(
            Action::Delete,
            ("Template", &template.name),
            "no group needs it",
            Vec::new(),
        );
        self.send(
            &template.name,
            Call::Provision(Order::DeleteTemplate(template.clone())),
            change,
            None,
        );
    }
}

fn machine(blueprint: &Blueprint) -> String {
    let machine = &blueprint.machine;
    let spare = if machine.is_spare { ", from spare capacity" } else { "" };
    format!(
        "{} with {} and {} GB of {}{spare}",
        machine.kind, machine.image, machine.disk_gb, machine.disk_type
    )
}
