//! Lists the metrics that a process serves.

use super::List;

/// The labels whose values queries select by. The values of the others depend on the run.
const FIXED_LABELS: [&str; 4] = ["controller", "kind", "name", "result"];

/// Each metric's type, and each series with each of its labels, in the text that `process` serves.
pub(super) fn names(process: &str, text: &str) -> List {
    let mut list = List::new();
    for line in text.lines() {
        if let Some(declaration) = line.strip_prefix("# TYPE ") {
            list.insert(format!("{process} {}", declaration.replace(' ', ": ")));
        } else if !line.starts_with('#') {
            let (series, rest) = line.split_once(['{', ' ']).unwrap_or_default();
            list.insert(format!("{process} {series}"));
            for (label, value) in rest.split("\",").filter_map(|pair| pair.split_once("=\"")) {
                let value = value.split('"').next().unwrap_or_default();
                list.insert(match FIXED_LABELS.contains(&label) {
                    true => format!("{process} {series}{{{label}={value:?}}}"),
                    false => format!("{process} {series}{{{label}}}"),
                });
            }
        }
    }
    list
}
