//! Sets images, and starts replacements.

use orlop_cloud::members::Write;
use orlop_reconcile::{ObjectStep, short_hash};

use super::{Findings, Gates, Plan, Progress, Scene, Stage, turn};
use crate::apply::{Act, CloudWrite, Step};
use crate::group::{Group, Member};
use crate::record::{Call, Sent};
use crate::record::{Machine, Maximum, Phase, Record, Replacement};
use orlop_drain::after;

pub(super) fn start(scene: Scene<'_>, plan: &mut Plan) {
    let mut groups = Vec::from_iter(scene.seen.groups.iter().filter(|group| group.is_accepted()));
    let gates = Gates::new(scene, &plan.findings);
    let images = groups.iter().filter(|group| !group.launches_target && gates.may_set_image(group));
    let images = Vec::from_iter(images.filter_map(|group| set_image(scene, &gates, group)));
    groups.retain(|group| {
        let has_work = !group.launches_target || group.members().any(Member::is_outdated);
        has_work && gates.halt(group).is_none()
    });
    plan.steps.extend(images);

    // Groups take turns at the cluster's budget.
    groups.sort_by_key(|group| {
        (
            plan.findings.open_in(scene.seen, group).count(),
            scene.seen.history.last_starts.get(&group.name),
        )
    });
    for group in groups {
        let gates = Gates::new(scene, &plan.findings);
        let (chosen, order) = match gates.next(group) {
            Ok(chosen) => (chosen, order(scene, &gates, group)),
            Err(wait) => {
                plan.findings.waits.insert(group.name.clone(), wait);
                continue;
            }
        };
        let Some(replacement) = replacement(scene, &plan.findings, group, chosen) else { continue };
        let mut progress =
            Progress { replacement, waits_for: String::new(), blocked: None, stage: Stage::New };
        let reason = format!("{} is outdated", chosen.name());
        turn::begin(scene, group, &mut progress, plan);
        let create = ObjectStep::create(&progress.replacement.wanted());
        plan.records.push(create.because(reason).detailed(order));
        plan.findings.progress.push(progress);
    }
}

fn set_image<'a>(scene: Scene<'a>, gates: &Gates<'a>, group: &'a Group) -> Option<Step> {
    let (roster, image) = (group.roster.clone()?, group.image.clone()?);
    let earlier = scene.seen.history.image_writes.get(&group.name).map(|(sent, _)| sent);
    let salt = format!("{} image {}", scene.seen.seed, group.name);
    let sent = Sent::attempt(
        earlier,
        (Call::SetImage(image.clone()), &salt),
        scene.settings.visibility_delay,
        scene.now,
    )?;
    let (write, details) = (Write::SetImage(image), order(scene, gates, group));
    let reason = "it does not launch its NodeVersion's image".into();
    let write = CloudWrite { roster, write, sent, replacement: None, reason, details };
    Some(Step::new(group, Act::Cloud(write.into())))
}

/// For a plan, every node that will be replaced. A log would repeat them with each replacement.
pub(crate) fn order<'a>(scene: Scene<'a>, gates: &Gates<'a>, group: &'a Group) -> Vec<String> {
    if !scene.seen.is_plan {
        return Vec::new();
    }
    let queue = gates.queue(group).into_iter().zip(1..).map(|(member, place)| {
        let note = match member {
            _ if !member.is_ready() => ", which is not Ready",
            _ if member.is_protected => ", which has a pod that its budget protects",
            _ => "",
        };
        format!("{place}. replace {}{note}", member.name())
    });
    let held = group
        .due()
        .filter_map(|one| Some(format!("keep {} while it {}", one.name(), one.hold.as_ref()?)));
    queue.chain(held).collect()
}

fn replacement(
    scene: Scene<'_>,
    findings: &Findings,
    group: &Group,
    old: &Member,
) -> Option<Replacement> {
    let (Scene { seen, settings, now }, roster) = (scene, group.roster.as_ref()?);
    let mut names = (0..).map(|slot| format!("{}-{slot}", group.name));
    let name = names.find(|name| !seen.taken_names.contains(name))?;
    let copied = Vec::from_iter(findings.open_in(seen, group).filter_map(|one| one.record.max));
    let max = roster.bounds.as_ref().map(|bounds| Maximum {
        before: copied.iter().map(|max| max.before).fold(*bounds.end(), i32::min),
        raised: copied.iter().map(|max| max.raised).fold(0, i32::max),
    });
    let new_name = |prefix| {
        let suffixes = (0..).map(|attempt| short_hash(format!("{} {name} {attempt}", seen.seed)));
        suffixes
            .map(|suffix| format!("{prefix}-{suffix:.4}"))
            .find(|name| roster.instance(name).is_none())
    };
    let record = Record {
        group: group.name.clone(),
        uid: None,
        target: group.target.clone()?,
        earlier_image: old.instance.boot.image.clone().filter(|_| old.is_on_target == Some(false)),
        phase: Phase::Surging,
        ending: None,
        began: now,
        deadline: after(now, settings.join_timeout),
        old: Machine::of(old),
        new: None,
        new_name: roster.name_prefix.as_ref().and_then(new_name),
        size: roster.size,
        members: group.instances.keys().cloned().collect(),
        max,
        sent: None,
        drain: None,
        unready_since: None,
        is_removed: false,
    };
    Some(Replacement::new(&name, &group.id, record))
}
