//! Installs and runs cargo-semver-checks, and makes its baselines.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::cargo;

/// Builds the tool into the user's cache folder, once, and returns its path.
pub(super) fn install() -> Result<PathBuf> {
    let script = cargo::root().join(".ci/install-semver-checks");
    let output = Command::new(script).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "cannot install cargo-semver-checks");
    Ok(String::from_utf8(output.stdout)?.trim_end().into())
}

/// Whether `current` keeps all that the compressed `baseline` has. The tool prints what it does not.
pub(super) fn passes(tool: &Path, baseline: &Path, current: &Path) -> Result<bool> {
    let released = NamedTempFile::new()?;
    fs::write(&released, gzip("--decompress", baseline)?)?;
    ensure!(
        format_version(released.path())? == format_version(current)?,
        "this Rust's rustdoc writes another JSON format than {} has; see docs/compatibility.md",
        baseline.display()
    );
    // Left to the version numbers, the tool would allow any break from 0.1 to 0.2.
    let mut command = Command::new(tool);
    command.args(["semver-checks", "--release-type=minor"]);
    command.arg("--baseline-rustdoc").arg(released.path()).arg("--current-rustdoc").arg(current);
    Ok(command.status().context("cannot run cargo-semver-checks")?.success())
}

/// Rustdoc's JSON, compressed, and without the prose and the paths of the machine that made it.
pub(super) fn baseline(rustdoc: &Path) -> Result<Vec<u8>> {
    let mut library: Value = serde_json::from_slice(&fs::read(rustdoc)?)?;
    for item in values(&mut library["index"]) {
        (item["docs"], item["links"]) = (Value::Null, json!({}));
        if item["span"]["filename"].as_str().is_some_and(|file| Path::new(file).is_absolute()) {
            item["span"] = Value::Null;
        }
        if let Some(attributes) = item["attrs"].as_array_mut() {
            // The compiler's trace of a `cfg` in another crate's macro names that crate's file.
            attributes.retain(|attribute| !attribute.to_string().contains("span: /"));
        }
    }
    values(&mut library["external_crates"]).for_each(|other| other["path"] = json!(""));
    let plain = NamedTempFile::new()?;
    fs::write(&plain, library.to_string())?;
    gzip("--best", plain.path())
}

fn values(map: &mut Value) -> impl Iterator<Item = &mut Value> {
    map.as_object_mut().into_iter().flat_map(|map| map.values_mut())
}

/// Found in the text, as parsing all of it would take seconds.
fn format_version(rustdoc: &Path) -> Result<String> {
    let text = fs::read_to_string(rustdoc).with_context(|| rustdoc.display().to_string())?;
    let (_, rest) = text.rsplit_once("\"format_version\":").context("it is not rustdoc's JSON")?;
    Ok(rest.chars().take_while(char::is_ascii_digit).collect())
}

fn gzip(mode: &str, file: &Path) -> Result<Vec<u8>> {
    let output = Command::new("gzip").args([mode, "--stdout", "--no-name"]).arg(file).output();
    let output = output.context("cannot run gzip")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(output.stdout)
}
