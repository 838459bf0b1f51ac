use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, ResourceExt};
use orlop_api::cluster::Cluster;
use orlop_api::infrastructure::AWSCluster;
use orlop_reconcile::{
    Context, Controller, Error, ErrorKind, Events, Next, Pass, Permission, Plan, Problem, Queue,
    QueueSettings, Status, Update, Watch, async_trait, json_hash,
};
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::cluster_api::{GROUP, INFRASTRUCTURE, Owner};
use crate::kinds::{ClusterKind, Object};
use crate::model::ApiFamily;
use crate::pass::Driver;
use crate::record::RECORD;
use crate::{Clients, NAME, Settings};

const DEADLINE: Duration = Duration::from_secs(2 * 60);

/// The `aws-cluster` controller.
pub struct AwsClusterController {
    clients: Clients,
    settings: Settings,
}

impl AwsClusterController {
    /// A controller that reaches AWS through `clients`.
    pub fn new(clients: Clients, settings: Settings) -> Self {
        Self { clients, settings }
    }

    fn driver<'a>(&'a self, context: &'a Context) -> Driver<'a> {
        Driver {
            client: &context.client,
            clients: &self.clients,
            settings: &self.settings,
            clock: &Timestamp::now,
        }
    }

    async fn preview<F: ClusterKind>(
        &self,
        context: &Context,
        plan: &mut Plan,
    ) -> Result<(), Error> {
        for api in context.apis::<Object<F>>() {
            for object in orlop_reconcile::list(&api).await? {
                let preview = async {
                    Box::pin(self.driver(context).preview(object, plan)).await;
                    Ok(())
                };
                Pass::new(DEADLINE, context.stop.clone()).observe(preview).await?;
            }
        }
        Ok(())
    }
}

/// The CRDs of both APIs.
pub fn crds() -> Vec<CustomResourceDefinition> {
    [orlop_api::infrastructure::crds(), orlop_api::cluster::crds()].concat()
}

/// All that the controller may ask of the API server.
pub fn rbac() -> Vec<Permission> {
    let own = ["get", "list", "watch", "patch"];
    vec![
        Permission::new(INFRASTRUCTURE, &["awsclusters"], &own),
        Permission::new(INFRASTRUCTURE, &["awsclusters/status"], &["patch"]),
        Permission::new(INFRASTRUCTURE, &["awsmachines"], &["list"]),
        Permission::new(GROUP, &["clusters"], &own[..3]),
        Permission::new("cluster.k8s.io", &["clusters"], &own),
        Permission::new("cluster.k8s.io", &["clusters/status"], &["patch"]),
        Events::permission(),
    ]
}

#[async_trait]
impl Controller for AwsClusterController {
    fn name(&self) -> &'static str {
        NAME
    }

    fn crds(&self) -> Vec<CustomResourceDefinition> {
        crds()
    }

    fn rbac(&self) -> Vec<Permission> {
        rbac()
    }

    async fn run(&self, context: Context) -> Result<(), Error> {
        let mut settings = QueueSettings::default();
        (settings.workers, settings.deadline) = (8, DEADLINE);
        let run = Run {
            context: &context,
            driver: self.driver(&context),
            queue: Queue::new(&context, NAME, settings),
            events: Events::new(&context, NAME),
        };
        tokio::join!(
            Box::pin(run.follow::<AWSCluster>()),
            Box::pin(run.follow::<Cluster>()),
            Box::pin(context.stop.run_until_cancelled(run.follow_owners())),
            Box::pin(run.queue.run(|key, pass| run.reconcile(key, pass))),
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
        let mut plan = Plan::default();
        let missing = |error: &Error| error.kind() == ErrorKind::MissingCrd;
        let current = self.preview::<AWSCluster>(&context, &mut plan).await;
        match (current, self.preview::<Cluster>(&context, &mut plan).await) {
            (Err(error), Err(other)) if missing(&other) => Err(error),
            (Err(error), _) | (_, Err(error)) if !missing(&error) => Err(error),
            _ => Ok(plan),
        }
    }
}

#[derive(Clone, Eq, Ord, PartialEq, PartialOrd)]
struct Key(ApiFamily, String);

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {}",
            if self.0 == ApiFamily::Legacy { "Cluster" } else { "AWSCluster" },
            self.1
        )
    }
}

struct Run<'a> {
    context: &'a Context,
    driver: Driver<'a>,
    queue: Queue<Key>,
    events: Events,
}

impl Run<'_> {
    async fn reconcile(&self, key: Key, pass: Pass) -> Result<Next, Error> {
        match key.0 {
            ApiFamily::Current => Box::pin(self.reconcile_as::<AWSCluster>(&key, &pass)).await,
            ApiFamily::Legacy => Box::pin(self.reconcile_as::<Cluster>(&key, &pass)).await,
        }
    }

    async fn reconcile_as<F: ClusterKind>(&self, key: &Key, pass: &Pass) -> Result<Next, Error> {
        let (namespace, name) = key.1.split_once('/').unwrap_or_default();
        let api = Api::<Object<F>>::namespaced(self.context.client.clone(), namespace);
        let read = async {
            api.get_opt(name).await.map_err(|error| Error::api(format_args!("read {key}"), error))
        };
        let mut warnings = Vec::new();
        let outcome = match pass.observe(read).await? {
            Some(object) => self.driver.reconcile(object, pass, &mut warnings).await,
            None => Ok(Next::Idle),
        };
        // A pass that failed early knows of no warnings, and those that stand must not be repeated.
        if outcome.is_ok() || !warnings.is_empty() {
            self.events.report(&key.to_string(), &warnings).await;
        }
        outcome
    }

    /// Follows users' edits, and a status that is wiped.
    async fn follow<F: ClusterKind>(&self) {
        let summarize = |mut object: Object<F>| {
            object.annotations_mut().remove(RECORD);
            let reported =
                object.status["conditions"].as_array().is_some_and(|all| !all.is_empty());
            let network = F::NETWORK_STATUS.iter().fold(&object.status, |parent, key| &parent[key]);
            let meta = &object.metadata;
            json_hash(&json!([
                meta.uid,
                meta.generation,
                meta.annotations,
                meta.owner_references,
                meta.deletion_timestamp,
                [reported, network.is_null()],
            ]))
        };
        let watches =
            self.context.apis().into_iter().map(|api| Watch::new(self.context, api, summarize));
        let tell = |update: Update<'_, String>| {
            if let Update::Changed { key, .. } = update {
                self.queue.trigger(Key(F::FAMILY, key.into()));
            }
        };
        Watch::run_all(watches.collect(), tell).await;
    }

    /// Follows Cluster API's Clusters, from when they are served and through changes of version.
    async fn follow_owners(&self) {
        let (client, unserved) = (&self.context.client, Notify::new());
        let tell = |update: Update<'_, Owner>| match update {
            Update::Changed { key, old, new } => {
                let namespace = key.split('/').next().unwrap_or_default();
                let names = old.into_iter().chain(new).map(|owner| &owner.infrastructure);
                for name in names.filter(|name| orlop_reconcile::is_dns_subdomain(name)) {
                    self.queue.trigger(Key(ApiFamily::Current, format!("{namespace}/{name}")));
                }
            }
            Update::MissingCrd => unserved.notify_one(),
            _ => {}
        };
        loop {
            if let Ok(Some(resource)) =
                orlop_reconcile::Discovery::new(client).kind(GROUP, "Cluster").await
            {
                let apis = self.context.dynamic_apis(&resource).into_iter();
                let watches = apis.map(|api| Watch::new(self.context, api, Owner::of).optional());
                tokio::select! {
                    () = Watch::run_all(watches.collect(), &tell) => {}
                    () = unserved.notified() => {}
                }
            }
            tokio::time::sleep(self.driver.settings.poll_interval).await;
        }
    }
}
