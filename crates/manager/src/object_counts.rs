//! Counts the objects in each state, so that alerts see what `orlop status` does.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use orlop_reconcile::{Context, Controller, Pass};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

type Labels = [(&'static str, String); 3];

pub(crate) type Counts = Family<Labels, Gauge>;

/// Counts until it is dropped. A failed read keeps the last counts, so that no alert clears on doubt.
pub(crate) async fn run(
    controller: Arc<dyn Controller>,
    context: Context,
    counts: Counts,
    interval: Duration,
) {
    let mut last = BTreeMap::<Labels, i64>::new();
    loop {
        tokio::time::sleep(interval).await;
        let pass = Pass::new(Duration::from_secs(60), context.stop.clone());
        let statuses = match pass.observe(controller.status(&context)).await {
            Ok(statuses) => statuses,
            Err(error) => {
                tracing::warn!(
                    controller = controller.name(),
                    "orlop_objects is not updated: {error}"
                );
                continue;
            }
        };
        last.values_mut().for_each(|count| *count = 0);
        for status in statuses {
            let state = format!("{:?}", status.state);
            *last
                .entry([
                    ("controller", controller.name().into()),
                    ("kind", status.object.kind),
                    ("state", state),
                ])
                .or_default() += 1;
        }
        for (labels, count) in &last {
            counts.get_or_create(labels).set(*count);
        }
    }
}
