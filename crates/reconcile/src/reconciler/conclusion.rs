//! Writes how each subject fares. This is where a failure makes it not Ready.

use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use jiff::Timestamp;

use super::failure::{Failure, Stage};
use crate::{
    Error, ErrorKind, ObjectKey, ObjectStep, Pass, Progress, StoredObject, SubjectKind, Subjects,
    Verdict, Warning, Writer,
};

pub(super) const WRITES_AT_ONCE: usize = 8;

pub(super) struct Conclusion<'a, K> {
    pub(super) kind: &'a SubjectKind<K>,
    pub(super) subjects: &'a Subjects<K>,
    pub(super) failures: &'a [Failure],
    pub(super) writer: &'a Writer<'a>,
    pub(super) limits: &'a Pass,
    /// The pass has stored a record, which is completed even when the controller is stopping or throttled.
    pub(super) has_record: bool,
    pub(super) now: Timestamp,
}

impl<K: StoredObject> Conclusion<'_, K> {
    /// Returns the subjects' warnings, and the writes that failed.
    pub(super) async fn write(
        &self,
        reported: Vec<(K, Option<Verdict>)>,
    ) -> (Vec<Warning>, Vec<Failure>) {
        let key = |object: &K| ObjectKey::from(&object.object_id());
        let read: BTreeMap<_, _> =
            self.subjects.all().iter().flat_map(|object| &object.0).map(|o| (key(o), o)).collect();
        let mut reported: BTreeMap<_, _> =
            reported.into_iter().map(|report| (key(&report.0), Some(report))).collect();
        read.keys().for_each(|key| _ = reported.entry(key.clone()).or_default());

        let mut writes = Vec::new();
        for (key, report) in reported {
            let known = read.get(&key).copied().or(report.as_ref().map(|(wanted, _)| wanted));
            let stored = known.and_then(|object| self.writer.latest(object));
            let Some(stored) = stored.filter(|stored| self.subjects.is_active(stored)) else {
                continue;
            };
            let is_subject = |key: &ObjectKey| read.contains_key(key);
            let failures: Vec<_> =
                self.failures.iter().filter(|failure| failure.concerns(&key, is_subject)).collect();
            let failure = failures.iter().copied().find(|failure| failure.is_reported());
            // After a conflict, what was decided no longer holds.
            let has = |kind| {
                failure.is_none() && failures.iter().any(|failure| failure.error.kind() == kind)
            };
            let outdated =
                has(ErrorKind::Conflict) || (has(ErrorKind::Throttled) && !self.has_record);
            // A plan gives a failure as an error, and does not foresee its report.
            if !(outdated || (failure.is_some() && self.writer.is_dry_run())) {
                writes.push(self.write_one(stored, report, failure));
            }
        }
        let results: Vec<_> = stream::iter(writes).buffered(WRITES_AT_ONCE).collect().await;
        let (warnings, failures): (Vec<_>, Vec<_>) = results.into_iter().unzip();
        (warnings.concat(), failures.into_iter().flatten().collect())
    }

    async fn write_one(
        &self,
        stored: K,
        report: Option<(K, Option<Verdict>)>,
        failure: Option<&Failure>,
    ) -> (Vec<Warning>, Option<Failure>) {
        if self.limits.is_stopped() && !self.has_record {
            return Default::default();
        }
        let (wanted, planned) = report.unwrap_or_else(|| (stored.clone(), None));
        let failed = failure.map(|failure| self.verdict_of(failure));
        // A stall outlasts the failure, and says more.
        let stall = planned.as_ref().filter(|verdict| verdict.progress == Progress::Stalled);
        let verdict = stall.or(failed.as_ref()).or(planned.as_ref());
        let warning =
            |verdict: &Verdict| Warning::new(stored.object_id(), verdict.reason, &verdict.message);
        let mut warnings: Vec<_> = planned
            .iter()
            .filter(|verdict| verdict.is_notable)
            .chain(&failed)
            .map(warning)
            .collect();

        let Err(error) = self.store(&stored, wanted, verdict).await else {
            return (warnings, None);
        };
        let failure = Failure { error, stage: Stage::Write(Some(stored.object_id())) };
        if failure.is_reported() {
            let failed = self.verdict_of(&failure);
            warnings.push(warning(&failed));
            // What was refused may have been another field. If this fails too, the Event says it.
            if let Some(latest) = self.writer.latest(&stored) {
                _ = self.store(&latest, latest.clone(), Some(&failed)).await;
            }
        }
        (warnings, Some(failure))
    }

    fn verdict_of(&self, failure: &Failure) -> Verdict {
        let verdict =
            if failure.is_write() { self.kind.write_failure } else { self.kind.read_failure };
        verdict(&failure.error)
    }

    async fn store(
        &self,
        stored: &K,
        mut wanted: K,
        verdict: Option<&Verdict>,
    ) -> Result<(), Error> {
        if let Some(verdict) = verdict {
            (self.kind.set_verdict)(&mut wanted, verdict, self.now);
        }
        let Some(step) = ObjectStep::update(stored, &wanted, self.kind.prunable) else {
            return Ok(());
        };
        let mut details = (self.kind.differences)(stored, &wanted);
        if details.is_empty() {
            details
                .extend(verdict.map(|verdict| format!("{}: {}", verdict.reason, verdict.message)));
        }
        unless_gone(self.writer.write(&step.detailed(details)).await)
    }
}

/// An object that has gone needs no update, and its going starts the next pass.
pub(super) fn unless_gone(written: Result<(), Error>) -> Result<(), Error> {
    written.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
