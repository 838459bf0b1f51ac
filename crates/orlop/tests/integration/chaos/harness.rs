//! Runs a scenario undisturbed, and then holds every disturbed run to what that one did.

use std::any::Any;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use orlop_testkit::proxy::{Fault, Proxy};
use orlop_testkit::{Cluster, Result, eventually, name_of, patience};
use serde_json::Value;

/// Of the writes. Reads are disturbed less, and watches more.
const SHARE: f64 = 0.15;
/// What differs between two runs that end alike.
const VOLATILE: [&str; 18] = [
    "certificateHash",
    "clusterIP",
    "clusterIPs",
    "creationTimestamp",
    "generation",
    "lastTransitionTime",
    "managedFields",
    "notAfter",
    "notBefore",
    "observedGeneration",
    "resourceVersion",
    "uid",
    "tls.crt",
    "tls.key",
    "ca.crt",
    "orlop.dev/desired-hash",
    "orlop.dev/owner-token",
    "orlop.dev/aws-record",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stage {
    Create,
    Change,
    ChangeBack,
    Delete,
}

/// A running controller. Dropping it kills it.
pub(crate) type Running = Box<dyn Any>;

pub(crate) trait Scenario: Sized {
    /// Installs the CRDs, the rights and the bystanders. All that then exists must never change.
    async fn set_up(cluster: &Cluster) -> Result<Self>;

    /// The collections that the scenario or the controller may write to.
    fn collections(&self) -> Vec<String>;

    fn start(&self, kubeconfig: &Path) -> Result<Running>;

    /// Whether `plan` would change nothing.
    async fn is_quiet(&self, kubeconfig: &Path) -> Result<bool>;

    /// How many passes have read live and found nothing to do, if the controller can tell.
    /// A wrong end state is then known without waiting for it to change.
    fn idle_passes(&self) -> usize {
        0
    }

    /// Does the user's part. Returns text that the state must come to hold, or with a `!` to lack.
    async fn act(&self, cluster: &Cluster, stage: Stage) -> Result<&'static [&'static str]>;

    /// Puts what is outside the cluster into `state`, and takes out of it what may differ.
    async fn complete(&self, _state: &mut Vec<String>) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Schedule {
    pub(crate) crash_after: Option<usize>,
    pub(crate) seed: Option<u64>,
}

pub(crate) struct Campaign<S> {
    cluster: Cluster,
    scenario: S,
    /// By path, with their resource versions.
    bystanders: BTreeMap<String, Value>,
    /// After each stage of the undisturbed run.
    expected: Vec<Vec<String>>,
    pub(crate) writes: usize,
    crashes: usize,
    faults: BTreeMap<Fault, usize>,
}

impl<S: Scenario> Campaign<S> {
    pub(crate) async fn start() -> Result<Self> {
        let cluster = Cluster::start().await?;
        let scenario = S::set_up(&cluster).await?;
        let (bystanders, expected, faults) = Default::default();
        let mut campaign =
            Self { cluster, scenario, bystanders, expected, writes: 0, crashes: 0, faults };
        campaign.bystanders = campaign.objects().await?;
        ensure!(!campaign.bystanders.is_empty(), "there is nothing that could be harmed");
        campaign.writes = campaign.run(Schedule::default()).await.context("undisturbed")?;
        Ok(campaign)
    }

    /// A crash after each write and then seeded faults, up to `ORLOP_CHAOS_SCHEDULES`. Without that, a few of each.
    pub(crate) async fn run_all(&mut self) -> Result<()> {
        let number = |name| std::env::var(name).ok().and_then(|text| text.parse::<usize>().ok());
        let crash = |write| Schedule { crash_after: Some(write), seed: None };
        // Every third has a crash too.
        let seeded = |seed: usize| Schedule {
            crash_after: seed.is_multiple_of(3).then_some(1 + seed * 7 % 11),
            seed: Some(seed as u64),
        };
        let schedules: Vec<_> = match (number("ORLOP_CHAOS_SEED"), number("ORLOP_CHAOS_SCHEDULES"))
        {
            (Some(seed), _) => vec![seeded(seed)],
            (_, Some(count)) => (1..=self.writes)
                .map(crash)
                .chain((0..count.saturating_sub(self.writes)).map(seeded))
                .collect(),
            _ => [1, self.writes / 2].map(crash).into_iter().chain([0, 1].map(seeded)).collect(),
        };
        for schedule in &schedules {
            self.run(*schedule).await.with_context(|| format!("{schedule:?}"))?;
        }
        let name = std::any::type_name::<S>().rsplit("::").next().unwrap_or_default();
        println!(
            "{name}: {} schedules, {} writes undisturbed, {} crashes, {:?}",
            schedules.len(),
            self.writes,
            self.crashes,
            self.faults
        );
        ensure!(self.crashes + self.faults.len() > 0, "nothing was disturbed");
        Ok(())
    }

    /// Returns how many writes the controller made.
    pub(crate) async fn run(&mut self, schedule: Schedule) -> Result<usize> {
        let proxy = self.cluster.proxy().await?;
        schedule.crash_after.inspect(|writes| proxy.crash_after(*writes));
        schedule.seed.inspect(|seed| proxy.disturb(*seed, SHARE));
        let mut running = Some(self.scenario.start(&proxy.kubeconfig())?);
        for (index, stage) in
            [Stage::Create, Stage::Change, Stage::ChangeBack, Stage::Delete].into_iter().enumerate()
        {
            let signs = self.scenario.act(&self.cluster, stage).await?;
            if self.expected.len() == index {
                let state =
                    eventually("it settles", async || self.settled_state(signs).await).await;
                self.expected.push(state.with_context(|| format!("{stage:?}"))?);
            }
            self.converge(index, &proxy, &mut running)
                .await
                .with_context(|| format!("{stage:?}"))?;
        }
        drop(running);
        let requests = proxy.requests();
        requests
            .iter()
            .filter_map(|request| request.fault)
            .for_each(|fault| *self.faults.entry(fault).or_default() += 1);
        drop(proxy);

        ensure!(self.state().await? == self.expected[3], "it left the end state again");
        let objects = self.objects().await?;
        if let Some(path) =
            self.bystanders.keys().find(|path| objects.get(*path) != self.bystanders.get(*path))
        {
            bail!("{path} is not ours, and was written to");
        }
        // As the garbage collector would.
        for path in objects.keys().filter(|path| !self.bystanders.contains_key(*path)) {
            self.cluster.delete(path).await?;
        }
        Ok(requests.iter().filter(|request| request.is_write()).count())
    }

    async fn settled_state(&self, signs: &[&str]) -> Result<Vec<String>> {
        let state = self.state().await?;
        let text = state.join("\n");
        let holds = |sign: &&str| {
            sign.strip_prefix('!').map_or_else(|| text.contains(sign), |sign| !text.contains(sign))
        };
        if let Some(sign) = signs.iter().find(|sign| !holds(sign)) {
            bail!("{sign} does not hold of:\n{text}");
        }
        ensure!(
            self.scenario.is_quiet(&self.cluster.admin_kubeconfig()).await?
                && self.state().await? == state,
            "it is still at work"
        );
        Ok(state)
    }

    async fn converge(
        &mut self,
        stage: usize,
        proxy: &Proxy,
        running: &mut Option<Running>,
    ) -> Result<()> {
        let (started, idle_before) = (Instant::now(), self.scenario.idle_passes());
        loop {
            if proxy.has_crashed() {
                *running = None;
                proxy.revive();
                *running = Some(self.scenario.start(&proxy.kubeconfig())?);
                self.crashes += 1;
            }
            // The first may have begun before the stage did.
            let rests = self.scenario.idle_passes() >= idle_before + 2;
            let (state, expected) = (self.state().await?, &self.expected[stage]);
            if state == *expected && !proxy.has_crashed() {
                return Ok(());
            }
            let beyond = |a: &[String], b: &[String]| {
                a.iter().filter(|line| !b.contains(line)).cloned().collect::<Vec<_>>().join("\n")
            };
            ensure!(
                !rests && started.elapsed() < patience(),
                "the state differs. It has:\n{}\nand lacks:\n{}",
                beyond(&state, expected),
                beyond(expected, &state)
            );
            tokio::time::sleep(Duration::from_millis(100) + started.elapsed() / 8).await;
        }
    }

    async fn objects(&self) -> Result<BTreeMap<String, Value>> {
        let mut objects = BTreeMap::new();
        for collection in self.scenario.collections() {
            objects.extend(
                self.cluster
                    .list(&collection)
                    .await?
                    .into_iter()
                    .map(|object| (format!("{collection}/{}", name_of(&object)), object)),
            );
        }
        Ok(objects)
    }

    async fn state(&self) -> Result<Vec<String>> {
        let mut state = Vec::new();
        for (path, mut object) in self
            .objects()
            .await?
            .into_iter()
            .filter(|(path, _)| !self.bystanders.contains_key(path))
        {
            normalize(&mut object);
            state.push(format!("{path} {object}"));
        }
        self.scenario.complete(&mut state).await?;
        Ok(state)
    }
}

fn normalize(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.sort_keys();
            for (key, field) in fields {
                if VOLATILE.contains(&key.as_str()) {
                    *field = Value::Null;
                } else if let Some(conditions) =
                    field.as_array_mut().filter(|_| key == "conditions")
                {
                    conditions.sort_by_key(|condition| condition["type"].to_string());
                }
                normalize(field);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(normalize),
        // A UID, as in a latch.
        Value::String(text) if text.len() >= 36 && text.rsplit('/').next().is_some_and(is_uid) => {
            text.truncate(text.len() - 36)
        }
        _ => {}
    }
}

fn is_uid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
}

/// A controller inside this process, which dies where it stands when this is dropped.
pub(crate) struct Task(tokio::task::JoinHandle<()>);

impl Task {
    pub(crate) fn start<F>(
        kubeconfig: &Path,
        run: impl FnOnce(kube::Client) -> F + Send + 'static,
    ) -> Running
    where
        F: Future<Output = ()> + Send,
    {
        let kubeconfig = kubeconfig.to_owned();
        Box::new(Self(tokio::spawn(async move {
            if let Ok(client) = orlop_testkit::client_for(&kubeconfig).await {
                run(client).await;
            }
        })))
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
