//! The machines of a fake cloud. They take a moment to start and to end.

use std::time::{Duration, Instant};

use anyhow::Result;
use async_trait::async_trait;

use super::TestCloud;

const STARTING: Duration = Duration::from_millis(100);
const ENDING: Duration = Duration::from_millis(200);

/// A cloud whose groups have machines, as its owner sees it.
#[async_trait]
pub trait Machines: TestCloud {
    /// All that its groups list.
    async fn machines(&self) -> Result<Vec<Machine>>;

    /// How large a group is to be.
    async fn sizes(&self, group: &str) -> Result<Sizes>;
}

/// What else can be done on our own fakes.
#[async_trait]
pub trait TestFleet: Machines {
    /// What a group's new machines boot.
    async fn launches(&self, group: &str) -> Result<String>;

    /// The names of all groups, and of all templates.
    fn resources(&self) -> [Vec<String>; 2];

    /// Sets a group's size, as the cluster-autoscaler does, with room for a surge.
    async fn resize(&self, group: &str, size: u32) -> Result<()>;

    /// Ends a machine and lowers its group's size, as the cluster-autoscaler does.
    async fn remove_machine(&self, machine: &Machine) -> Result<()>;

    /// Gives a group a setting under which its nodes cannot be replaced safely.
    async fn spoil(&self, group: &str) -> Result<()>;

    /// Has a group's new machines carry a revision, as a NodeGroup's do.
    async fn set_revision(&self, group: &str, revision: &str) -> Result<()>;
}

/// A group's size, and its maximum on a cloud that has one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sizes {
    /// How many machines it is to have.
    pub desired: u32,
    /// How many it may have.
    pub max: Option<u32>,
}

/// One machine.
#[derive(Clone, Debug, Default)]
pub struct Machine {
    /// Its ID in its group.
    pub id: String,
    /// Its group's name.
    pub group: String,
    /// Its host name.
    pub name: String,
    /// What its Node has as `spec.providerID`.
    pub provider_id: String,
    /// Its zone.
    pub zone: String,
    /// What it has booted.
    pub image: String,
    /// The revision of its template.
    pub revision: Option<String>,
    pub(super) template: String,
    pub(super) born: Option<Instant>,
    pub(super) ended: Option<Instant>,
}

impl Machine {
    /// Whether it is being launched.
    pub fn is_starting(&self) -> bool {
        self.born.is_some_and(|born| born.elapsed() < STARTING)
    }

    /// Whether it is being ended.
    pub fn is_leaving(&self) -> bool {
        self.ended.is_some()
    }
}

#[derive(Default)]
pub(super) struct Fleet {
    machines: Vec<Machine>,
    launched: u32,
    /// No size is filled.
    pub(super) is_exhausted: bool,
}

impl Fleet {
    pub(super) fn all(&mut self) -> &[Machine] {
        self.machines.retain(|machine| machine.ended.is_none_or(|ended| ended.elapsed() < ENDING));
        &self.machines
    }

    pub(super) fn of(&mut self, group: &str) -> Vec<Machine> {
        self.all().iter().filter(|machine| machine.group == group).cloned().collect()
    }

    pub(super) fn members(&mut self, group: &str) -> Vec<Machine> {
        self.of(group).into_iter().filter(|machine| !machine.is_leaving()).collect()
    }

    /// `make` gets a number that no other machine has had.
    pub(super) fn launch(&mut self, group: &str, make: impl FnOnce(u32) -> Machine) {
        self.launched += 1;
        self.machines.push(Machine {
            group: group.into(),
            born: Some(Instant::now()),
            ..make(self.launched)
        });
    }

    /// Launches machines or ends the oldest, whatever runs on them, until the group has `size`.
    pub(super) fn fill(&mut self, group: &str, size: u32, make: impl Fn(u32) -> Machine) {
        let members = self.members(group);
        let wanted = if self.is_exhausted { 0 } else { size as usize };
        (members.len()..wanted).for_each(|_| self.launch(group, &make));
        for surplus in members.iter().take(members.len().saturating_sub(size as usize)) {
            self.end(group, &surplus.id);
        }
    }

    /// False if the group has no such member.
    pub(super) fn end(&mut self, group: &str, id: &str) -> bool {
        let is_it = |one: &&mut Machine| one.group == group && one.id == id && !one.is_leaving();
        self.machines
            .iter_mut()
            .find(is_it)
            .map(|machine| machine.ended = Some(Instant::now()))
            .is_some()
    }
}
