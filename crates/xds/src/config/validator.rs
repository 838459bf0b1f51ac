use orlop_api::marin3r::{EnvoyConfig, ResourceType as Type};
use orlop_reconcile::{Problem, check_as};
use serde_json::Value;

use super::{Gap, Links, Resources};
use crate::decoder::Decoder;

/// Checks EnvoyConfigs without a cluster, down to the shape of each Envoy resource.
#[derive(Default)]
pub struct Validator(Decoder);

impl Validator {
    /// Why the server could not serve `config`.
    pub fn problems(&self, config: &EnvoyConfig) -> Vec<Problem> {
        self.check(Resources::of_config(config)).err().unwrap_or_default()
    }

    /// What is wrong with a manifest, or `None` if it is no EnvoyConfig or revision.
    ///
    /// Beyond [`problems`](Self::problems), it finds the names that lead to nothing in the object.
    pub fn validate(&self, manifest: &Value) -> Option<Vec<Problem>> {
        let all = |resources| match self.check(resources) {
            // A cluster may be in Envoy's bootstrap, which the object does not show.
            Ok(links) => links
                .dangling
                .iter()
                .filter(|gap| gap.type_ != Type::Cluster)
                .map(Gap::problem)
                .collect(),
            Err(problems) => problems,
        };
        check_as(manifest, |config| all(Resources::of_config(config)))
            .or_else(|| check_as(manifest, |revision| all(Resources::of_revision(revision))))
    }

    fn check(&self, resources: Result<Resources, Problem>) -> Result<Links, Vec<Problem>> {
        let resources = resources.map_err(|problem| vec![problem])?;
        let encoded: Vec<_> = resources.encode(&self.0).collect();
        let problems: Vec<_> =
            encoded.iter().filter_map(|one| one.as_ref().err().cloned()).collect();
        if problems.is_empty() {
            Ok(Links::of(&resources, encoded.iter().flatten()))
        } else {
            Err(problems)
        }
    }
}
