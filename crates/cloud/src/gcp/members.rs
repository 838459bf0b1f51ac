//! A zonal managed instance group's instances, and its size.

use std::collections::BTreeMap;

use async_trait::async_trait;
use google_cloud_compute_v1::model::managed_instance::CurrentAction;
use google_cloud_compute_v1::model::{
    InstanceGroupManager, InstanceGroupManagersCreateInstancesRequest,
    InstanceGroupManagersDeleteInstancesRequest, ManagedInstance, PerInstanceConfig,
};

use super::api::{failed, limited, operate, unless_absent};
use super::instance_groups::{MANAGERS, Template, link_to};
use super::link::{BASE, Link, Location};
use super::{InstanceGroups, group_image};
use crate::access::invalid;
use crate::members::{Boot, Instance, Members, REVISION_TAG, Roster, State, Write};
use crate::requests::{PageTokens, changed};
use crate::{Error, ErrorKind, Image};

const LIST: &str = "compute.instanceGroupManagers.listManagedInstances";
const REGIONAL: &str = "It is regional. Use a group for each zone.";

#[async_trait]
impl Members for InstanceGroups {
    async fn roster(&self, id: &str) -> Result<Option<Roster>, Error> {
        let Some((manager, whole)) = self.read(id).await? else { return Ok(None) };
        let template = manager.template?;
        let read = Template::from(self.api.template(&template).await?);
        let (launches, mut instances) = (boot_of(&read), Vec::new());
        let mut unsupported = Some(REGIONAL);
        if let Location::Zone(zone) = &manager.link.location {
            let known = BTreeMap::from([(template, launches.clone())]);
            instances = self.instances(&manager.link, zone, known).await?;
            unsupported = unsupported_in(&whole);
        }
        Ok(Some(Roster {
            id: manager.link.path(MANAGERS),
            tags: read.labels.into_iter().chain(manager.labels).collect(),
            size: whole.target_size.ok_or_else(|| malformed("no targetSize"))?,
            launches,
            instances,
            unsupported: unsupported.map(String::from),
            name_prefix: Some(whole.base_instance_name.unwrap_or(manager.link.name)),
            ..Roster::default()
        }))
    }

    fn how_to_pin(&self, image: &str) -> Option<&'static str> {
        (!is_pinned(image))
            .then_some("one image and not a family, as projects/<project>/global/images/<name>")
    }

    async fn write(&self, group: &Roster, write: &Write, request: &str) -> Result<(), Error> {
        let link = link_to(&group.id)?;
        let Location::Zone(zone) = &link.location else { return Err(invalid(REGIONAL)) };
        macro_rules! send {
            ($call:literal, $method:ident, $set:ident, $value:expr) => {{
                let call = self.api.zonal.$method().set_project(&link.project).set_zone(zone);
                let call = call.set_instance_group_manager(&link.name).set_request_id(request);
                operate(concat!("compute.instanceGroupManagers.", $call), call.$set($value).send())
                    .await
            }};
        }
        match write {
            Write::SetImage(image) => {
                let body = group_image::prepare(self, &group.id, image, request).await?;
                let Some(body) = body else { return Ok(()) };
                send!("setInstanceTemplate", set_instance_template, set_body, body)
            }
            Write::Grow { name } => {
                let named = PerInstanceConfig::new().set_or_clear_name(name.as_deref());
                let body =
                    InstanceGroupManagersCreateInstancesRequest::new().set_instances([named]);
                send!("createInstances", create_instances, set_body, body)
            }
            Write::Terminate(name) => {
                let body = InstanceGroupManagersDeleteInstancesRequest::new()
                    .set_instances([format!("zones/{zone}/instances/{name}")])
                    .set_skip_instances_on_validation_error(true);
                send!("deleteInstances", delete_instances, set_body, body)
            }
            Write::Shrink => {
                // The call cannot be made conditional, so it follows a read of its own.
                let now = self.roster(&group.id).await?.filter(|now| now.size == group.size);
                now.filter(|now| now.members().count() < now.size as usize).ok_or_else(changed)?;
                send!("resize", resize, set_size, group.size - 1)
            }
            Write::LowerMax(_) => Err(invalid("a managed instance group has no maximum")),
        }
    }
}

impl InstanceGroups {
    async fn instances(
        &self,
        group: &Link,
        zone: &str,
        mut templates: BTreeMap<Link, Boot>,
    ) -> Result<Vec<Instance>, Error> {
        let id = group.path(MANAGERS);
        let (mut known, mut kept, mut instances) =
            (self.boot_images.of(&id), BTreeMap::new(), vec![]);
        for listed in self.managed_instances(group, zone).await? {
            let mut instance = instance(&listed, &group.project, zone)?;
            let template = listed.version.and_then(|version| version.instance_template);
            if let Some(link) = template.and_then(|url| Link::parse(&url, "instanceTemplates")) {
                if !templates.contains_key(&link) {
                    let found = self.api.find_template(&link).await?.map(Template::from);
                    templates.insert(link.clone(), found.as_ref().map(boot_of).unwrap_or_default());
                }
                instance.boot = templates.get(&link).cloned().unwrap_or_default();
                instance.boot.template = Some(link.name);
            }
            if !instance.boot.image.as_deref().is_some_and(is_pinned) {
                let key = listed.id.map(|number| number.to_string());
                instance.boot.image = match key.as_ref().and_then(|key| known.remove(key)?) {
                    Some(image) => Some(image),
                    None => self.boot_image(&group.project, zone, &instance.id).await?,
                };
                kept.extend(key.map(|key| (key, instance.boot.image.clone())));
            }
            instances.push(instance);
        }
        self.boot_images.keep(&id, kept);
        Ok(instances)
    }

    async fn managed_instances(
        &self,
        group: &Link,
        zone: &str,
    ) -> Result<Vec<ManagedInstance>, Error> {
        let request = self.api.zonal.list_managed_instances().set_project(&group.project);
        let request = request.set_zone(zone).set_instance_group_manager(&group.name);
        let (mut instances, mut tokens, mut token) = (Vec::new(), PageTokens::default(), None);
        loop {
            let page = limited(request.clone().set_or_clear_page_token(token).send()).await;
            let page = page.map_err(|error| failed(LIST, &error))?;
            token = tokens.next(LIST, page.next_page_token.as_deref())?;
            instances.extend(page.managed_instances);
            if token.is_none() {
                return Ok(instances);
            }
        }
    }

    /// A group names each boot disk after its instance.
    async fn boot_image(
        &self,
        project: &str,
        zone: &str,
        name: &str,
    ) -> Result<Option<String>, Error> {
        let request = self.api.disks.get().set_project(project).set_zone(zone).set_disk(name);
        let disk = unless_absent(limited(request.send()).await);
        let disk = disk.map_err(|error| failed("compute.disks.get", &error))?;
        let user = format!("/instances/{name}");
        let image = disk.filter(|disk| disk.users.iter().any(|link| link.ends_with(&user)));
        Ok(image.and_then(|disk| Some(disk.source_image?.trim_start_matches(BASE).into())))
    }
}

fn malformed(what: &str) -> Error {
    Error::new(ErrorKind::Unavailable, format!("Compute Engine gave a group with {what}"))
}

fn is_pinned(image: &str) -> bool {
    let path = image.strip_prefix(BASE).unwrap_or(image);
    path.starts_with("projects/")
        && Link::parse(path, "images").is_some_and(|link| link.location == Location::Global)
}

fn boot_of(template: &Template) -> Boot {
    Boot {
        image: if let Image::Known(image) = &template.image { Some(image.clone()) } else { None },
        revision: template.labels.get(REVISION_TAG).cloned(),
        template: None,
    }
}

fn instance(listed: &ManagedInstance, project: &str, zone: &str) -> Result<Instance, Error> {
    let link = listed.instance.as_deref().and_then(|url| Link::parse(url, "instances"));
    let name = link.map(|link| link.name).or(listed.name.clone());
    let name = name.ok_or_else(|| malformed("a nameless instance"))?;
    let errors = listed.last_attempt.iter().flat_map(|attempt| &attempt.errors);
    Ok(Instance {
        provider_id: format!("gce://{project}/{zone}/{name}"),
        zone: zone.into(),
        addresses: vec![name.clone()],
        state: match listed.current_action {
            Some(CurrentAction::Deleting | CurrentAction::Abandoning) => State::Leaving,
            Some(CurrentAction::Creating | CurrentAction::CreatingWithoutRetries) => {
                State::Starting
            }
            _ => State::Running,
        },
        boot: Boot::default(),
        failure: errors.flat_map(|all| &all.errors).find_map(|error| error.message.clone()),
        id: name,
    })
}

fn unsupported_in(group: &InstanceGroupManager) -> Option<&'static str> {
    let updates = group.update_policy.as_ref().and_then(|policy| policy.r#type.as_ref());
    let preserved =
        group.stateful_policy.as_ref().and_then(|policy| policy.preserved_state.as_ref());
    let rules = [
        (group.versions.len() > 1, "It has two versions of its template. Finish that update."),
        (
            preserved.is_some_and(|state| *state != Default::default()),
            "It has a stateful policy, and a new instance would lack that state. Remove the policy.",
        ),
        (
            group.status.as_ref().is_some_and(|status| status.autoscaler.is_some()),
            "A GCP autoscaler sets its size. Delete that autoscaler.",
        ),
        (
            updates.is_some_and(|updates| updates.name() != Some("OPPORTUNISTIC")),
            "GCP would replace its nodes without a drain. Set updatePolicy.type to OPPORTUNISTIC.",
        ),
    ];
    rules.into_iter().find_map(|(applies, why)| applies.then_some(why))
}
