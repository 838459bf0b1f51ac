//! Reads a spec that its CRD may not have checked, and finds the fields that we do not honour.

use orlop_reconcile::Problem;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(crate) fn decode<T: DeserializeOwned>(spec: &Value) -> Result<T, Problem> {
    let empty = Value::Object(Default::default());
    serde_path_to_error::deserialize(if spec.is_null() { &empty } else { spec }).map_err(|error| {
        Problem::new(
            format!("spec.{}", error.path()),
            format!("does not decode: {}. Correct it.", error.inner()),
        )
    })
}

/// What Deckhouse's CRD fills in by itself, or what it does when the field is absent.
const DEFAULTS: [(&str, &str); 11] = [
    ("kubelet.containerLogMaxSize", "\"50Mi\""),
    ("kubelet.containerLogMaxFiles", "4"),
    ("kubelet.resourceReservation.mode", "\"Auto\""),
    ("kubelet.topologyManager.enabled", "false"),
    ("kubelet.topologyManager.scope", "\"Container\""),
    ("kubelet.topologyManager.policy", "\"None\""),
    ("chaos.mode", "\"Disabled\""),
    ("update.maxConcurrent", "1"),
    ("staticInstances.count", "0"),
    ("cloudInstances.maxUnavailablePerZone", "0"),
    ("disruptions.automatic.drainBeforeApproval", "true"),
];

/// The paths of the values in a NodeGroup's `spec` that are under none of `honoured`, and no defaults.
pub(crate) fn ignored(spec: &Value, honoured: &[&str]) -> Vec<String> {
    let (mut found, mut pending) = (Vec::new(), vec![(String::new(), spec)]);
    while let Some((path, value)) = pending.pop() {
        match value {
            _ if honoured.contains(&&*path)
                || DEFAULTS.contains(&(&*path, &*value.to_string())) => {}
            Value::Object(fields) => {
                let dot = if path.is_empty() { "" } else { "." };
                pending.extend(
                    fields.iter().map(|(name, field)| (format!("{path}{dot}{name}"), field)),
                );
            }
            Value::Null => {}
            _ => found.push(format!("spec.{path}")),
        }
    }
    found.sort();
    found
}
