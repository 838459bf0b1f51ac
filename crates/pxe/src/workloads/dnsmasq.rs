use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use kube::{Api, ResourceExt};
use orlop_api::dnsmasq::DnsmasqOptions;
use orlop_reconcile::{Context, Decoded, Watch};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, sleep, timeout};

use super::WorkloadError;
use super::hosts::{Given, Split};
use crate::validate;

/// For how long options that can no longer be followed are still served.
const STALE_AFTER: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_secs(10);
/// How soon a dnsmasq that has exited is started again.
const TICK: Duration = Duration::from_secs(2);

/// Runs dnsmasq from a namespace's DnsmasqOptions, and not at all without valid ones
#[derive(Clone, Debug, clap::Args)]
pub struct DnsmasqController {
    /// Serve DHCP. DNS is never served
    #[arg(long, required = true)]
    dhcp: bool,

    /// Remove the files in the configuration folder at the start
    #[arg(long)]
    cleanup: bool,

    /// Use the DnsmasqOptions with this spec.controller
    #[arg(long, value_name = "NAME", default_value = "")]
    controller: String,

    /// There are no metrics, so only 0 is taken
    #[arg(long, value_name = "ADDRESS", default_value = "0", value_parser = ["0"])]
    metrics_addr: String,

    /// Where the configuration is written
    #[arg(long, value_name = "FOLDER", default_value = "/etc/dnsmasq.d")]
    conf_dir: PathBuf,

    /// The dnsmasq program
    #[arg(long, value_name = "FILE", default_value = "dnsmasq")]
    dnsmasq: PathBuf,

    /// Only check that the running controller has a dnsmasq that is up
    #[arg(long)]
    probe: bool,

    /// More arguments for dnsmasq
    #[arg(last = true)]
    arguments: Vec<String>,
}

/// An object's `spec.controller`, and its lines or what is wrong with it.
type Summary = (String, Result<String, String>);

fn summarize(decoded: Decoded<DnsmasqOptions>) -> Summary {
    let name = decoded.name_any();
    match decoded.0 {
        Ok(options) if options.metadata.deletion_timestamp.is_some() => {
            (options.spec.controller, Ok(String::new()))
        }
        Ok(options) => {
            let lines = validate::configuration(&options)
                .map_err(|problem| format!("DnsmasqOptions {name}: {problem}"));
            (options.spec.controller, lines)
        }
        Err(bad) => (
            bad.text_at("/spec/controller").into(),
            Err(format!("DnsmasqOptions {name} does not decode")),
        ),
    }
}

impl DnsmasqController {
    /// Runs until `context.stop`, in the one namespace that it watches or else in its own.
    pub async fn run(&self, context: Context) -> Result<(), WorkloadError> {
        let namespace = match &context.watch_namespaces[..] {
            [] => &context.namespace,
            [one] => one,
            _ => {
                return Err(WorkloadError(
                    "it serves one namespace; name one in --watch-namespace".into(),
                ));
            }
        };
        self.prepare_folder().map_err(|error| {
            WorkloadError(format!(
                "cannot prepare {}: {error}; mount a writable folder there",
                self.conf_dir.display()
            ))
        })?;
        let (api, changed) = (Api::namespaced(context.client.clone(), namespace), Notify::new());
        let (wanted, mut follow) = watch::channel(Err("the options have not been read yet".into()));
        // A watch can fall silent without failing, so it only triggers, and the options are read live.
        let read = async {
            let mut read_at = Instant::now();
            loop {
                match timeout(POLL / 2, orlop_reconcile::list(&api)).await {
                    Ok(Ok(all)) => {
                        (_, read_at) =
                            (wanted.send_replace(self.combine(all, namespace)), Instant::now())
                    }
                    _ if read_at.elapsed() > STALE_AFTER - POLL => {
                        drop(wanted.send_replace(Err("the options cannot be read".into())))
                    }
                    _ => {}
                }
                let _ = timeout(POLL, changed.notified()).await;
            }
        };
        let supervise = async {
            let (mut current, mut dnsmasq, mut started_at) = (None, None, Instant::now());
            while !context.stop.is_cancelled() {
                let wanted = follow.borrow_and_update().clone();
                let has_exited = has_exited(&mut dnsmasq);
                if let (Ok(configuration), Some(running), false) =
                    (&wanted, &mut dnsmasq, has_exited)
                    && current.as_ref() != Some(&wanted)
                    && self.reload(running, configuration).await.is_some()
                {
                    current = Some(wanted);
                } else if current.as_ref() != Some(&wanted) || has_exited {
                    // Stopped first, so that a machine that was withdrawn is served no more whatever follows.
                    stop(&mut dnsmasq).await;
                    let started = match &wanted {
                        Ok(configuration) => self.start(configuration).await,
                        Err(why) => Err(Refusal::Lasting(why.clone())),
                    };
                    current = Some(wanted).filter(|_| !matches!(started, Err(Refusal::Passing(_))));
                    match started {
                        Ok(child) => (dnsmasq, started_at) = (Some(child), Instant::now()),
                        Err(Refusal::Lasting(why) | Refusal::Passing(why)) => {
                            tracing::warn!("serving nobody: {why}")
                        }
                    }
                }
                // A failure to mark it shows as a failed probe.
                let _ = match dnsmasq.is_some() && started_at.elapsed() >= TICK {
                    true => std::fs::write(self.marker(), ""),
                    false => std::fs::remove_file(self.marker()),
                };
                tokio::select! {
                    _ = follow.changed() => {}
                    () = sleep(TICK) => {}
                    () = context.stop.cancelled() => {}
                }
            }
            stop(&mut dnsmasq).await;
        };
        let watch = Watch::new(&context, api.clone(), drop).trigger_only();
        tokio::join!(
            Box::pin(watch.run(|_| changed.notify_one())),
            Box::pin(context.stop.run_until_cancelled(read)),
            supervise
        );
        Ok(())
    }

    /// With `--probe`, whether the controller that is running has a dnsmasq that has stayed up.
    pub fn probe(&self) -> Option<Result<(), WorkloadError>> {
        let down = || WorkloadError("dnsmasq is not running; the pod's log says why".into());
        self.probe.then(|| self.marker().exists().then_some(()).ok_or_else(down))
    }

    fn marker(&self) -> PathBuf {
        self.conf_dir.join(".running")
    }

    fn prepare_folder(&self) -> io::Result<()> {
        std::fs::create_dir_all(&self.conf_dir)?;
        for entry in std::fs::read_dir(&self.conf_dir)?.filter(|_| self.cleanup) {
            let entry = entry?;
            if !entry.file_type()?.is_dir() {
                std::fs::remove_file(entry.path())?;
            }
        }
        Ok(())
    }

    fn combine(
        &self,
        all: Vec<Decoded<DnsmasqOptions>>,
        namespace: &str,
    ) -> Result<String, String> {
        let ours =
            all.into_iter().map(summarize).filter(|(controller, _)| *controller == self.controller);
        let lines: String = ours.map(|(_, lines)| lines).collect::<Result<_, _>>()?;
        match lines.is_empty() {
            true => Err(format!(
                "no DnsmasqOptions in {namespace} has options for the controller {:?}",
                self.controller
            )),
            false => Ok(lines),
        }
    }

    async fn start(&self, configuration: &str) -> Result<Dnsmasq, Refusal> {
        let (split, file) = (self.check(configuration).await?, self.conf_dir.join("orlop.conf"));
        self.put(&file, &split.rest).await?;
        self.put(&self.hosts_file(), &split.hosts).await?;
        let mut command = self.command(&file);
        command.arg(format!("--dhcp-hostsfile={}", self.hosts_file().display()));
        let process = command.spawn().map_err(|error| Refusal::at(&self.dnsmasq, &error))?;
        tracing::info!(directives = configuration.lines().count(), "started dnsmasq");
        Ok(Dnsmasq { process, given: Given::new(&split) })
    }

    /// Has it take new hosts, which cuts no TFTP download. `None` if it must be restarted instead.
    async fn reload(&self, dnsmasq: &mut Dnsmasq, configuration: &str) -> Option<()> {
        let split =
            self.check(configuration).await.ok().filter(|split| dnsmasq.given.admit(split))?;
        self.put(&self.hosts_file(), &split.hosts).await.ok()?;
        kill_process(Pid::from_raw(dnsmasq.process.id()?.try_into().ok()?)?, Signal::HUP).ok()?;
        tracing::info!(hosts = split.hosts.lines().count(), "gave dnsmasq a new list of hosts");
        Some(())
    }

    /// All in one file, as dnsmasq only skips a bad line of a hosts file.
    async fn check(&self, configuration: &str) -> Result<Split, Refusal> {
        let file = self.conf_dir.join(".checked");
        self.put(&file, configuration).await?;
        let check = self.command(&file).arg("--test").output().await;
        let check = check.map_err(|error| Refusal::at(&self.dnsmasq, &error))?;
        let why = || {
            format!("the options are refused: {}", String::from_utf8_lossy(&check.stderr).trim())
        };
        check
            .status
            .success()
            .then(|| Split::of(configuration))
            .ok_or_else(|| Refusal::Lasting(why()))
    }

    /// dnsmasq never sees half of it.
    async fn put(&self, file: &Path, text: &str) -> Result<(), Refusal> {
        let draft = self.conf_dir.join(".draft");
        tokio::fs::write(&draft, text).await.map_err(|error| Refusal::at(&draft, &error))?;
        tokio::fs::rename(&draft, file).await.map_err(|error| Refusal::at(file, &error))
    }

    fn hosts_file(&self) -> PathBuf {
        self.conf_dir.join("orlop.hosts")
    }

    fn command(&self, file: &Path) -> Command {
        let mut command = Command::new(&self.dnsmasq);
        // In any other mode dnsmasq changes its group, which takes capabilities that the pod lacks.
        command.args(["--no-daemon", "--no-hosts", "--no-resolv", "--port=0"]);
        command.arg(format!("--conf-file={}", file.display())).args(&self.arguments);
        command.stdin(Stdio::null()).kill_on_drop(true);
        command
    }
}

/// Why dnsmasq was not started.
enum Refusal {
    /// Only other options will help.
    Lasting(String),
    Passing(String),
}

impl Refusal {
    fn at(file: &Path, error: &io::Error) -> Self {
        Self::Passing(format!("{}: {error}", file.display()))
    }
}

struct Dnsmasq {
    process: Child,
    given: Given,
}

fn has_exited(dnsmasq: &mut Option<Dnsmasq>) -> bool {
    let status = dnsmasq.as_mut().and_then(|running| running.process.try_wait().ok()?);
    status
        .inspect(|status| tracing::error!("dnsmasq ended with {status}; its own lines say why"))
        .is_some()
}

/// It keeps nothing on disk, so it can be killed.
async fn stop(dnsmasq: &mut Option<Dnsmasq>) {
    if let Some(mut running) = dnsmasq.take() {
        // It fails only if the process has ended already.
        let _ = running.process.kill().await;
    }
}
