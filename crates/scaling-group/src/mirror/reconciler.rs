use std::convert::Infallible;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use orlop_api::update::ScalingGroup;
use orlop_cloud::NodeGroups;
use orlop_reconcile::{
    Decision, Error, Next, ObjectKey, Outcome, Reader, Reconciler, Report, SubjectKind, Subjects,
    async_trait, lock,
};
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::Instant;

use super::observe::{Images, Observed, observe};
use super::plan::{MirrorPlan, Step, plan};
use super::{apply, limits, report};
use crate::Settings;
use crate::listed::{LastListing, claimed};

pub(crate) struct MirrorReconciler<'a> {
    cloud: &'a dyn NodeGroups,
    settings: &'a Settings,
    listing: &'a LastListing,
    last_listing: &'a Gauge,
    /// A NodeVersion or a rollout changed since all images were last read.
    images_asked_for: AtomicBool,
    /// When all images were last read and stored.
    polled: Mutex<Option<Instant>>,
}

impl<'a> MirrorReconciler<'a> {
    pub(crate) fn new(
        cloud: &'a dyn NodeGroups,
        settings: &'a Settings,
        listing: &'a LastListing,
        last_listing: &'a Gauge,
    ) -> Self {
        Self {
            cloud,
            settings,
            listing,
            last_listing,
            images_asked_for: false.into(),
            polled: Mutex::default(),
        }
    }

    /// Has the next pass read every group's image.
    pub(crate) fn ask_for_images(&self) {
        self.images_asked_for.store(true, Ordering::Relaxed);
    }

    /// How long until all images are read again, unless that is due.
    fn time_to_poll(&self) -> Option<Duration> {
        let mut polled = lock(&self.polled);
        if self.images_asked_for.swap(false, Ordering::Relaxed) {
            *polled = None;
        }
        self.settings.poll_interval.checked_sub(polled.as_ref()?.elapsed())
    }
}

#[async_trait]
impl Reconciler for MirrorReconciler<'_> {
    type Object = ScalingGroup;
    /// With the time until the next poll.
    type Observed = (Observed, Duration);
    type Findings = MirrorPlan;
    type Step = Infallible;

    fn kind(&self) -> SubjectKind<ScalingGroup> {
        let mut kind = SubjectKind::default();
        (kind.prunable, kind.differences) = (&["observedGeneration"], report::differences);
        kind
    }

    async fn observe(
        &self,
        _: &ObjectKey,
        subjects: &mut Subjects<ScalingGroup>,
        read: &Reader<'_>,
    ) -> Result<Self::Observed, Error> {
        let poll = self.time_to_poll();
        let images = if poll.is_some() { Images::Unsettled } else { Images::All };
        let mut seen =
            observe((self.cloud, &self.settings.owner()), images, subjects, read).await?;
        if let Ok(listed) = &seen.listing {
            self.last_listing.set(read.now().as_second());
            let conventions = self.cloud.conventions();
            let mirrored = Vec::from_iter(listed.mirrored(self.settings, &conventions));
            let claimed = claimed(seen.objects.all(), &conventions);
            if mirrored.iter().any(|(identity, _)| !claimed.contains(*identity)) {
                seen.autoscalers = limits::autoscalers(self.settings, read).await?;
            }
            // What a listing misses says nothing about a group's flag.
            if listed.gaps.is_empty() && !listed.groups.is_empty() {
                let named = mirrored.iter().filter_map(|(id, group)| {
                    Some(((*id).clone(), group.autoscaler_name.clone()?))
                });
                self.listing.set(named.collect());
            }
        }
        Ok((seen, poll.unwrap_or(self.settings.poll_interval)))
    }

    fn plan(
        &self,
        (seen, _): &Self::Observed,
        now: Timestamp,
    ) -> (Decision<Infallible>, MirrorPlan) {
        let (plan, mut decision) =
            (plan(self.settings, &self.cloud.conventions(), seen, now), Decision::default());
        decision.writes.extend(plan.steps.iter().filter_map(apply::write));
        (decision, plan)
    }

    fn report(
        &self,
        (seen, poll): &Self::Observed,
        plan: MirrorPlan,
        outcome: &Outcome<'_, Infallible>,
        now: Timestamp,
    ) -> Report<ScalingGroup> {
        let created = plan.steps.iter().filter_map(|step| match step {
            Step::Create(object) => Some(object),
            _ => None,
        });
        let (conventions, mut report) = (self.cloud.conventions(), Report::default());
        for object in seen.objects.active().chain(created) {
            let with_status =
                |latest| report::report(self.settings, &conventions, seen, (object, latest), now);
            report.subjects.extend(outcome.latest(object).map(with_status));
        }
        report.warnings = plan.warnings;
        report.next = Next::After(plan.next_removal.map_or(*poll, |removal| removal.min(*poll)));
        report
    }

    /// Images that could not be read are now marked so, and a retry asks for those alone.
    fn after_pass(&self, (seen, _): &Self::Observed, all_written: bool) {
        if seen.images == Images::All {
            *lock(&self.polled) = all_written.then(Instant::now);
        }
    }
}
