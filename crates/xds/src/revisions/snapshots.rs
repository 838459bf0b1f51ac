//! From a revision to what is served.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::ResourceExt;
use kube::api::ListParams;
use orlop_api::marin3r::{EnvoyConfigRevision as Revision, EnvoyResource, ResourceType as Type};
use orlop_reconcile::{Error, Problem, lock, short_hash};
use serde_json::{Value, json};

use super::Nodes;
use crate::config::{Resources, selector};
use crate::generated;
use crate::snapshot::{Encoded, Snapshot};

/// What a snapshot is made from, besides its revision.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Source {
    Secret(String),
    EndpointSlices,
}

/// A revision, encoded.
pub(super) struct Compiled {
    uid: String,
    generation: Option<i64>,
    written: Vec<Arc<Encoded>>,
    generators: Vec<EnvoyResource>,
}

impl Nodes<'_> {
    pub(super) fn compile(
        &self,
        node: &str,
        revision: &Revision,
    ) -> Result<Arc<Compiled>, Problem> {
        let (uid, generation) = (revision.uid().unwrap_or_default(), revision.metadata.generation);
        let known = lock(&self.compiled).get(node).cloned();
        if let Some(known) =
            known.filter(|known| known.uid == uid && known.generation == generation)
        {
            return Ok(known);
        }
        let resources = Resources::of_revision(revision)?;
        let mut written: Vec<_> = resources.encode(&self.decoder).collect::<Result<_, _>>()?;
        // Envoy asks for this layer first, and without it would wait 15 s.
        if !written
            .iter()
            .any(|resource| resource.type_ == Type::Runtime && resource.name == "runtime")
        {
            written.push(self.decoder.encode(
                Type::Runtime,
                &json!({ "name": "runtime", "layer": {} }),
                "",
            )?);
        }
        let generators =
            resources.list.into_iter().filter(|resource| resource.value.is_none()).collect();
        let compiled = Arc::new(Compiled { uid, generation, written, generators });
        lock(&self.compiled).insert(node.into(), compiled.clone());
        Ok(compiled)
    }

    /// Publishes a snapshot, and returns a sentence for each Secret that could not be used.
    pub(super) async fn serve(
        &self,
        node: &str,
        compiled: &Compiled,
    ) -> Result<Vec<String>, Error> {
        let (key, before) = (node.to_owned(), self.hub.snapshot(node));
        let (mut resources, mut missing) = (compiled.written.clone(), Vec::new());
        self.sources.forget(&key);
        for generator in &compiled.generators {
            if let Some(source) = &generator.generate_from_endpoint_slices {
                self.sources.note(&key, Source::EndpointSlices);
                let params =
                    ListParams::default().labels(&selector(&source.selector).unwrap_or_default());
                let slices = self.api::<EndpointSlice>().list(&params).await;
                let slices =
                    slices.map_err(|error| Error::api("list EndpointSlices", error))?.items;
                resources.extend(self.generate(
                    Type::Endpoint,
                    &generated::assignment(source, &slices),
                    "",
                ));
            } else if let Some((name, alias)) = generated::secret_source(generator) {
                self.sources.note(&key, Source::Secret(name.into()));
                let secret = self.api::<Secret>().get_opt(name).await;
                let secret = secret
                    .map_err(|error| Error::api(format_args!("read Secret {name}"), error))?;
                let uid = secret.as_ref().and_then(ResourceExt::uid).unwrap_or_default();
                match generated::secret(generator, alias, secret.as_ref()) {
                    Ok(value) => resources.extend(self.generate(Type::Secret, &value, &uid)),
                    Err(why) => {
                        missing.push(format!("The Secret {name} {why}."));
                        resources.extend(
                            before
                                .as_ref()
                                .and_then(|before| before.find(Type::Secret, alias))
                                .cloned(),
                        );
                    }
                }
            }
        }
        self.hub.publish(node, Some(Arc::new(Snapshot::new(&compiled.uid, &resources))));
        Ok(missing)
    }

    /// Versions show in status, so `salt` keeps a short secret from being guessed by its hash.
    fn generate(&self, type_: Type, value: &Value, salt: &str) -> Option<Arc<Encoded>> {
        let mut encoded = Arc::into_inner(self.decoder.encode(type_, value, "").ok()?)?;
        (encoded.hash, encoded.generated) = (short_hash(format!("{salt}{}", encoded.hash)), true);
        Some(Arc::new(encoded))
    }
}
