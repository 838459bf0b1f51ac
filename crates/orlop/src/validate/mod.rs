//! `orlop validate`.

mod rivals;

use std::fmt::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use crate::controllers::Entry;
use crate::{manifests, output};

#[derive(clap::Args)]
#[group(id = "validate-flags")]
pub(crate) struct Flags {
    /// A YAML or JSON file, a folder of them, or - for standard input
    #[arg(short, long, value_name = "PATH", required = true, num_args = 1..)]
    filename: Vec<PathBuf>,
}

pub(crate) fn run(entries: &[Entry], flags: &Flags) -> anyhow::Result<ExitCode> {
    let checks: Vec<_> = entries.iter().map(|entry| (entry.validator)()).collect();
    let (mut text, mut rivals) = (String::new(), rivals::Rivals::default());
    let (mut valid, mut invalid, mut skipped, mut unreadable) = (0, 0, 0, 0);
    for file in flags.filename.iter().flat_map(|path| manifests::files(path)) {
        let objects = match manifests::read(&file) {
            Ok(objects) => objects,
            Err(error) => {
                writeln!(text, "{}: {error}", file.display())?;
                unreadable += 1;
                continue;
            }
        };
        for object in objects {
            let mut problems = checks.iter().find_map(|check| check(&object));
            if let Some(problems) = &mut problems {
                problems.extend(rivals.check(&object, &file));
            }
            match problems {
                None => skipped += 1,
                Some(problems) if problems.is_empty() => valid += 1,
                Some(problems) => {
                    invalid += 1;
                    let [kind, name] = [&object["kind"], &object["metadata"]["name"]]
                        .map(|v| v.as_str().unwrap_or("(unnamed)"));
                    problems.iter().try_for_each(|problem| {
                        writeln!(text, "{}: {kind} {name}: {problem}", file.display())
                    })?;
                }
            }
        }
    }
    write!(text, "{valid} valid, {invalid} invalid, {skipped} of other kinds")?;
    if unreadable > 0 {
        write!(text, "; {unreadable} of the files could not be read")?;
    }
    output::print(&(text + ".\n"))?;
    Ok(if invalid + unreadable == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
