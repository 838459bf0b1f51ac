//! A zonal group's instances, and the calls that change the group.

use anyhow::{Context, Result};
use async_trait::async_trait;
use serde_json::{Value, json};

use super::{Gcp, PAGE_SIZE, State, location_of, point_at};
use crate::clouds::{Machine, Machines, Reply, Request, Sizes, TestCloud, TestFleet};
use crate::lock;

impl State {
    fn resource(&self, path: &str) -> Value {
        lock(&self.resources).get(path.trim_start_matches(Gcp::BASE)).cloned().unwrap_or_default()
    }

    /// A new machine of the group at `path`.
    fn machine(&self, path: &str, name: Option<&str>, number: u32) -> Machine {
        let template = text(&self.resource(path)["instanceTemplate"]).to_owned();
        let (properties, zone) = (self.resource(&template)["properties"].take(), segment(path, 3));
        let name = name.map_or_else(|| format!("{}-{number:04}", segment(path, 5)), String::from);
        Machine {
            provider_id: format!("gce://{}/{zone}/{name}", Gcp::PROJECT),
            // A family stands for its newest image.
            image: image_in(&properties).replace("/family/node", "/node-1"),
            revision: properties["labels"]["orlop-revision"].as_str().map(String::from),
            zone: zone.into(),
            id: name.clone(),
            name,
            template,
            ..Machine::default()
        }
    }

    pub(super) fn resize(&self, path: &str, size: u32) {
        lock(&self.resources)
            .entry(path.into())
            .and_modify(|group| group["targetSize"] = json!(size));
        lock(&self.fleet).fill(segment(path, 5), size, |number| self.machine(path, None, number));
    }

    fn size(&self, path: &str) -> u32 {
        self.resource(path)["targetSize"].as_u64().unwrap_or_default() as u32
    }

    fn remove(&self, path: &str, name: &str) -> bool {
        let was_member = lock(&self.fleet).end(segment(path, 5), name);
        self.resize(path, self.size(path) - u32::from(was_member));
        was_member
    }

    pub(super) fn read_instances(&self, request: &Request, path: &str) -> Reply {
        let link = |machine: &Machine| {
            format!(
                "{}projects/{}/zones/{}/instances/{}",
                Gcp::BASE,
                Gcp::PROJECT,
                machine.zone,
                machine.id
            )
        };
        if segment(path, 4) == "disks" {
            let found =
                lock(&self.fleet).all().iter().find(|one| one.id == segment(path, 5)).cloned();
            let disk = |one: Machine| json!({ "sourceImage": format!("{}{}", Gcp::BASE, one.image), "users": [link(&one)] });
            return found
                .map_or_else(|| Gcp::error(404, "notFound"), |one| Reply::new(200, disk(one)));
        }
        let mut machines = lock(&self.fleet).of(segment(path, 5));
        machines.sort_by(|a, b| a.id.cmp(&b.id));
        machines.retain(|machine| machine.id.as_str() > request.field("pageToken"));
        let token = machines.get(PAGE_SIZE).map(|_| machines[PAGE_SIZE - 1].id.clone());
        let described = machines.iter().take(PAGE_SIZE).map(|machine| {
            let action = match machine {
                _ if machine.is_leaving() => "DELETING",
                _ if machine.is_starting() => "CREATING",
                _ => "NONE",
            };
            let id = machine.id.bytes().fold(0u64, |id, byte| id.wrapping_mul(257).wrapping_add(byte.into()));
            let version = json!({ "instanceTemplate": machine.template });
            json!({ "instance": link(machine), "id": id.to_string(), "currentAction": action, "version": version })
        });
        Reply::new(
            200,
            json!({ "managedInstances": Vec::from_iter(described), "nextPageToken": token }),
        )
    }

    /// A request whose ID has had an operation gets that again, and has no effect.
    pub(super) fn write_once(&self, request: &Request, path: &str) -> Reply {
        let id = request.field("requestId");
        if id.len() != 36 || id.split('-').count() != 5 {
            return Gcp::error(400, "invalid");
        }
        let earlier = lock(&self.operations).get(id).cloned();
        let reply = earlier.unwrap_or_else(|| self.write(request, path));
        lock(&self.operations).extend((reply.status == 200).then(|| (id.into(), reply.clone())));
        reply
    }

    fn write(&self, request: &Request, path: &str) -> Reply {
        let ((group, call), body) = (path.rsplit_once('/').unwrap_or_default(), &request.body);
        let missing = |path: &str| {
            let message = format!("The resource '{path}' was not found");
            Reply::new(404, json!({ "error": { "code": 404, "message": message } }))
        };
        let instances = body["instances"].as_array().into_iter().flatten();
        match call {
            _ if request.method == "DELETE" => {
                let link = json!(format!("{}{path}", Gcp::BASE));
                if lock(&self.resources).values().any(|one| one["instanceTemplate"] == link) {
                    return Gcp::error(400, "resourceInUseByAnotherResource");
                } else if self.resource(path).is_null() {
                    return missing(path);
                }
                self.resize(path, 0);
                lock(&self.resources).remove(path);
            }
            "instanceGroupManagers" => {
                let (mut group, name) = (body.clone(), text(&body["name"]));
                let (path, template) = (
                    format!("{path}/{name}"),
                    text(&body["instanceTemplate"]).trim_start_matches(Gcp::BASE),
                );
                if !self.resource(&path).is_null() {
                    return Gcp::error(409, "alreadyExists");
                } else if self.resource(template).is_null() {
                    return missing(template);
                }
                (group["id"], group["selfLink"]) =
                    (json!("4242"), json!(format!("{}{path}", Gcp::BASE)));
                point_at(&mut group, template);
                lock(&self.made).insert(name.into(), location_of(&path));
                lock(&self.resources).insert(path.clone(), group);
                self.resize(&path, self.size(&path));
            }
            "instanceTemplates" => {
                let (image, path) =
                    (image_in(&body["properties"]), format!("{path}/{}", text(&body["name"])));
                if image.ends_with("-404") {
                    return missing(&image);
                } else if !self.resource(&path).is_null() {
                    return Gcp::error(409, "alreadyExists");
                }
                lock(&self.resources).insert(path, body.clone());
            }
            _ if self.resource(group).is_null() => return missing(group),
            "setInstanceTemplate" => {
                let template = text(&body["instanceTemplate"]).trim_start_matches(Gcp::BASE);
                if self.resource(template).is_null() {
                    return missing(template);
                }
                lock(&self.resources)
                    .entry(group.into())
                    .and_modify(|group| point_at(group, template));
            }
            "createInstances" => {
                for name in instances.map(|instance| text(&instance["name"])) {
                    if lock(&self.fleet).all().iter().any(|machine| machine.id == name) {
                        let errors = json!({ "errors": [{ "code": "RESOURCE_ALREADY_EXISTS" }] });
                        return Reply::new(200, json!({ "status": "DONE", "error": errors }));
                    }
                    lock(&self.fleet).launch(segment(group, 5), |number| {
                        self.machine(group, Some(name), number)
                    });
                    self.resize(group, self.size(group) + 1);
                }
            }
            "deleteInstances" => {
                for name in instances.filter_map(|link| text(link).rsplit('/').next()) {
                    if !self.remove(group, name) && body["skipInstancesOnValidationError"] != true {
                        return Gcp::error(400, "invalid");
                    }
                }
            }
            "resize" => self.resize(group, request.field("size").parse().unwrap_or_default()),
            _ => return Gcp::error(404, "notFound"),
        }
        Reply::new(
            200,
            json!({ "kind": "compute#operation", "name": "operation-1", "status": "RUNNING" }),
        )
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn segment(path: &str, index: usize) -> &str {
    path.split('/').nth(index).unwrap_or_default()
}

fn image_in(properties: &Value) -> String {
    let boot =
        properties["disks"].as_array().into_iter().flatten().find(|disk| disk["boot"] == true);
    text(&boot.unwrap_or_default()["initializeParams"]["sourceImage"])
        .trim_start_matches(Gcp::BASE)
        .into()
}

#[async_trait]
impl Machines for Gcp {
    async fn machines(&self) -> Result<Vec<Machine>> {
        Ok(lock(&self.state.fleet).all().to_vec())
    }

    async fn sizes(&self, group: &str) -> Result<Sizes> {
        Ok(Sizes { desired: self.state.size(&self.id(group)), max: None })
    }
}

#[async_trait]
impl TestFleet for Gcp {
    async fn launches(&self, group: &str) -> Result<String> {
        Ok(image_in(&self.state.resource(&self.template_of(group)?)["properties"]))
    }

    fn resources(&self) -> [Vec<String>; 2] {
        let resources = lock(&self.state.resources);
        ["/instanceGroupManagers/", "/instanceTemplates/"].map(|kind| {
            resources.keys().filter_map(|path| Some(path.split_once(kind)?.1.into())).collect()
        })
    }

    async fn resize(&self, group: &str, size: u32) -> Result<()> {
        self.state.resize(&self.id(group), size);
        Ok(())
    }

    async fn remove_machine(&self, machine: &Machine) -> Result<()> {
        self.state
            .remove(&self.id(&machine.group), &machine.id)
            .then_some(())
            .context("no such machine")
    }

    async fn spoil(&self, group: &str) -> Result<()> {
        self.edit(&self.id(group), |group| group["updatePolicy"]["type"] = json!("PROACTIVE"));
        Ok(())
    }

    async fn set_revision(&self, group: &str, revision: &str) -> Result<()> {
        self.set_tag(group, "orlop-revision", revision).await
    }
}
