//! `orlop validate`.

mod judge;
mod metadata;
mod relations;
mod schema;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use orlop_reconcile::Problem;
use serde::Serialize;
use serde_json::Value;

use crate::controllers::Entry;
use crate::manifests::{self, Content, Document, text_at};
use crate::output::{self, Form, Style, Text};
use judge::Judge;
use relations::{Reference, Relations};

/// These bound the memory of a report. The counts and the exit code cover all.
const MAX_FINDINGS: usize = 10_000;
const MAX_QUOTED: usize = 1000;

#[derive(clap::Args)]
#[group(id = "validate-flags")]
pub(crate) struct Flags {
    /// A YAML or JSON file, a folder of them, or - for standard input
    #[arg(short, long, value_name = "PATH", required = true, num_args = 1..)]
    filename: Vec<PathBuf>,

    /// The form of the report
    #[arg(short, long, value_name = "FORM", default_value = "text")]
    output: Form,
}

#[derive(Default, Serialize)]
struct Report {
    valid: usize,
    invalid: usize,
    /// The objects of other kinds.
    skipped: usize,
    /// Files.
    unreadable: usize,
    findings: Vec<Finding>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Severity {
    Error,
    Warning,
}

#[derive(Serialize)]
struct Finding {
    file: String,
    line: Option<usize>,
    severity: Severity,
    /// These three are empty for a finding about a file.
    kind: String,
    name: String,
    field: String,
    message: String,
    /// It stands only if no file has what this names.
    #[serde(skip)]
    unless: Option<Reference>,
}

impl Finding {
    fn new(
        file: &Path,
        severity: Severity,
        object: &Value,
        Problem { field, message, .. }: Problem,
    ) -> Self {
        let [kind, name] = ["/kind", "/metadata/name"].map(|pointer| cut(text_at(object, pointer)));
        let (field, message) = (cut(&field), cut(&message));
        Self {
            file: file.display().to_string(),
            line: None,
            severity,
            kind,
            name,
            field,
            message,
            unless: None,
        }
    }
}

fn cut(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_QUOTED)].into()
}

struct Run {
    judge: Judge,
    relations: Relations,
    report: Report,
    /// How many have been found in objects.
    errors: usize,
}

pub(crate) fn run(entries: &[Entry], flags: &Flags) -> anyhow::Result<ExitCode> {
    let mut run = Run {
        judge: Judge::new(entries),
        relations: Relations::default(),
        report: Report::default(),
        errors: 0,
    };
    for file in flags.filename.iter().flat_map(|path| manifests::files(path)) {
        run.report.unreadable += usize::from(!run.check_file(&file));
    }
    let Run { mut report, relations, .. } = run;
    report
        .findings
        .retain(|finding| !finding.unless.as_ref().is_some_and(|named| relations.resolves(named)));
    match flags.output {
        Form::Json => output::json(&report)?,
        Form::Text => report.text().print()?,
    }
    Ok(if report.invalid + report.unreadable == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Run {
    /// Returns whether all of it that may be ours could be read.
    fn check_file(&mut self, file: &Path) -> bool {
        let about_file = |severity, line, why| Finding {
            line,
            ..Finding::new(file, severity, &Value::Null, Problem::new("", why))
        };
        let documents = match manifests::read(file) {
            Ok(documents) => documents,
            Err(error) => {
                self.report.findings.push(about_file(Severity::Error, None, error.to_string()));
                return false;
            }
        };
        let mut is_readable = true;
        for document in &documents {
            match document.content() {
                Ok(content) => self.check_document(file, document, content),
                Err((line, why)) => {
                    let is_foreign =
                        document.api_version().is_some_and(|given| !self.judge.has_group(given))
                            && !document.may_be_ours();
                    let severity = if is_foreign { Severity::Warning } else { Severity::Error };
                    self.report.findings.push(about_file(severity, Some(line), why));
                    self.report.skipped += usize::from(is_foreign);
                    is_readable &= is_foreign;
                }
            }
        }
        is_readable
    }

    fn check_document(
        &mut self,
        file: &Path,
        document: &Document,
        Content { objects, mut repeats }: Content,
    ) {
        let (mut found, mut paths) = (Vec::new(), Vec::new());
        for (place, mut object) in objects {
            self.relations.note(&object);
            let Some(mut problems) = self.judge.problems(&mut object) else {
                self.report.skipped += 1;
                continue;
            };
            problems.extend(self.relations.clashes(&object, file));
            let (finding, before) =
                (|severity, problem| Finding::new(file, severity, &object, problem), found.len());
            if problems.is_empty() {
                self.report.valid += 1;
                found.extend(
                    self.judge
                        .warnings(&object)
                        .into_iter()
                        .map(|problem| finding(Severity::Warning, problem)),
                );
                for named in relations::references(&object) {
                    let warning = finding(Severity::Warning, named.problem.clone());
                    found.push(Finding { unless: Some(named), ..warning });
                }
            } else {
                self.report.invalid += 1;
                let room = MAX_FINDINGS.saturating_sub(self.errors);
                self.errors += problems.len();
                found.extend(
                    problems
                        .into_iter()
                        .take(room)
                        .map(|problem| finding(Severity::Error, problem)),
                );
            }
            paths.extend(found[before..].iter().map(|finding| format!("{place}{}", finding.field)));
            // In a list, it is not known whose key it is.
            for (line, key) in repeats.extract_if(.., |_| place.is_empty()).take(100) {
                let problem =
                    Problem::new(key, "is given twice, and only the last counts. Remove one.");
                self.report
                    .findings
                    .push(Finding { line: Some(line), ..finding(Severity::Warning, problem) });
            }
        }
        let lines = document.lines(paths.iter().map(String::as_str));
        self.report.findings.extend(
            found
                .into_iter()
                .zip(lines)
                .map(|(finding, line)| Finding { line: Some(line), ..finding }),
        );
    }
}

impl Report {
    fn text(&self) -> Text {
        let mut text = Text::default();
        for Finding { file, line, severity, kind, name, field, message, .. } in &self.findings {
            let line = line.map(|line| format!(":{line}")).unwrap_or_default();
            let (style, severity) = if *severity == Severity::Error {
                (Style::Red, "")
            } else {
                (Style::Yellow, "warning: ")
            };
            let name = if name.is_empty() { "(unnamed)" } else { name };
            let about =
                if kind.is_empty() { String::new() } else { format!("{kind} {name}: {field} ") };
            text.line(style, format_args!("{file}{line}: {severity}{about}{message}"));
        }
        let Self { valid, invalid, skipped, unreadable, .. } = self;
        let unread = if *unreadable > 0 {
            format!("; {unreadable} of the files could not be read")
        } else {
            String::new()
        };
        text.line(
            Style::Plain,
            format_args!("{valid} valid, {invalid} invalid, {skipped} of other kinds{unread}."),
        );
        text
    }
}
