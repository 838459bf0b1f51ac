//! Whom a failure of a pass concerns.

use crate::{Change, Error, ErrorKind, ObjectId, ObjectKey, Verdict, Warning};

pub(super) struct Failure {
    pub(super) error: Error,
    pub(super) stage: Stage,
}

pub(super) enum Stage {
    Read,
    /// A read that says nothing about most subjects.
    SideRead,
    /// With the object that was written, if the step names one.
    Write(Option<ObjectId>),
    /// A write that concerns only its own object, which is no subject.
    SideWrite(ObjectId),
}

impl Failure {
    pub(super) fn of_write(change: Option<&Change>, error: Error) -> Self {
        Self { error, stage: Stage::Write(change.map(|change| change.object.clone())) }
    }

    pub(super) fn is_write(&self) -> bool {
        matches!(self.stage, Stage::Write(_) | Stage::SideWrite(_))
    }

    /// The Event for an object that is no subject.
    pub(super) fn side_warning(&self) -> Option<Warning> {
        let Stage::SideWrite(object) = &self.stage else { return None };
        self.is_reported()
            .then(|| Warning::new(object.clone(), Verdict::FAILED, self.error.to_string()))
    }

    /// A write to one subject concerns no other. `is_subject` knows the objects of the pass.
    pub(super) fn concerns(
        &self,
        subject: &ObjectKey,
        is_subject: impl Fn(&ObjectKey) -> bool,
    ) -> bool {
        match &self.stage {
            Stage::SideRead | Stage::SideWrite(_) => false,
            Stage::Write(Some(object)) => {
                let written = ObjectKey::from(object);
                written == *subject || (written.kind != subject.kind && !is_subject(&written))
            }
            Stage::Read | Stage::Write(None) => true,
        }
    }

    /// Whether users are to hear of it. An API server that throttles is not sent more to store.
    pub(super) fn is_reported(&self) -> bool {
        !self.error.is_routine() && self.error.kind() != ErrorKind::Throttled
    }
}
