//! Compares the libraries with every release, or records a release. Tests check the rest of a record.

mod libraries;
mod semver_checks;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use orlop_testkit::released::Release;

use crate::cargo;
use libraries::Library;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Record the working tree as a release, in a folder of this name under compat
    #[arg(long, value_name = "NAME")]
    record: Option<String>,
    /// Record another checkout, such as that of an earlier release
    #[arg(long, value_name = "FOLDER", requires = "record")]
    from: Option<PathBuf>,
}

const FEATURES: &str = "features.txt";

pub(crate) async fn run(flags: &Flags) -> Result<()> {
    match &flags.record {
        Some(name) => {
            record(name, &flags.from.clone().unwrap_or_else(cargo::root).canonicalize()?).await
        }
        None => check(),
    }
}

fn check() -> Result<()> {
    let (tool, metadata) = (semver_checks::install()?, libraries::metadata(&cargo::root())?);
    let libraries = libraries::document(&metadata)?;
    let mut broken = Vec::new();
    for release in Release::all()? {
        release.ensure_kept(FEATURES, &libraries::features(&metadata))?;
        for baseline in release.files("api")? {
            let name = baseline.file_prefix().unwrap_or_default().to_string_lossy();
            println!("{name}, against the release {}", release.name());
            let kept = match libraries.iter().find(|library| library.name == name) {
                Some(library) => semver_checks::passes(&tool, &baseline, &library.rustdoc)?,
                None => false,
            };
            if !kept {
                broken.push(format!("{name} of {}", release.name()));
            }
        }
    }
    ensure!(broken.is_empty(), "a released library is broken or gone: {}", broken.join(", "));
    Ok(())
}

async fn record(name: &str, checkout: &Path) -> Result<()> {
    let release = Release::create(name)?;
    let metadata = libraries::metadata(checkout)?;
    release.write_list(FEATURES, &libraries::features(&metadata))?;
    for Library { name, rustdoc } in libraries::document(&metadata)? {
        release.write(&format!("api/{name}.json.gz"), semver_checks::baseline(&rustdoc)?)?;
    }
    let manifest = format!("--manifest-path={}", checkout.join("Cargo.toml").display());
    release.record(checkout, &cargo::build(&["build", "--bins", &manifest], "orlop")?).await?;
    println!("Recorded compat/{name}");
    Ok(())
}
