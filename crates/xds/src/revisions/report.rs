//! What a pass stores once it has served, and the revisions that it then removes.

use std::time::Duration;

use jiff::Timestamp;
use kube::ResourceExt;
use orlop_api::marin3r::EnvoyConfig;
use orlop_reconcile::{Error, Next, ObjectStep, Outcome, Report, Verdict};

use super::apply::Serve;
use super::conditions::{self, Clients, LAG, Publication};
use super::history;
use super::observe::Observed;
use super::plan::{NodePlan, delete_retired, edit, remove_finalizer};

const RESYNC: Duration = Duration::from_secs(30);

pub(super) fn report(
    seen: &Observed,
    plan: NodePlan,
    outcome: &Outcome<'_, Serve>,
    now: Timestamp,
) -> Report<EnvoyConfig> {
    let mut report = Report::default();
    for mut revision in plan.retired {
        // Its deletion starts the pass that removes its finalizer.
        report.writes.extend(match revision.metadata.deletion_timestamp {
            Some(_) => remove_finalizer(&mut revision),
            None => delete_retired(&revision),
        });
    }
    if seen.owner().is_some() {
        report.next = Next::After(RESYNC);
    }
    let Some(mut config) = plan.config.and_then(|config| outcome.latest(&config)) else {
        return report;
    };
    for mut rival in seen.configs.active().filter(|other| other.uid() != config.uid()).cloned() {
        let verdict = conditions::of_rival(&mut rival, &config.name_any());
        report.subjects.push((rival, Some(verdict)));
    }
    let Some(served) = outcome.effect().filter(|_| outcome.is_recorded()) else {
        if let Some(status) = config.status.as_mut().filter(|_| outcome.has_failed()) {
            // It would describe an earlier spec.
            status.cache_state.take_if(|_| plan.choice.desired != published(seen));
        }
        report.subjects.push((config, None));
        return report;
    };

    let clients = Clients::of(&served.streams, served.snapshot.as_deref());
    if clients.pending {
        report.next = Next::After(LAG);
    }
    let publication = Publication { choice: plan.choice, served, clients };
    let mut revisions: Vec<_> = plan.revisions.iter().filter_map(|r| outcome.latest(r)).collect();
    let surplus = history::take_surplus(&mut revisions, |revision| publication.needs(revision));
    let deletes = surplus.iter().filter_map(ObjectStep::delete);
    report.writes.extend(deletes.map(|step| step.because("ten newer revisions are kept")));

    // The published one goes last, so that two never claim to be.
    let (published, others): (Vec<_>, Vec<_>) =
        revisions.iter().partition(|r| publication.is_published(r));
    for revision in others.into_iter().chain(published) {
        let update = |revision: &mut _| conditions::of_revision(revision, &publication, now);
        report.in_order.extend(edit(&mut revision.clone(), "its status is out of date", update));
    }
    let verdict = conditions::of_config(&mut config, &revisions, &publication, now);
    report.subjects.push((config, Some(verdict)));
    report
}

/// The name of the revision that was published before this pass.
fn published(seen: &Observed) -> Option<String> {
    seen.revisions
        .iter()
        .find(|revision| history::is_published(revision))
        .map(ResourceExt::name_any)
}

pub(super) fn write_failure(error: &Error) -> Verdict {
    let mut verdict = error.verdict();
    if error.is_already_exists() {
        verdict.message += ". That revision is paused, does not decode, has lost its label or is another's. Delete it.";
    }
    verdict
}

/// Says little, as the conditions may quote what Envoy rejects.
pub(super) fn differences(_: &EnvoyConfig, wanted: &EnvoyConfig) -> Vec<String> {
    let status = wanted.status.clone().unwrap_or_default();
    let [state, version] =
        [status.cache_state, status.published_version].map(Option::unwrap_or_default);
    vec![format!("cacheState {state:?}, publishedVersion {version:?}")]
}
