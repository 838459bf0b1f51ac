use orlop_api::marin3r::{EnvoyConfig, ResourceType as Type};
use orlop_reconcile::{Problem, check_as};
use serde_json::Value;

use super::{Gap, Links, Resources, STATIC_CLUSTERS, static_clusters};
use crate::decoder::Decoder;
use crate::json::is_left_to_envoy;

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

    /// What may be wrong with a valid manifest, or `None` if it is no EnvoyConfig.
    pub fn warnings(&self, manifest: &Value) -> Option<Vec<Problem>> {
        check_as(manifest, |config: &EnvoyConfig| {
            let (mut found, known) =
                (Vec::new(), Vec::from_iter(static_clusters(&config.metadata)));
            let Ok(resources) = Resources::of_config(config) else { return found };
            for (resource, field) in resources.list.iter().zip(&resources.fields) {
                resource
                    .value
                    .iter()
                    .for_each(|value| self.find_unchecked(value, field, &mut found));
            }
            let dangling =
                self.check(Ok(resources)).map(|links| links.dangling).unwrap_or_default();
            let unknown =
                dangling.iter().filter(|gap| !known.contains(&&*gap.name)).map(Gap::problem);
            let hint = format!(
                " If it is in Envoy's bootstrap, list it in the annotation {STATIC_CLUSTERS}."
            );
            found.extend(
                unknown.map(|problem| Problem::new(problem.field, problem.message + &hint)),
            );
            found
        })
    }

    fn find_unchecked(&self, value: &Value, field: &str, found: &mut Vec<Problem>) {
        if let Some(url) =
            value["@type"].as_str().filter(|url| is_left_to_envoy(self.0.pool(), url))
        {
            let message = format!(
                "has the type {url}, which Orlop does not know, so only Envoy can check it."
            );
            return found.push(Problem::new(field, message));
        }
        let inner = value
            .as_array()
            .into_iter()
            .flatten()
            .chain(value.as_object().into_iter().flat_map(|all| all.values()));
        inner.for_each(|inner| self.find_unchecked(inner, field, found));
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
