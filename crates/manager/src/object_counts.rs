//! Counts the objects in each state, so that alerts see what `orlop status` does.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use orlop_reconcile::{Context, Controller, Pass, State, Status};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

type Labels = Vec<(&'static str, String)>;

#[derive(Clone, Default)]
pub(crate) struct Counts {
    pub(crate) all: Family<Labels, Gauge>,
    /// By namespace too, so that an alert can be routed.
    pub(crate) unready: Family<Labels, Gauge>,
}

/// Counts until it is dropped. A failed read keeps the last counts, so that no alert clears on doubt.
pub(crate) async fn run(
    controller: Arc<dyn Controller>,
    context: Context,
    counts: Counts,
    interval: Duration,
) {
    let mut last = BTreeMap::<Labels, i64>::new();
    let mut unready = last.clone();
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
        last.values_mut().chain(unready.values_mut()).for_each(|count| *count = 0);
        for Status { object, state, .. } in statuses {
            let mut labels = vec![
                ("controller", controller.name().into()),
                ("kind", object.kind),
                ("state", format!("{state:?}")),
            ];
            *last.entry(labels.clone()).or_default() += 1;
            if state != State::Ready {
                // Prometheus gives `namespace` to the pod that it scrapes.
                labels.push(("object_namespace", object.namespace.unwrap_or_default()));
                *unready.entry(labels).or_default() += 1;
            }
        }
        last.iter().for_each(|(labels, count)| _ = counts.all.get_or_create(labels).set(*count));
        unready
            .iter()
            .for_each(|(labels, count)| _ = counts.unready.get_or_create(labels).set(*count));
        // Namespaces come and go.
        unready.retain(|labels, count| *count > 0 || !counts.unready.remove(labels));
    }
}
