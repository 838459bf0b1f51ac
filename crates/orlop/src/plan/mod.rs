//! `orlop plan`.

mod apply;
mod destroy;
mod installed;
mod manifests;
mod overlay;
mod resources;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Result;
use clap::{ArgMatches, FromArgMatches};
use orlop_manager::parse_namespace;
use orlop_reconcile::{Context, Controller, Error, Plan};
use serde::Serialize;

use crate::controllers::Entry;
use crate::output::{self, Form};

#[derive(clap::Args)]
#[group(id = "plan-output")]
pub(crate) struct Flags {
    /// Plan as if these manifests were applied: a YAML or JSON file, a folder of them, or - for standard input
    #[arg(short = 'f', long = "filename", value_name = "PATH", num_args = 1..)]
    manifests: Vec<PathBuf>,

    /// Plan as if they were deleted
    #[arg(long, requires = "manifests")]
    destroy: bool,

    /// The namespace of manifests that name none [default: the context's]
    #[arg(short = 'n', value_name = "NAMESPACE", requires = "manifests", value_parser = parse_namespace)]
    default_namespace: Option<String>,

    /// The form of the plan
    #[arg(short, long, value_name = "FORM", default_value = "text")]
    output: Form,
}

#[derive(Default, Serialize)]
struct Report {
    /// What the API server and its garbage collector would do with the files.
    #[serde(skip_serializing_if = "Option::is_none")]
    manifests: Option<Plan>,
    controllers: Vec<Section>,
}

#[derive(Serialize)]
struct Section {
    name: &'static str,
    #[serde(flatten)]
    plan: Plan,
}

/// `controllers` are those of `entries`, in their order.
pub(crate) async fn print(
    entries: &[&Entry],
    controllers: &[Arc<dyn Controller>],
    mut context: Context,
    matches: &ArgMatches,
) -> Result<ExitCode> {
    let (flags, mut report, real) =
        (Flags::from_arg_matches(matches)?, Report::default(), context.client.clone());
    if !flags.manifests.is_empty() {
        let permissions =
            Vec::from_iter(controllers.iter().flat_map(|controller| controller.rbac()));
        let (plan, overlay) = manifests::preview(&real, &flags, entries, &permissions).await?;
        (report.manifests, context.client) = (Some(plan), overlay.over(real.clone()));
    }
    for (entry, controller) in entries.iter().zip(controllers) {
        let mut plan = plan_of(entry, &**controller, &context, report.manifests.as_ref())
            .await
            .unwrap_or_else(|error| {
                let mut failed = Plan::default();
                failed.errors.push(error.to_string().replace("<controller>", entry.name));
                failed
            });
        if !plan.changes.is_empty() {
            plan.warnings.extend(installed::other_flags(&real, entry, matches).await);
        }
        report.controllers.push(Section { name: controller.name(), plan });
    }

    let of_files = report.manifests.iter().map(|plan| ("manifests", plan));
    let sections = Vec::from_iter(
        of_files.chain(report.controllers.iter().map(|section| (section.name, &section.plan))),
    );
    match flags.output {
        Form::Text => text::text(&sections).print()?,
        Form::Json => output::json(&report)?,
    }
    for (name, plan) in &sections {
        plan.errors.iter().for_each(|error| output::error(&format_args!("{name}: {error}")));
    }
    let any = |has: fn(&Plan) -> bool| sections.iter().any(|(_, plan)| has(plan));
    Ok(match (any(|plan| !plan.errors.is_empty()), any(|plan| !plan.changes.is_empty())) {
        (true, _) => ExitCode::FAILURE,
        (false, has_changes) => ExitCode::from(if has_changes { 2 } else { 0 }),
    })
}

async fn plan_of(
    entry: &Entry,
    controller: &dyn Controller,
    context: &Context,
    manifests: Option<&Plan>,
) -> Result<Plan, Error> {
    let mut plan = controller.plan(context.clone()).await?;
    if let Some((preview, manifests)) =
        entry.extras.and_then(|extras| extras.preview).zip(manifests)
    {
        let Plan { changes, warnings, errors, .. } = preview(context, &manifests.changes).await?;
        plan.changes.extend(changes);
        plan.warnings.extend(warnings);
        plan.errors.extend(errors);
    }
    Ok(plan)
}
