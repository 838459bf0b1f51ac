use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, Resource};
use orlop_api::dnsmasq::DnsmasqOptions;
use orlop_api::pxe::{IENode, PXE};
use orlop_reconcile::{
    Context, Controller, Error, Events, Identity, Pass, Permission, Plan, Problem, Queue,
    QueueSettings, Status, Update, Watch, async_trait, lock,
};
use serde_json::Value;

use crate::options::CONFIG_MAP;
use crate::pass::Driver;
use crate::{NAME, SCALER, children};

/// Where the boot services run, and from what.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// The namespace of the boot options and the boot services. The default is the context's.
    pub namespace: Option<String>,
    /// An image that has dnsmasq, and whose entrypoint is `orlop-pxe`.
    pub helper_image: String,
    /// Pull secrets, which must exist in that namespace.
    pub image_pull_secrets: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        let helper_image = concat!("orlop-pxe:", env!("CARGO_PKG_VERSION")).into();
        Self { namespace: None, helper_image, image_pull_secrets: Vec::new() }
    }
}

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

    fn driver<'a>(&'a self, context: &'a Context) -> Driver<'a> {
        let namespace = self.settings.namespace.as_ref().unwrap_or(&context.namespace);
        Driver { client: &context.client, settings: &self.settings, namespace }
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
        let (context, client, driver) = (&context, &context.client, self.driver(&context));
        let mut settings = QueueSettings::default();
        // A pass covers every machine, so a burst of changes should make few of them.
        (settings.workers, settings.min_gap) = (1, Duration::from_millis(100));
        let (queue, events) = (Queue::new(context, NAME, settings), Events::new(context, NAME));
        let trigger = || queue.trigger(SCALER);

        let machines = Watch::new(context, Api::<Identity<IENode>>::all(client.clone()), version);
        let nodes = Watch::new(context, Api::all(client.clone()), |node: Identity<Node>| {
            node.meta().uid.clone().unwrap_or_default()
        });
        let (registered, uids, departed) =
            (machines.cache(), nodes.cache(), Mutex::new(BTreeMap::new()));
        let on_node = |update: Update<'_, String>| match update {
            Update::Changed { key, .. }
                if registered.read(|all| all.contains_key(key)) == Some(false) => {}
            Update::Changed { key, old, new } => {
                lock(&departed)
                    .extend(old.filter(|_| new.is_none()).map(|uid| (key.to_owned(), uid.clone())));
                trigger();
            }
            _ => trigger(),
        };
        let reconcile = async |pass: Pass| {
            let (mut gone, mut warnings) = (std::mem::take(&mut *lock(&departed)), None);
            let outcome = driver.reconcile(&pass, &uids, &mut gone, &mut warnings).await;
            for (name, uid) in gone {
                lock(&departed).entry(name).or_insert(uid);
            }
            if let Some(warnings) = warnings {
                events.report(SCALER, &warnings).await;
            }
            outcome
        };
        let pxe =
            Watch::new(context, Api::<Identity<PXE>>::all(client.clone()), version).named(SCALER);
        let tasks: [futures::future::BoxFuture<'_, ()>; 7] = [
            Box::pin(pxe.run(|_| trigger())),
            Box::pin(machines.run(|_| trigger())),
            Box::pin(nodes.run(on_node)),
            Box::pin(follow::<ConfigMap>(context, driver.namespace, &trigger)),
            Box::pin(follow::<Deployment>(context, driver.namespace, &trigger)),
            Box::pin(follow::<DnsmasqOptions>(context, driver.namespace, &trigger)),
            Box::pin(queue.run(|_, pass| reconcile(pass))),
        ];
        join_all(tasks).await;
        Ok(())
    }

    async fn status(&self, context: &Context) -> Result<Vec<Status>, Error> {
        crate::status(context).await
    }

    fn validate(&self, manifest: &Value) -> Option<Vec<Problem>> {
        crate::validate(manifest)
    }

    async fn plan(&self, context: Context) -> Result<Plan, Error> {
        Pass::new(Duration::from_secs(10 * 60), context.stop.clone())
            .observe(self.driver(&context).preview())
            .await
    }
}

fn version<K: Resource>(object: Identity<K>) -> Option<String> {
    object.meta().resource_version.clone()
}

/// Follows the boot options and the children by name, so a stranger's object in their place is seen to go.
async fn follow<K>(context: &Context, namespace: &str, trigger: &(dyn Fn() + Sync))
where
    K: Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>
        + Clone
        + std::fmt::Debug
        + Send
        + 'static,
{
    let places = children::places(namespace);
    let matters = |name: &str| name == CONFIG_MAP || places.iter().any(|place| place.name == name);
    let api = Api::<Identity<K>>::namespaced(context.client.clone(), namespace);
    let tell = |update: Update<'_, ()>| match update {
        Update::Changed { key, .. } if !key.rsplit('/').next().is_some_and(matters) => {}
        _ => trigger(),
    };
    Watch::new(context, api, drop).trigger_only().run(tell).await;
}
