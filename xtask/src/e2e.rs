//! Runs each test that needs root in namespaces of its own, so that it reaches no network and nothing outlives it.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::{cargo, outside};

const UNSHARE: [&str; 6] = ["--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"];

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Also test against other projects' CRDs in this folder
    #[arg(long, value_name = "FOLDER")]
    upstream: Option<PathBuf>,
    /// How many run at once
    #[arg(long, default_value = "2")]
    jobs: NonZeroUsize,
    /// Only the tests whose names hold this
    #[arg(default_value = "")]
    filter: String,
}

const OUTSIDE: &str = "outside::a_crate_depends_on_orlop_pxe_by_git_url";

pub(crate) fn run(Flags { upstream, jobs, filter }: &Flags) -> Result<()> {
    let upstream = upstream.as_deref().map(Path::canonicalize).transpose().context("--upstream")?;
    let allowed = Command::new("unshare")
        .args(UNSHARE)
        .arg("true")
        .status()
        .is_ok_and(|status| status.success());
    ensure!(allowed, "cannot make private namespaces; run this as root");
    orlop_testkit::segment::unpacked("vmlinuz")?;
    // In there, nothing can be downloaded.
    orlop_testkit::tool("python")?;
    let suite = cargo::build(&["test", "--no-run", "--test", "e2e"], "e2e")?;

    let listing = String::from_utf8(
        Command::new(&suite).args(["--list", "--format=terse"]).output()?.stdout,
    )?;
    let all = listing.lines().filter_map(|line| line.strip_suffix(": test")).chain([OUTSIDE]);
    let (tests, left_out): (Vec<_>, Vec<_>) = all
        .filter(|test| test.contains(filter))
        .partition(|test| upstream.is_some() || !test.contains("::upstream_"));
    left_out.iter().for_each(|test| println!("Not run without --upstream: {test}"));
    ensure!(!tests.is_empty(), "no test is left to run");
    let failed = failures(&tests, *jobs, |test| match test {
        OUTSIDE => outside::check(),
        _ => isolate(&suite, test, upstream.as_deref()),
    });
    ensure!(failed.is_empty(), "{} of {} failed: {}", failed.len(), tests.len(), failed.join(", "));
    println!("All {} passed.", tests.len());
    Ok(())
}

/// Runs the tests, `jobs` at a time, and returns those that fail.
fn failures<'a>(
    tests: &[&'a str],
    jobs: NonZeroUsize,
    run: impl Fn(&str) -> Result<()> + Sync,
) -> Vec<&'a str> {
    // From the end of the list, where the long ones are.
    let (left, failed) = (Mutex::new(tests.to_vec()), Mutex::new(Vec::new()));
    let next = || left.lock().unwrap_or_else(PoisonError::into_inner).pop();
    let work = || {
        while let Some(test) = next() {
            let started = Instant::now();
            let outcome = run(test);
            println!("{test} took {} s", started.elapsed().as_secs());
            if let Err(error) = outcome {
                eprintln!("{test}: {error:#}");
                failed.lock().unwrap_or_else(PoisonError::into_inner).push(test);
            }
        }
    };
    thread::scope(|scope| (0..jobs.get()).for_each(|_| drop(scope.spawn(work))));
    failed.into_inner().unwrap_or_else(PoisonError::into_inner)
}

fn isolate(suite: &Path, test: &str, upstream: Option<&Path>) -> Result<()> {
    let mut command = Command::new("unshare");
    command.current_dir(cargo::root()).args(UNSHARE).arg(suite).args(["--exact", test]);
    // Machines boot under emulation, beside a whole control plane.
    command
        .env("ORLOP_TEST_PATIENCE", std::env::var("ORLOP_TEST_PATIENCE").unwrap_or("300".into()));
    command.envs(upstream.map(|folder| ("ORLOP_UPSTREAM", folder)));
    // Shown in one piece, as another test may be running.
    let Output { status, stdout, stderr } = command.output().context("cannot run unshare")?;
    print!("{}", String::from_utf8_lossy(&[stdout, stderr].concat()));
    ensure!(status.success(), "it ended with {status}");
    Ok(())
}
