use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::report::plan::truncate;
use crate::{Context, Error, ErrorKind, Permission, Warning, lock};

const PUBLISH_TIMEOUT: Duration = Duration::from_secs(5);
/// By default the API server drops an Event after an hour.
const REPEAT_AFTER: Duration = Duration::from_secs(45 * 60);

/// Publishes each [`Warning`] once, and again before its Event expires if it still stands.
pub struct Events {
    client: Client,
    stop: CancellationToken,
    controller: &'static str,
    instance: String,
    /// By topic, the warnings that have been logged, and when each was last published.
    standing: Mutex<HashMap<String, BTreeMap<Warning, Option<Instant>>>>,
}

impl Events {
    /// Reports in the name of `controller`.
    pub fn new(context: &Context, controller: &'static str) -> Self {
        Self {
            client: context.client.clone(),
            stop: context.stop.clone(),
            controller,
            instance: context.instance.clone(),
            standing: Mutex::default(),
        }
    }

    /// What publishing needs. Events about cluster-scoped objects go to `default`.
    pub fn permission() -> Permission {
        Permission::new("events.k8s.io", &["events"], &["create"])
    }

    /// Says that `warnings` are all that now stand under `topic`, and publishes the new ones.
    ///
    /// A failure is logged and does not fail the pass; the next report tries again.
    pub async fn report(&self, topic: &str, warnings: &[Warning]) {
        let mut reported = BTreeMap::new();
        let mut publishing = true;
        for warning in warnings {
            let elsewhere =
                || lock(&self.standing).values().filter_map(|s| s.get(warning).copied()).max();
            let known = reported.get(warning).copied().or_else(elsewhere);
            if known.is_none() {
                let Warning { object, reason, note } = warning;
                tracing::warn!(controller = self.controller, %object, reason, "{note}");
            }
            let mut published = known.flatten().filter(|at| at.elapsed() < REPEAT_AFTER);
            if published.is_none() && publishing {
                // If it fails, the rest would fail alike, each after its timeout.
                publishing = self.try_to_publish("Warning", warning).await;
                published = publishing.then(Instant::now);
            }
            reported.insert(warning.clone(), published);
        }
        let mut standing = lock(&self.standing);
        if reported.is_empty() {
            standing.remove(topic);
        } else {
            standing.insert(topic.into(), reported);
        }
    }

    /// Publishes a Normal Event. One that fails is not tried again.
    pub(crate) async fn tell(&self, news: &Warning) {
        self.try_to_publish("Normal", news).await;
    }

    async fn try_to_publish(&self, type_: &str, warning: &Warning) -> bool {
        let log = |error: &Error| tracing::warn!(controller = self.controller, "{error}");
        !self.stop.is_cancelled() && self.publish(type_, warning).await.inspect_err(log).is_ok()
    }

    async fn publish(&self, type_: &str, warning: &Warning) -> Result<(), Error> {
        let object = &warning.object;
        // What is not in the cluster has nothing to attach an Event to.
        let Some(uid) = &object.uid else { return Ok(()) };
        let event = Event {
            metadata: ObjectMeta { name: Some(event_name(&object.name)), ..ObjectMeta::default() },
            regarding: Some(ObjectReference {
                api_version: Some(object.api_version.clone()),
                kind: Some(object.kind.clone()),
                namespace: object.namespace.clone(),
                name: Some(object.name.clone()),
                uid: Some(uid.clone()),
                ..ObjectReference::default()
            }),
            type_: Some(type_.into()),
            action: Some("Reconcile".into()),
            reason: Some(warning.reason.into()),
            note: Some(truncate(&warning.note, 1024).into()),
            event_time: Some(MicroTime(Timestamp::now())),
            reporting_controller: Some(format!("orlop.dev/{}", self.controller)),
            reporting_instance: Some(truncate(&self.instance, 128).into()),
            ..Event::default()
        };
        let namespace = object.namespace.as_deref().unwrap_or("default");
        let api = Api::<Event>::namespaced(self.client.clone(), namespace);
        let action = format!("publish an Event about {object}");
        match tokio::time::timeout(PUBLISH_TIMEOUT, api.create(&PostParams::default(), &event))
            .await
        {
            Ok(created) => created.map(drop).map_err(|error| Error::api(action, error)),
            Err(_) => Err(Error::new(ErrorKind::Deadline, format!("cannot {action}: timed out"))),
        }
    }
}

fn event_name(object: &str) -> String {
    format!("{}.{:016x}", truncate(object, 200).trim_end_matches(['-', '.']), fastrand::u64(..))
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::sync::Arc;
    use std::sync::atomic::{AtomicU32, Ordering};

    use k8s_openapi::api::core::v1::Secret;

    use super::*;
    use crate::ObjectId;

    #[tokio::test]
    async fn a_standing_warning_is_published_again_before_its_event_expires() {
        let sent = Arc::new(AtomicU32::new(0));
        let counter = sent.clone();
        let echo = tower::service_fn(move |request: http::Request<kube::client::Body>| {
            counter.fetch_add(1, Ordering::Relaxed);
            async { Ok::<_, Infallible>(http::Response::new(request.into_body())) }
        });
        let events = Events::new(
            &Context::new(Client::new(echo, "default"), CancellationToken::new()),
            "test",
        );
        let mut secret = Secret::default();
        (secret.metadata.name, secret.metadata.uid) = (Some("a".into()), Some("1".into()));
        let warning = [Warning::new(ObjectId::of(&secret), "Stalled", "It needs you.")];

        for (minutes_later, total) in [(0, 1), (44, 1), (2, 2), (2, 2)] {
            for published in lock(&events.standing).values_mut().flat_map(BTreeMap::values_mut) {
                *published = published.map(|at| at - Duration::from_secs(60 * minutes_later));
            }
            events.report("topic", &warning).await;
            assert_eq!(sent.load(Ordering::Relaxed), total);
        }
    }
}
