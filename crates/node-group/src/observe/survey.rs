//! Finds what one NodeGroup has in the cloud, and whether it may have what it asks for.

use std::sync::Arc;

use orlop_cloud::ErrorKind;
use orlop_cloud::members::OWNER_TAG;
use orlop_cloud::provision::{Blueprint, Cloud, Inventory, Provisioned};
use orlop_drain::unavailable;
use orlop_reconcile::Verdict;

use super::{Observer, Shared};
use crate::blueprint::group_name;
use crate::managed::{Intent, Managed, Zone};
use crate::object::TOKEN;

impl Observer<'_> {
    pub(super) async fn survey(
        &self,
        managed: &mut Managed,
        shared: &Shared,
    ) -> Result<(), Verdict> {
        let (record, settings) = (&managed.record, self.settings);
        if !record.place.is_empty()
            && (&*record.cluster_uid, &*record.place) != (&*settings.cluster_uid, self.place)
        {
            let message = format!(
                "Its groups were made for the cluster UID {} in {}, and Orlop now runs for {} in {}. Change the flags back.",
                record.cluster_uid, record.place, settings.cluster_uid, self.place
            );
            return Err(Verdict::stalled("ScopeChanged", message));
        }
        let nothing = Inventory::default();
        let inventory = shared.inventories.get(managed.name()).unwrap_or(&nothing);
        let is_ours = |owner: &Option<_>| owner.as_ref() == Some(&managed.owner);
        if let Some(twin) = inventory.groups.iter().find(|group| !is_ours(&group.owner)) {
            let message = format!(
                "The cloud group {} was made for an earlier NodeGroup of this name. To adopt it, annotate this one \
                 {TOKEN}={}, which is that group's tag orlop-owner.",
                twin.id,
                twin.owner.as_ref().map_or("", |owner| &owner.token)
            );
            return Err(Verdict::stalled("NameConflict", message));
        }
        let templates =
            Vec::from_iter(inventory.templates.iter().filter(|one| is_ours(&one.owner)));
        let zones = inventory
            .groups
            .iter()
            .map(|group| &group.zone)
            .chain(templates.iter().map(|one| &one.zone));
        for zone in zones.chain(&managed.record.zones.clone()) {
            self.read_zone(managed, zone, inventory).await?;
        }
        for template in templates {
            managed
                .zones
                .entry(template.zone.clone())
                .or_default()
                .templates
                .push(template.clone());
        }
        let is_known = |group: &Provisioned| {
            managed.zones.values().any(|zone| self.is_same(&zone.id, &group.id))
        };
        if let Some(copy) = inventory.groups.iter().find(|group| !is_known(group)) {
            let message = format!(
                "The cloud group {} has this NodeGroup's tags, but Orlop did not make it. Remove its tag orlop-owner.",
                copy.id
            );
            return Err(Verdict::stalled("NameConflict", message));
        }
        managed.is_surveyed = true;
        if managed.intent == Intent::Delete {
            return Ok(());
        }

        for blueprint in self.design(managed, shared).await? {
            self.read_zone(managed, &blueprint.zone, inventory).await?;
            let zone = managed.zones.entry(blueprint.zone.clone()).or_default();
            self.admit(zone, &blueprint, managed.is_new).await?;
            zone.blueprint = Some(Arc::new(blueprint));
        }
        Ok(())
    }

    /// A listing may lag, so a group that it lacks is read directly.
    async fn read_zone(
        &self,
        managed: &mut Managed,
        name: &str,
        inventory: &Inventory,
    ) -> Result<(), Verdict> {
        if managed.zones.contains_key(name) {
            return Ok(());
        }
        let mut zone = Zone { name: group_name(&managed.owner, name), ..Zone::default() };
        zone.id =
            self.cloud.group_id(&zone.name, name).await.map_err(|error| self.failed(error))?;
        let mut group =
            inventory.groups.iter().find(|group| self.is_same(&group.id, &zone.id)).cloned();
        // This also refuses a zone that does not exist, before it is recorded.
        if group.is_none() {
            group = self
                .cloud
                .provisioned(&zone.id, &self.settings.keys())
                .await
                .map_err(|error| self.failed(error))?;
        }
        zone.is_taken =
            group.as_ref().is_some_and(|group| group.owner.as_ref() != Some(&managed.owner));
        let token = group.as_ref().and_then(|group| group.tags.as_ref()?.get(OWNER_TAG));
        if zone.is_taken && token == Some(&managed.owner.token) {
            // Were it passed over as another's, a deletion would leave it running.
            let (keys, name) = (self.settings.keys(), &zone.name);
            let message = format!(
                "The cloud group {name} has lost one of the tags {}={} and {}={}. Put it back.",
                keys.cluster,
                managed.owner.cluster,
                keys.node_group,
                managed.name()
            );
            return Err(Verdict::stalled("NameConflict", message));
        }
        if let Some(group) = group.filter(|_| !zone.is_taken) {
            let roster = self.cloud.roster(&group.id).await.map_err(|error| self.failed(error))?;
            let is_short = |roster: &&orlop_cloud::members::Roster| {
                roster.members().filter(|one| one.failure.is_none()).count()
                    < roster.size.unsigned_abs() as usize
            };
            if let Some(roster) = roster.as_ref().filter(is_short) {
                // It only adds to a message.
                zone.launch_failure = self.cloud.launch_failure(roster).await.ok().flatten();
            }
            zone.group = roster.map(|roster| (group, Arc::new(roster)));
        }
        managed.zones.insert(name.into(), zone);
        Ok(())
    }

    async fn admit(
        &self,
        zone: &mut Zone,
        blueprint: &Blueprint,
        is_new: bool,
    ) -> Result<(), Verdict> {
        let conflict = |name: &str| {
            let message = format!(
                "Something in the cloud is called {name}, and is not this NodeGroup's. Delete or rename it."
            );
            Err(Verdict::stalled("NameConflict", message))
        };
        if zone.is_taken {
            return conflict(&zone.name);
        }
        if let Some(what) =
            zone.group.as_ref().and_then(|(group, _)| fixed_change(group, blueprint))
        {
            let message = format!(
                "In the zone {}, {what} cannot change. Undo the edit, or make a new NodeGroup.",
                blueprint.zone
            );
            return Err(Verdict::stalled("FixedFieldChanged", message));
        }
        if self.cloud.cloud() == Cloud::Azure
            || zone.templates.iter().any(|one| one.name == blueprint.template)
        {
            return Ok(());
        }
        self.cloud
            .find_image(&blueprint.machine.image)
            .await
            .map_err(|error| self.failed(error))?;
        if !is_new {
            match self
                .cloud
                .template(&blueprint.template, &self.settings.keys())
                .await
                .map_err(|error| self.failed(error))?
            {
                Some(template) if template.owner.as_ref() != Some(&blueprint.owner) => {
                    return conflict(&template.name);
                }
                template => zone.templates.extend(template),
            }
        }
        Ok(())
    }

    fn is_same(&self, a: &str, b: &str) -> bool {
        let conventions = self.cloud.conventions();
        conventions.identity(a) == conventions.identity(b)
    }

    /// A failed read stops its own NodeGroup, and no other.
    pub(super) fn failed(&self, error: orlop_cloud::Error) -> Verdict {
        let verdict = refusal_of(&error);
        if error.kind() != ErrorKind::UnknownImage {
            self.read.retry_for(unavailable(error, false));
        }
        verdict
    }
}

pub(crate) fn refusal_of(error: &orlop_cloud::Error) -> Verdict {
    let summary = error.summary();
    match error.kind() {
        ErrorKind::UnknownImage => Verdict::stalled(
            "ImageNotFound",
            format!("The cloud does not know the image: {summary}. Correct the class."),
        ),
        ErrorKind::Denied | ErrorKind::Invalid => Verdict::stalled(
            "CloudRefused",
            format!("The cloud has refused a call: {summary}. Orlop's log has its words."),
        ),
        _ => {
            Verdict::waiting("CloudUnavailable", format!("The cloud could not be read: {summary}."))
                .notable()
        }
    }
}

fn fixed_change(group: &Provisioned, blueprint: &Blueprint) -> Option<&'static str> {
    let (has, wanted) = (group.machine.as_ref().unwrap_or(&blueprint.machine), &blueprint.machine);
    // The publisher and offer of a marketplace image, or else the kind of gallery.
    let lineage = |image: &str| match image.strip_prefix('/') {
        Some(id) => {
            format!("{:?}", (id.split('/').next(), id.to_lowercase().contains("galleries/")))
        }
        None => Vec::from_iter(image.split(':').take(2)).join(":"),
    };
    let fields = [
        (
            group
                .subnet
                .as_ref()
                .is_some_and(|subnet| !subnet.eq_ignore_ascii_case(&blueprint.subnet)),
            "the subnet",
        ),
        (
            !lineage(&has.image).eq_ignore_ascii_case(&lineage(&wanted.image)),
            "the image's publisher, offer or kind",
        ),
        (!has.disk_type.eq_ignore_ascii_case(&wanted.disk_type), "diskType"),
        (has.is_accelerated != wanted.is_accelerated, "acceleratedNetworking"),
    ];
    fields.into_iter().find_map(|(differs, what)| differs.then_some(what))
}
