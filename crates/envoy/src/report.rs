//! What the passes of the three kinds say about their object.

use std::time::Duration;

use orlop_reconcile::{
    Error, ErrorKind, Next, NotOurs, Report, StoredObject, SubjectKind, Verdict,
};

pub(crate) const RESYNC: Duration = Duration::from_secs(10 * 60);

#[derive(Debug)]
pub(crate) struct Findings<S> {
    /// The status as it should be stored, but for its conditions.
    pub(crate) status: Option<S>,
    pub(crate) verdict: Verdict,
    /// When to look again, if no watch will say.
    pub(crate) again: Option<Duration>,
}

impl<S: Clone> Findings<S> {
    pub(crate) fn new(status: &Option<S>, verdict: Verdict) -> Self {
        Self { status: status.clone(), verdict, again: None }
    }

    /// A stranger's object carries no label of ours, so no watch tells when it goes.
    pub(crate) fn conflict(status: &Option<S>, conflict: &NotOurs) -> Self {
        let verdict = Verdict::stalled("NameConflict", conflict.to_string());
        Self { again: Some(Duration::from_secs(10)), ..Self::new(status, verdict) }
    }

    pub(crate) fn report<K>(
        self,
        mut object: K,
        status: fn(&mut K) -> &mut Option<S>,
    ) -> Report<K> {
        *status(&mut object) = self.status;
        let wait = self.again.map_or(RESYNC, |again| again.min(RESYNC));
        Report::on(object, Some(self.verdict), Next::After(wait))
    }
}

/// `prunable` are the status fields that marin3r's CRD prunes.
pub(crate) fn kind<K: StoredObject>(prunable: &'static [&'static str]) -> SubjectKind<K> {
    let mut kind = SubjectKind::default();
    kind.prunable = prunable;
    kind.write_failure = |error: &Error| match error.kind() {
        ErrorKind::Invalid | ErrorKind::Forbidden => Verdict::stalled("Refused", error.to_string()),
        _ => Verdict::waiting("WriteFailed", error.to_string()),
    };
    kind
}
