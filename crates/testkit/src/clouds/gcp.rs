//! A fake of Compute Engine: managed instance groups, their templates, and OAuth.

mod instances;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::Barrier;

use super::fleet::Fleet;
use super::token::{TOKEN, is_authorized};
use super::{Api, Call, Fault, Files, NewGroup, Reply, Request, Server, TestCloud};
use crate::{Orlop, lock};

const PAGE_SIZE: usize = 20;

/// An empty project.
///
/// A group's name may have its location in front, as in `regions/r/name`.
pub struct Gcp {
    server: Server,
    state: Arc<State>,
    /// Its token file, and a place for others.
    pub files: Files,
}

#[derive(Default)]
struct State {
    /// Groups and templates, by their path from `projects/` on.
    resources: Mutex<BTreeMap<String, Value>>,
    fleet: Mutex<Fleet>,
    /// The answers to writes, by their request IDs.
    operations: Mutex<BTreeMap<String, Reply>>,
    /// The locations of the groups that were made through the API, by their names.
    made: Mutex<BTreeMap<String, String>>,
    unreachable: Mutex<BTreeSet<String>>,
    template_barrier: Mutex<Option<Arc<Barrier>>>,
}

impl Gcp {
    /// The project's ID.
    pub const PROJECT: &str = "demo-project";
    /// The project's number.
    pub const PROJECT_NUMBER: &str = "123456";
    /// Where a group is unless its name says otherwise.
    pub const ZONE: &str = "zones/europe-west3-b";
    /// What links begin with.
    pub const BASE: &str = "https://www.googleapis.com/compute/v1/";

    /// Starts it.
    pub async fn start() -> Result<Self> {
        let state = Arc::<State>::default();
        Ok(Self { server: Server::start(state.clone()).await?, state, files: Files::new()? })
    }

    /// Edits the JSON of the resource at `path`, creating it if need be.
    pub fn edit(&self, path: &str, edit: impl FnOnce(&mut Value)) {
        edit(lock(&self.state.resources).entry(path.into()).or_default());
    }

    /// Takes the resource at `path` away, and returns it.
    pub fn remove(&self, path: &str) -> Result<Value> {
        lock(&self.state.resources).remove(path).with_context(|| format!("there is no {path}"))
    }

    /// The path of a group's template.
    pub fn template_of(&self, name: &str) -> Result<String> {
        let resources = lock(&self.state.resources);
        let link =
            resources.get(&self.id(name)).and_then(|group| group["instanceTemplate"].as_str());
        Ok(link.context("no such group")?.trim_start_matches(Self::BASE).into())
    }

    /// Points a group at the template at `path`.
    pub fn use_template(&self, name: &str, path: &str) {
        self.edit(&self.id(name), |group| point_at(group, path));
    }

    /// Makes exactly these locations unreachable.
    pub fn cut_off(&self, locations: &[&str]) {
        *lock(&self.state.unreachable) = locations.iter().map(ToString::to_string).collect();
    }

    /// Answers reads of templates only in batches of `count` that are under way together.
    pub fn answer_templates_in_batches(&self, count: usize) {
        *lock(&self.state.template_barrier) = Some(Arc::new(Barrier::new(count)));
    }

    /// An error in Compute Engine's form.
    pub fn error(status: u16, reason: &str) -> Reply {
        let message = format!("Request {:x}", fastrand::u64(..));
        let errors = json!([{ "domain": "global", "reason": reason, "message": message }]);
        Reply::new(
            status,
            json!({ "error": { "code": status, "message": message, "errors": errors } }),
        )
    }

    /// Stores a new global template, and returns its path.
    fn add_template(&self, template: Value) -> String {
        let path =
            format!("projects/{}/global/instanceTemplates/t{:x}", Self::PROJECT, fastrand::u64(..));
        self.edit(&path, |stored| *stored = template);
        path
    }

    /// Templates cannot be edited, so a change gives the group a new one.
    fn replace_template(&self, name: &str, edit: impl FnOnce(&mut Value)) -> Result<()> {
        let path = self.template_of(name)?;
        let mut template =
            lock(&self.state.resources).get(&path).context("no such template")?.clone();
        edit(&mut template["properties"]);
        self.use_template(name, &self.add_template(template));
        Ok(())
    }

    fn disks(&self, image: u32) -> Value {
        let source =
            |image| json!({ "sourceImage": format!("{}{}", Self::BASE, self.image(image)) });
        json!([{ "initializeParams": source(0) }, { "boot": true, "initializeParams": source(image) }])
    }
}

fn point_at(group: &mut Value, template: &str) {
    let link = format!("{}{template}", Gcp::BASE);
    group["versions"] = json!([{ "instanceTemplate": link, "targetSize": { "calculated": 1 } }]);
    group["instanceTemplate"] = json!(link);
}

#[async_trait]
impl TestCloud for Gcp {
    fn server(&self) -> &Server {
        &self.server
    }

    fn configure(&self, orlop: Orlop) -> Orlop {
        (orlop.flag("cloud", "gcp").flag("cloud-endpoint", self.server.url()))
            .flag("cloud-token-file", self.files.token())
            .flag("gcp-project", Self::PROJECT)
    }

    fn id(&self, name: &str) -> String {
        let made = lock(&self.state.made).get(name).cloned();
        let (location, name) =
            name.rsplit_once('/').unwrap_or((made.as_deref().unwrap_or(Self::ZONE), name));
        format!("projects/{}/{location}/instanceGroupManagers/{name}", Self::PROJECT)
    }

    fn autoscaler_name(&self, name: &str) -> String {
        format!(
            "{}{}",
            Self::BASE,
            self.id(name).replace("instanceGroupManagers", "instanceGroups")
        )
    }

    fn image(&self, number: u32) -> String {
        format!("projects/images/global/images/node-{number}")
    }

    fn groups_for_two_pages(&self) -> usize {
        PAGE_SIZE + 1
    }

    async fn create(&self, new: NewGroup) -> Result<()> {
        let labels = BTreeMap::from_iter(new.tags);
        let template =
            json!({ "properties": { "labels": labels, "disks": self.disks(new.image) } });
        let id = self.id(&new.name);
        let mut group = json!({
            "kind": "compute#instanceGroupManager",
            "id": "4242",
            "name": new.name.rsplit('/').next(),
            "selfLink": format!("{}{id}", Self::BASE),
            "targetSize": new.size,
            "baseInstanceName": new.name.rsplit('/').next(),
            "updatePolicy": { "type": "OPPORTUNISTIC" },
        });
        point_at(&mut group, &self.add_template(template));
        self.edit(&id, |stored| *stored = group);
        self.state.resize(&id, new.size);
        Ok(())
    }

    async fn delete(&self, name: &str) -> Result<()> {
        self.state.resize(&self.id(name), 0);
        self.remove(&self.id(name)).map(drop)
    }

    async fn set_tag(&self, name: &str, key: &str, value: &str) -> Result<()> {
        self.replace_template(name, |properties| properties["labels"][key] = json!(value))
    }

    async fn set_image(&self, name: &str, number: u32) -> Result<()> {
        self.replace_template(name, |properties| properties["disks"] = self.disks(number))
    }
}

/// `zones/<name>` or `regions/<name>`, from a resource's path.
fn location_of(path: &str) -> String {
    path.split('/').skip(2).take(2).collect::<Vec<_>>().join("/")
}

impl State {
    /// Every second page is empty, and a scope recurs on several.
    fn page(&self, request: &Request, endless: bool) -> Reply {
        let (resources, unreachable) = (lock(&self.resources), lock(&self.unreachable));

        let groups = resources.iter().filter(|(path, _)| path.contains("/instanceGroupManagers/"));
        let groups: Vec<_> =
            groups.filter(|(path, _)| !unreachable.contains(&location_of(path))).collect();
        let number: usize = request.field("pageToken").parse().unwrap_or_default();
        let count = if number.is_multiple_of(2) { PAGE_SIZE } else { 0 };

        let mut by_location = BTreeMap::<_, Vec<_>>::new();
        for (path, group) in groups.iter().skip(number / 2 * PAGE_SIZE).take(count) {
            by_location.entry(location_of(path)).or_default().push(group);
        }
        let warning = |code| json!({ "warning": { "code": code, "message": "A warning." } });
        let mut page = json!({ "items": { "regions/empty1": warning("NO_RESULTS_ON_PAGE") } });
        for (location, groups) in by_location {
            page["items"][location] = json!({ "instanceGroupManagers": groups });
        }
        if number == 0 && !unreachable.is_empty() {
            page["unreachables"] = json!(*unreachable);
            unreachable
                .iter()
                .for_each(|location| page["items"][location] = warning("UNREACHABLE"));
        }
        if (number / 2 + 1) * PAGE_SIZE < groups.len() {
            page["nextPageToken"] = json!((number + usize::from(!endless)).to_string());
        }
        Reply::new(200, page)
    }
}

#[async_trait]
impl Api for State {
    fn classify(&self, request: &Request) -> Call {
        match request.path.rsplit('/').take(2).collect::<Vec<_>>()[..] {
            ["listManagedInstances", _] | [_, "disks"] => Call::Members,
            [last, _] if request.method != "GET" && last != "token" => Call::Write,
            [_, "aggregated"] if request.field("pageToken").is_empty() => Call::FirstPage,
            [_, "aggregated"] => Call::LaterPage,
            [_, "instanceGroupManagers"] => Call::Group,
            [_, "instanceTemplates"] => Call::Template,
            ["token", _] => Call::Token,
            _ => Call::Other,
        }
    }

    async fn answer(&self, request: &Request, fault: Option<Fault>) -> Result<Reply> {
        let barrier = lock(&self.template_barrier).clone();
        if let Some(barrier) = barrier.filter(|_| request.call == Call::Template) {
            barrier.wait().await;
        }

        let project = format!("projects/{}", Gcp::PROJECT);
        let by_number = format!("projects/{}", Gcp::PROJECT_NUMBER);
        let path = request.path.trim_start_matches("/compute/v1/").replace(&by_number, &project);
        Ok(match fault {
            Some(Fault::Broken) => Gcp::error(500, "backendError"),
            Some(Fault::Denied) => Gcp::error(403, "forbidden"),
            Some(Fault::Throttled) => Gcp::error(403, "rateLimitExceeded"),
            _ if request.call == Call::Token => {
                let token = format!("{TOKEN}-oauth");
                Reply::new(
                    200,
                    json!({ "access_token": token, "token_type": "Bearer", "expires_in": 3599 }),
                )
            }
            _ if !is_authorized(request) => Gcp::error(401, "authError"),
            _ if path == project => Reply::new(200, json!({ "name": Gcp::PROJECT })),
            endless if path == format!("{project}/aggregated/instanceGroupManagers") => {
                self.page(request, endless.is_some())
            }
            _ if request.method == "GET"
                && path == format!("{project}/global/instanceTemplates") =>
            {
                let resources = lock(&self.resources);
                let templates =
                    resources.iter().filter(|(one, _)| one.starts_with(&format!("{path}/ng-")));
                Reply::new(
                    200,
                    json!({ "items": Vec::from_iter(templates.map(|(_, template)| template)) }),
                )
            }
            // A region's name in the place of a zone's.
            _ if location_of(&path) == "zones/europe-west3" => Gcp::error(400, "invalid"),
            _ if lock(&self.unreachable).contains(&location_of(&path)) => {
                Gcp::error(503, "backendError")
            }
            _ if request.call == Call::Members => self.read_instances(request, &path),
            _ if request.call == Call::Write => self.write_once(request, &path),
            _ => match lock(&self.resources).get(&path) {
                Some(resource) => Reply::new(200, resource),
                None => Gcp::error(404, "notFound"),
            },
        })
    }
}
