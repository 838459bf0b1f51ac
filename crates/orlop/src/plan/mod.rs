//! `orlop plan`.

use std::fmt::Write;
use std::process::ExitCode;
use std::sync::Arc;

use orlop_reconcile::{Action, Context, Controller, Plan};
use serde::Serialize;

use crate::output::{self, Form};

#[derive(clap::Args)]
#[group(id = "plan-output")]
pub(crate) struct Flags {
    /// The form of the plan
    #[arg(short, long, value_name = "FORM", default_value = "text")]
    output: Form,
}

#[derive(Serialize)]
struct Report {
    controllers: Vec<Section>,
}

#[derive(Serialize)]
struct Section {
    name: &'static str,
    #[serde(flatten)]
    plan: Plan,
}

pub(crate) async fn print(
    controllers: &[Arc<dyn Controller>],
    context: Context,
    flags: &Flags,
) -> anyhow::Result<ExitCode> {
    let mut report = Report { controllers: Vec::new() };
    for controller in controllers {
        let plan = controller.plan(context.clone()).await.unwrap_or_else(|error| {
            let mut failed = Plan::default();
            failed.errors.push(error.to_string());
            failed
        });
        report.controllers.push(Section { name: controller.name(), plan });
    }
    output::print(&match flags.output {
        Form::Text => report.text()?,
        Form::Json => serde_json::to_string_pretty(&report)? + "\n",
    })?;
    for Section { name, plan } in &report.controllers {
        plan.errors.iter().for_each(|error| output::error(&format_args!("{name}: {error}")));
    }
    if report.failed() {
        return Ok(ExitCode::FAILURE);
    }
    let settled = report.controllers.iter().all(|section| section.plan.changes.is_empty());
    Ok(ExitCode::from(if settled { 0 } else { 2 }))
}

impl Report {
    fn failed(&self) -> bool {
        self.controllers.iter().any(|section| !section.plan.errors.is_empty())
    }

    fn text(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        for Section { name, plan } in &self.controllers {
            if !plan.changes.is_empty() || !plan.warnings.is_empty() {
                writeln!(text, "# {name}")?;
                plan.changes.iter().try_for_each(|change| writeln!(text, "{change}"))?;
                plan.warnings.iter().try_for_each(|warning| writeln!(text, "{warning}"))?;
                writeln!(text)?;
            }
        }
        let changes = || self.controllers.iter().flat_map(|section| &section.plan.changes);
        let count = |action| changes().filter(|change| change.action == action).count();
        match [Action::Create, Action::Update, Action::Delete].map(count) {
            _ if self.failed() => {}
            [0, 0, 0] => writeln!(text, "No changes.")?,
            [create, update, delete] => {
                writeln!(text, "{create} to create, {update} to update, {delete} to delete.")?;
            }
        }
        Ok(text)
    }
}
