//! Runs a subject's binary behind a proxy, and sees what it plans and writes.

use std::collections::BTreeSet;

use anyhow::{Context, ensure};
use orlop_testkit::proxy::Proxy;
use orlop_testkit::{AuditedRequest, Result, Running, eventually, name_of};
use serde_json::{Value, json};

use super::subject::{Subject, Terms};
use crate::common::ALL_IN_ONE;

pub(super) struct Rig<'a> {
    pub(super) subject: &'a dyn Subject,
    pub(super) terms: Terms<'a>,
    pub(super) proxy: Proxy,
    /// That of the last edit.
    pub(super) round: u16,
}

/// The writes of some stretch of time, Events apart.
#[derive(Debug)]
pub(super) struct Writes {
    pub(super) cluster: Vec<AuditedRequest>,
    pub(super) cloud: Vec<String>,
}

impl Writes {
    pub(super) fn expect_none(&self) -> Result<()> {
        ensure!(self.cluster.is_empty() && self.cloud.is_empty(), "it wrote: {self:?}");
        Ok(())
    }

    /// Checks that none is a `create`, or a `delete`.
    pub(super) fn expect_no(&self, action: &str) -> Result<()> {
        let found = self.cluster.iter().any(|write| action_of(write) == action)
            || self.cloud.iter().any(|call| call.to_lowercase().starts_with(action));
        ensure!(!found, "it should {action} nothing, and wrote: {self:?}");
        Ok(())
    }

    pub(super) fn without(mut self, kind: Option<&str>) -> Self {
        self.cluster.retain(|write| !kind.is_some_and(|kind| is_of_kind(&write.resource, kind)));
        self
    }
}

impl<'a> Rig<'a> {
    pub(super) async fn new(subject: &'a dyn Subject) -> Result<Self> {
        let terms = subject.terms();
        let proxy = match subject.workload() {
            Some((_, account)) => terms.cluster.proxy_as(&account).await?,
            None => terms.cluster.proxy().await?,
        };
        Ok(Self { subject, terms, proxy, round: 0 })
    }

    pub(super) async fn object(&self) -> Result<Value> {
        self.terms.cluster.get(&self.terms.object).await
    }

    pub(super) async fn edit(&mut self) -> Result<()> {
        self.round += 1;
        self.subject.edit(self.round).await
    }

    pub(super) async fn is_done(&self) -> Result<bool> {
        self.subject.is_done(self.round).await
    }

    pub(super) async fn pause(&self, paused: bool) -> Result<()> {
        let annotations = json!({ "orlop.dev/paused": paused.then_some("true") });
        let patch = json!({ "metadata": { "annotations": annotations } });
        self.terms.cluster.patch(&self.terms.object, patch).await.map(drop)
    }

    /// Starts the controller, and waits until it has made a pass over all that it found.
    pub(super) async fn start(&self) -> Result<Running> {
        let orlop = self.terms.orlop.clone().flag("kubeconfig", self.proxy.kubeconfig());
        let subcommand = self.subject.workload().map_or("run", |(subcommand, _)| subcommand);
        let running = orlop.flag("status-interval", "0").serve(subcommand).await?;
        running.ready().await?;
        self.rest_after(&running, 1.0).await?;
        Ok(running)
    }

    pub(super) async fn passes(&self, running: &Running) -> Result<f64> {
        running.metric(&self.pass_count()).await
    }

    /// Waits until the loop has made this many passes, and has none in hand.
    pub(super) async fn rest_after(&self, running: &Running, passes: f64) -> Result<()> {
        running.metric_reaches(&self.pass_count(), passes).await?;
        running.settled(1).await
    }

    fn pass_count(&self) -> String {
        let queue = self.terms.queue;
        format!("controller_runtime_reconcile_time_seconds_count{{controller=\"{queue}\"}}")
    }

    /// Waits until the last edit is done, the object is ready, and nothing is left to do.
    pub(super) async fn converge(&self, running: &Running) -> Result<()> {
        let object = self.object().await?;
        let converged = async || {
            ensure!(self.is_done().await?, "the step has not been taken");
            self.check_ready(name_of(&object)).await?;
            self.check_nothing_planned(None).await
        };
        eventually("the work is done and the object is ready", converged).await?;
        running.settled(1).await
    }

    pub(super) async fn state_of(&self, name: &str) -> Result<String> {
        self.terms.cluster.state_of(ALL_IN_ONE, name).await
    }

    /// Does the Deployment controller's part, and checks that `orlop status` says `Ready`.
    pub(super) async fn check_ready(&self, name: &str) -> Result<()> {
        let cluster = self.terms.cluster;
        for deployment in cluster.list("/apis/apps/v1/deployments").await? {
            let (metadata, count) = (&deployment["metadata"], &deployment["spec"]["replicas"]);
            if deployment["status"]["observedGeneration"] != metadata["generation"] {
                let status = json!({ "status": {
                    "observedGeneration": metadata["generation"],
                    "replicas": count,
                    "updatedReplicas": count,
                    "readyReplicas": count,
                    "availableReplicas": count,
                }});
                let (namespace, name) = (text(&metadata["namespace"]), name_of(&deployment));
                let path =
                    format!("/apis/apps/v1/namespaces/{namespace}/deployments/{name}/status");
                cluster.patch(&path, status).await?;
            }
        }
        let state = self.state_of(name).await?;
        ensure!(state.starts_with("Ready/"), "`orlop status` says {state:?} of {name}");
        Ok(())
    }

    /// The changes of `orlop plan`, spelt as [`Running::applied`] spells them, if it covers the loop.
    pub(super) async fn plan(&self) -> Result<Option<BTreeSet<String>>> {
        if self.subject.workload().is_some() {
            return Ok(None);
        }
        let output = self.terms.orlop.output(&["plan", "-o", "json"]).await?;
        ensure!(matches!(output.code, Some(0 | 2)), "`orlop plan` failed: {}", output.stderr);
        let plan: Value = serde_json::from_str(&output.stdout)?;
        let changes = plan["controllers"][0]["changes"].as_array().context("it has no changes")?;
        let spell = |change: &Value| {
            let [kind, namespace, name] =
                ["kind", "namespace", "name"].map(|field| text(&change["object"][field]));
            let slash = if namespace.is_empty() { "" } else { "/" };
            format!("{} {kind} {namespace}{slash}{name}", text(&change["action"]))
        };
        Ok(Some(changes.iter().map(spell).collect()))
    }

    pub(super) async fn check_nothing_planned(&self, but_for_kind: Option<&str>) -> Result<()> {
        let mut planned = self.plan().await?.unwrap_or_default();
        planned.retain(|change| change.split(' ').nth(1) != but_for_kind);
        ensure!(planned.is_empty(), "`orlop plan` shows {planned:?}");
        Ok(())
    }

    /// All writes so far.
    pub(super) fn writes(&self) -> Result<Writes> {
        let mut cluster = self.terms.cluster.writes()?;
        cluster.retain(|write| write.resource != "events");
        Ok(Writes { cluster, cloud: self.subject.cloud_writes() })
    }

    pub(super) fn writes_since(&self, before: &Writes) -> Result<Writes> {
        let Writes { mut cluster, mut cloud } = self.writes()?;
        Ok(Writes {
            cluster: cluster.split_off(before.cluster.len()),
            cloud: cloud.split_off(before.cloud.len()),
        })
    }
}

/// Whether `change`, spelt as in the log, describes `write`.
pub(super) fn describes(change: &str, write: &AuditedRequest) -> bool {
    matches!(change.split(' ').collect::<Vec<_>>()[..], [action, kind, name]
        if action == action_of(write)
            && is_of_kind(&write.resource, kind)
            && name.rsplit('/').next() == Some(&write.name))
}

fn action_of(write: &AuditedRequest) -> &'static str {
    match write.verb.as_str() {
        "delete" | "deletecollection" => "delete",
        // An apply that creates is a patch, and only its reply tells.
        verb if verb == "create" || write.code == 201 => "create",
        _ => "update",
    }
}

/// Whether a path, or a part of one, has the plural of `kind`.
pub(super) fn is_of_kind(path: &str, kind: &str) -> bool {
    let kind = kind.to_lowercase();
    let plural = match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with("ss") => format!("{kind}es"),
        None => format!("{}s", kind.trim_end_matches('s')),
    };
    path.split('/').any(|segment| segment == plural)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
