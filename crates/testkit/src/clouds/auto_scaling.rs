//! A fake of Auto Scaling and of launch templates, which refuses what AWS does and moto does not.

mod calls;
mod life_cycle;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use async_trait::async_trait;

use super::fleet::Fleet;
use super::{Aws, Machine, Machines, NewGroup, Server, Sizes, TestCloud, TestFleet};
use crate::{Orlop, lock};

/// An empty region. Every image exists but for number 404, and so does every `subnet-<any>.<zone>`.
pub struct AutoScaling {
    server: Server,
    account: Arc<Mutex<Account>>,
}

#[derive(Default)]
struct Account {
    groups: BTreeMap<String, Group>,
    /// By ID.
    templates: BTreeMap<String, Template>,
    fleet: Fleet,
    /// While there is one, no launch succeeds.
    launch_failure: Option<String>,
}

/// An Auto Scaling group's settings.
#[derive(Clone, Default)]
pub struct Group {
    /// Its fewest instances.
    pub min: u32,
    /// Its most.
    pub max: u32,
    /// The letters of its zones. A new instance goes to the one with the fewest.
    pub zones: Vec<char>,
    /// The ID of its launch template.
    pub template: String,
    /// A number, `$Latest` or `$Default`.
    pub version: String,
    /// The instance types of its mixed-instances policy, if it has one.
    pub overrides: Vec<String>,
    /// Its suspended processes.
    pub suspended: Vec<String>,
    /// Its tags.
    pub tags: BTreeMap<String, String>,
    desired: u32,
    subnet: String,
}

#[derive(Default)]
struct Template {
    name: String,
    tags: BTreeMap<String, String>,
    versions: Vec<Version>,
    default: usize,
}

#[derive(Clone, Default)]
struct Version {
    image: String,
    revision: Option<String>,
    description: String,
}

impl Template {
    fn version(&self, name: &str) -> Option<(usize, &Version)> {
        let number = match name {
            "$Latest" => self.versions.len(),
            "$Default" => self.default,
            number => number.parse().ok()?,
        };
        Some((number, self.versions.get(number.checked_sub(1)?)?))
    }
}

impl Account {
    fn launched(&self, name: &str) -> Option<Version> {
        let group = self.groups.get(name)?;
        Some(self.templates.get(&group.template)?.version(&group.version)?.1.clone())
    }

    fn fill(&mut self, name: &str) {
        let Some((group, version)) = self.groups.get(name).cloned().zip(self.launched(name)) else {
            return;
        };
        while self.launch_failure.is_none()
            && self.fleet.members(name).len() < group.desired as usize
        {
            let members = self.fleet.members(name);
            let count =
                |zone: &&char| members.iter().filter(|one| one.zone.ends_with(**zone)).count();
            let zone =
                format!("{}{}", Aws::REGION, group.zones.iter().min_by_key(count).unwrap_or(&'a'));
            self.fleet.launch(name, |number| Machine {
                id: format!("i-{number:017}"),
                name: format!("ip-{number}"),
                provider_id: format!("aws:///{zone}/i-{number:017}"),
                zone,
                image: version.image.clone(),
                revision: version.revision.clone(),
                ..Machine::default()
            });
        }
        let size = group.desired.min(self.fleet.members(name).len() as u32);
        self.fleet.fill(name, size, |_| Machine::default());
    }

    fn add_version(&mut self, name: &str, edit: impl FnOnce(&mut Version)) -> Option<()> {
        let (mut version, group) = (self.launched(name)?, self.groups.get_mut(name)?);
        edit(&mut version);
        let versions = &mut self.templates.get_mut(&group.template)?.versions;
        versions.push(version);
        group.version = versions.len().to_string();
        Some(())
    }
}

impl AutoScaling {
    /// Starts it.
    pub async fn start() -> Result<Self> {
        let account = Arc::<Mutex<Account>>::default();
        Ok(Self { server: Server::start(account.clone()).await?, account })
    }

    /// Reads or changes a group's settings.
    pub fn edit<T>(&self, name: &str, edit: impl FnOnce(&mut Group) -> T) -> Result<T> {
        let mut account = lock(&self.account);
        let result = account.groups.get_mut(name).map(edit).context("no such group");
        account.fill(name);
        result
    }

    /// Has every launch fail with this message, or none.
    pub fn fail_launches(&self, message: Option<&str>) {
        lock(&self.account).launch_failure = message.map(String::from);
    }

    /// How many versions the template of a group has.
    pub fn versions(&self, name: &str) -> Result<usize> {
        let template = self.edit(name, |group| group.template.clone())?;
        Ok(lock(&self.account).templates[&template].versions.len())
    }
}

#[async_trait]
impl TestCloud for AutoScaling {
    fn server(&self) -> &Server {
        &self.server
    }

    fn configure(&self, orlop: Orlop) -> Orlop {
        orlop
            .flag("cloud", "aws")
            .env("AWS_REGION", Aws::REGION)
            .env("AWS_ENDPOINT_URL", self.server.url())
    }

    fn id(&self, name: &str) -> String {
        name.into()
    }

    fn image(&self, number: u32) -> String {
        format!("ami-{number:017}")
    }

    fn groups_for_two_pages(&self) -> usize {
        usize::MAX
    }

    /// Its maximum is its size, so that a surge has to raise that.
    async fn create(&self, new: NewGroup) -> Result<()> {
        let (mut account, template) = (lock(&self.account), format!("lt-{}", new.name));
        let versions = vec![Version { image: self.image(new.image), ..Version::default() }];
        account
            .templates
            .insert(template.clone(), Template { versions, default: 1, ..Template::default() });
        let (tags, version) = (new.tags.into_iter().collect(), "1".into());
        let group = Group {
            max: new.size,
            desired: new.size,
            zones: vec!['a'],
            template,
            version,
            tags,
            ..Group::default()
        };
        account.groups.insert(new.name.clone(), group);
        account.fill(&new.name);
        Ok(())
    }

    async fn delete(&self, name: &str) -> Result<()> {
        self.edit(name, |group| group.desired = 0)?;
        lock(&self.account).groups.remove(name).map(drop).context("no such group")
    }

    async fn set_tag(&self, name: &str, key: &str, value: &str) -> Result<()> {
        self.edit(name, |group| _ = group.tags.insert(key.into(), value.into()))
    }

    async fn set_image(&self, name: &str, number: u32) -> Result<()> {
        lock(&self.account)
            .add_version(name, |version| version.image = self.image(number))
            .context("no such group")
    }
}

#[async_trait]
impl Machines for AutoScaling {
    async fn machines(&self) -> Result<Vec<Machine>> {
        Ok(lock(&self.account).fleet.all().to_vec())
    }

    async fn sizes(&self, group: &str) -> Result<Sizes> {
        self.edit(group, |group| Sizes { desired: group.desired, max: Some(group.max) })
    }
}

#[async_trait]
impl TestFleet for AutoScaling {
    async fn launches(&self, group: &str) -> Result<String> {
        Ok(lock(&self.account).launched(group).context("no such group")?.image)
    }

    async fn resize(&self, group: &str, size: u32) -> Result<()> {
        self.edit(group, |group| {
            (group.desired, group.max) =
                (size, if size < group.max { group.max } else { size + 10 })
        })
    }

    fn resources(&self) -> [Vec<String>; 2] {
        let account = lock(&self.account);
        let templates = account.templates.values().map(|template| template.name.clone());
        [account.groups.keys().cloned().collect(), templates.collect()]
    }

    async fn remove_machine(&self, machine: &Machine) -> Result<()> {
        lock(&self.account).fleet.end(&machine.group, &machine.id);
        self.edit(&machine.group, |group| group.desired -= 1)
    }

    async fn spoil(&self, group: &str) -> Result<()> {
        self.edit(group, |group| group.suspended.push("Launch".into()))
    }

    async fn set_revision(&self, group: &str, revision: &str) -> Result<()> {
        lock(&self.account)
            .add_version(group, |version| version.revision = Some(revision.into()))
            .context("no such group")
    }
}
