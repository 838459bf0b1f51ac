//! Creates and deletes zonal managed instance groups and their global templates.

use std::collections::BTreeMap;

use async_trait::async_trait;
use google_cloud_compute_v1::model::{
    InstanceGroupManager, InstanceGroupManagersSetInstanceTemplateRequest as SetTemplate,
    InstanceTemplate,
};
use serde_json::{Value, json};

use super::InstanceGroups;
use super::api::{LIST, failed, limited, operate};
use super::instance_groups::{MANAGERS, incomplete_scopes, link_to};
use super::link::{BASE, Link, Location};
use crate::access::invalid;
use crate::provision::{
    Blueprint, Cloud, Inventory, Order, Owner, OwnerKeys, Provisioned, Provisioner, Template,
    ZONE_TAG, check_empty, with_room,
};
use crate::requests::PageTokens;
use crate::{Error, Tags};

const TEMPLATES: &str = "instanceTemplates";
const LIST_TEMPLATES: &str = "compute.instanceTemplates.list";

#[async_trait]
impl Provisioner for InstanceGroups {
    fn cloud(&self) -> Cloud {
        Cloud::Gcp
    }

    fn place(&self) -> Result<String, Error> {
        Ok(self.project.clone())
    }

    async fn group_id(&self, name: &str, zone: &str) -> Result<String, Error> {
        let project = self.project_id(&self.project).await?;
        Ok(Link { project, location: Location::Zone(zone.into()), name: name.into() }
            .path(MANAGERS))
    }

    async fn inventory(&self, keys: &OwnerKeys, _: &str) -> Result<Inventory, Error> {
        let (project, mut inventory) =
            (self.project_id(&self.project).await?, Inventory::default());
        let (mut subnets, mut tokens, mut token) = (BTreeMap::new(), PageTokens::default(), None);
        loop {
            let request =
                self.api.templates.list().set_project(&project).set_filter("name eq ng-.*");
            let page = limited(request.set_or_clear_page_token(token).send()).await;
            let page = page.map_err(|error| failed(LIST_TEMPLATES, &error))?;
            for listed in &page.items {
                let template = template(listed, keys);
                subnets.extend(subnet_of(listed).map(|subnet| (template.name.clone(), subnet)));
                inventory.templates.push(template);
            }
            token = tokens.next(LIST_TEMPLATES, page.next_page_token.as_deref())?;
            if token.is_none() {
                break;
            }
        }
        tokens = PageTokens::default();
        loop {
            let page = self.api.page(&project, token).await?;
            inventory.has_gaps |= !incomplete_scopes(&page).is_empty();
            for manager in page.items.values().flat_map(|list| &list.instance_group_managers) {
                let link = manager.self_link.as_deref().and_then(|url| Link::parse(url, MANAGERS));
                let group = link
                    .map(|link| provisioned(&Link { project: project.clone(), ..link }, manager));
                inventory.groups.extend(group.map(|group| Provisioned {
                    subnet: subnets.get(&group.template).cloned(),
                    ..group
                }));
            }
            token = tokens.next(LIST, page.next_page_token.as_deref())?;
            if token.is_none() {
                return Ok(inventory);
            }
        }
    }

    async fn provisioned(&self, id: &str, _: &OwnerKeys) -> Result<Option<Provisioned>, Error> {
        Ok(self.read(id).await?.map(|(manager, whole)| provisioned(&manager.link, &whole)))
    }

    async fn template(&self, name: &str, keys: &OwnerKeys) -> Result<Option<Template>, Error> {
        Ok(self
            .api
            .find_template(&self.template_link(name))
            .await?
            .map(|found| template(&found, keys)))
    }

    async fn provision(&self, order: &Order, request: &str) -> Result<(), Error> {
        let (groups, templates) = (&self.api.zonal, &self.api.templates);
        let url = |name: &str| format!("{BASE}{}", self.template_link(name).path(TEMPLATES));
        macro_rules! send {
            ($call:literal, $request:expr) => {
                operate(
                    concat!("compute.", $call),
                    $request.set_project(&self.project).set_request_id(request).send(),
                )
                .await
            };
            ($call:literal, $request:expr, $id:expr) => {{
                let Link { location: Location::Zone(zone), name, .. } = link_to($id)? else {
                    return Err(invalid("the group is not zonal"));
                };
                send!($call, $request.set_zone(zone).set_instance_group_manager(name))
            }};
        }
        match order {
            Order::CreateTemplate(blueprint) => {
                let body = serde_json::from_value::<InstanceTemplate>(template_body(blueprint));
                let body =
                    body.map_err(|_| invalid("the instance template does not fit the API"))?;
                send!("instanceTemplates.insert", templates.insert().set_body(body))
            }
            Order::CreateGroup(blueprint, template) => {
                let Owner { cluster, node_group, token } = &blueprint.owner;
                let body = serde_json::from_value::<InstanceGroupManager>(json!({
                    "name": blueprint.name,
                    "baseInstanceName": blueprint.name,
                    // A group has no labels.
                    "description": format!("orlop {cluster} {node_group} {token}"),
                    "instanceTemplate": url(template),
                    "targetSize": blueprint.min,
                    "updatePolicy": { "type": "OPPORTUNISTIC" },
                }));
                let body = body.map_err(|_| invalid("the instance group does not fit the API"))?;
                send!(
                    "instanceGroupManagers.insert",
                    groups.insert().set_zone(&blueprint.zone).set_body(body)
                )
            }
            Order::Update { id, template, .. } => {
                let body = SetTemplate::new().set_instance_template(url(template));
                send!(
                    "instanceGroupManagers.setInstanceTemplate",
                    groups.set_instance_template().set_body(body),
                    id
                )
            }
            Order::Resize(read, size) => {
                with_room(self, read, *size).await?;
                send!("instanceGroupManagers.resize", groups.resize().set_size(*size), &read.id)
            }
            Order::DeleteGroup(read) => {
                check_empty(self, read).await?;
                send!("instanceGroupManagers.delete", groups.delete(), &read.id)
            }
            Order::DeleteTemplate(template) => {
                send!(
                    "instanceTemplates.delete",
                    templates.delete().set_instance_template(&template.name)
                )
            }
            Order::SetBounds(..) => Err(invalid("a managed instance group has no bounds")),
        }
    }
}

impl InstanceGroups {
    fn template_link(&self, name: &str) -> Link {
        Link { project: self.project.clone(), location: Location::Global, name: name.into() }
    }
}

fn template_body(blueprint: &Blueprint) -> Value {
    let (machine, labels) = (&blueprint.machine, &blueprint.instance_tags);
    let disk = json!({ "sourceImage": machine.image, "diskSizeGb": machine.disk_gb, "diskType": machine.disk_type, "labels": labels });
    let external =
        machine.is_public.then(|| json!({ "name": "external", "type": "ONE_TO_ONE_NAT" }));
    let account = |email| json!({ "email": email, "scopes": ["https://www.googleapis.com/auth/cloud-platform"] });
    // Machines with GPUs cannot migrate, and most others may not do anything else.
    let has_gpus =
        ["a2-", "a3-", "a4", "g2-", "g4-"].iter().any(|family| machine.kind.starts_with(family));
    let maintenance = if machine.is_spare || has_gpus { "TERMINATE" } else { "MIGRATE" };
    let items = [
        ("user-data", &*String::from_utf8_lossy(&blueprint.user_data)),
        ("kube-env", &blueprint.kube_env),
    ]
    .map(|(key, value)| json!({ "key": key, "value": value }));
    let properties = json!({
        "machineType": machine.kind,
        "labels": labels,
        "tags": { "items": machine.firewalls },
        "disks": [{ "boot": true, "autoDelete": true, "initializeParams": disk }],
        "networkInterfaces": [{ "subnetwork": blueprint.subnet, "accessConfigs": Vec::from_iter(external) }],
        "serviceAccounts": Vec::from_iter(machine.identity.as_ref().map(account)),
        "scheduling": { "preemptible": machine.is_spare, "automaticRestart": !machine.is_spare, "onHostMaintenance": maintenance },
        "metadata": { "items": items },
    });
    json!({ "name": blueprint.template, "properties": properties })
}

fn subnet_of(template: &InstanceTemplate) -> Option<String> {
    let link = template.properties.as_ref()?.network_interfaces.first()?.subnetwork.as_deref()?;
    Some(Link::parse(link, "subnetworks")?.path("subnetworks"))
}

fn template(listed: &InstanceTemplate, keys: &OwnerKeys) -> Template {
    let labels =
        Tags::from_iter(listed.properties.iter().flat_map(|properties| &properties.labels));
    let name = listed.name.clone().unwrap_or_default();
    Template {
        reference: name.clone(),
        name,
        owner: keys.owner(&labels),
        zone: labels.get(ZONE_TAG).unwrap_or_default().into(),
    }
}

fn provisioned(link: &Link, manager: &InstanceGroupManager) -> Provisioned {
    let owner = match Vec::from_iter(manager.description.iter().flat_map(|text| text.split(' ')))[..]
    {
        ["orlop", cluster, node_group, token] => Some(Owner::new(cluster, node_group, token)),
        _ => None,
    };
    let template = manager.instance_template.as_deref().and_then(|url| Link::parse(url, TEMPLATES));
    Provisioned {
        id: link.path(MANAGERS),
        autoscaler_name: format!("{BASE}{}", link.path("instanceGroups")),
        owner,
        zone: if let Location::Zone(zone) = &link.location { zone.clone() } else { String::new() },
        template: template.map(|link| link.name).unwrap_or_default(),
        ..Provisioned::default()
    }
}
