use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Api;
use kube::api::DynamicObject;
use orlop_api::deckhouse::{GROUP, NodeGroup};
use orlop_reconcile::{
    Context, Controller, Decoded, EditSummary, Error, Events, Loop, ObjectKey, Permission, Plan,
    Problem, QueueSettings, Status, StoredObject, Watch, async_trait,
};
use serde_json::Value;

use crate::NAME;
use crate::kinds::ServedKind;
use crate::observe::Class;
use crate::plan::stored_list;
use crate::provider::{self, Provider};
use crate::reconciler::ClassReconciler;
use crate::usage::Consumer;

/// Deckhouse's providers. RBAC has no wildcard for a suffix, so each must be named.
const PROVIDERS: [&str; 10] =
    ["aws", "azure", "dvp", "dynamix", "gcp", "openstack", "vcd", "vsphere", "yandex", "zvirt"];

/// The `instance-class` controller.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct InstanceClassController {}

/// All that the controller may ask of the API server, the Lease apart.
pub fn rbac() -> Vec<Permission> {
    let on_classes = |suffix, verbs| {
        let resources = PROVIDERS.map(|provider| format!("{provider}instanceclasses{suffix}"));
        Permission::new(GROUP, &resources.each_ref().map(String::as_str), verbs)
    };
    let read = ["get", "list", "watch"];
    vec![
        Permission::new(GROUP, &["nodegroups"], &read),
        on_classes("", &["get", "list", "watch", "patch"]),
        on_classes("/status", &["patch"]),
        Permission::new("", &["secrets"], &read)
            .in_namespace(provider::NAMESPACE)
            .named(provider::SECRET),
        Events::permission(),
    ]
}

#[async_trait]
impl Controller for InstanceClassController {
    fn name(&self) -> &'static str {
        NAME
    }

    fn crds(&self) -> Vec<CustomResourceDefinition> {
        crate::crds()
    }

    fn rbac(&self) -> Vec<Permission> {
        rbac()
    }

    async fn run(&self, context: Context) -> Result<(), Error> {
        let (client, reconciler) = (&context.client, Arc::<ClassReconciler>::default());
        let passes = passes(&context, reconciler.clone());
        let trigger = || passes.trigger(ObjectKey::new(&Class::key_kind(), "", ""));
        let secret =
            Watch::new(&context, provider::api(client), Provider::from).named(provider::SECRET);
        let groups =
            Watch::new(&context, Api::<Decoded<NodeGroup>>::all(client.clone()), Consumer::from);
        let watch_classes = |kind: ServedKind| {
            let summarize =
                |class: DynamicObject| (EditSummary::of(&class), stored_list(&class).clone());
            Watch::new(&context, kind.api(client), summarize).optional().run(move |_| trigger())
        };
        tokio::join!(
            secret.run(|_| trigger()),
            groups.run(|_| trigger()),
            reconciler.watched.run(&context.stop, watch_classes),
            passes.run([]),
        );
        Ok(())
    }

    async fn status(&self, context: &Context) -> Result<Vec<Status>, Error> {
        crate::status(context).await
    }

    fn validate(&self, manifest: &Value) -> Option<Vec<Problem>> {
        crate::validate(manifest)
    }

    async fn plan(&self, context: Context) -> Result<Plan, Error> {
        passes(&context, Arc::default()).preview().await
    }
}

fn passes(context: &Context, reconciler: Arc<ClassReconciler>) -> Loop<'_> {
    let mut queue = QueueSettings::default();
    // A pass covers every class, so a burst of changes should make few of them.
    (queue.workers, queue.min_gap) = (1, Duration::from_millis(250));
    Loop::new(context, NAME, queue).with(reconciler)
}
