//! The xDS metrics. They are read from the live streams, so a pod's series go with it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;

use super::subscription::Counts;
use super::{AckState, Hub, StreamReport};
use crate::snapshot::type_url;

pub(crate) const CLIENT_METRIC: &str = "orlop_xds_client_info";

pub(crate) struct Metrics(pub(crate) Arc<Hub>);

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Metrics")
    }
}

impl Collector for Metrics {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        // Clients choose these, and they must not end a label.
        let plain = |text: &str| text.replace(['"', '\\', '\n'], "_");
        let mut series = BTreeMap::<_, Counts>::new();
        let mut clients = BTreeSet::new();
        for (node, client) in self.0.all_clients() {
            clients.insert([
                ("node_id", plain(&node)),
                ("pod_name", plain(&client.pod)),
                ("state", state(&client).into()),
                ("running", client.running.unwrap_or_default()),
                ("rejected", client.rejected.unwrap_or_default()),
            ]);
            for (type_, counts) in client.counts {
                let labels = vec![
                    ("node_id", plain(&node)),
                    ("resource_type", type_url(type_)),
                    ("pod_name", plain(&client.pod)),
                ];
                let sum = series.entry(labels).or_default();
                sum.requests += counts.requests;
                sum.acks += counts.acks;
                sum.nacks += counts.nacks;
                sum.accepted_version = counts.accepted_version;
            }
        }
        let counters = [
            ("requests", "Discovery requests"),
            ("ack", "Responses accepted"),
            ("nack", "Responses rejected"),
        ];
        for (index, (name, help)) in counters.into_iter().enumerate() {
            let name = format!("marin3r_xdss_discovery_{name}");
            let mut family = encoder.encode_descriptor(&name, help, None, MetricType::Counter)?;
            for (labels, Counts { requests, acks, nacks, .. }) in &series {
                ConstCounter::new([*requests, *acks, *nacks][index])
                    .encode(family.encode_family(labels)?)?;
            }
        }
        let mut family = encoder.encode_descriptor(
            "marin3r_xdss_discovery_info",
            "The last version accepted",
            None,
            MetricType::Gauge,
        )?;
        for (mut labels, counts) in series {
            if let Some(version) = counts.accepted_version {
                labels.push(("version", version));
                ConstGauge::new(0i64).encode(family.encode_family(&labels)?)?;
            }
        }
        let help =
            "A connected Envoy, with the UIDs of the revisions that it last accepted and rejected";
        let mut family = encoder.encode_descriptor(CLIENT_METRIC, help, None, MetricType::Gauge)?;
        clients
            .iter()
            .try_for_each(|labels| ConstGauge::new(1i64).encode(family.encode_family(labels)?))
    }
}

fn state(client: &StreamReport) -> &'static str {
    let has = |is: fn(&AckState) -> bool| client.ack_states.values().any(is);
    if has(|state| matches!(state, AckState::Rejected(_))) {
        "Rejecting"
    } else if has(|state| matches!(state, AckState::Lacks(_))) {
        "Lacking"
    } else if client.revision.is_none() {
        "Unserved"
    } else if client.pending_since.is_some() {
        "Pending"
    } else {
        "InSync"
    }
}
