//! `orlop status`.

use std::process::ExitCode;
use std::time::Duration;

use orlop_reconcile::{Context, Pass, State, Status, is_dns_label};
use serde_json::json;

use crate::controllers::Entry;
use crate::output::{self, Form};

#[derive(clap::Args)]
#[group(id = "status-output")]
pub(crate) struct Flags {
    /// The form of the report
    #[arg(short, long, value_name = "FORM", default_value = "text")]
    output: Form,

    /// Show only this namespace, and the objects that have none
    #[arg(short = 'n', value_name = "NAMESPACE", value_parser = namespace)]
    only: Option<String>,

    /// Show all namespaces, whatever --watch-namespace says
    #[arg(short = 'A', long, conflicts_with = "only")]
    all_namespaces: bool,
}

fn namespace(text: &str) -> Result<String, &'static str> {
    is_dns_label(text).then(|| text.into()).ok_or("give the name of one namespace")
}

pub(crate) async fn print(
    entries: &[&Entry],
    mut context: Context,
    flags: &Flags,
) -> anyhow::Result<ExitCode> {
    if flags.only.is_some() || flags.all_namespaces {
        context.watch_namespaces = Vec::from_iter(flags.only.clone());
    }
    let (mut objects, mut errors) = (Vec::new(), Vec::new());
    for entry in entries {
        match Pass::new(Duration::from_secs(60), context.stop.clone())
            .observe((entry.status)(&context))
            .await
        {
            Ok(found) => objects.extend(found),
            Err(error) => errors.push(format!("{}: {error}", entry.name)),
        }
    }
    // What needs a look comes last, where a terminal still shows it.
    objects.sort_by_key(|status| status.state != State::Ready);
    output::print(&match flags.output {
        Form::Json => {
            serde_json::to_string_pretty(&json!({ "objects": objects, "errors": errors }))? + "\n"
        }
        Form::Text if objects.is_empty() && !errors.is_empty() => String::new(),
        Form::Text => table(&objects),
    })?;
    errors.iter().for_each(|error| output::error(error));
    Ok(if errors.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn table(objects: &[Status]) -> String {
    if objects.is_empty() {
        return "There are no objects of Orlop's kinds.\n".into();
    }
    let row = |Status { object, state, reason, message, .. }: &Status| {
        let name = object
            .namespace
            .iter()
            .fold(object.name.clone(), |name, namespace| format!("{namespace}/{name}"));
        let why =
            if *state == State::Ready { reason.clone() } else { format!("{reason}: {message}") };
        // Messages quote users and Envoy, and must not steer the terminal.
        [object.kind.clone(), name, format!("{state:?}"), why.replace(char::is_control, " ")]
    };
    let rows: Vec<_> = [["KIND", "NAME", "STATE", "WHY"].map(String::from)]
        .into_iter()
        .chain(objects.iter().map(row))
        .collect();
    let [a, b, c] =
        [0, 1, 2].map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or_default());
    let lines: String = rows
        .iter()
        .map(|[kind, name, state, why]| format!("{kind:a$}  {name:b$}  {state:c$}  {why}\n"))
        .collect();
    let ready = objects.iter().filter(|status| status.state == State::Ready).count();
    format!("{lines}\n{ready} of {} are ready.\n", objects.len())
}
