use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, Resource, ResourceExt};
use orlop_api::dnsmasq::DnsmasqOptions;
use orlop_api::pxe::{IENode, PXE};
use orlop_reconcile::{
    Context, Controller, Decoded, Error, Events, Identity, Loop, Namespaced, ObjectKey, Permission,
    Plan, Problem, QueueSettings, Status, Update, Watch, async_trait,
};
use serde_json::Value;

use crate::machines::{node_name, resembles};
use crate::options::CONFIG_MAP;
use crate::reconciler::PxeReconciler;
use crate::{NAME, SCALER, Settings, children};

/// The `pxe` controller.
#[derive(Debug)]
pub struct PxeController {
    settings: Settings,
}

impl PxeController {
    /// A controller with these settings.
    pub fn new(settings: Settings) -> Self {
        Self { settings }
    }

    fn namespace<'a>(&'a self, context: &'a Context) -> &'a str {
        self.settings.namespace.as_ref().unwrap_or(&context.namespace)
    }
}

/// The CRDs of PXE, IENode and DnsmasqOptions.
pub fn crds() -> Vec<CustomResourceDefinition> {
    [orlop_api::pxe::crds(), orlop_api::dnsmasq::crds()].concat()
}

/// All that the controller may ask of the API server. Without its `namespace`, rules apply everywhere.
pub fn rbac(namespace: Option<&str>) -> Vec<Permission> {
    let own = ["get", "list", "watch", "patch", "create", "delete"];
    let children = children::kinds().map(|kind| {
        namespace
            .into_iter()
            .fold(Permission::new(&kind.group, &[&kind.plural], &own), Permission::in_namespace)
    });
    let mut permissions = vec![
        Permission::new("pxe.orlop.dev", &["pxes", "ienodes"], &own[..4]),
        Permission::new("pxe.orlop.dev", &["pxes/status", "ienodes/status"], &["patch"]),
        Permission::new("", &["nodes"], &own[..3]),
        Events::permission(),
    ];
    permissions.extend(children);
    permissions
}

/// What the ServiceAccount `dnsmasq-controller` needs, in the boot services' namespace.
pub fn dnsmasq_rbac(namespace: &str) -> Permission {
    Permission::new("dnsmasq.kvaps.cf", &["dnsmasqoptions"], &["list", "watch"])
        .in_namespace(namespace)
}

#[async_trait]
impl Controller for PxeController {
    fn name(&self) -> &'static str {
        NAME
    }

    fn crds(&self) -> Vec<CustomResourceDefinition> {
        crds()
    }

    fn rbac(&self) -> Vec<Permission> {
        rbac(self.settings.namespace.as_deref())
    }

    async fn run(&self, context: Context) -> Result<(), Error> {
        let (context, client, namespace) = (&context, &context.client, self.namespace(&context));
        let pxe =
            Watch::new(context, Api::<Identity<PXE>>::all(client.clone()), version).named(SCALER);
        let machines = Watch::new(context, Api::all(client.clone()), |machine: Decoded<IENode>| {
            (machine.resource_version(), machine.0.as_ref().map(node_name).unwrap_or_default())
        });
        let nodes = Watch::new(context, Api::all(client.clone()), |node: Identity<Node>| {
            node.uid().unwrap_or_default()
        });
        let reconciler =
            Arc::new(PxeReconciler::new(&self.settings, namespace, Some(nodes.cache())));
        let (passes, registered) = (passes(context, reconciler.clone()), machines.cache());
        let trigger = || passes.trigger(ObjectKey::of::<PXE>(""));
        let on_node = |update: Update<'_, String>| match update {
            Update::Changed { key, new, .. }
                if registered.read(|all| all.values().any(|(_, node)| resembles(node, key)))
                    == Some(false) =>
            {
                // It may have been a machine's, under an earlier `spec.nodeName`.
                if new.is_none() {
                    trigger();
                }
            }
            Update::Changed { key, old: Some(uid), new: None } => {
                reconciler.note_departure(key, uid);
                trigger();
            }
            _ => trigger(),
        };
        let watches: [BoxFuture<'_, ()>; 6] = [
            Box::pin(pxe.run(|_| trigger())),
            Box::pin(machines.run(|_| trigger())),
            Box::pin(nodes.run(on_node)),
            Box::pin(follow::<ConfigMap>(context, namespace, &trigger)),
            Box::pin(follow::<Deployment>(context, namespace, &trigger)),
            Box::pin(follow::<DnsmasqOptions>(context, namespace, &trigger)),
        ];
        passes.run(watches).await;
        Ok(())
    }

    async fn status(&self, context: &Context) -> Result<Vec<Status>, Error> {
        crate::status(context).await
    }

    fn validate(&self, manifest: &Value) -> Option<Vec<Problem>> {
        crate::validate(manifest)
    }

    async fn plan(&self, context: Context) -> Result<Plan, Error> {
        let reconciler = PxeReconciler::new(&self.settings, self.namespace(&context), None);
        passes(&context, Arc::new(reconciler)).preview().await
    }
}

fn passes<'a>(context: &'a Context, reconciler: Arc<PxeReconciler<'a>>) -> Loop<'a> {
    let mut queue = QueueSettings::default();
    // A pass covers every machine, so a burst of changes should make few of them.
    (queue.workers, queue.min_gap) = (1, Duration::from_millis(100));
    Loop::new(context, NAME, queue).with(reconciler)
}

fn version<K: Resource>(object: Identity<K>) -> Option<String> {
    object.meta().resource_version.clone()
}

/// Follows the boot options and the children by name, so a stranger's object in their place is seen to go.
async fn follow<K: Namespaced>(context: &Context, namespace: &str, trigger: &(dyn Fn() + Sync)) {
    let places = children::places(namespace);
    let matters = |name: &str| name == CONFIG_MAP || places.iter().any(|place| place.name == name);
    let api = Api::<Identity<K>>::namespaced(context.client.clone(), namespace);
    let tell = |update: Update<'_, ()>| match update {
        Update::Changed { key, .. } if !key.rsplit('/').next().is_some_and(matters) => {}
        _ => trigger(),
    };
    Watch::new(context, api, drop).trigger_only().run(tell).await;
}
