//! The watches, and the queue that they feed.

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1::{Secret, Service, ServiceAccount};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::api::PartialObjectMeta;
use orlop_api::marin3r::{EnvoyConfig, EnvoyConfigRevision};
use orlop_api::operator::{DiscoveryService, DiscoveryServiceCertificate, EnvoyDeployment};
use orlop_reconcile::{
    Context, Dependencies, Error, Identity, Next, Pass, Queue, QueueSettings, Update, Watch,
};

use crate::discovery_service::finalizers;
use crate::driver::Driver;
use crate::reader::{Namespaced, ObjectKey, Reader};
use crate::recent::Recent;
use crate::summary::Summary;
use crate::{NAME, Settings, pods};

/// Runs the controller until the stop.
pub(crate) async fn run(context: &Context, settings: &Settings) {
    let mut pace = QueueSettings::default();
    pace.workers = 8;
    let certificates = watches(context, Summary::of_certificate);
    let run = Run {
        context,
        driver: Driver::new(context, settings),
        queue: Queue::new(context, NAME, pace),
        references: Dependencies::default(),
        recent: Recent::new(certificates.iter().map(Watch::cache).collect()),
    };
    let children = Some(pods::OUR_CHILDREN);
    // A join would poll every watch whenever one reply came.
    FuturesUnordered::from_iter([
        run.follow_edits(certificates, |_| true),
        run.follow_edits(watches(context, Summary::of_object::<EnvoyDeployment>), |_| true),
        run.follow_metadata::<DiscoveryService>(|_| true),
        run.follow_metadata::<EnvoyConfig>(|_| false),
        run.follow_metadata::<EnvoyConfigRevision>(|terminating| terminating),
        // Issuers' and inherited Secrets carry no label of ours.
        run.follow_events::<Secret>(None),
        run.follow_events::<Deployment>(children),
        run.follow_events::<HorizontalPodAutoscaler>(children),
        run.follow_events::<PodDisruptionBudget>(children),
        run.follow_events::<Service>(children),
        run.follow_events::<ServiceAccount>(children),
        run.follow_events::<Role>(children),
        run.follow_events::<RoleBinding>(children),
        Box::pin(async { _ = context.stop.run_until_cancelled(run.recent.expire_forever()).await }),
        Box::pin(run.queue.run(|address, pass| run.reconcile(address, pass))),
    ])
    .collect::<()>()
    .await;
}

fn watches<K: Namespaced, T: PartialEq>(
    context: &Context,
    summarize: fn(K) -> T,
) -> Vec<Watch<K, T>> {
    context.apis().into_iter().map(|api| Watch::new(context, api, summarize)).collect()
}

type Task<'a> = BoxFuture<'a, ()>;

struct Run<'a> {
    context: &'a Context,
    driver: Driver<'a>,
    queue: Queue<ObjectKey>,
    references: Dependencies<ObjectKey, ObjectKey>,
    recent: Recent,
}

impl Run<'_> {
    async fn reconcile(&self, address: ObjectKey, pass: Pass) -> Result<Next, Error> {
        let ObjectKey { kind, namespace, name } = &address;
        self.references.forget(&address);
        let note = |target| {
            if target != address {
                self.references.note(&address, target);
            }
        };
        let reader = &Reader { client: &self.context.client, namespace, note: &note };
        let (driver, recent) = (&self.driver, &self.recent);
        let work: BoxFuture<'_, _> = match kind.as_str() {
            "DiscoveryService" => {
                Box::pin(driver.reconcile::<DiscoveryService>(reader, recent, name, &pass))
            }
            "EnvoyDeployment" => {
                Box::pin(driver.reconcile::<EnvoyDeployment>(reader, recent, name, &pass))
            }
            "EnvoyConfigRevision" => Box::pin(finalizers::reconcile(reader, name, &pass)),
            _ => Box::pin(
                driver.reconcile::<DiscoveryServiceCertificate>(reader, recent, name, &pass),
            ),
        };
        work.await
    }

    /// Follows users' edits of a custom kind. `reconciled` says, from whether an object is
    /// terminating, whether it gets a pass of its own.
    fn follow_edits<K: Namespaced>(
        &self,
        watches: Vec<Watch<K, Summary>>,
        reconciled: fn(bool) -> bool,
    ) -> Task<'_> {
        Box::pin(Watch::run_all(watches, move |update| {
            if let Update::Changed { key, old, new } = &update
                && old.iter().chain(new).any(|summary| reconciled(summary.terminating))
            {
                let address = address::<K>(key);
                let newborn = new.and_then(Summary::take_newborn).filter(|_| old.is_none());
                self.recent.set_newborn(&address, newborn);
                self.queue.trigger(address);
            }
            self.tell_readers::<K, _>(&update);
        }))
    }

    fn follow_metadata<K: Namespaced>(&self, reconciled: fn(bool) -> bool) -> Task<'_> {
        let summarize: fn(PartialObjectMeta<K>) -> _ = Summary::of_metadata;
        self.follow_edits(watches(self.context, summarize), reconciled)
    }

    /// Follows every write to a built-in kind, and keeps nothing of it.
    fn follow_events<K: Namespaced>(&self, labels: Option<&str>) -> Task<'_> {
        let watches = watches(self.context, drop::<Identity<K>>).into_iter();
        let watches =
            watches.map(|watch| labels.into_iter().fold(watch.trigger_only(), Watch::labelled));
        Box::pin(Watch::run_all(watches.collect(), |update| self.tell_readers::<K, _>(&update)))
    }

    fn tell_readers<K: Namespaced, T>(&self, update: &Update<'_, T>) {
        let readers = match update {
            Update::Changed { key, .. } => {
                let one = address::<K>(key);
                let all = ObjectKey { name: String::new(), ..one.clone() };
                let creator = self.recent.changed(&one);
                let mut readers = self.references.readers(&one);
                readers.retain(|reader| Some(reader) != creator.as_ref());
                [readers, self.references.readers(&all)].concat()
            }
            _ => {
                self.recent.relisted(&K::kind(&()));
                self.references.readers_of_any(|target| target.kind == K::kind(&()))
            }
        };
        readers.into_iter().for_each(|reader| self.queue.trigger(reader));
    }
}

fn address<K: Namespaced>(key: &str) -> ObjectKey {
    let (namespace, name) = key.split_once('/').unwrap_or_default();
    ObjectKey::of::<K>(namespace, name)
}
