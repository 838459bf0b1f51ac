use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::http::{Method, StatusCode, Uri};
use axum::routing::get;
use clap::ArgAction;
use orlop_reconcile::{CancellationToken, listen};

use tokio::time::{sleep, timeout};

use super::WorkloadError;
use super::admin::{self, Failure};

const ADMIN_TIMEOUT: Duration = Duration::from_secs(5);
const STATS: &str = "/stats?filter=downstream_cx_active";
/// So many refused connections in a row mean that Envoy is dead, and has nothing to drain.
const REFUSALS: u32 = 3;

/// Holds back Envoy's SIGTERM until its connections have closed.
#[derive(Clone, Debug, clap::Args)]
pub struct ShutdownManager {
    /// The port for /healthz, /drain and /shutdown
    #[arg(long, default_value_t = 8090)]
    port: u16,

    /// The address to listen on [default: all]
    #[arg(long, value_name = "IP")]
    bind_address: Option<IpAddr>,

    /// Envoy's admin interface
    #[arg(long, value_name = "URL", default_value = "http://localhost:9901")]
    envoy_admin_address: Uri,

    /// The wait before Envoy is told to fail its health checks
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    start_drain_delay: u32,

    /// The wait after that, for load balancers to notice
    #[arg(long, value_name = "SECONDS", default_value_t = 15)]
    check_drain_delay: u32,

    /// The time between counts of the open connections
    #[arg(long, value_name = "SECONDS", default_value_t = 5)]
    check_drain_interval: u32,

    /// How many open connections count as drained
    #[arg(long, value_name = "COUNT", default_value_t = 0)]
    min_open_connections: u64,

    /// The longest drain
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    drain_timeout: u32,

    /// How long /shutdown waits for a drain to start. None does if only Envoy is being restarted
    #[arg(long, value_name = "SECONDS", default_value_t = 15)]
    drain_start_timeout: u32,

    /// Refuse /drain from outside the pod
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, default_value_t = false)]
    local_drain_only: bool,

    /// Ask the manager that runs on --port to drain, wait for that, and exit
    #[arg(long)]
    request_drain: bool,

    // The state is in memory, so these two of marin3r's have nothing to do.
    #[arg(long, hide = true)]
    ready_file: Option<String>,
    #[arg(long, hide = true)]
    check_ready_interval: Option<u32>,
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}

impl ShutdownManager {
    /// Serves until `stop`, which itself starts a drain, and then until that has ended.
    pub async fn run(&self, stop: CancellationToken) -> Result<(), WorkloadError> {
        if self.request_drain {
            let asked =
                admin::call(Method::GET, &format!("http://127.0.0.1:{}/drain", self.port)).await;
            return asked
                .map(drop)
                .map_err(|failure| WorkloadError(format!("cannot ask for a drain: {failure:?}")));
        }
        let unusable = |error| {
            WorkloadError(format!("cannot serve on port {}: {error}; change --port", self.port))
        };
        let listener = listen(self.bind_address, self.port).await.map_err(unusable)?;

        let (started, drained, finished) = <[CancellationToken; 3]>::default().into();
        let routes =
            self.routes(&started, &drained).into_make_service_with_connect_info::<SocketAddr>();
        let serving = axum::serve(listener, routes)
            .with_graceful_shutdown(finished.clone().cancelled_owned());
        let draining = async {
            stop.run_until_cancelled(started.cancelled()).await;
            started.cancel();
            if timeout(seconds(self.drain_timeout), self.drain()).await.is_err() {
                tracing::warn!("the drain time is up; releasing Envoy with connections open");
            }
            drained.cancel();
            stop.cancelled().await;
            finished.cancel();
        };
        tokio::join!(serving.into_future(), draining).0.map_err(unusable)
    }

    fn routes(&self, started: &CancellationToken, drained: &CancellationToken) -> Router {
        let (local_only, patience) = (self.local_drain_only, seconds(self.drain_start_timeout));
        let state = (started.clone(), drained.clone());
        let (started, drained) = state.clone();
        let drain = move |ConnectInfo(peer): ConnectInfo<SocketAddr>| async move {
            if local_only && !peer.ip().to_canonical().is_loopback() {
                return (StatusCode::FORBIDDEN, "only the pod itself may drain");
            }
            started.cancel();
            drained.cancelled().await;
            (StatusCode::OK, "OK")
        };
        let (started, drained) = state;
        let shutdown = move || async move {
            if timeout(patience, started.cancelled()).await.is_ok() {
                drained.cancelled().await;
            }
            "OK"
        };
        Router::new()
            .route("/healthz", get(async || "OK"))
            .route("/drain", get(drain))
            .route("/shutdown", get(shutdown))
    }

    async fn drain(&self) {
        tracing::info!("draining");
        sleep(seconds(self.start_drain_delay)).await;
        for pause in [200, 1000, 5000, 0].map(Duration::from_millis) {
            match self.ask_envoy(Method::POST, "/healthcheck/fail").await {
                Ok(_) => break,
                Err(Failure::Refused) => return tracing::info!("Envoy is not running"),
                Err(Failure::Other(error)) => {
                    tracing::warn!("cannot fail Envoy's health checks: {error}")
                }
            }
            sleep(pause).await;
        }
        sleep(seconds(self.check_drain_delay)).await;
        loop {
            match self
                .ask_envoy(Method::GET, STATS)
                .await
                .map(|stats| admin::open_connections(&stats))
            {
                Ok(open) if open <= self.min_open_connections => {
                    return tracing::info!(open, "drained");
                }
                Ok(open) => tracing::info!(open, "waiting for connections to close"),
                Err(Failure::Refused) => return tracing::info!("Envoy is not running"),
                Err(Failure::Other(error)) => {
                    tracing::warn!("cannot count Envoy's connections: {error}")
                }
            }
            sleep(seconds(self.check_drain_interval).max(Duration::from_millis(100))).await;
        }
    }

    /// Gives [`Failure::Refused`] only after several refusals.
    async fn ask_envoy(&self, method: Method, path: &str) -> Result<String, Failure> {
        let url = format!("{}{path}", self.envoy_admin_address.to_string().trim_end_matches('/'));
        for _ in 0..REFUSALS {
            match timeout(ADMIN_TIMEOUT, admin::call(method.clone(), &url)).await? {
                Err(Failure::Refused) => sleep(Duration::from_millis(300)).await,
                answer => return answer,
            }
        }
        Err(Failure::Refused)
    }
}
