//! A Uniform scale set's virtual machines, and the calls that change the set.

use anyhow::{Context, Result};
use async_trait::async_trait;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Azure, PAGE_SIZE, State};
use crate::clouds::{Machine, Machines, Reply, Request, Sizes, TestCloud, TestFleet};
use crate::lock;

const IMAGE: &str = "/properties/virtualMachineProfile/storageProfile/imageReference";
const USER_DATA: &str = "/properties/virtualMachineProfile/userData";

impl State {
    /// Every edit gives a new entity tag, and the set then has as many machines as its capacity.
    pub(super) fn edit(&self, name: &str, edit: impl FnOnce(&mut Value)) -> Option<()> {
        let (mut sets, name) = (lock(&self.sets), name.to_lowercase());
        let set = sets.get_mut(&name)?;
        edit(set);
        set["etag"] = json!(format!("\"{}\"", fastrand::u32(..)));
        let text = |pointer: &str| set.pointer(pointer).and_then(Value::as_str);
        let make = |number: u32| Machine {
            id: number.to_string(),
            name: format!("{name}{number:06}"),
            // The cloud provider writes the resource group in lower case.
            provider_id: format!(
                "azure://{}/virtualMachines/{number}",
                text("/id").unwrap_or_default()
            )
            .replace(Azure::RESOURCE_GROUP, &Azure::RESOURCE_GROUP.to_lowercase()),
            image: image_in(set),
            revision: text("/tags/orlop-revision").map(String::from),
            template: json!([set.pointer(IMAGE), text(USER_DATA)]).to_string(),
            ..Machine::default()
        };
        lock(&self.fleet).fill(&name, capacity(set), make);
        Some(())
    }

    /// `path` is in lower case, and begins with the set's name.
    pub(super) fn serve_machines(&self, request: &Request, path: &str) -> Reply {
        let segments = Vec::from_iter(path.trim_start_matches('/').split('/'));
        if request.method == "PUT" {
            return self.put(request, segments[0]);
        }
        let Some(set) = lock(&self.sets).get(segments[0]).cloned() else {
            return Azure::error(404, "ResourceNotFound");
        };
        let (name, machines) = (segments[0], lock(&self.fleet).of(segments[0]));
        match (request.method.as_str(), &segments[1..]) {
            ("GET", ["virtualmachines"]) => {
                // Unlike an offset, an ID keeps its place while machines come and go.
                let number = |text: &str| text.parse::<u32>().unwrap_or_default();
                let mut rest = machines
                    .iter()
                    .filter(|one| number(&one.id) > number(request.field("$skiptoken")));
                let page = Vec::from_iter(rest.by_ref().take(5 * PAGE_SIZE));
                let link = rest.next().and(page.last()).map(|last| {
                    let host = request.header("host");
                    format!(
                        "http://{host}{}?api-version=2024-07-01&$skiptoken={}",
                        request.path, last.id
                    )
                });
                let page = Vec::from_iter(page.into_iter().map(|one| described(&set, one, false)));
                Reply::new(200, json!({ "value": page, "nextLink": link }))
            }
            ("GET", ["virtualmachines", id]) => match machines.iter().find(|one| one.id == *id) {
                Some(one) => {
                    Reply::new(200, described(&set, one, request.field("$expand") == "userData"))
                }
                None => Azure::error(404, "NotFound"),
            },
            ("PATCH", [])
                if !["", set["etag"].as_str().unwrap_or_default()]
                    .contains(&request.header("if-match")) =>
            {
                Azure::error(412, "PreconditionFailed")
            }
            ("PATCH", []) if image_in(&request.body).ends_with("/404.0.0") => {
                Azure::error(404, "GalleryImageNotFound")
            }
            ("PATCH", []) => {
                self.edit(name, |set| {
                    merge(set, &request.body);
                    // Tags are replaced as a whole.
                    request.body.get("tags").inspect(|tags| set["tags"] = (*tags).clone());
                });
                Reply::new(202, "")
            }
            ("DELETE", []) => {
                self.edit(name, |set| set["sku"]["capacity"] = json!(0));
                lock(&self.sets).remove(name);
                Reply::new(202, "")
            }
            ("POST", ["delete"]) => {
                let ids = request.body["instanceIds"]
                    .as_array()
                    .into_iter()
                    .flatten()
                    .filter_map(Value::as_str);
                let ended = ids.filter(|id| self.remove(name, id)).count();
                if ended == 0 { Azure::error(400, "InvalidParameter") } else { Reply::new(202, "") }
            }
            _ => Azure::error(405, "MethodNotAllowed"),
        }
    }

    fn put(&self, request: &Request, name: &str) -> Reply {
        if request.header("if-none-match") == "*" && lock(&self.sets).contains_key(name) {
            return Azure::error(412, "PreconditionFailed");
        } else if image_in(&request.body).ends_with("/404.0.0") {
            return Azure::error(404, "GalleryImageNotFound");
        }
        lock(&self.sets).insert(name.into(), request.body.clone());
        self.edit(name, |set| {
            (set["id"], set["name"]) = (json!(request.path), json!(name));
            set["properties"]["provisioningState"] = json!("Succeeded");
        });
        Reply::new(201, "")
    }

    fn remove(&self, name: &str, id: &str) -> bool {
        let was_member = lock(&self.fleet).end(name, id);
        self.edit(name, |set| {
            set["sku"]["capacity"] = json!(capacity(set) - u32::from(was_member))
        });
        was_member
    }
}

fn capacity(set: &Value) -> u32 {
    set["sku"]["capacity"].as_u64().unwrap_or_default() as u32
}

fn image_in(set: &Value) -> String {
    set.pointer(IMAGE).unwrap_or_default()["communityGalleryImageId"]
        .as_str()
        .unwrap_or_default()
        .into()
}

fn merge(stored: &mut Value, patch: &Value) {
    match patch.as_object() {
        Some(fields) => fields.iter().for_each(|(key, value)| merge(&mut stored[key], value)),
        None => *stored = patch.clone(),
    }
}

fn described(set: &Value, machine: &Machine, with_user_data: bool) -> Value {
    let model: Value = serde_json::from_str(&machine.template).unwrap_or_default();
    let state = match machine {
        _ if machine.is_leaving() => "Deleting",
        _ if machine.is_starting() => "Creating",
        _ => "Succeeded",
    };
    let mut reference = model[0].clone();
    reference["exactVersion"] = json!("1.0.0");
    json!({
        "id": format!("{}/virtualMachines/{}", set["id"].as_str().unwrap_or_default(), machine.id),
        "instanceId": machine.id,
        "location": set["location"],
        "properties": {
            "vmId": format!("00000000-0000-0000-0000-{:0>12}", machine.id),
            "latestModelApplied": false,
            "provisioningState": state,
            "osProfile": { "computerName": machine.name },
            "storageProfile": { "imageReference": reference },
            "userData": with_user_data.then(|| &model[1]),
        },
    })
}

#[async_trait]
impl Machines for Azure {
    async fn machines(&self) -> Result<Vec<Machine>> {
        Ok(lock(&self.state.fleet).all().to_vec())
    }

    async fn sizes(&self, group: &str) -> Result<Sizes> {
        let desired = lock(&self.state.sets).get(group).map(capacity);
        Ok(Sizes { desired: desired.context("no such scale set")?, max: None })
    }
}

#[async_trait]
impl TestFleet for Azure {
    async fn launches(&self, group: &str) -> Result<String> {
        lock(&self.state.sets).get(group).map(image_in).context("no such scale set")
    }

    fn resources(&self) -> [Vec<String>; 2] {
        [lock(&self.state.sets).keys().cloned().collect(), Vec::new()]
    }

    async fn resize(&self, group: &str, size: u32) -> Result<()> {
        self.edit(group, |set| set["sku"]["capacity"] = json!(size))
    }

    async fn remove_machine(&self, machine: &Machine) -> Result<()> {
        self.state.remove(&machine.group, &machine.id).then_some(()).context("no such machine")
    }

    async fn spoil(&self, group: &str) -> Result<()> {
        self.edit(group, |set| set["properties"]["upgradePolicy"]["mode"] = json!("Automatic"))
    }

    async fn set_revision(&self, group: &str, revision: &str) -> Result<()> {
        let data = BASE64_STANDARD.encode(format!("orlop-revision={revision}"));
        self.edit(group, |set| {
            set["properties"]["virtualMachineProfile"]["userData"] = json!(data)
        })?;
        self.set_tag(group, "orlop-revision", revision).await
    }
}
