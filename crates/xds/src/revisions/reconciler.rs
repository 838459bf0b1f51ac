use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use jiff::Timestamp;
use kube::{Api, ResourceExt};
use orlop_api::marin3r::EnvoyConfig;
use orlop_reconcile::{
    Context, Decision, Decoded, Error, ObjectKey, ObjectStep, Outcome, Reader, Reconciler, Report,
    StoredObject, SubjectKind, Subjects, async_trait, list, lock,
};

use super::apply::Serve;
use super::observe::{Observed, node_of, observe};
use super::plan::{NodePlan, Target, plan};
use super::report;
use crate::serving::Serving;
use crate::startup::Startup;

/// Its keys name a node ID, and not an EnvoyConfig.
pub(crate) struct RevisionReconciler {
    pub(crate) serving: Arc<Serving>,
    pub(crate) startup: Startup,
    /// The node ID that each EnvoyConfig was last seen with.
    nodes: Mutex<BTreeMap<String, String>>,
}

impl RevisionReconciler {
    pub(crate) fn new(serving: Serving, startup: Startup) -> Self {
        Self { serving: Arc::new(serving), startup, nodes: Mutex::default() }
    }

    pub(crate) fn key(&self, node: &str) -> ObjectKey {
        ObjectKey::new(&EnvoyConfig::key_kind(), &self.serving.namespace, node)
    }

    /// `node` is `None` for an EnvoyConfig that has gone.
    pub(crate) fn note_config(&self, name: &str, node: Option<&str>) {
        match node {
            Some(node) => lock(&self.nodes).insert(name.into(), node.into()),
            None => lock(&self.nodes).remove(name),
        };
    }
}

#[async_trait]
impl Reconciler for RevisionReconciler {
    type Object = EnvoyConfig;
    type Observed = Observed;
    type Findings = NodePlan;
    type Step = Serve;

    fn kind(&self) -> SubjectKind<EnvoyConfig> {
        let mut kind = SubjectKind::default();
        kind.prunable = &["observedGeneration"];
        (kind.write_failure, kind.differences) = (report::write_failure, report::differences);
        kind
    }

    async fn keys(&self, context: &Context) -> Result<Vec<ObjectKey>, Error> {
        for config in list(&Api::<Decoded<EnvoyConfig>>::namespaced(
            context.client.clone(),
            &self.serving.namespace,
        ))
        .await?
        {
            self.note_config(&config.name_any(), Some(node_of(&config)));
        }
        let keys: BTreeSet<_> = lock(&self.nodes).values().map(|node| self.key(node)).collect();
        Ok(keys.into_iter().collect())
    }

    async fn observe(
        &self,
        key: &ObjectKey,
        configs: &mut Subjects<EnvoyConfig>,
        read: &Reader<'_>,
    ) -> Result<Observed, Error> {
        let of_node = |(name, node): (&String, &String)| (*node == key.name).then(|| name.clone());
        let names = lock(&self.nodes).iter().filter_map(of_node).collect();
        observe(key, (names, &self.serving.hub), configs, read).await
    }

    fn plan(&self, seen: &Observed, now: Timestamp) -> (Decision<Serve>, NodePlan) {
        let mut plan = plan(seen, &|revision| self.serving.compile(&seen.node, revision), now);
        let serve = |target: &mut Target| Serve {
            serving: self.serving.clone(),
            node: seen.node.clone(),
            target: std::mem::take(target),
        };
        let mut decision = Decision::of([serve(&mut plan.target)]);
        decision.first = std::mem::take(&mut plan.first);
        decision.fallback.push(serve(&mut plan.meanwhile));
        if let Some(config) = plan.config.as_ref().filter(|config| config.spec.envoy_api.is_none())
        {
            let mut wanted = config.clone();
            wanted.spec.envoy_api = Some("v3".into());
            let default = ObjectStep::update(config, &wanted, &[]);
            decision
                .writes
                .extend(default.map(|step| step.because("its spec lacks the default of envoyAPI")));
        }
        (decision, plan)
    }

    fn report(
        &self,
        seen: &Observed,
        plan: NodePlan,
        outcome: &Outcome<'_, Serve>,
        now: Timestamp,
    ) -> Report<EnvoyConfig> {
        report::report(seen, plan, outcome, now)
    }

    fn after_pass(&self, seen: &Observed, all_written: bool) {
        if all_written || self.serving.hub.snapshot(&seen.node).is_some() {
            self.startup.served(&seen.node);
        }
    }
}
