use orlop_api::marin3r::EnvoyConfig;
use orlop_reconcile::{Problem, check_as};
use serde_json::Value;

use super::Resources;
use crate::decoder::Decoder;

/// Checks EnvoyConfigs without a cluster, down to the shape of each Envoy resource.
#[derive(Default)]
pub struct Validator(Decoder);

impl Validator {
    /// Why the server could not serve `config`.
    pub fn problems(&self, config: &EnvoyConfig) -> Vec<Problem> {
        self.all(Resources::of_config(config))
    }

    /// What is wrong with a manifest, or `None` if it is no EnvoyConfig or revision.
    pub fn validate(&self, manifest: &Value) -> Option<Vec<Problem>> {
        check_as(manifest, |config| self.problems(config))
            .or_else(|| check_as(manifest, |revision| self.all(Resources::of_revision(revision))))
    }

    fn all(&self, resources: Result<Resources, Problem>) -> Vec<Problem> {
        match resources {
            Ok(resources) => resources.encode(&self.0).filter_map(Result::err).collect(),
            Err(problem) => vec![problem],
        }
    }
}
