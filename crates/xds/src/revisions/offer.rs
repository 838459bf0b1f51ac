//! What a revision would serve with today's Secrets and EndpointSlices, and what it would lack.

use std::collections::{BTreeMap, BTreeSet};

use kube::api::ObjectMeta;
use orlop_api::marin3r::ResourceType as Type;
use orlop_reconcile::Verdict;

use crate::config::{Gap, STATIC_CLUSTERS, static_clusters};
use crate::snapshot::{Set, Sets};
use crate::sources::{Generated, Supply};
use crate::store::Compiled;

const SENTENCES: usize = 5;

pub(super) struct Offer<'a> {
    compiled: &'a Compiled,
    /// Each with its generator's key.
    generated: BTreeMap<(Type, &'a str), (&'a str, &'a Generated)>,
    static_clusters: BTreeSet<&'a str>,
}

impl<'a> Offer<'a> {
    pub(super) fn new(compiled: &'a Compiled, supply: &'a Supply, config: &'a ObjectMeta) -> Self {
        let generated = compiled.generators.iter().filter_map(|generator| {
            Some((
                (generator.type_, &*generator.name),
                (&*generator.key, supply.generated.get(&generator.key)?),
            ))
        });
        Self {
            compiled,
            generated: generated.collect(),
            static_clusters: static_clusters(config).collect(),
        }
    }

    pub(super) fn sets(&self) -> Sets {
        let mut sets = self.compiled.sets.clone();
        for (type_, set) in
            sets.iter_mut().filter(|(type_, _)| matches!(type_, Type::Secret | Type::Endpoint))
        {
            let generated = self.generated.values().flat_map(|(_, generated)| &generated.resource);
            *set = Set::new(
                set.resources.values().chain(generated.filter(|r| r.type_ == *type_)).cloned(),
            );
        }
        sets
    }

    /// What it would break that `standing` does not, in sentences.
    pub(super) fn breaks(&self, standing: &Offer<'_>) -> Option<String> {
        let known: BTreeSet<_> = standing.gaps().map(|gap| standing.identity(gap)).collect();
        // A new route to a cluster that is yet to come breaks nothing that works.
        let uses = &self.compiled.links.cluster_uses;
        let mut before = standing.compiled.links.cluster_uses.iter();
        let diverts =
            before.any(|(cluster, count)| uses.get(cluster).is_none_or(|now| now < count));
        let is_new = |gap: &&Gap| {
            !known.contains(&self.identity(gap)) && (diverts || gap.type_ != Type::Cluster)
        };
        let is_blind_move = |gap: &&Gap| {
            let sources = self.source_of(gap).zip(standing.source_of(gap));
            sources.is_some_and(|((key, source), (old, _))| source.is_unproven && key != old)
        };
        let blind = self.compiled.links.generated.iter().filter(is_blind_move);
        a_few(self.gaps().filter(is_new).chain(blind).map(|gap| self.describe(gap)))
    }

    /// All that it lacks, in sentences.
    pub(super) fn lacks(&self) -> Option<String> {
        a_few(self.gaps().map(|gap| self.describe(gap)))
    }

    /// The Secrets and EndpointSlices that cannot be used.
    pub(super) fn unusable_sources(&self) -> Option<Verdict> {
        let failing = || {
            self.generated
                .iter()
                .filter_map(|((type_, _), (_, one))| Some((type_, one.problem.clone()?)))
        };
        let is_secret = failing().any(|(type_, _)| *type_ == Type::Secret);
        let reason = if is_secret { "SecretUnusable" } else { "EndpointsUnusable" };
        Some(Verdict::stalled(reason, a_few(failing().map(|(_, problem)| problem))?))
    }

    /// The names that the revision itself lacks.
    pub(super) fn missing_references(&self) -> Option<Verdict> {
        Some(Verdict::stalled(
            "ReferenceNotFound",
            a_few(self.dangling().map(|gap| self.describe(gap)))?,
        ))
    }

    fn dangling(&self) -> impl Iterator<Item = &Gap> {
        let is_static =
            |gap: &Gap| gap.type_ == Type::Cluster && self.static_clusters.contains(&*gap.name);
        self.compiled.links.dangling.iter().filter(move |gap| !is_static(gap))
    }

    fn gaps(&self) -> impl Iterator<Item = &Gap> {
        let fails = |gap: &&Gap| self.source_of(gap).is_none_or(|(_, source)| !source.is_usable());
        self.dangling().chain(self.compiled.links.generated.iter().filter(fails))
    }

    /// A source that is away for a moment must not excuse another that is mistyped.
    fn identity<'g>(&'g self, gap: &'g Gap) -> ((Type, &'g str, Type, &'g str), Option<&'g str>) {
        (gap.identity(), self.source_of(gap).map(|(key, _)| key))
    }

    fn source_of(&self, gap: &Gap) -> Option<(&'a str, &'a Generated)> {
        let generated: &BTreeMap<(Type, &str), _> = &self.generated;
        generated.get(&(gap.type_, &*gap.name)).copied()
    }

    fn describe(&self, gap: &Gap) -> String {
        let (subject, lacks) =
            (gap.subject(), "which spec.resources lacks. Add it, or correct the name");
        match self.source_of(gap) {
            Some((_, source)) if source.is_unproven => {
                format!(
                    "{subject}. Its EndpointSlices have no pods yet, so its targetPort cannot be checked."
                )
            }
            Some((_, source)) => format!(
                "{subject}. {}",
                source.problem.as_deref().unwrap_or("Its Secret could not be read.")
            ),
            None if gap.type_ == Type::Cluster => {
                format!(
                    "{subject}, {lacks}; if it is in Envoy's bootstrap, list it in the annotation {STATIC_CLUSTERS}."
                )
            }
            None => format!("{subject}, {lacks}."),
        }
    }
}

/// The first few of some sentences, if there are any.
pub(super) fn a_few(sentences: impl IntoIterator<Item = String>) -> Option<String> {
    let mut few: Vec<_> = sentences.into_iter().take(SENTENCES + 1).collect();
    if let Some(last) = few.get_mut(SENTENCES) {
        *last = "There are more.".into();
    }
    (!few.is_empty()).then(|| few.join(" "))
}
