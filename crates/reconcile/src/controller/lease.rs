use std::pin::pin;
use std::sync::Mutex;
use std::task::Poll;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::{Lease as Record, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client};
use prometheus_client::metrics::gauge::Gauge;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;

use crate::{Context, Error, ErrorKind, Permission, lock};

/// The three intervals of leader election. The default is 15 s, 10 s and 2 s.
#[derive(Clone, Copy, Debug)]
pub struct LeaseTiming {
    duration: Duration,
    renew_deadline: Duration,
    retry_period: Duration,
}

/// Intervals with which two replicas could act at once.
#[derive(Debug, thiserror::Error)]
#[error(
    "the lease duration must be at most 1h and exceed the renew deadline, which must exceed 1.2 \
     times the retry period, which must not be zero"
)]
#[non_exhaustive]
pub struct InvalidLeaseTiming;

impl LeaseTiming {
    /// Candidates wait `duration` for a silent leader, which itself gives up after
    /// `renew_deadline`. Both try every `retry_period`.
    pub fn new(
        duration: Duration,
        renew_deadline: Duration,
        retry_period: Duration,
    ) -> Result<Self, InvalidLeaseTiming> {
        let safe = duration <= Duration::from_secs(3600)
            && duration > renew_deadline
            && renew_deadline > retry_period.saturating_add(retry_period / 5)
            && !retry_period.is_zero();
        safe.then_some(Self { duration, renew_deadline, retry_period }).ok_or(InvalidLeaseTiming)
    }
}

impl Default for LeaseTiming {
    fn default() -> Self {
        let [duration, renew_deadline, retry_period] = [15, 10, 2].map(Duration::from_secs);
        Self { duration, renew_deadline, retry_period }
    }
}

/// How a call to [`Lease::lead`] ended.
#[derive(Debug, PartialEq)]
#[non_exhaustive]
pub enum Term<T> {
    /// The work finished, and the Lease was given up.
    Finished(T),
    /// The Lease could not be renewed, so the work was dropped.
    Lost,
    /// The stop came before the Lease did.
    NeverLed,
}

/// Lets one replica of a controller act, by the protocol of client-go.
///
/// A Lease is not a fence: a request already sent may still land, so writes need preconditions too.
pub struct Lease {
    api: Api<Record>,
    name: String,
    identity: String,
    timing: LeaseTiming,
    stop: CancellationToken,
    leading: Gauge,
}

/// Another replica's claim, timed on our own clock so that clock offsets do not matter.
struct Rival {
    claim: LeaseSpec,
    expires: Instant,
}

impl Lease {
    /// The Lease `orlop-<controller>` in the context's namespace.
    ///
    /// `client` should have `default_retry` off, as hidden retries use up the renew deadline.
    pub fn new(context: &Context, client: Client, controller: &str, timing: LeaseTiming) -> Self {
        let name = format!("orlop-{controller}");
        Self {
            api: Api::namespaced(client, &context.namespace),
            identity: format!("{}_{:032x}", context.instance, fastrand::u128(..)),
            timing,
            stop: context.stop.clone(),
            leading: context.metrics.leading(&name),
            name,
        }
    }

    /// What holding a Lease needs, in our own namespace.
    pub fn permission() -> Permission {
        Permission::new("coordination.k8s.io", &["leases"], &["get", "create", "update"])
    }

    /// Waits for the Lease, then runs `work` while renewing it.
    ///
    /// `work` is never polled past the renew deadline. It must spawn no task that could outlive it.
    pub async fn lead<F: Future>(&self, work: F) -> Term<F::Output> {
        let Some((record, since)) = self.campaign().await else { return Term::NeverLed };
        tracing::info!(lease = self.name, identity = self.identity, "leading");
        self.leading.set(1);
        let output = self.hold(record, since, work).await;
        self.leading.set(0);
        let Some(output) = output else {
            tracing::error!(lease = self.name, "lost the Lease and stopped acting");
            return Term::Lost;
        };
        if let Err(error) = self.limited(self.release()).await {
            tracing::warn!(lease = self.name, "{error}; it will expire instead");
        }
        Term::Finished(output)
    }

    async fn campaign(&self) -> Option<(Record, Instant)> {
        let mut rival = None;
        while !self.stop.is_cancelled() {
            let started = Instant::now();
            match self.limited(self.claim(&mut rival)).await {
                Ok(Some(record)) => return Some((record, started)),
                Err(error) if error.kind() != ErrorKind::Conflict => {
                    tracing::warn!(lease = self.name, "{error}");
                }
                _ => {}
            }
            let retry = Instant::now() + self.timing.retry_period;
            let expiry = rival.as_ref().map(|rival| rival.expires).filter(|at| *at > started);
            let wake = expiry.map_or(retry, |expiry| expiry.min(retry));
            self.stop.run_until_cancelled(sleep_until(wake)).await;
        }
        None
    }

    /// Takes the Lease if it is free, ours or expired.
    async fn claim(&self, rival: &mut Option<Rival>) -> Result<Option<Record>, Error> {
        let record = self.read().await?;
        if let Some(record) = &record {
            *rival = match self.rival_claim(record) {
                None => None,
                Some(claim) if rival.as_ref().is_some_and(|known| known.claim == *claim) => {
                    rival.take()
                }
                Some(claim) => {
                    if rival.is_none() {
                        let leader = claim.holder_identity.as_deref();
                        tracing::info!(lease = self.name, leader, "standing by");
                    }
                    let seconds = claim.lease_duration_seconds.and_then(|s| s.try_into().ok());
                    let duration = seconds.map_or(self.timing.duration, Duration::from_secs);
                    Some(Rival { claim: claim.clone(), expires: Instant::now() + duration })
                }
            };
        }
        // Deleting the Lease does not stop its holder, so the last claim seen still counts.
        if rival.as_ref().is_some_and(|rival| rival.expires > Instant::now()) {
            return Ok(None);
        }
        self.write(record).await.map(Some)
    }

    /// Runs `work` for as long as renewals succeed in time.
    async fn hold<F: Future>(&self, record: Record, since: Instant, work: F) -> Option<F::Output> {
        let deadline = Mutex::new(since + self.timing.renew_deadline);
        let mut renewals = pin!(self.keep_renewing(record, &deadline));
        let mut alarm = pin!(sleep(Duration::ZERO));
        let mut work = pin!(work);
        std::future::poll_fn(|cx| {
            // The clock itself decides: after a freeze, I/O can wake us before any timer does.
            if Instant::now() >= *lock(&deadline) || renewals.as_mut().poll(cx).is_ready() {
                return Poll::Ready(None);
            }
            alarm.as_mut().reset(*lock(&deadline));
            if alarm.as_mut().poll(cx).is_ready() {
                return Poll::Ready(None);
            }
            work.as_mut().poll(cx).map(Some)
        })
        .await
    }

    /// Moves `deadline` on with each renewal. Returns only if another replica has the Lease.
    async fn keep_renewing(&self, record: Record, deadline: &Mutex<Instant>) {
        let mut known = Some(record);
        loop {
            sleep(self.timing.retry_period).await;
            let started = Instant::now();
            match self.limited(self.renew(known.take())).await {
                Ok(Some(record)) => {
                    known = Some(record);
                    *lock(deadline) = started + self.timing.renew_deadline;
                }
                Ok(None) => return,
                Err(error) => tracing::warn!(lease = self.name, "{error}"),
            }
        }
    }

    async fn renew(&self, known: Option<Record>) -> Result<Option<Record>, Error> {
        if known.is_some()
            && let Ok(record) = self.write(known).await
        {
            return Ok(Some(record));
        }
        let record = self.read().await?;
        if record.as_ref().is_some_and(|record| self.rival_claim(record).is_some()) {
            return Ok(None);
        }
        self.write(record).await.map(Some)
    }

    async fn release(&self) -> Result<(), Error> {
        let Some(mut record) = self.read().await? else { return Ok(()) };
        let Some(spec) = record.spec.as_mut().filter(|spec| self.is_ours(spec)) else {
            return Ok(());
        };
        spec.holder_identity = None;
        let released = self.api.replace(&self.name, &PostParams::default(), &record).await;
        released.map(drop).map_err(|error| self.failed("release", error))
    }

    async fn read(&self) -> Result<Option<Record>, Error> {
        self.api.get_opt(&self.name).await.map_err(|error| self.failed("read", error))
    }

    /// Writes our claim, on condition that the record is still `current`.
    async fn write(&self, current: Option<Record>) -> Result<Record, Error> {
        let exists = current.is_some();
        let mut record = current.unwrap_or_else(|| Record {
            metadata: ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() },
            spec: None,
        });
        let now = Some(MicroTime(Timestamp::now()));
        let spec = record.spec.get_or_insert_default();
        if !self.is_ours(spec) {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |n| n.saturating_add(1)));
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = Some(self.timing.duration.as_secs_f64().ceil() as i32);
        let params = PostParams::default();
        let written = match exists {
            true => self.api.replace(&self.name, &params, &record).await,
            false => self.api.create(&params, &record).await,
        };
        written.map_err(|error| self.failed("write", error))
    }

    fn is_ours(&self, spec: &LeaseSpec) -> bool {
        spec.holder_identity.as_ref() == Some(&self.identity)
    }

    fn rival_claim<'a>(&self, record: &'a Record) -> Option<&'a LeaseSpec> {
        let held =
            |spec: &LeaseSpec| spec.holder_identity.as_ref().is_some_and(|by| !by.is_empty());
        record.spec.as_ref().filter(|spec| held(spec) && !self.is_ours(spec))
    }

    /// Leaves time for a second attempt within the renew deadline.
    async fn limited<T>(
        &self,
        attempt: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        timeout(self.timing.renew_deadline / 2, attempt).await.unwrap_or_else(|_| {
            let message = format!("cannot reach the Lease {}: timed out", self.name);
            Err(Error::new(ErrorKind::Deadline, message))
        })
    }

    fn failed(&self, verb: &str, error: kube::Error) -> Error {
        Error::api(format_args!("{verb} the Lease {}", self.name), error)
    }
}
