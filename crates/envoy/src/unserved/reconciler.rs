use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Mutex;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Namespace;
use kube::ResourceExt;
use orlop_api::marin3r::EnvoyConfig;
use orlop_reconcile::{
    Context, Decision, Error, Identity, Next, ObjectId, ObjectKey, ObjectStep, Outcome, Reader,
    Reconciler, Report, Subjects, Warning, async_trait, list, lock,
};

use super::observe::{Brief, configs, has_configs, servers};
use super::plan::{Health, NO_SERVER, health, is_marked, revise};
use crate::report::RESYNC;

/// Its passes are about a namespace, and have no subjects.
#[derive(Default)]
pub(crate) struct UnservedReconciler {
    /// The namespaces that have a server and none of our marks. Their EnvoyConfigs need no reading.
    served: Mutex<BTreeSet<String>>,
}

pub(crate) struct Observed {
    namespace: String,
    health: Health,
    configs: Vec<Brief>,
}

impl UnservedReconciler {
    /// The pass that an edit of an EnvoyConfig in `namespace` calls for.
    pub(crate) fn key_after_edit(&self, namespace: &str) -> Option<ObjectKey> {
        (!lock(&self.served).contains(namespace)).then(|| key(namespace))
    }
}

fn key(namespace: &str) -> ObjectKey {
    ObjectKey::new("Namespace", namespace, "")
}

#[async_trait]
impl Reconciler for UnservedReconciler {
    type Object = Namespace;
    /// `None` for a namespace with no EnvoyConfig.
    type Observed = Option<Observed>;
    type Findings = Report<Namespace>;
    type Step = Infallible;

    async fn keys(&self, context: &Context) -> Result<Vec<ObjectKey>, Error> {
        let mut namespaces = BTreeSet::new();
        for api in context.apis::<Identity<EnvoyConfig>>() {
            namespaces.extend(list(&api).await?.iter().filter_map(ResourceExt::namespace));
        }
        Ok(namespaces.iter().map(|namespace| key(namespace)).collect())
    }

    async fn observe(
        &self,
        key: &ObjectKey,
        _: &mut Subjects<Namespace>,
        read: &Reader<'_>,
    ) -> Result<Self::Observed, Error> {
        let namespace = key.namespace.clone();
        let was_served = lock(&self.served).remove(&namespace);
        if !has_configs(&namespace, read).await? {
            return Ok(None);
        }
        let health = health(&servers(read).await?, read.now());
        let configs = match was_served && !matches!(health, Health::Down(_)) {
            true => Vec::new(),
            false => configs(&namespace, read).await?,
        };
        Ok(Some(Observed { namespace, health, configs }))
    }

    fn plan(
        &self,
        seen: &Self::Observed,
        now: Timestamp,
    ) -> (Decision<Infallible>, Self::Findings) {
        let Some(Observed { health, configs, .. }) = seen else { return Default::default() };
        let (mut decision, mut report, mut due) = (Decision::default(), Report::default(), None);
        let (why, outage) = match health {
            Health::Down(outage) => ("its namespace has no xDS server", Some(outage)),
            _ => ("its namespace has an xDS server again", None),
        };
        for config in configs {
            let mut wanted = config.clone();
            let again = revise(&mut wanted.status.conditions, health, now);
            due = due.into_iter().chain(again).min();
            let update = ObjectStep::update(config, &wanted, &[]);
            decision.writes.extend(update.map(|update| update.because(why).apart()));
            if let Some(outage) = outage.filter(|_| is_marked(&wanted.status.conditions)) {
                report.warnings.push(Warning::new(ObjectId::of(config), NO_SERVER, &outage.cause));
            }
        }
        let until =
            |time: Timestamp| Duration::try_from(time.duration_since(now)).unwrap_or_default();
        report.next = match health {
            Health::Up => Next::Idle,
            Health::Starting(limit) => Next::After(until(*limit).min(RESYNC)),
            Health::Down(_) => Next::After(due.map_or(RESYNC, until).min(RESYNC)),
        };
        (decision, report)
    }

    fn report(
        &self,
        _: &Self::Observed,
        report: Self::Findings,
        _: &Outcome<'_, Infallible>,
        _: Timestamp,
    ) -> Report<Namespace> {
        report
    }

    fn after_pass(&self, seen: &Self::Observed, all_written: bool) {
        let is_served = |seen: &&Observed| all_written && !matches!(seen.health, Health::Down(_));
        lock(&self.served).extend(seen.iter().filter(is_served).map(|seen| seen.namespace.clone()));
    }
}
