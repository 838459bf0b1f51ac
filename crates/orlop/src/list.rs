//! `orlop controllers`, from which every other list of controllers is generated.

use clap::Command;
use serde_json::{Value, json};

use crate::controllers::Entry;
use crate::output;

/// Prints what the chart and the README need to know of each controller, as JSON.
pub(crate) fn print(entries: &[Entry]) -> anyhow::Result<()> {
    let list: Value = entries.iter().map(describe).collect();
    Ok(output::print(&format!("{list:#}\n"))?)
}

fn describe(entry: &Entry) -> Value {
    let (flags, wanted) =
        ((entry.add_flags)(Command::new(entry.name)), format!("{}-helper-image", entry.name));
    let has_helper_image = flags.get_arguments().any(|flag| flag.get_long() == Some(&wanted));
    json!({
        "name": entry.name,
        "job": entry.about.job,
        "replaces": entry.about.replaces,
        "page": entry.about.page,
        "mustBeNamed": entry.must_be_named,
        "hasHelperImage": has_helper_image,
    })
}
