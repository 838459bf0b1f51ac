//! What Orlop tells its users: in `orlop status`, in Events and in its log.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::generated::CONTROLLERS;
use crate::{Cluster, Orlop, Running, eventually};

impl Cluster {
    /// What the `status` of `binary` says of the object `name`: `<state>/<reason>`, or `""`.
    pub async fn state_of(&self, binary: &str, name: &str) -> Result<String> {
        let orlop = Orlop::new(binary).flag("kubeconfig", self.admin_kubeconfig());
        // A controller that must be named is left out of `all`.
        let is_all_in_one = binary.ends_with("/orlop");
        let chosen = if is_all_in_one { CONTROLLERS.join(",") } else { "all".into() };
        let report =
            orlop.flag("controllers", chosen).output(&["status", "-o", "json"]).await?.success()?;
        let report: Value = serde_json::from_str(&report)?;
        let mut objects = report["objects"].as_array().into_iter().flatten();
        let found = objects.find(|object| object["name"] == name);
        Ok(found
            .map(|o| format!("{}/{}", text(&o["state"]), text(&o["reason"])))
            .unwrap_or_default())
    }

    /// Waits until that is any state but `Ready`, for this reason.
    pub async fn expect_unready(&self, binary: &str, name: &str, reason: &str) -> Result<()> {
        let reached = async || {
            let found = self.state_of(binary, name).await?;
            let (state, why) = found.split_once('/').unwrap_or_default();
            ensure!(state != "Ready" && why == reason, "it says {found:?}");
            Ok(())
        };
        eventually(&format!("`orlop status` says that {name} is not ready: {reason}"), reached)
            .await
    }

    /// Waits for a Warning Event about `object` whose note has `words` in any letter case, and
    /// returns its reason.
    pub async fn warning(&self, object: &Value, words: &str) -> Result<String> {
        let find = async || {
            let mut events = self.list("/apis/events.k8s.io/v1/events").await?;
            let uid = &object["metadata"]["uid"];
            events.retain(|event| event["type"] == "Warning" && event["regarding"]["uid"] == *uid);
            let notes: Vec<_> = events.iter().map(|event| text(&event["note"])).collect();
            let found = notes.iter().position(|n| n.to_lowercase().contains(&words.to_lowercase()));
            let found = found.with_context(|| format!("its Events say {notes:?}"))?;
            Ok(text(&events[found]["reason"]).into())
        };
        let about = format!("{} {}", text(&object["kind"]), crate::name_of(object));
        eventually(&format!("a Warning Event about {about} names {words}"), find).await
    }
}

impl Running {
    /// The changes that it has logged as applied, each as `<action> <kind> [<namespace>/]<name>`.
    pub fn applied(&self) -> BTreeSet<String> {
        let log = self.log();
        let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let applied = lines.filter(|line| line["message"] == "applied");
        applied.map(|line| format!("{} {}", text(&line["action"]), text(&line["object"]))).collect()
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
