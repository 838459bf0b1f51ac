//! What the three kinds' planners have in common.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::Client;
use kube::api::DynamicObject;
use orlop_reconcile::{Change, Child, ChildStep, Error, NotOurs, Problem, Verdict};
use serde::Serialize;

use crate::Settings;
use crate::certificate::SecretStep;
use crate::reader::{Namespaced, Reader};
use crate::recent::Recent;

/// A kind that we reconcile.
pub(crate) trait Reconciled: Namespaced + Serialize {
    /// All that a pass plans from.
    type Seen: Send;

    /// The status fields that marin3r's CRD prunes.
    const PRUNABLE: &[&str];

    /// What is wrong with the object by itself. With any problem, nothing is observed or changed.
    fn problems(&self) -> Vec<Problem>;

    fn observe(
        &self,
        reader: &Reader<'_>,
        settings: &Settings,
    ) -> impl Future<Output = Result<Self::Seen, Error>> + Send;

    /// What a first pass may plan from in place of that, with its children taken to be absent.
    fn presume(
        &self,
        _: &Reader<'_>,
        _: &Recent,
    ) -> impl Future<Output = Result<Option<Self::Seen>, Error>> + Send {
        async { Ok(None) }
    }

    /// Takes in a Secret as a step has left it.
    fn absorb(_: &mut Self::Seen, _written: Secret) {}

    /// Decides a pass. No client, no clock, no await.
    fn decide(&self, seen: &Self::Seen, settings: &Settings, now: Timestamp) -> Decision<Self>;

    /// The status's conditions and observed generation.
    fn report_fields(&mut self) -> (&mut Option<Vec<Condition>>, &mut Option<i64>);
}

#[derive(Debug)]
pub(crate) struct Decision<K> {
    /// In order.
    pub(crate) steps: Vec<Step>,
    /// The object as it should be stored, but for its conditions.
    pub(crate) wanted: K,
    pub(crate) verdict: Verdict,
    /// When to look again, if no watch will say.
    pub(crate) again: Option<Duration>,
    /// It starts a rollout that no other pass may start at the same time.
    pub(crate) exclusive: bool,
}

impl<K: Clone> Decision<K> {
    pub(crate) fn new(object: &K, verdict: Verdict) -> Self {
        Self { steps: Vec::new(), wanted: object.clone(), verdict, again: None, exclusive: false }
    }

    /// Adds the steps for `children`, or none at all if one of their names is a stranger's.
    pub(crate) fn bring_into_line<'a>(
        &mut self,
        children: impl IntoIterator<Item = (Child, Option<&'a DynamicObject>)>,
    ) -> Result<(), NotOurs> {
        let steps: Result<Vec<_>, _> =
            children.into_iter().map(|(child, live)| child.plan(live)).collect();
        self.steps.extend(steps?.into_iter().flatten().map(Step::Child));
        Ok(())
    }

    /// A stranger's object carries no label of ours, so no watch tells when it goes.
    pub(crate) fn conflict(mut self, conflict: &NotOurs) -> Self {
        self.verdict = Verdict::stalled("NameConflict", conflict.to_string());
        self.again = Some(Duration::from_secs(10));
        self
    }
}

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "a pass has few steps")]
pub(crate) enum Step {
    Child(ChildStep),
    Secret(SecretStep),
}

impl Step {
    pub(crate) fn change(&self) -> &Change {
        match self {
            Self::Child(step) => step.change(),
            Self::Secret(step) => &step.change,
        }
    }

    /// A Secret is created by POST, which needs no such guard.
    pub(crate) fn unless_present(&mut self) {
        if let Self::Child(step) = self {
            step.unless_present();
        }
    }

    /// Makes the write, and returns the Secret if it was to one.
    pub(crate) async fn apply(&self, client: &Client) -> Result<Option<Secret>, Error> {
        match self {
            Self::Child(step) => step.apply(client).await.map(|()| None),
            Self::Secret(step) => step.apply(client).await.map(Some),
        }
    }
}
