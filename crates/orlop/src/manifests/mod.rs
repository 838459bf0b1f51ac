//! Reads manifests as people save them, and as kubectl reads them.

mod budget;
mod scalar;
mod yaml;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use serde::de::{DeserializeSeed, IgnoredAny};
use serde_json::{Deserializer, Value};

use budget::{Budget, Count};

const MAX_MIB: u64 = 16;
/// A field that lies deeper gets the line of the one above it.
const MAX_LOCATED_DEPTH: usize = 24;
const MAX_DOCUMENTS: usize = 100_000;

/// One YAML or JSON document of a file. It is within the limits.
pub(crate) struct Document {
    text: String,
    /// How many lines come before it.
    offset: usize,
    is_json: bool,
    fault: Option<yaml::Fault>,
}

/// What a document holds.
#[derive(Default)]
pub(crate) struct Content {
    /// Each with its place in a list, as the start of a field's path.
    pub(crate) objects: Vec<(String, Value)>,
    /// Each key that is given again, of which the last counts, with its line.
    pub(crate) repeats: Vec<(usize, String)>,
}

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

pub(crate) fn read(path: &Path) -> Result<Vec<Document>> {
    let source: Box<dyn Read> =
        if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take((MAX_MIB << 20) + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_MIB << 20, "it is larger than {MAX_MIB} MiB; split it");
    // This follows a byte order mark, as PowerShell writes UTF-16. Files that were joined keep a mark each.
    let text = encoding_rs::UTF_8
        .decode(&bytes)
        .0
        .trim_start_matches('\u{feff}')
        .replace("\n\u{feff}", "\n");

    // JSON first: YAML forbids its tabs, and several of its documents in a row.
    let (ends, is_json) =
        json_ends(&text).map_or_else(|| (yaml_ends(&text), false), |ends| (ends, true));
    let (mut documents, mut budget, mut start, mut offset) = (Vec::new(), Budget::default(), 0, 0);
    for end in ends {
        ensure!(
            documents.len() < MAX_DOCUMENTS,
            "it has more than {MAX_DOCUMENTS} documents; split it"
        );
        let mut document = Document { text: text[start..end].into(), offset, is_json, fault: None };
        document.fault = match is_json {
            true => Count(&mut budget, 0)
                .deserialize(&mut Deserializer::from_str(&document.text))
                .map_err(|e| (e.line(), e.to_string())),
            false => yaml::check(&mut document.text, &mut budget),
        }
        .err();
        if let Some(excess) = budget.excess {
            bail!(excess);
        }
        (start, offset) = (end, offset + document.text.matches('\n').count());
        documents.push(document);
    }
    Ok(documents)
}

fn json_ends(text: &str) -> Option<Vec<usize>> {
    let (mut stream, mut ends) =
        (Deserializer::from_str(text).into_iter::<IgnoredAny>(), Vec::new());
    while let Some(document) = stream.next() {
        ends.push(document.ok().map(|_| stream.byte_offset())?);
    }
    Some(ends)
}

/// kubectl too splits a file before it parses, so each document stands alone.
fn yaml_ends(text: &str) -> Vec<usize> {
    let (mut ends, mut end, mut follows_directive) = (Vec::new(), 0, false);
    for line in text.split_inclusive('\n') {
        let is_separator = line
            .strip_prefix("---")
            .is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace));
        ends.extend((is_separator && !follows_directive).then_some(end));
        (end, follows_directive) = (end + line.len(), line.starts_with('%'));
    }
    ends.push(end);
    ends
}

impl Document {
    /// Its objects, with lists taken apart. An error has its line in the file.
    pub(crate) fn content(&self) -> Result<Content, yaml::Fault> {
        if let Some((line, why)) = &self.fault {
            return Err((self.offset + line, format!("it is not YAML or JSON: {why}")));
        }
        let (mut builder, mut content) = (yaml::Builder::default(), Content::default());
        let mut values = match self.is_json {
            true => Vec::from_iter(serde_json::from_str(&self.text).ok()),
            false => builder.build(&self.text),
        };
        values.iter_mut().for_each(make_whole_numbers);
        for value in values {
            flatten(String::new(), value, &mut content.objects)
                .map_err(|why| (self.lines([""])[0], why.into()))?;
        }
        content.repeats =
            builder.repeats.into_iter().map(|(line, key)| (self.offset + line, key)).collect();
        Ok(content)
    }

    /// The `apiVersion` that it seems to have, even if it cannot be read.
    pub(crate) fn api_version(&self) -> Option<&str> {
        let given = self.text.lines().find_map(|line| line.strip_prefix("apiVersion:"))?;
        given.split_whitespace().next().map(|version| version.trim_matches(['"', '\'']))
    }

    /// Whether it may be a list or the boot options, whose `apiVersion` is none of ours.
    pub(crate) fn may_be_ours(&self) -> bool {
        self.text.contains("name: boot-options") || self.text.contains("kind: List")
    }

    /// The line in the file of each field, or else of the nearest that is above it.
    pub(crate) fn lines<'a>(&self, fields: impl IntoIterator<Item = &'a str>) -> Vec<usize> {
        let ancestry = |field: &str| {
            let path = format!(".{}.", field.replace('[', ".").replace(']', "").trim_matches('.'));
            let ends = Vec::from_iter(path.match_indices('.').take(MAX_LOCATED_DEPTH));
            Vec::from_iter(ends.into_iter().rev().map(|(end, _)| path[..end].to_owned()))
        };
        let ancestries = Vec::from_iter(fields.into_iter().map(ancestry));
        let mut found =
            BTreeMap::from_iter(ancestries.iter().flatten().map(|path| (path.clone(), None)));
        if !found.is_empty() {
            yaml::locate(
                &if self.is_json { self.text.replace('\t', " ") } else { self.text.clone() },
                &mut found,
            );
        }
        let line = |paths: &Vec<String>| paths.iter().find_map(|path| found[path]).unwrap_or(1);
        ancestries.iter().map(|paths| self.offset + line(paths)).collect()
    }
}

fn make_whole_numbers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(make_whole_numbers),
        Value::Object(fields) => fields.values_mut().for_each(make_whole_numbers),
        Value::Number(number) if number.is_f64() => {
            *value = scalar::float(number.as_f64().unwrap_or_default())
        }
        _ => {}
    }
}

fn flatten(
    place: String,
    mut document: Value,
    objects: &mut Vec<(String, Value)>,
) -> Result<(), &'static str> {
    if document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"))
        && document["items"].is_array()
    {
        return flatten(format!("{place}items."), document["items"].take(), objects);
    }
    match document {
        Value::Null => {}
        Value::Array(items) => {
            for (index, item) in items.into_iter().enumerate() {
                flatten(format!("{place}{index}."), item, objects)?;
            }
        }
        // Taken for another kind, it would pass unchecked.
        Value::Object(fields)
            if fields.contains_key("spec")
                && !(fields.contains_key("apiVersion") && fields.contains_key("kind")) =>
        {
            return Err("an object lacks apiVersion or kind; add them");
        }
        Value::Object(_) => objects.push((place, document)),
        _ => return Err("it holds a document that is no object"),
    }
    Ok(())
}

/// The API group of an `apiVersion`.
pub(crate) fn group_of(api_version: &str) -> &str {
    api_version.rsplit_once('/').map_or("", |(group, _)| group)
}

/// A text at a JSON pointer, or `""`.
pub(crate) fn text_at<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}
