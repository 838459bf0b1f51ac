//! The harness must catch a controller that is wrong, and each of these is wrong only when disturbed.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Patch, PatchParams};
use kube::{Api, ResourceExt};
use orlop_reconcile::Permission;
use orlop_testkit::pxe::CONFIG_MAPS;
use orlop_testkit::{Cluster, Result};
use serde_json::{Value, json};

use super::harness::{Campaign, Running, Scenario, Schedule, Stage, Task};

const SOUND: u8 = 0;
/// It notes that the work is done before it does it.
const NOTES_FIRST: u8 = 1;
/// It takes a failed write for a success.
const HIDES_ERRORS: u8 = 2;
/// When it finds work half done, it edits a stranger's object and puts it back.
const MEDDLES: u8 = 3;
/// When it finds work half done, it makes a second copy.
const DOUBLES: u8 = 4;

/// Copies the ConfigMap `source` to `copy`, and notes that on the source.
#[derive(Default)]
struct Copier<const FLAW: u8> {
    idle_passes: Arc<AtomicUsize>,
}

/// Returns whether there was anything to do.
async fn pass<const FLAW: u8>(api: &Api<ConfigMap>) -> Result<bool, kube::Error> {
    let put = async |name: &str, mut body: Value| {
        (body["apiVersion"], body["kind"]) = (json!("v1"), json!("ConfigMap"));
        body["metadata"]["name"] = json!(name);
        api.patch(name, &PatchParams::apply("copier").force(), &Patch::Apply(body)).await.map(drop)
    };
    let (source, copy) = (api.get_opt("source").await?, api.get_opt("copy").await?);
    let Some(source) = source else {
        return if copy.is_some() {
            api.delete("copy", &Default::default()).await.map(|_| true)
        } else {
            Ok(false)
        };
    };
    let version = json!(source.data).to_string();
    if source.annotations().get("copied") == Some(&version) {
        return Ok(false);
    }
    let half_done = copy.is_some_and(|copy| copy.data == source.data);
    let note = json!({ "metadata": { "uid": source.uid(), "annotations": { "copied": version } } });
    match FLAW {
        NOTES_FIRST => put("source", note.clone()).await?,
        DOUBLES if half_done => put("second-copy", json!({})).await?,
        MEDDLES if half_done => {
            put("theirs", json!({ "data": { "a": "b" } })).await?;
            put("theirs", json!({})).await?;
        }
        _ => {}
    }
    match put("copy", json!({ "data": source.data })).await {
        Err(error) if FLAW != HIDES_ERRORS => Err(error),
        _ => put("source", note).await.map(|()| true),
    }
}

impl<const FLAW: u8> Scenario for Copier<FLAW> {
    async fn set_up(cluster: &Cluster) -> Result<Self> {
        cluster.grant([Permission::new("", &["configmaps"], &["*"])]).await?;
        cluster.create(CONFIG_MAPS, json!({ "metadata": { "name": "theirs" } })).await?;
        Ok(Self::default())
    }

    fn collections(&self) -> Vec<String> {
        vec![CONFIG_MAPS.into()]
    }

    fn start(&self, kubeconfig: &Path) -> Result<Running> {
        let idle_passes = self.idle_passes.clone();
        Ok(Task::start(kubeconfig, async move |client| {
            loop {
                if let Ok(false) = pass::<FLAW>(&Api::default_namespaced(client.clone())).await {
                    idle_passes.fetch_add(1, Ordering::SeqCst);
                }
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }))
    }

    async fn is_quiet(&self, _: &Path) -> Result<bool> {
        Ok(true)
    }

    fn idle_passes(&self) -> usize {
        self.idle_passes.load(Ordering::SeqCst)
    }

    async fn act(&self, cluster: &Cluster, stage: Stage) -> Result<&'static [&'static str]> {
        let source = format!("{CONFIG_MAPS}/source");
        Ok(match stage {
            Stage::Create => cluster
                .create(
                    CONFIG_MAPS,
                    json!({ "metadata": { "name": "source" }, "data": { "v": "old" } }),
                )
                .await
                .map(|_| &["/copy", "copied"])?,
            Stage::Change => cluster
                .patch(&source, json!({ "data": { "v": "new" } }))
                .await
                .map(|_| &["!old"])?,
            Stage::ChangeBack => cluster
                .patch(&source, json!({ "data": { "v": "old" } }))
                .await
                .map(|_| &["!new"])?,
            Stage::Delete => cluster.delete(&source).await.map(|_| &["!/copy"])?,
        })
    }
}

/// What the harness says of the first schedule that fails, if one does.
async fn verdict<const FLAW: u8>() -> Result<Option<String>> {
    let mut campaign = Campaign::<Copier<FLAW>>::start().await?;
    let crashes =
        (1..=campaign.writes).map(|write| Schedule { crash_after: Some(write), seed: None });
    let faults = (0..if FLAW == SOUND { 5 } else { 30 })
        .map(|seed| Schedule { crash_after: None, seed: Some(seed) });
    for schedule in crashes.chain(faults) {
        if let Err(error) = campaign.run(schedule).await {
            return Ok(Some(format!("{schedule:?}: {error:#}")));
        }
    }
    Ok(None)
}

#[tokio::test]
async fn the_harness_passes_a_sound_controller_and_catches_each_planted_flaw() -> Result<()> {
    assert_eq!(verdict::<SOUND>().await?, None);
    for (said, expected) in [
        (
            verdict::<NOTES_FIRST>().await?,
            ["crash_after: Some(1)", "lacks:\n/api/v1/namespaces/default/configmaps/copy"],
        ),
        (verdict::<HIDES_ERRORS>().await?, ["seed: Some", "configmaps/copy"]),
        (
            verdict::<MEDDLES>().await?,
            ["crash_after: Some(1)", "theirs is not ours, and was written to"],
        ),
        (verdict::<DOUBLES>().await?, ["crash_after: Some(1)", "second-copy"]),
    ] {
        assert!(
            said.as_ref().is_some_and(|said| expected.iter().all(|text| said.contains(text))),
            "{said:?}"
        );
    }
    Ok(())
}
