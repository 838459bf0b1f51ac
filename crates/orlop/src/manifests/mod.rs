//! Reads manifests as people save them.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::Value;

const MAX_MIB: u64 = 16;
const MAX_DEPTH: usize = 100;

/// `path` itself, or the manifests below it in order. Hidden entries and links to folders are left out.
pub(crate) fn files(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(path) else { return vec![path.into()] };
    let wanted = |entry: &fs::DirEntry| {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        let is_manifest = [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending));
        let is_folder = entry.file_type().is_ok_and(|type_| type_.is_dir());
        !name.starts_with('.') && (is_folder || (is_manifest && !entry.path().is_dir()))
    };
    let mut entries: Vec<_> = entries.flatten().filter(wanted).map(|entry| entry.path()).collect();
    entries.sort();
    entries.iter().flat_map(|entry| files(entry)).collect()
}

/// The objects in a file, with lists taken apart.
pub(crate) fn read(path: &Path) -> Result<Vec<Value>> {
    let source: Box<dyn Read> =
        if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take((MAX_MIB << 20) + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_MIB << 20, "it is larger than {MAX_MIB} MiB; split it");
    let mut objects = Vec::new();
    for document in parse(&text(&bytes)?)? {
        ensure!(depth(&document) <= MAX_DEPTH, "it is nested more than {MAX_DEPTH} deep");
        flatten(document, &mut objects)?;
    }
    Ok(objects)
}

fn text(bytes: &[u8]) -> Result<String> {
    // This follows a byte order mark, as PowerShell writes UTF-16.
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    ensure!(!malformed, "it is not text; save it as UTF-8");
    // Files that were joined keep a mark each.
    Ok(text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n"))
}

fn parse(text: &str) -> Result<Vec<Value>> {
    // JSON first: YAML forbids its tabs, and several of its documents in a row.
    if let Ok(documents) = serde_json::Deserializer::from_str(text).into_iter().collect() {
        return Ok(documents);
    }
    let options = serde_saphyr::options! {
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_documents: 100_000,
            max_nodes: 2_000_000,
            max_events: 4_000_000,
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| {
        anyhow!(
            "it is not YAML or JSON within the limits: {}",
            error.to_string().replace('\n', " ")
        )
    })
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or_default(),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or_default(),
        _ => 0,
    }
}

fn flatten(mut document: Value, objects: &mut Vec<Value>) -> Result<()> {
    let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"))
        && document["items"].is_array();
    if is_list {
        document = document["items"].take();
    }
    match document {
        Value::Null => {}
        Value::Array(items) => items.into_iter().try_for_each(|item| flatten(item, objects))?,
        // Taken for another kind, it would pass unchecked.
        Value::Object(fields)
            if fields.contains_key("spec")
                && !(fields.contains_key("apiVersion") && fields.contains_key("kind")) =>
        {
            bail!("an object lacks apiVersion or kind; add them")
        }
        Value::Object(_) => objects.push(document),
        _ => bail!("it holds a document that is no object"),
    }
    Ok(())
}
