use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::ObjectReference;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use tokio_util::sync::CancellationToken;

use crate::report::plan::truncate;
use crate::{Context, Error, ErrorKind, Permission, Warning, lock};

const PUBLISH_TIMEOUT: Duration = Duration::from_secs(5);

/// Publishes each [`Warning`] once for as long as it stands.
pub struct Events {
    client: Client,
    stop: CancellationToken,
    controller: &'static str,
    instance: String,
    /// By topic, the warnings that have been logged, and whether each has been published.
    standing: Mutex<HashMap<String, BTreeMap<Warning, bool>>>,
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
            let mut published = known == Some(true);
            if !published && publishing && !self.stop.is_cancelled() {
                let sent = self.publish(warning).await;
                published = sent
                    .inspect_err(|e| tracing::warn!(controller = self.controller, "{e}"))
                    .is_ok();
                // The rest would fail alike, each after its timeout.
                publishing = published;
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

    async fn publish(&self, warning: &Warning) -> Result<(), Error> {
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
            type_: Some("Warning".into()),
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
