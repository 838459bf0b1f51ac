//! `orlop validate` against the API server's dry run, on mutations of our examples and of other projects' samples.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use fastrand::Rng;
use orlop_testkit::{Cluster, Orlop, Result, documents};
use serde_json::{Value, json};

use crate::common::{ALL_IN_ONE, our_crds};

const MUTANTS: usize = 2000;
const SEED: u64 = 1;

fn objects_below(path: &Path) -> Vec<Value> {
    match fs::read_dir(path) {
        Ok(entries) => {
            let mut paths = Vec::from_iter(entries.flatten().map(|entry| entry.path()));
            paths.sort();
            paths.iter().flat_map(|path| objects_below(path)).collect()
        }
        // Some samples are templates.
        Err(_) => {
            fs::read_to_string(path).ok().and_then(|text| documents(&text).ok()).unwrap_or_default()
        }
    }
}

fn pointers(at: String, value: &Value, all: &mut Vec<String>) {
    match value {
        // What is in an Envoy resource is not the API server's to judge.
        _ if at.ends_with("/value") => {}
        Value::Object(fields) => fields.iter().for_each(|(key, field)| {
            pointers(format!("{at}/{}", key.replace('/', "~1")), field, all)
        }),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, item)| pointers(format!("{at}/{index}"), item, all)),
        _ => {}
    }
    all.extend((at.starts_with("/spec") || at.starts_with("/metadata")).then_some(at));
}

fn mutate(object: &mut Value, rng: &mut Rng) {
    let strays = json!([null, true, -1, 0, 70000, 4294967296u64, 1.5, "", "7", "Not A Name", "x".repeat(300), [], [null], {}, { "stray": 1 }]);
    let mut all = Vec::new();
    pointers(String::new(), object, &mut all);
    let Some(value) = rng.choice(all).and_then(|pointer| object.pointer_mut(&pointer)) else {
        return;
    };
    match (rng.u8(..3), &mut *value) {
        (0, Value::Object(fields)) => {
            _ = rng
                .choice(Vec::from_iter(fields.keys().cloned()))
                .and_then(|key| fields.remove(&key))
        }
        (1, Value::Object(fields)) => {
            let key =
                rng.choice(["stray", "labels", "annotations", "finalizers"]).unwrap_or_default();
            fields.insert(
                key.into(),
                json!(rng.choice([
                    json!({ "a": "b" }),
                    json!({ "a b": "c d" }),
                    json!({ "a": 1 }),
                    json!(["a/b"])
                ])),
            );
        }
        (0, Value::Array(items)) => items.extend(items.first().cloned()),
        (0, Value::String(text)) => *text = text.to_uppercase(),
        _ => *value = strays[rng.usize(..15)].clone(),
    }
}

/// Whether a controller would refuse it, which makes it invalid although it can be stored.
fn is_refused_by_a_controller(object: &Value, configs: &orlop_xds::Validator) -> bool {
    let validators = [
        orlop_aws_cluster::validate,
        orlop_envoy::validate,
        orlop_instance_class::validate,
        orlop_node_group::validate,
        orlop_pxe::validate,
        orlop_scaling_group::validate,
    ];
    validators
        .iter()
        .filter_map(|validate| validate(object))
        .chain(configs.validate(object))
        .any(|problems| !problems.is_empty())
}

#[tokio::test]
async fn validate_refuses_what_the_api_server_does_and_beyond_that_only_what_a_controller_would()
-> Result<()> {
    let (cluster, crds) = (Cluster::start().await?, our_crds("all").await?);
    cluster.install_crds(crds.clone()).await?;
    let collection = |object: &Value| {
        let (api_version, crd) = (
            object["apiVersion"].as_str()?,
            crds.iter().find(|crd| crd["spec"]["names"]["kind"] == object["kind"])?,
        );
        let (group, version) = api_version.split_once('/')?;
        crd["spec"]["versions"]
            .as_array()?
            .iter()
            .find(|served| served["name"] == version && crd["spec"]["group"] == group)?;
        let namespace =
            if crd["spec"]["scope"] == "Namespaced" { "namespaces/default/" } else { "" };
        Some(format!(
            "/apis/{api_version}/{namespace}{}?dryRun=All&fieldValidation=Strict",
            crd["spec"]["names"]["plural"].as_str()?
        ))
    };
    let mut by_kind = BTreeMap::<String, Vec<Value>>::new();
    for root in [
        PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../deploy/examples"),
        env::var("ORLOP_UPSTREAM")?.into(),
    ] {
        for mut object in objects_below(&root) {
            object["metadata"].as_object_mut().map(|metadata| metadata.remove("namespace"));
            collection(&object)
                .into_iter()
                .for_each(|path| by_kind.entry(path).or_default().push(object.clone()));
        }
    }
    assert!(by_kind.len() >= 10, "{:?}", by_kind.keys());

    let (folder, mut rng, mut tried) = (tempfile::tempdir()?, Rng::with_seed(SEED), Vec::new());
    for (path, samples) in by_kind.iter().cycle().take(MUTANTS) {
        let mut object = samples[rng.usize(..samples.len())].clone();
        mutate(&mut object, &mut rng);
        // Those in one folder would clash.
        let file = folder.path().join(tried.len().to_string()).join("object.json");
        fs::create_dir(folder.path().join(tried.len().to_string()))?;
        fs::write(&file, object.to_string())?;
        tried.push((file, cluster.create(path, object.clone()).await, object));
    }
    let said = Orlop::new(ALL_IN_ONE)
        .flag("filename", folder.path())
        .output(&["validate", "-o", "json"])
        .await?;
    let (report, configs) =
        (serde_json::from_str::<Value>(&said.stdout)?, orlop_xds::Validator::default());
    let errors = report["findings"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|finding| finding["severity"] == "error");
    // Machines clash across folders too.
    let errors =
        errors.filter(|finding| !finding["message"].to_string().contains("is also that of"));
    let errors = BTreeMap::from_iter(
        errors
            .map(|finding| (PathBuf::from(finding["file"].as_str().unwrap_or_default()), finding)),
    );
    let differing =
        tried.iter().filter_map(|(file, stored, object)| match (stored, errors.get(file)) {
            (Err(refusal), None) => Some(format!("only the API server refuses it: {refusal:#}")),
            (Ok(stored), Some(finding))
                if ![stored, object]
                    .iter()
                    .any(|object| is_refused_by_a_controller(object, &configs)) =>
            {
                Some(format!(
                    "only we refuse it: {} {} {}",
                    object["kind"], finding["field"], finding["message"]
                ))
            }
            _ => None,
        });
    assert_eq!(Vec::from_iter(differing).join("\n"), "");
    let refused = tried.iter().filter(|(_, stored, _)| stored.is_err()).count();
    assert!(
        refused > MUTANTS / 5 && report["valid"].as_u64() > Some(MUTANTS as u64 / 10),
        "{refused}, {}",
        report["valid"]
    );
    Ok(())
}
