//! The planner, against a simulated cloud and cluster.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Container;
use kube::ResourceExt;
use orlop_api::update::{NodeRole, ScalingGroup};
use orlop_cloud::{Conventions, Error, ErrorKind, Gap, Group, Image, Listing};
use orlop_reconcile::{
    Decoded, MANAGED_BY, PAUSED, SubjectKind, Subjects, find_condition, is_managed,
};
use proptest::prelude::*;
use serde_json::json;

use super::observe::{Images, Listed, Observed};
use super::plan::{MirrorPlan, Step, plan};
use super::report::{differences, report};
use super::tags::profile;
use crate::Settings;
use crate::fixtures::{object, seeded};

const GRACE: i64 = 601;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Weather {
    Fine,
    ListingFails,
    ListingIsEmpty,
    ListingHasGap,
    ListingLags,
    ReadsFail,
}

#[derive(Clone)]
struct World {
    settings: Settings,
    conventions: Conventions,
    cloud: BTreeMap<String, Group>,
    objects: Vec<Decoded<ScalingGroup>>,
    wanted_image: Option<&'static str>,
    autoscalers: Vec<Container>,
    weather: Weather,
    second: i64,
}

fn group(id: &str, tags: &[(&str, &str)]) -> Group {
    let mut group = Group::new(id, id.rsplit('/').next().unwrap(), Image::Known("image-1".into()));
    group.tags = tags.iter().copied().collect();
    group
}

fn worker(id: &str) -> Group {
    group(id, &[("constellation-uid", "uid"), ("constellation-role", "worker")])
}

fn down() -> Error {
    Error::new(ErrorKind::Unavailable, "it is down")
}

impl World {
    fn new(groups: impl IntoIterator<Item = Group>) -> Self {
        Self {
            settings: Settings::new("uid"),
            conventions: Conventions::new("test"),
            cloud: groups.into_iter().map(|group| (group.id.clone(), group)).collect(),
            objects: Vec::new(),
            wanted_image: Some("image-1"),
            autoscalers: Vec::new(),
            weather: Weather::Fine,
            second: 0,
        }
    }

    fn settled(ids: &[&str]) -> Self {
        let mut world = Self::new(ids.iter().map(|id| worker(id)));
        world.pass();
        world
    }

    fn observe(&self) -> Observed {
        let mut listing = Listing::default();
        let ours = self.cloud.values().filter(|group| group.tags.has(&self.settings.owner()));
        match self.weather {
            Weather::ListingIsEmpty => {}
            Weather::ListingLags => listing.groups.extend(ours.take(1).cloned()),
            Weather::ListingHasGap => {
                listing.groups.extend(ours.filter(|group| !group.id.starts_with("b/")).cloned());
                listing.gaps.push(Gap::new("b", down()));
            }
            _ => listing.groups.extend(ours.cloned()),
        }
        let read = |id: &String| match self.weather {
            Weather::ReadsFail => Err(down()),
            _ => Ok(self.cloud.get(id).cloned()),
        };
        let ids = self.objects.iter().flat_map(|object| &object.0).map(|o| &o.spec.group_id);
        let name = "constellation-version";
        let version =
            self.wanted_image.map(|image| (name.into(), object(name, json!({ "image": image }))));
        let mut objects = Subjects::default();
        objects.add(self.objects.clone());
        Observed {
            listing: match self.weather {
                Weather::ListingFails => Err(down()),
                _ => Ok(Listed::new(listing, &self.conventions)),
            },
            reads: ids.map(|id| (self.conventions.identity(id), read(id))).collect(),
            images: Images::All,
            resolved: [
                ("ref-1", Ok("image-1".into())),
                ("ref-2", Ok("image-2".into())),
                ("bad", Err(down())),
            ]
            .map(|(reference, image)| (reference.into(), image))
            .into(),
            objects,
            versions: version.into_iter().collect(),
            autoscalers: self.autoscalers.clone(),
        }
    }

    fn plan(&self) -> MirrorPlan {
        self.plan_from(&self.observe())
    }

    /// The plan, and after its steps one for each status that the report then changes.
    fn plan_from(&self, seen: &Observed) -> MirrorPlan {
        let now = Timestamp::from_second(self.second).unwrap();
        let mut plan = plan(&self.settings, &self.conventions, seen, now);
        let mut after = self.clone();
        after.apply(&plan.steps);
        let latest = after.objects.iter().flat_map(|object| &object.0);
        for latest in latest.filter(|object| seen.objects.is_active(object)) {
            let read = seen.objects.active().find(|read| read.name_any() == latest.name_any());
            let both = (read.unwrap_or(latest), latest.clone());
            let (mut wanted, verdict) = report(&self.settings, &self.conventions, seen, both, now);
            verdict
                .inspect(|verdict| (SubjectKind::default().set_verdict)(&mut wanted, verdict, now));
            if wanted != *latest {
                plan.steps.push(Step::Update { object: latest.clone(), wanted });
            }
        }
        plan
    }

    fn apply(&mut self, steps: &[Step]) {
        let mut by_name: BTreeMap<_, _> =
            self.objects.drain(..).map(|o| (o.name_any(), o)).collect();
        for step in steps {
            match step {
                Step::Create(wanted) | Step::Update { wanted, .. } => {
                    by_name.insert(wanted.name_any(), Decoded(Ok(wanted.clone())))
                }
                Step::Delete { object, .. } => by_name.remove(&object.name_any()),
            };
        }
        self.objects = by_name.into_values().collect();
    }

    fn pass(&mut self) -> MirrorPlan {
        let plan = self.plan();
        self.apply(&plan.steps);
        plan
    }

    fn pass_after(&mut self, seconds: i64) -> MirrorPlan {
        self.second += seconds;
        self.pass()
    }

    fn names(&self) -> Vec<String> {
        self.objects.iter().map(ResourceExt::name_any).collect()
    }

    fn object(&mut self, name: &str) -> &mut ScalingGroup {
        self.objects.iter_mut().flat_map(|o| &mut o.0).find(|o| o.name_any() == name).unwrap()
    }

    fn condition(&mut self, name: &str, type_: &str) -> String {
        let status = self.object(name).status.as_ref().unwrap();
        let condition = find_condition(&status.conditions, type_).unwrap();
        format!("{}/{}", condition.status, condition.reason)
    }
}

fn reasons(plan: &MirrorPlan) -> Vec<&str> {
    plan.warnings.iter().map(|warning| warning.reason).collect()
}

#[test]
fn a_plan_reads_well() {
    let mut world = World::settled(&["gone", "renamed", "going"]);
    world.cloud.remove("gone");
    world.pass();
    world.second += GRACE;
    let tags = [
        ("constellation-uid", "uid"),
        ("constellation-role", "control-plane"),
        ("constellation-node-group", "gpu"),
    ];
    let mut renamed = group("renamed", &tags);
    renamed.image = Image::Known("image-2".into());
    world.cloud.extend([renamed, worker("Team_A.Workers")].map(|group| (group.id.clone(), group)));
    world.cloud.get_mut("going").unwrap().deleting = true;
    let plan = world.plan();
    let steps = plan.steps.iter().map(|step| match step {
        Step::Update { object, wanted } if object.spec == wanted.spec => {
            format!(
                "status of {}\n    {}",
                object.name_any(),
                differences(object, wanted).join("\n    ")
            )
        }
        step => super::apply::write(step).unwrap().change().to_string(),
    });
    let lines: Vec<_> = steps.chain(plan.warnings.iter().map(ToString::to_string)).collect();
    insta::assert_snapshot!(lines.join("\n"));
}

#[test]
fn tags_give_the_role_and_the_node_group() {
    use NodeRole::{ControlPlane, Worker};
    let (role, pool) = ("constellation-role", "constellation-node-group");
    let mut settings = Settings::new("uid");
    settings.control_plane_tags = vec!["master".into()];
    let mut conventions = Conventions::new("test");
    (conventions.lowercase_node_groups, conventions.role_required) = (true, true);
    for (tags, default, expected) in [
        (&[(role, "WORKER"), (pool, "GPU_Pool")][..], None, (Some(Worker), "gpu_pool", true)),
        (&[(role, "worker"), (pool, "")], None, (Some(Worker), "worker_default", true)),
        (&[(role, "ControlPlane")], None, (Some(ControlPlane), "control_plane_default", true)),
        (&[(role, "contorl-plane")], Some(Worker), (None, "", true)),
        (&[], None, (None, "", false)),
        (&[], Some(Worker), (Some(Worker), "worker_default", true)),
        (&[("master", "")], Some(Worker), (Some(ControlPlane), "control_plane_default", true)),
    ] {
        settings.default_role = default;
        let found = profile(&settings, &conventions, &group("g", tags));
        assert_eq!((found.role, found.node_group.as_str(), found.mirrored), expected, "{tags:?}");
    }
}

#[test]
fn an_object_goes_only_after_the_grace_and_a_second_look() {
    let mut world = World::settled(&["a", "b"]);
    world.cloud.remove("b");
    assert_eq!(world.pass_after(10_000).next_removal, Some(Duration::from_secs(601)));
    assert_eq!(world.condition("b", "CloudGroupPresent"), "False/NotFound");
    let waiting = world.pass_after(GRACE - 1);
    assert_eq!((waiting.steps, waiting.next_removal), (vec![], Some(Duration::from_secs(1))));
    world.pass_after(1);
    assert_eq!(world.names(), ["a"]);
}

#[test]
fn a_long_deletion_or_an_edited_id_still_takes_two_looks() {
    let mut world = World::settled(&["a", "b"]);
    world.cloud.get_mut("b").unwrap().deleting = true;
    world.pass();
    assert_eq!(world.condition("b", "CloudGroupPresent"), "False/Deleting");
    world.cloud.remove("b");
    world.pass_after(GRACE);
    assert_eq!(world.condition("b", "CloudGroupPresent"), "False/NotFound");

    let edited = world.object("b");
    (edited.spec.group_id, edited.metadata.generation) = ("typo".into(), Some(2));
    world.pass_after(1);
    assert_eq!(world.names(), ["a", "b"]);
}

#[test]
fn any_doubt_restarts_the_grace_but_a_failed_listing_changes_no_presence() {
    for (weather, expected) in [
        (Weather::ListingFails, "False/NotFound"),
        (Weather::ListingIsEmpty, "Unknown/ListingInconclusive"),
        (Weather::ListingHasGap, "Unknown/ListingInconclusive"),
        (Weather::ReadsFail, "Unknown/ListingInconclusive"),
    ] {
        let mut world = World::settled(&["a/a", "b/b"]);
        world.cloud.remove("b/b");
        world.pass();
        world.weather = weather;
        world.pass_after(GRACE);
        assert_eq!(world.condition("b", "CloudGroupPresent"), expected, "{weather:?}");
        world.weather = Weather::Fine;
        world.pass_after(1);
        assert_eq!(world.names().len(), if weather == Weather::ListingFails { 1 } else { 2 });
    }
}

#[test]
fn only_a_labelled_object_is_deleted_and_the_label_opts_one_in() {
    let mut world = World::new([worker("ours"), group("untagged", &[])]);
    for (name, id) in [("mine", "ours"), ("lost", "nowhere"), ("other", "untagged"), ("blank", "")]
    {
        world.objects.push(object(name, json!({ "groupId": id })));
    }
    world.pass();
    world.pass_after(GRACE);
    assert_eq!(world.names(), ["blank", "lost", "mine", "other"], "no twin, and nothing deleted");
    assert_eq!(world.object("mine").spec.node_group_name, "worker_default");
    assert_eq!(world.condition("other", "CloudGroupPresent"), "True/Found");
    assert_eq!(world.condition("lost", "Stalled"), "True/NotFound");
    assert_eq!(world.condition("blank", "Stalled"), "True/InvalidSpec");

    for name in ["other", "blank"] {
        world.object(name).labels_mut().insert(MANAGED_BY.into(), "orlop".into());
    }
    world.pass();
    assert_eq!(world.condition("other", "CloudGroupPresent"), "False/NotTagged");
    world.pass_after(GRACE);
    assert_eq!(world.names(), ["blank", "lost", "mine"]);
}

#[test]
fn paused_and_undecodable_objects_are_left_alone_and_get_no_twin() {
    let mut world = World::settled(&["a", "paused"]);
    world.object("paused").annotations_mut().insert(PAUSED.into(), String::new());
    world.cloud.remove("paused");
    world.cloud.insert("b".into(), worker("b"));
    world.objects.push(object("bad", json!({ "groupId": "b", "min": "many" })));
    world.pass();
    let plan = world.pass_after(GRACE);
    assert_eq!((plan.steps.len(), reasons(&plan)), (0, vec![]));
    assert_eq!(world.names(), ["a", "bad", "paused"]);
    assert_eq!(world.condition("paused", "CloudGroupPresent"), "True/Found");
}

#[test]
fn a_group_that_is_being_deleted_gets_no_object() {
    let mut going = worker("a");
    going.deleting = true;
    assert_eq!(World::new([going]).plan().steps, []);
}

#[test]
fn an_id_that_changes_case_is_the_same_group_where_the_cloud_says_so() {
    let mut world = World::new([worker("/RG/Workers")]);
    world.conventions.ids_ignore_case = true;
    world.pass();
    world.cloud = World::new([worker("/rg/WORKERS")]).cloud;
    assert_eq!(world.plan().steps, []);
}

#[test]
fn a_pass_that_reads_no_images_leaves_outdated_alone_even_as_it_edits_the_spec() {
    let mut world = World::settled(&["a"]);
    world.object("a").spec.node_group_name = "old".into();
    world.cloud.get_mut("a").unwrap().image = Image::Unavailable("it was not read".into());
    let seen = Observed { images: Images::Unsettled, ..world.observe() };
    world.apply(&world.plan_from(&seen).steps);
    assert_eq!(world.object("a").spec.node_group_name, "worker_default");
    assert_eq!(world.condition("a", "Outdated"), "False/ScalingGroupNodeImageUpToDate");
}

#[test]
fn a_changed_role_or_a_low_max_warns_and_changes_nothing() {
    let mut world = World::settled(&["a"]);
    world.object("a").spec.role = Some(NodeRole::ControlPlane);
    let plan = world.plan();
    assert_eq!((plan.steps.len(), reasons(&plan)), (0, vec!["RoleChanged"]));

    let mut world = World::settled(&["a"]);
    for (size, expected) in [(10, vec![]), (11, vec!["MaxBelowSize"])] {
        world.cloud.get_mut("a").unwrap().size = Some(size);
        assert_eq!(reasons(&world.plan()), expected);
    }
}

#[test]
fn outdated_compares_images_and_says_when_it_cannot() {
    let known = |image: &str| Image::Known(image.into());
    let deferred = |references: &[&str], known: &[&str]| Image::Deferred {
        references: references.iter().map(ToString::to_string).collect(),
        known: known.iter().map(ToString::to_string).collect(),
    };
    let (current, old) =
        ("False/ScalingGroupNodeImageUpToDate", "True/ScalingGroupNodeImageOutOfDate");
    let (no_version, no_image) = ("Unknown/NodeVersionUnavailable", "Unknown/ImageUnavailable");
    for (image, wanted, condition, reference) in [
        (known("IMAGE-2"), Some("prefix/image-2"), current, "IMAGE-2"),
        (known("image-2"), Some("image-1"), old, "image-2"),
        (known("image-2"), Some(""), no_version, "image-2"),
        (known("image-2"), None, no_version, "image-2"),
        (deferred(&["ref-2"], &["image-2"]), Some("image-2"), current, "image-2"),
        (deferred(&["ref-2", "ref-1"], &[]), Some("image-2"), no_image, "image-1"),
        (deferred(&["ref-2", "bad"], &[]), Some("image-2"), no_image, "image-1"),
        (Image::Unavailable("none".into()), Some("image-1"), no_image, "image-1"),
    ] {
        let mut world = World::settled(&["a"]);
        world.conventions.image_prefix = "prefix/";
        (world.cloud.get_mut("a").unwrap().image, world.wanted_image) = (image.clone(), wanted);
        world.pass();
        assert_eq!(world.condition("a", "Outdated"), condition, "{image:?}");
        assert_eq!(world.object("a").status.as_ref().unwrap().image_reference, reference);
    }
}

#[derive(Clone, Debug)]
enum Happening {
    Create(&'static str),
    Delete(&'static str),
    Untag(&'static str),
    /// A pass after some seconds, killed after some steps.
    Pass(Weather, i64, usize),
}

fn history() -> impl Strategy<Value = Vec<Happening>> {
    use Weather::*;
    let id = || proptest::sample::select(&["a/w", "b/w", "b/W", "a/x_y", "b/z"]);
    let weather = proptest::sample::select(&[
        Fine,
        Fine,
        Fine,
        ListingFails,
        ListingIsEmpty,
        ListingHasGap,
        ListingLags,
        ReadsFail,
    ]);
    let happening = prop_oneof![
        3 => id().prop_map(Happening::Create),
        1 => id().prop_map(Happening::Delete),
        1 => id().prop_map(Happening::Untag),
        6 => (weather, 0..900i64, 0..6usize).prop_map(|(w, s, n)| Happening::Pass(w, s, n)),
    ];
    proptest::collection::vec(happening, 0..60)
}

proptest! {
    #![proptest_config(seeded())]
    #[test]
    fn no_history_deletes_a_live_groups_object_and_all_converge(history in history()) {
        let mut world = World::new([worker("a/anchor")]);
        world.objects.push(object("hand-made", json!({ "groupId": "a/never", "min": 7 })));
        let is_ours = |world: &World, id: &str| world.cloud.get(id).is_some_and(|g| g.tags.has(&world.settings.owner()));
        for happening in history {
            match happening {
                Happening::Create(id) => _ = world.cloud.insert(id.into(), worker(id)),
                Happening::Untag(id) => _ = world.cloud.insert(id.into(), group(id, &[])),
                Happening::Delete(id) => _ = world.cloud.remove(id),
                Happening::Pass(weather, seconds, killed_after) => {
                    (world.weather, world.second) = (weather, world.second + seconds);
                    let steps = world.plan().steps;
                    for step in &steps {
                        if let Step::Delete { object, .. } = step {
                            prop_assert!(is_managed(&object.metadata));
                            prop_assert!(!is_ours(&world, &object.spec.group_id));
                        }
                    }
                    world.apply(&steps[..killed_after.min(steps.len())]);
                }
            }
        }
        world.weather = Weather::Fine;
        world.pass();
        world.pass_after(GRACE);
        prop_assert_eq!(world.pass_after(GRACE).steps, []);

        let objects = world.objects.iter().flat_map(|object| &object.0);
        let mut mirrored: Vec<_> = objects.filter(|o| is_managed(&o.metadata)).map(|o| &o.spec.group_id).collect();
        mirrored.sort();
        let ours: Vec<_> = world.cloud.keys().filter(|id| is_ours(&world, id)).collect();
        prop_assert_eq!(mirrored, ours);
        prop_assert_eq!(world.object("hand-made").spec.min, 7);
    }
}

#[test]
fn a_new_object_starts_from_the_autoscalers_limits_or_else_within_the_clouds() {
    let discovery = "--node-group-auto-discovery=asg:tag=a";
    for (container, bounds, expected) in [
        (
            json!({ "command": ["--nodes=3:30:w", "--nodes=1:2:other"] }),
            Some(0..=50),
            (true, 3, 30),
        ),
        (json!({ "command": ["--nodes", "0:4:w"] }), None, (true, 0, 4)),
        (json!({ "args": ["--nodes=3:30:w"] }), None, (false, 3, 30)),
        (json!({ "command": [discovery] }), Some(0..=50), (false, 0, 50)),
        (json!({}), Some(0..=3), (false, 1, 3)),
        (json!({}), Some(12..=20), (false, 12, 12)),
        (json!({ "command": ["--nodes=a:b:w"] }), None, (false, 1, 10)),
    ] {
        let mut group = worker("w");
        group.bounds = bounds;
        let mut world = World::new([group]);
        world.autoscalers.push(serde_json::from_value(container.clone()).unwrap());
        assert_eq!(world.pass().warnings, []);
        let spec = &world.object("w").spec;
        assert_eq!((spec.autoscaling, spec.min, spec.max), expected, "{container}");
    }
}

#[test]
fn what_would_hinder_the_autoscaler_is_told_once_autoscaling_is_on() {
    let mut world = World::settled(&["w"]);
    let group = world.cloud.get_mut("w").unwrap();
    (group.bounds, group.autoscaler_caveat) = (Some(0..=3), Some("It is odd.".into()));
    assert_eq!(world.plan().warnings, []);
    world.object("w").spec.autoscaling = true;
    let reasons = Vec::from_iter(world.plan().warnings.iter().map(|warning| warning.reason));
    assert_eq!(reasons, ["OutsideCloudBounds", "AutoscalerMayFail"]);
}
