//! `orlop validate`.

use std::path::Path;

use orlop_testkit::manifests::object;
use orlop_testkit::{Finished, Orlop, Result, documents};
use serde_json::json;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/examples");

const MIXED: &str = "\
apiVersion: v1
kind: Service
metadata: {name: other}
---
apiVersion: marin3r.3scale.net/v1alpha1
kind: EnvoyConfig
metadata: {name: edge}
spec:
  nodeID: edge
  resources:
    - type: cluster
      value: {name: c, connect_timeout: soon}
---
apiVersion: operator.marin3r.3scale.net/v1alpha1
kind: EnvoyDeployment
metadata: {name: edge}
spec: {envoyConfigRef: edge, discoveryServiceRef: edge, resources: {limit: {cpu: 1}}, replicas: null}
---
apiVersion: update.edgeless.systems/v1alpha1
kind: ScalingGroup
metadata: {name: w}
spec: {groupId: w, autoscalerGroupName: w, role: Worker, autoscaling: true, min: 2, max: 1}
---
apiVersion: deckhouse.io/v1
kind: NodeGroup
metadata: {name: g}
spec: {nodeType: CloudEphemeral, theirs: kept, cloudInstances: {classReference: {kind: AWSInstanceClass}}}
---
apiVersion: operator.marin3r.3scale.net/v1alpha1
kind: DiscoveryService
metadata: {name: edge}
";

async fn validate(name: &str, content: impl AsRef<[u8]>) -> Result<Finished> {
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    std::fs::write(&file, content)?;
    let mut finished = Orlop::new(env!("CARGO_BIN_EXE_orlop"))
        .flag("filename", &file)
        .output(&["validate"])
        .await?;
    finished.stdout = finished.stdout.replace(&*file.to_string_lossy(), "FILE");
    Ok(finished)
}

#[tokio::test]
async fn it_names_file_object_and_field_however_the_file_was_saved() -> Result<()> {
    let plain = validate("mixed", MIXED).await?;
    let beginnings = [
        "FILE: EnvoyConfig edge: spec.resources[0].value.connect_timeout does not fit",
        "FILE: EnvoyDeployment edge: spec.resources.limit is not a field",
        "FILE: ScalingGroup w: spec.max",
        "FILE: NodeGroup g: spec.cloudInstances.classReference.name",
        "1 valid, 4 invalid, 1 of other kinds.",
    ];
    assert!(
        plain
            .stdout
            .lines()
            .zip(beginnings)
            .filter(|(line, start)| line.starts_with(start))
            .count()
            == 5,
        "{plain:?}"
    );

    let objects = documents(MIXED)?;
    for saved in [
        format!("\u{feff}---\n# a comment\n{MIXED}---\n").replace('\n', "\r\n").into_bytes(),
        format!("\u{feff}{MIXED}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        format!("{:#}", json!({ "apiVersion": "v1", "kind": "List", "items": objects }))
            .replace("  ", "\t")
            .into(),
        objects.iter().map(ToString::to_string).collect::<String>().into(),
    ] {
        let again = validate("mixed", saved).await?;
        assert_eq!((again.code, &again.stdout), (Some(1), &plain.stdout));
    }
    Ok(())
}

#[tokio::test]
async fn input_past_the_limits_or_unreadable_is_refused() -> Result<()> {
    let aliases: String =
        (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}, *a{0}]\n", n - 1)).collect();
    for (content, cause) in [
        (" ".repeat(17 << 20), "larger than 16 MiB"),
        ("[".repeat(101) + &"]".repeat(101), "nested more than 100"),
        ("[".repeat(100_000), "limits"),
        ("- ".repeat(100_000), "limits"),
        (format!("a0: &a0 x\n{aliases}"), "limits"),
        ("a: 1\n b: 2".into(), "line 2"),
        ("{apiVersion: marin3r.3scale.net/v1alpha1, kind: EnvoyConfg}".into(), "kind is not in"),
        ("kind: EnvoyConfig\nspec: {}".into(), "lacks apiVersion"),
    ] {
        let refused = validate("limits", content).await?;
        assert!(refused.code == Some(1) && refused.stdout.contains(cause), "{cause}: {refused:?}");
    }
    Ok(())
}

#[tokio::test]
async fn two_envoy_configs_of_one_namespace_may_not_share_a_node_id() -> Result<()> {
    let folder = tempfile::tempdir()?;
    for (file, name, namespace, node) in [
        ("a/1.json", "first", None, "edge"),
        ("a/2.json", "second", None, "edge"),
        ("a/3.json", "another-node", None, "inner"),
        ("b/1.json", "another-folder", None, "edge"),
        ("b/2.json", "base", Some("x"), "edge"),
        ("b/3.json", "another-namespace", Some("y"), "edge"),
        ("c/1.json", "base", Some("x"), "edge"),
        ("c/2.json", "third", Some("x"), "edge"),
    ] {
        let mut config = object("EnvoyConfig", name, json!({ "nodeID": node, "resources": [] }));
        config["metadata"]["namespace"] = json!(namespace);
        std::fs::create_dir_all(folder.path().join(&file[..1]))?;
        std::fs::write(folder.path().join(file), config.to_string())?;
    }
    let orlop = Orlop::new(env!("CARGO_BIN_EXE_orlop")).flag("filename", folder.path());
    let said = orlop.output(&["validate"]).await?;
    let report = said.stdout.replace(&format!("{}/", folder.path().display()), "");
    assert_eq!(
        Vec::from_iter(report.lines().filter_map(|line| line.split(", and only").next())),
        [
            "a/2.json: EnvoyConfig second: spec.nodeID is also that of the EnvoyConfig first in a/1.json",
            "c/2.json: EnvoyConfig third: spec.nodeID is also that of the EnvoyConfig base in b/2.json",
            "6 valid, 2 invalid, 0 of other kinds.",
        ]
    );
    assert_eq!(said.code, Some(1));
    Ok(())
}

#[tokio::test]
async fn the_examples_are_valid() -> Result<()> {
    let said = Orlop::new(env!("CARGO_BIN_EXE_orlop"))
        .output(&["validate", "-f", EXAMPLES])
        .await?
        .success()?;
    assert_eq!(said, "7 valid, 0 invalid, 5 of other kinds.\n");
    Ok(())
}
