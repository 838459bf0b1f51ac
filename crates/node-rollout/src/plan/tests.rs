//! The planner in a simulated world, whose writes get lost, land late or are refused.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use orlop_api::update::ScalingGroup;
use orlop_cloud::members::{Instance, Roster, State, Write};
use orlop_reconcile::StepResult;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, from_value, json};

use super::*;
use crate::observe::admission::{admit, gather};
use orlop_drain::Effect;
use orlop_drain::after;

const TICK: Duration = Duration::from_secs(20);
const BROKEN: &str = "broken";

/// What befalls a cloud write.
#[derive(Clone, Copy, Debug)]
enum Fate {
    Lands,
    /// Within the visibility delay.
    LandsLate,
    IsLost,
    IsDeclined,
}

#[derive(Default)]
struct World {
    now: Timestamp,
    /// By the group's name.
    rosters: BTreeMap<String, Roster>,
    annotations: Value,
    image: String,
    replacements: Vec<Replacement>,
    /// By the instance's ID, since when its Node has been Ready.
    nodes: BTreeMap<String, Timestamp>,
    late: Vec<(String, Roster, Write)>,
    history: crate::memory::History,
    launched: usize,
    /// No instance is launched, and none gets a Node.
    is_stuck: bool,
    /// The ID of an instance that gets no Node.
    slow: String,
}

impl World {
    fn new(sizes: &[i32], annotations: Value) -> Self {
        let mut world = Self { annotations, image: "old".into(), ..Self::default() };
        for (size, name) in sizes.iter().zip(["a", "b", "c"]) {
            let mut roster = Roster::default();
            (roster.id, roster.size, roster.bounds) = (name.into(), *size, Some(0..=*size));
            (roster.tags, roster.launches.image) =
                ([("constellation-uid", "uid")].into_iter().collect(), Some("old".into()));
            world.rosters.insert(name.into(), roster);
        }
        (0..20).for_each(|_| world.tick());
        world
    }

    fn tick(&mut self) {
        self.now = after(self.now, TICK);
        for roster in self.rosters.values_mut() {
            roster.instances.retain(|instance| instance.state != State::Leaving);
            for instance in roster.members().filter(|one| one.boot.image.as_deref() != Some(BROKEN))
            {
                if !self.is_stuck && instance.id != self.slow {
                    self.nodes.entry(instance.id.clone()).or_insert(self.now);
                }
            }
            assert!(
                roster.members().count() <= roster.size as usize,
                "the cloud would choose one to end"
            );
            while !self.is_stuck && roster.members().count() < roster.size as usize {
                self.launched += 1;
                let mut instance = Instance::default();
                (instance.id, instance.boot) =
                    (format!("i{:02}", self.launched), roster.launches.clone());
                instance.provider_id = format!("cloud://{}", instance.id);
                roster.instances.push(instance);
            }
        }
    }

    fn observe(&self) -> Observed {
        let group = |name: &String| {
            let spec = json!({ "groupId": name, "role": "Worker", "nodeImage": "version" });
            from_value::<orlop_reconcile::Decoded<ScalingGroup>>(json!({ "metadata": { "name": name, "annotations": self.annotations }, "spec": spec })).unwrap()
        };
        let version = json!({ "metadata": {}, "spec": { "image": self.image } });
        let mut seen = Observed {
            history: self.history.clone(),
            seed: self.now.as_second() as u128,
            ..Observed::default()
        };
        seen.versions.insert("version".into(), from_value(version).unwrap());
        let pending =
            self.replacements.iter().map(|one| orlop_reconcile::Decoded(Ok(one.wanted())));
        gather(
            &mut seen,
            &Vec::from_iter(self.rosters.keys().map(group)),
            &Vec::from_iter(pending),
        );
        for group in &mut seen.groups {
            group.roster = self.rosters.get(&group.id).cloned().map(Arc::new);
        }
        admit(&mut seen, &Settings::new("uid"), |_| None);
        for (id, since) in &self.nodes {
            let is_cordoned = self
                .replacements
                .iter()
                .any(|one| one.record.departing().is_some_and(|its| its.id == *id));
            let node = json!({
                "metadata": { "name": id, "uid": id, "creationTimestamp": since },
                "spec": { "providerID": format!("cloud://{id}"), "unschedulable": is_cordoned },
                "status": { "conditions": [{ "type": "Ready", "status": "True", "lastTransitionTime": since }] },
            });
            seen.nodes.insert(id.clone(), Arc::new(from_value(node).unwrap()));
            seen.pods.insert(id.clone(), Vec::new());
        }
        seen.take_census();
        seen
    }

    /// As the providers do it: a change of size is conditional on the read.
    fn land(&mut self, group: &str, read: &Roster, write: &Write) {
        let roster = self.rosters.get_mut(group).unwrap();
        let max = *roster.bounds.clone().unwrap().end();
        match write {
            Write::SetImage(image) => roster.launches.image = Some(image.clone()),
            Write::Terminate(id) => {
                let member = roster
                    .instances
                    .iter_mut()
                    .find(|one| one.id == *id && one.state != State::Leaving);
                roster.size -= i32::from(member.map(|one| one.state = State::Leaving).is_some());
            }
            _ if roster.size != read.size => {}
            Write::Grow { .. } => {
                (roster.size, roster.bounds) = (read.size + 1, Some(0..=max.max(read.size + 1)))
            }
            Write::LowerMax(to) => roster.bounds = Some(0..=*to),
            _ => roster.size -= i32::from(roster.members().count() < roster.size as usize),
        }
    }

    /// Returns what it has done, in words.
    fn pass(&mut self, mut fate: impl FnMut() -> Fate) -> Vec<String> {
        self.tick();
        let (seen, settings) = (self.observe(), Settings::new("uid"));
        let Plan { records, writes, steps, findings } =
            plan(Scene { seen: &seen, settings: &settings, now: self.now });
        for (group, read, write) in std::mem::take(&mut self.late) {
            self.land(&group, &read, &write);
        }
        let deleted = records.iter().chain(&writes).map(ObjectStep::change);
        let deleted = Vec::from_iter(
            deleted
                .filter(|one| one.action == orlop_reconcile::Action::Delete)
                .map(|one| &one.object.name),
        );
        self.nodes.retain(|name, _| !deleted.contains(&name));
        self.replacements = findings.progress.into_iter().map(|one| one.replacement).collect();
        self.replacements.retain(|one| !deleted.iter().any(|name| *name == one.name()));
        for step in &steps {
            let Act::Cloud(write) = &step.act else { continue };
            match fate() {
                Fate::Lands => self.land(&step.group.name, &write.roster, &write.write),
                Fate::LandsLate => self.late.push((
                    step.group.name.clone(),
                    (*write.roster).clone(),
                    write.write.clone(),
                )),
                Fate::IsLost => {}
                Fate::IsDeclined => {
                    let busy =
                        orlop_cloud::Error::new(orlop_cloud::ErrorKind::Conflict, "it is busy");
                    let result = StepResult::Done(Effect::Declined(busy));
                    let own = self
                        .replacements
                        .iter_mut()
                        .filter(|one| Some(one.name()) == write.replacement.as_deref());
                    own.flat_map(|one| &mut one.record.sent)
                        .for_each(|sent| sent.settle(&result, settings.poll_interval));
                }
            }
        }
        let changes = records
            .iter()
            .map(|step| step.change().clone())
            .chain(steps.iter().filter_map(Step::change));
        changes.map(|change| change.to_string()).collect()
    }

    /// The instance dies, and its group's size stays.
    fn lose(&mut self, id: &str) {
        let instances = self.rosters.values_mut().flat_map(|roster| &mut roster.instances);
        instances.filter(|one| one.id == id).for_each(|one| one.state = State::Leaving);
        self.nodes.remove(id);
    }

    fn run(&mut self, passes: usize) {
        (0..passes).for_each(|_| _ = self.pass(|| Fate::Lands));
    }

    fn phases(&self) -> Vec<Phase> {
        self.replacements.iter().map(|one| one.record.phase).collect()
    }

    fn ready(&self, group: &str) -> usize {
        self.rosters[group].members().filter(|member| self.nodes.contains_key(&member.id)).count()
    }
}

#[test]
fn one_replacement_reads_well() {
    let mut world = World::new(&[1], json!({ "orlop.dev/rollout": "auto" }));
    world.image = "new".into();
    let said = Vec::from_iter((0..40).flat_map(|_| world.pass(|| Fate::Lands)));
    insta::assert_snapshot!(said.join("\n"));
}

#[test]
fn a_record_from_a_backup_ends_no_instance() {
    let mut world = World::new(&[1], json!({ "orlop.dev/rollout": "auto" }));
    world.image = "new".into();
    world.run(5);
    let mut restored = world.replacements[0].clone();
    world.run(60);
    let before = world.rosters.clone();
    (restored.record.uid, restored.object.metadata.uid) =
        (Some("first".into()), Some("second".into()));
    world.replacements.push(restored);
    world.run(10);
    assert_eq!((world.replacements.len(), &world.rosters), (0, &before));
}

#[test]
fn the_successor_of_a_finished_replacement_is_not_claimed_again() {
    let annotations = json!({ "orlop.dev/rollout": "auto", "orlop.dev/rollout-max-surge": "2" });
    let mut world = World::new(&[3], annotations);
    (world.image, world.slow) = ("new".into(), "i05".into());
    world.run(38);
    assert_eq!((world.phases(), world.ready("a")), (vec![Phase::Joining], 3));
    world.lose("i05");
    world.is_stuck = true;
    for _ in 0..30 {
        world.run(1);
        assert_eq!(world.ready("a"), 3);
    }
    assert_eq!((world.phases(), world.rosters["a"].size), (vec![Phase::Failed], 3));
}

#[test]
fn an_old_instance_that_someone_else_terminates_does_not_cost_the_new_one() {
    let mut world = World::new(&[1], json!({ "orlop.dev/rollout": "auto" }));
    world.image = "new".into();
    while world.phases() != [Phase::Terminating] {
        world.run(1);
    }
    world.pass(|| Fate::IsDeclined);
    world.land("a", &Roster::default(), &Write::Terminate("i01".into()));
    world.run(10);
    assert_eq!(
        (world.phases(), Vec::from_iter(world.nodes.into_keys())),
        (vec![], vec!["i02".into()])
    );
}

#[test]
fn the_time_of_a_pause_does_not_count() {
    let mut world = World::new(&[1], json!({ "orlop.dev/rollout": "auto" }));
    (world.image, world.slow) = ("new".into(), "i02".into());
    world.run(5);
    world.history.frozen.insert("a-0".into(), world.now);
    (0..100).for_each(|_| world.tick());
    world.run(1);
    assert_eq!(world.phases(), [Phase::Joining]);
}

fn fate() -> impl Strategy<Value = Fate> {
    prop_oneof![3 => Just(Fate::Lands), 2 => Just(Fate::LandsLate), 1 => Just(Fate::IsLost), 1 => Just(Fate::IsDeclined)]
}

proptest! {
    #![proptest_config(Config { cases: 256, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn whatever_happens_no_node_is_missing_and_none_is_left_over(
        sizes in prop::collection::vec(0..4, 1..3),
        surge in 1..4usize,
        edits in prop::collection::vec((prop::sample::select(vec!["old", "new", BROKEN]), 1..45, prop::bool::weighted(0.3)), 1..5),
        losses in prop::collection::btree_set(0..120usize, 0..12),
        fates in prop::collection::vec(fate(), 0..40),
    ) {
        let annotations = json!({ "orlop.dev/rollout": "auto", "orlop.dev/rollout-max-surge": surge.to_string() });
        let (mut world, mut fates) = (World::new(&sizes, annotations), fates.into_iter());
        let mut clock = 0..;
        for (image, passes, is_stuck) in edits.into_iter().chain([("last", 400, false)]) {
            (world.image, world.is_stuck) = (image.into(), is_stuck);
            for _ in 0..passes {
                let joining = world.replacements.iter().filter(|one| one.record.phase == Phase::Joining);
                let heir = joining.filter_map(|one| Some(one.record.new.as_ref()?.id.clone())).next();
                heir.filter(|_| losses.contains(&clock.next().unwrap())).inspect(|id| world.lose(id));
                // Its owner tries again after a halt that came of lost writes.
                world.replacements.retain(|one| one.record.is_open() || image != "last");
                let is_idle = world.pass(|| fates.next().unwrap_or(Fate::Lands)).is_empty();
                for ((name, roster), size) in world.rosters.iter().zip(&sizes) {
                    prop_assert!(world.ready(name) >= *size as usize && roster.size <= size + surge as i32, "{roster:?}");
                }
                let is_done = |roster: &Roster| roster.launches.image == Some("last".into()) && roster.members().all(|one| one.boot == roster.launches);
                if is_idle && world.replacements.is_empty() && world.rosters.values().all(is_done) {
                    break;
                }
            }
        }
        prop_assert_eq!(world.pass(|| Fate::Lands), Vec::<String>::new());
        prop_assert_eq!(world.nodes.len() as i32, sizes.iter().sum::<i32>());
        for (roster, size) in world.rosters.values().zip(&sizes) {
            prop_assert_eq!((roster.size, roster.bounds.clone()), (*size, Some(0..=*size)));
            prop_assert!(roster.members().all(|one| one.boot.image.as_deref() == Some("last")));
        }
    }
}

#[test]
fn a_replacement_leaves_a_later_one_the_only_instance_that_is_new_to_it() {
    let annotations = json!({ "orlop.dev/rollout": "auto", "orlop.dev/rollout-max-surge": "3" });
    let mut world = World::new(&[3], annotations);
    world.image = "new".into();
    let is_early = |one: &Replacement| [Phase::Surging, Phase::Joining].contains(&one.record.phase);
    while world.replacements.iter().filter(|one| is_early(one)).count() < 2 {
        world.run(1);
    }
    // As when the first one's instance is listed just before the second starts, and is not yet claimed.
    let first = world.rosters["a"].instances.last().unwrap().id.clone();
    let early = world.replacements.iter_mut().filter(|one| is_early(one));
    let had_it = early.map(|one| {
        one.record.new = None;
        one.record.members.contains(&first)
    });
    assert_eq!(Vec::from_iter(had_it), [false, true]);
    for _ in 0..60 {
        world.run(1);
        assert!(!world.phases().contains(&Phase::Failed));
    }
    assert!(
        world.replacements.is_empty()
            && world.rosters["a"].members().all(|one| one.boot.image.as_deref() == Some("new"))
    );
}
