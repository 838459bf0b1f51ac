//! How stored objects fare, for `orlop status` and for alerts.

use kube::api::{ApiResource, NotUsed, Object};
use kube::{Api, Client, Resource};
use serde::Serialize;
use serde_json::Value;

use crate::{Context, Error, ErrorKind, ObjectId, is_paused, list};

/// How one object fares.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// The object.
    #[serde(flatten)]
    pub object: ObjectId,
    /// In one word.
    pub state: State,
    /// The cause, in the words of its own status.
    pub reason: String,
    /// The details, for people.
    pub message: String,
}

/// How an object fares, in one word.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[non_exhaustive]
pub enum State {
    /// It is as its spec asks.
    Ready,
    /// It is on its way there, or on its way out.
    Progressing,
    /// Someone has to step in.
    Stalled,
    /// It is not being reconciled.
    Paused,
    /// It should have been renewed by now.
    Expiring,
    /// An earlier version is served in its place.
    RolledBack,
    /// Nothing has reported on it.
    Unknown,
}

/// An object without its spec, which may be large or secret.
type Brief = Object<Option<NotUsed>, Value>;

impl Status {
    /// For an object that has no conditions to be judged by.
    pub fn new(
        object: ObjectId,
        state: State,
        reason: impl Into<String>,
        message: impl Into<String>,
    ) -> Self {
        Self { object, state, reason: reason.into(), message: message.into() }
    }

    /// Judges every object of a cluster-scoped kind by its conditions, and lets `refine` correct
    /// that from its `status`. A kind that is not installed has none.
    pub async fn of_all(
        client: &Client,
        kind: &ApiResource,
        refine: impl Fn(&mut Self, &Value),
    ) -> Result<Vec<Self>, Error> {
        Self::of_collections(vec![Api::all_with(client.clone(), kind)], kind, refine).await
    }

    /// The same for a namespaced kind, in the namespaces that are watched.
    pub async fn of_watched<K: Resource<DynamicType = ()>>(
        context: &Context,
        refine: impl Fn(&mut Self, &Value),
    ) -> Result<Vec<Self>, Error> {
        let kind = ApiResource::erase::<K>(&());
        Self::of_collections(context.dynamic_apis(&kind), &kind, refine).await
    }

    /// Replaces all but the object.
    pub fn set(&mut self, state: State, reason: impl Into<String>, message: impl Into<String>) {
        (self.state, self.reason, self.message) = (state, reason.into(), message.into());
    }

    /// Takes all but the object from the condition `type_` of a stored `status`, if it has that.
    ///
    /// While the condition is false, one of the reasons `stalls` means that someone has to step in.
    pub fn follow(&mut self, stored: &Value, type_: &str, stalls: &[&str]) {
        let mut conditions = stored["conditions"].as_array().into_iter().flatten();
        let Some(found) = conditions.find(|condition| condition["type"] == type_) else { return };
        let [status, reason, message] =
            ["status", "reason", "message"].map(|field| found[field].as_str().unwrap_or_default());
        let state = match status {
            "True" => State::Ready,
            "False" if stalls.contains(&reason) => State::Stalled,
            "False" => State::Progressing,
            _ => State::Unknown,
        };
        self.set(state, reason, message);
    }

    async fn of_collections(
        apis: Vec<Api<Brief>>,
        kind: &ApiResource,
        refine: impl Fn(&mut Self, &Value),
    ) -> Result<Vec<Self>, Error> {
        let mut all = Vec::new();
        for api in apis {
            match list(&api).await {
                Err(error) if error.kind() == ErrorKind::MissingCrd => {}
                objects => all.extend(
                    objects?.iter().map(|object| Self::of_conditions(object, kind, &refine)),
                ),
            }
        }
        Ok(all)
    }

    fn of_conditions(
        object: &Brief,
        kind: &ApiResource,
        refine: impl Fn(&mut Self, &Value),
    ) -> Self {
        let stored = object.status.as_ref().unwrap_or_default();
        let condition = |type_: &str| {
            stored["conditions"]
                .as_array()
                .into_iter()
                .flatten()
                .find(|c| c["type"] == type_)
                .unwrap_or_default()
        };
        let (ready, text) =
            (condition("Ready"), |value: &Value| value.as_str().unwrap_or_default().to_owned());
        let outdated = ready["observedGeneration"]
            .as_i64()
            .is_some_and(|seen| Some(seen) < object.metadata.generation);
        let id = ObjectId::new(&kind.api_version, &kind.kind, &object.metadata);
        let mut status = Self {
            object: id,
            state: State::Progressing,
            reason: text(&ready["reason"]),
            message: text(&ready["message"]),
        };
        match ready["status"].as_str() {
            None => status.set(State::Unknown, "NotReported", "No controller has reported on it."),
            _ if outdated => status.set(
                State::Progressing,
                "Outdated",
                "Its latest change has not been acted on.",
            ),
            Some("True") => status.state = State::Ready,
            Some("Unknown") => status.state = State::Unknown,
            _ if condition("Stalled")["status"] == "True" => status.state = State::Stalled,
            _ => {}
        }
        refine(&mut status, stored);
        // A pause does not stop a certificate's time.
        if status.state != State::Expiring && is_paused(&object.metadata) {
            status.set(
                State::Paused,
                "Paused",
                format!("It has the annotation {}.", crate::PAUSED),
            );
        } else if condition("Paused")["status"] == "True" {
            status.set(State::Paused, "Paused", text(&condition("Paused")["message"]));
        }
        status
    }
}
