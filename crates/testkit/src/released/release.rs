//! The files of one release.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::List;
use crate::generated::root;

/// A folder under `compat/`.
#[derive(Debug)]
pub struct Release(PathBuf);

impl Release {
    /// Every release. There is at least one.
    pub fn all() -> Result<Vec<Self>> {
        let folders = entries(&root().join("compat"))?.into_iter().filter(|path| path.is_dir());
        let all: Vec<_> = folders.map(Self).collect();
        ensure!(!all.is_empty(), "no release is recorded");
        Ok(all)
    }

    /// Makes the folder of a new one. A record is never overwritten.
    pub fn create(name: &str) -> Result<Self> {
        let folder = root().join("compat").join(name);
        ensure!(!folder.exists(), "compat/{name} exists; choose another name");
        fs::create_dir_all(&folder)?;
        Ok(Self(folder))
    }

    /// Its name.
    pub fn name(&self) -> String {
        self.0.file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// The files in one of its folders. There is at least one.
    pub fn files(&self, folder: &str) -> Result<Vec<PathBuf>> {
        entries(&self.0.join(folder))
    }

    /// Fails unless `current` has every line of the list in `file`. It may have more.
    pub fn ensure_kept(&self, file: &str, current: &List) -> Result<()> {
        let released = self.read(file)?;
        let lost: Vec<_> = released.lines().filter(|line| !current.contains(*line)).collect();
        ensure!(lost.is_empty(), "gone from compat/{}/{file}:\n{}", self.name(), lost.join("\n"));
        Ok(())
    }

    /// Writes one of its files.
    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) -> Result<()> {
        let path = self.0.join(file);
        fs::create_dir_all(path.parent().context("it has no folder")?)?;
        Ok(fs::write(path, content)?)
    }

    /// Writes one of its lists.
    pub fn write_list(&self, file: &str, list: &List) -> Result<()> {
        self.write(file, list.iter().flat_map(|line| [line.as_str(), "\n"]).collect::<String>())
    }

    pub(super) fn write_json_lines(&self, file: &str, values: &[impl Serialize]) -> Result<()> {
        let lines = values.iter().map(|value| Ok(serde_json::to_string(value)? + "\n"));
        self.write(file, lines.collect::<Result<String>>()?)
    }

    pub(super) fn read_json_lines<T: DeserializeOwned>(&self, file: &str) -> Result<Vec<T>> {
        self.read(file)?.lines().map(|line| Ok(serde_json::from_str(line)?)).collect()
    }

    fn read(&self, file: &str) -> Result<String> {
        let name = format!("compat/{}/{file}", self.name());
        let text = fs::read_to_string(self.0.join(file)).context(name.clone())?;
        ensure!(!text.is_empty(), "{name} is empty");
        Ok(text)
    }
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).with_context(|| folder.display().to_string())?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    ensure!(!paths.is_empty(), "{} is empty", folder.display());
    paths.sort();
    Ok(paths)
}
