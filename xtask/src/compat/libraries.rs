//! What the published packages offer now: their items, as rustdoc's JSON, and their features.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result};
use orlop_testkit::released::List;
use serde_json::Value;

use crate::cargo;

/// The flags that cargo-semver-checks would use itself.
const RUSTDOC_FLAGS: &str = "-Zunstable-options --output-format=json --document-private-items \
                             --document-hidden-items --cap-lints=allow";

pub(super) struct Library {
    pub(super) name: String,
    pub(super) rustdoc: PathBuf,
}

/// Cargo's description of the packages in `checkout`.
pub(super) fn metadata(checkout: &Path) -> Result<Value> {
    let mut command = cargo::unlocked(&["metadata", "--format-version=1", "--no-deps"]);
    let output = command.current_dir(checkout).stderr(Stdio::inherit()).output()?;
    serde_json::from_slice(&output.stdout).context("cargo metadata failed")
}

/// Documents all libraries in one run, in which `orlop` turns on all their features.
pub(super) fn document(metadata: &Value) -> Result<Vec<Library>> {
    let folder =
        |name: &str| metadata[name].as_str().with_context(|| format!("there is no {name}"));
    cargo::run(
        cargo::workspace("doc")
            .current_dir(folder("workspace_root")?)
            .args(["--no-deps", "--lib", "--quiet"])
            .env("RUSTDOC", cargo::root().join("xtask/src/compat/rustdoc-json"))
            .env("RUSTDOCFLAGS", RUSTDOC_FLAGS),
    )?;
    let target = folder("target_directory")?;
    let targets = published(metadata).flat_map(|package| items(&package["targets"]));
    let libraries = targets.filter(|target| target["kind"][0] == "lib" && target["doc"] == true);
    let library = |name: &str| Library {
        name: name.into(),
        rustdoc: Path::new(target).join(format!("doc/{name}.json")),
    };
    Ok(libraries.filter_map(|target| target["name"].as_str()).map(library).collect())
}

/// Each feature, and each other feature of its package that it turns on.
pub(super) fn features(metadata: &Value) -> List {
    let mut list = List::new();
    for package in published(metadata) {
        let name = package["name"].as_str().unwrap_or_default();
        for (feature, enables) in package["features"].as_object().into_iter().flatten() {
            list.insert(format!("{name}/{feature}"));
            let own = items(enables).filter_map(Value::as_str).filter(|e| !e.contains([':', '/']));
            list.extend(own.map(|other| format!("{name}/{feature} enables {other}")));
        }
    }
    list
}

fn published(metadata: &Value) -> impl Iterator<Item = &Value> {
    items(&metadata["packages"]).filter(|package| package["publish"].is_null())
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
