use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use orlop_reconcile::{CancellationToken, Context, Controller, Lease, Term, Unready};
use prometheus_client::registry::Registry;
use tokio::task::JoinSet;

use crate::client::{RequestCounts, client};
use crate::{ClusterFlags, Error, RunFlags, object_counts, server};

/// Below a pod's default termination grace of 30 s.
const DRAIN_LIMIT: Duration = Duration::from_secs(25);

/// Runs `controllers` until `stop`, then lets them finish their writes and releases their Leases.
///
/// If one dies, `/healthz` fails and the others go on.
pub async fn run(
    cluster: &ClusterFlags,
    flags: &RunFlags,
    controllers: Vec<Arc<dyn Controller>>,
    stop: CancellationToken,
) -> Result<(), Error> {
    let timing = flags.lease_timing()?;
    let mut config = cluster.config().await?;
    // kube would retry in silence for minutes, and use up a pass or a Lease. The queues back off.
    config.default_retry = false;
    let requests = RequestCounts::default();
    let context = cluster.context(client(config, &requests)?, stop.clone());

    let mut registry = Registry::default();
    registry.register("rest_client_requests", "Requests to the API server", requests);
    context.metrics.register(&mut registry);
    controllers.iter().for_each(|controller| controller.register_metrics(&mut registry));

    let counts = object_counts::Counts::default();
    registry.register("orlop_objects", "Objects in each state", counts.all.clone());
    registry.register(
        "orlop_unready_objects",
        "Those that are not ready, by namespace",
        counts.unready.clone(),
    );
    let mut counting = JoinSet::new();
    for controller in controllers.iter().filter(|_| !flags.status_interval.is_zero()) {
        counting.spawn(object_counts::run(
            controller.clone(),
            context.clone(),
            counts.clone(),
            flags.status_interval,
        ));
    }

    let starting = context.readiness.hold();
    let failed = Arc::new(AtomicBool::new(false));
    let _servers = server::serve(flags, &context, failed.clone(), registry).await?;
    let mut tasks = JoinSet::new();
    for controller in controllers {
        let lease = (flags.leader_elect && controller.needs_lease())
            .then(|| Lease::new(&context, context.client.clone(), controller.name(), timing));
        tasks.spawn(supervise(controller, context.clone(), lease, context.readiness.hold()));
    }
    drop(starting);

    let all_ended = async {
        while let Some(ended) = tasks.join_next().await {
            let stopped_cleanly = ended.unwrap_or_else(|panic| {
                tracing::error!("a controller panicked: {panic}");
                false
            });
            failed.fetch_or(!stopped_cleanly, Ordering::SeqCst);
        }
    };
    let overdue = async {
        stop.cancelled().await;
        tracing::info!("stopping");
        tokio::time::sleep(DRAIN_LIMIT).await;
    };
    tokio::select! {
        biased;
        () = overdue => Err(Error::DrainTimeout(DRAIN_LIMIT)),
        () = all_ended => if failed.load(Ordering::SeqCst) { Err(Error::ControllerFailed) } else { Ok(()) },
    }
}

/// Runs one controller for as many terms as it takes. True if it ended because it was told to.
async fn supervise(
    controller: Arc<dyn Controller>,
    context: Context,
    lease: Option<Lease>,
    starting: Unready,
) -> bool {
    let name = controller.name();
    tracing::info!(controller = name, version = env!("CARGO_PKG_VERSION"), "starting");
    let terms = async {
        let Some(lease) = &lease else { return controller.run(context.clone()).await };
        loop {
            match lease.lead(controller.run(context.clone())).await {
                Term::Finished(result) => return result,
                // Standing by again spares the other controllers of this process a restart.
                Term::Lost => {}
                _ => return Ok(()),
            }
        }
    };
    // By its first wait the controller holds readiness back itself, or is a standby and so ready.
    let serve = async { controller.serve(context.clone()).await.map_err(Some) };
    // `None` is a run that ended unasked, which must not wait for the other half.
    let run = async {
        terms.await.map_err(Some)?;
        context.stop.is_cancelled().then_some(()).ok_or(None)
    };
    let work = async { tokio::try_join!(biased; serve, run) };
    let (result, ()) = tokio::join!(biased; work, async { drop(starting) });
    match result {
        Ok(_) => return true,
        Err(None) => tracing::error!(controller = name, "the controller ended unasked"),
        Err(Some(error)) => tracing::error!(controller = name, "the controller failed: {error}"),
    }
    false
}
