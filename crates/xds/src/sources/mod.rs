//! The resources that are made from Secrets and EndpointSlices. Each is made again only when its source changes.

mod endpoints;
mod generator;
mod secrets;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use k8s_openapi::api::core::v1::Secret;
use orlop_reconcile::{Error, Reader, lock};

pub(crate) use endpoints::Slice;
pub(crate) use generator::{Generated, Generator};

use crate::decoder::Decoder;

/// What a node's generators give, by their keys.
#[derive(Default)]
pub(crate) struct Supply {
    pub(crate) generated: BTreeMap<String, Generated>,
    /// A Secret could not be read, so a problem may be none.
    pub(crate) is_in_doubt: bool,
}

#[derive(Clone)]
struct Entry {
    generator: Arc<Generator>,
    /// How often its source has changed, and how often it had when `generated` was made.
    changes: u64,
    made_at: Option<u64>,
    generated: Generated,
}

#[derive(Default)]
struct State {
    slices: BTreeMap<String, Arc<Slice>>,
    has_all_slices: bool,
    /// By node ID, and by the generator's key.
    entries: BTreeMap<String, BTreeMap<String, Entry>>,
}

pub(crate) struct Sources {
    decoder: Arc<Decoder>,
    state: Mutex<State>,
}

impl Sources {
    pub(crate) fn new(decoder: Arc<Decoder>) -> Self {
        Self { decoder, state: Mutex::default() }
    }

    /// Takes in a change to an EndpointSlice, and returns the nodes that it concerns.
    pub(crate) fn slice_changed(&self, name: &str, new: Option<Arc<Slice>>) -> Vec<String> {
        let mut state = lock(&self.state);
        let old = match &new {
            Some(new) => state.slices.insert(name.into(), new.clone()),
            None => state.slices.remove(name),
        };
        state.outdate(|generator| old.iter().chain(&new).any(|slice| generator.selects(slice)))
    }

    /// All EndpointSlices have been told. Returns the nodes that were waiting for that.
    pub(crate) fn slices_listed(&self) -> Vec<String> {
        let mut state = lock(&self.state);
        let is_first = !std::mem::replace(&mut state.has_all_slices, true);
        state.outdate(|generator| is_first && generator.secret_name().is_none())
    }

    /// A Secret has changed, or with `None` any may have. Returns the nodes that this concerns.
    pub(crate) fn secret_changed(&self, name: Option<&str>) -> Vec<String> {
        lock(&self.state).outdate(|generator| {
            generator.secret_name().is_some_and(|own| name.is_none_or(|name| name == own))
        })
    }

    /// What a node's generators give. Its other generators, and their last good values, are forgotten.
    pub(crate) async fn supply(
        &self,
        node: &str,
        generators: &[Arc<Generator>],
        read: &Reader<'_>,
    ) -> Result<Supply, Error> {
        let (mut supply, entries) = (Supply::default(), lock(&self.state).want(node, generators));
        for mut entry in entries {
            if entry.made_at != Some(entry.changes) {
                supply.is_in_doubt |= !self.make(node, &mut entry, read).await?;
            }
            supply.generated.insert(entry.generator.key.clone(), entry.generated);
        }
        Ok(supply)
    }

    /// False if its Secret could not be read. That must not hold up the node's endpoints.
    async fn make(&self, node: &str, entry: &mut Entry, read: &Reader<'_>) -> Result<bool, Error> {
        let generator = &entry.generator;
        let (secret, slices) = match generator.secret_name() {
            Some(name) => match read.tolerate(read.get::<Secret>(name).await) {
                Some(secret) => (secret, Vec::new()),
                None => return Ok(false),
            },
            None => (None, lock(&self.state).selected_by(generator)?),
        };
        let slices = Vec::from_iter(slices.iter().map(Arc::as_ref));
        let generated =
            generator.generate((secret.as_ref(), &slices), &entry.generated, &self.decoder);
        let hash = |generated: &Generated| {
            generated.resource.as_ref().map(|resource| resource.hash.clone())
        };
        if let Some(secret) =
            generator.secret_name().filter(|_| hash(&generated) != hash(&entry.generated))
        {
            tracing::info!(node, secret, "loaded a Secret");
        }
        entry.generated = generated;
        // A change that came meanwhile has raised the count, so the next pass makes it again.
        if let Some(kept) =
            lock(&self.state).entries.get_mut(node).and_then(|all| all.get_mut(&generator.key))
        {
            (kept.made_at, kept.generated) = (Some(entry.changes), entry.generated.clone());
        }
        Ok(true)
    }
}

impl State {
    fn want(&mut self, node: &str, generators: &[Arc<Generator>]) -> Vec<Entry> {
        let (mut before, mut wanted) =
            (self.entries.remove(node).unwrap_or_default(), BTreeMap::new());
        for generator in generators {
            let new = || Entry {
                generator: generator.clone(),
                changes: 0,
                made_at: None,
                generated: Generated::default(),
            };
            wanted
                .entry(generator.key.clone())
                .or_insert_with(|| before.remove(&generator.key).unwrap_or_else(new));
        }
        let entries = Vec::from_iter(wanted.values().cloned());
        self.entries.extend((!wanted.is_empty()).then(|| (node.into(), wanted)));
        entries
    }

    fn selected_by(&self, generator: &Generator) -> Result<Vec<Arc<Slice>>, Error> {
        let selected = self.slices.values().filter(|slice| generator.selects(slice));
        let selected = self.has_all_slices.then(|| selected.cloned().collect());
        selected.ok_or_else(|| Error::stale("the EndpointSlices are not listed yet"))
    }

    fn outdate(&mut self, concerns: impl Fn(&Generator) -> bool) -> Vec<String> {
        let mut nodes = Vec::new();
        for (node, entries) in &mut self.entries {
            let concerned = entries.values_mut().filter(|entry| concerns(&entry.generator));
            if concerned.map(|entry| entry.changes += 1).count() > 0 {
                nodes.push(node.clone());
            }
        }
        nodes
    }
}
