//! From a revision to what is served. It writes nothing to the cluster.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use orlop_api::marin3r::{EnvoyConfigRevision as Revision, EnvoyResource, ResourceType as Type};
use orlop_reconcile::{Dependencies, Error, Problem, json_hash, lock, short_hash};
use serde_json::{Value, json};

use crate::ads::Hub;
use crate::config::{Resources, selector};
use crate::decoder::Decoder;
use crate::generated;
use crate::snapshot::{Encoded, Snapshot};

/// What a snapshot is made from, besides its revision.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub(crate) enum Source {
    Secret(String),
    EndpointSlices,
}

/// A revision, encoded.
pub(crate) struct Compiled {
    /// Of the revision's spec.
    hash: String,
    written: Vec<Arc<Encoded>>,
    generators: Vec<EnvoyResource>,
}

/// Makes the snapshots of one namespace, and hands them to the streams.
pub(crate) struct Serving {
    pub(crate) namespace: String,
    pub(crate) hub: Arc<Hub>,
    decoder: Decoder,
    /// By node, the revision that is served, so that a pass at rest encodes nothing.
    compiled: Mutex<BTreeMap<String, Arc<Compiled>>>,
    /// By node, what its snapshot was made from.
    pub(crate) sources: Dependencies<String, Source>,
}

impl Serving {
    pub(crate) fn new(namespace: &str, hub: Arc<Hub>) -> Self {
        let (decoder, compiled, sources) = Default::default();
        Self { namespace: namespace.into(), hub, decoder, compiled, sources }
    }

    /// Encodes a revision, or says why it cannot be served. The result depends on its spec alone.
    pub(crate) fn compile(
        &self,
        node: &str,
        revision: &Revision,
    ) -> Result<Arc<Compiled>, Problem> {
        let (hash, known) =
            (json_hash(&json!(revision.spec)), lock(&self.compiled).get(node).cloned());
        if let Some(known) = known.filter(|known| known.hash == hash) {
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
        Ok(Arc::new(Compiled { hash, written, generators }))
    }

    /// Stops serving a node. Its Envoys keep what they have.
    pub(crate) fn withdraw(&self, node: &str) {
        self.hub.publish(node, None);
        self.sources.forget(&node.to_owned());
        lock(&self.compiled).remove(node);
    }

    /// Publishes a snapshot of the revision `uid`, and returns a sentence for each Secret that could not be used.
    pub(crate) async fn serve(
        &self,
        client: &Client,
        node: &str,
        uid: &str,
        compiled: &Arc<Compiled>,
    ) -> Result<Vec<String>, Error> {
        let (key, before) = (node.to_owned(), self.hub.snapshot(node));
        let (mut resources, mut missing) = (compiled.written.clone(), Vec::new());
        lock(&self.compiled).insert(node.into(), compiled.clone());
        self.sources.forget(&key);
        for generator in &compiled.generators {
            if let Some(source) = &generator.generate_from_endpoint_slices {
                self.sources.note(&key, Source::EndpointSlices);
                let params =
                    ListParams::default().labels(&selector(&source.selector).unwrap_or_default());
                let slices = Api::<EndpointSlice>::namespaced(client.clone(), &self.namespace)
                    .list(&params)
                    .await;
                let slices =
                    slices.map_err(|error| Error::api("list EndpointSlices", error))?.items;
                resources.extend(self.generate(
                    Type::Endpoint,
                    &generated::assignment(source, &slices),
                    "",
                ));
            } else if let Some((name, alias)) = generated::secret_source(generator) {
                self.sources.note(&key, Source::Secret(name.into()));
                let secret =
                    Api::<Secret>::namespaced(client.clone(), &self.namespace).get_opt(name).await;
                let secret = secret
                    .map_err(|error| Error::api(format_args!("read Secret {name}"), error))?;
                let salt = secret.as_ref().and_then(ResourceExt::uid).unwrap_or_default();
                match generated::secret(generator, alias, secret.as_ref()) {
                    Ok(value) => resources.extend(self.generate(Type::Secret, &value, &salt)),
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
        self.hub.publish(node, Some(Arc::new(Snapshot::new(uid, &resources))));
        Ok(missing)
    }

    /// Versions show in status, so `salt` keeps a short secret from being guessed by its hash.
    fn generate(&self, type_: Type, value: &Value, salt: &str) -> Option<Arc<Encoded>> {
        let mut encoded = Arc::into_inner(self.decoder.encode(type_, value, "").ok()?)?;
        (encoded.hash, encoded.generated) = (short_hash(format!("{salt}{}", encoded.hash)), true);
        Some(Arc::new(encoded))
    }
}
