//! Finds objects that are each valid, and of which a cluster would serve only one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use orlop_reconcile::Problem;
use serde_json::Value;

/// Where an object would be created.
#[derive(Eq, Ord, PartialEq, PartialOrd)]
enum Place {
    Namespace(String),
    /// It names no namespace. Tools such as Kustomize may give each folder another.
    Folder(PathBuf),
}

/// By place and node ID, the first EnvoyConfig's name and file.
#[derive(Default)]
pub(super) struct Rivals(BTreeMap<(Place, String), (String, PathBuf)>);

impl Rivals {
    /// Notes an object of ours, and says if an earlier one is in its way.
    pub(super) fn check(&mut self, object: &Value, file: &Path) -> Option<Problem> {
        let node = object["spec"]["nodeID"].as_str().filter(|_| object["kind"] == "EnvoyConfig")?;
        let name = object["metadata"]["name"].as_str()?;
        let place = match object["metadata"]["namespace"].as_str() {
            None | Some("") => Place::Folder(file.parent()?.into()),
            Some(namespace) => Place::Namespace(namespace.into()),
        };
        let (first, file) =
            self.0.entry((place, node.into())).or_insert((name.into(), file.into()));
        // The same name twice is one object, as in a base and its overlay.
        (first != name).then(|| {
            let message = format!(
                "is also that of the EnvoyConfig {first} in {}, and only one would be served. \
                 Change one of the two, or give them different namespaces.",
                file.display()
            );
            Problem::new("spec.nodeID", message)
        })
    }
}
