//! Encoded resources, shared by all streams.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use envoy_types::pb::envoy::service::discovery::v3::DiscoveryResponse;
use envoy_types::pb::google::protobuf::Any;
use orlop_api::marin3r::ResourceType as Type;
use orlop_reconcile::short_hash;
use prost::Message;
use prost::bytes::Bytes;

/// Each type with its message and its list in the older form, in the order in which they are sent.
pub(crate) const TYPES: [(Type, &str, &str); 8] = [
    (Type::Runtime, "envoy.service.runtime.v3.Runtime", "runtimes"),
    (Type::Secret, "envoy.extensions.transport_sockets.tls.v3.Secret", "secrets"),
    (Type::Cluster, "envoy.config.cluster.v3.Cluster", "clusters"),
    (Type::Endpoint, "envoy.config.endpoint.v3.ClusterLoadAssignment", "endpoints"),
    (Type::ExtensionConfig, "envoy.config.core.v3.TypedExtensionConfig", "extensionConfigs"),
    (Type::Listener, "envoy.config.listener.v3.Listener", "listeners"),
    (Type::ScopedRoute, "envoy.config.route.v3.ScopedRouteConfiguration", "scopedRoutes"),
    (Type::Route, "envoy.config.route.v3.RouteConfiguration", "routes"),
];

pub(crate) fn message_name(type_: Type) -> &'static str {
    TYPES.iter().find(|(known, ..)| *known == type_).map_or("", |(_, message, _)| message)
}

pub(crate) fn list_name(type_: Type) -> &'static str {
    TYPES.iter().find(|(known, ..)| *known == type_).map_or("", |(.., list)| list)
}

pub(crate) fn type_url(type_: Type) -> String {
    format!("type.googleapis.com/{}", message_name(type_))
}

pub(crate) fn type_of(url: &str) -> Option<Type> {
    let name = url.strip_prefix("type.googleapis.com/")?;
    TYPES.iter().find(|(_, message, _)| *message == name).map(|(type_, ..)| *type_)
}

/// One resource. It has no `Debug`, as it may be a private key.
#[derive(Clone, Default)]
pub(crate) struct Encoded {
    pub(crate) type_: Type,
    pub(crate) name: String,
    pub(crate) bytes: Vec<u8>,
    /// Of its JSON. Equal resources can encode to different bytes.
    pub(crate) hash: String,
    /// It comes from a Secret or from EndpointSlices, and so is no fault of a revision's.
    pub(crate) generated: bool,
    /// Only a listener has any.
    pub(crate) sockets: Sockets,
}

/// Where a listener listens.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Sockets {
    /// Its addresses, and the options that Envoy cannot change on an open socket, encoded.
    pub(crate) settings: Vec<u8>,
    pub(crate) ports: BTreeSet<u32>,
}

/// The resources of one type.
pub(crate) struct Set {
    /// A hash of the content: never empty, and the same after a restart.
    pub(crate) version: String,
    pub(crate) resources: BTreeMap<String, Arc<Encoded>>,
    /// All of them as they are sent.
    whole: OnceLock<Bytes>,
}

impl Set {
    pub(crate) fn new(resources: impl IntoIterator<Item = Arc<Encoded>>) -> Arc<Self> {
        let resources: BTreeMap<_, _> =
            resources.into_iter().map(|r| (r.name.clone(), r)).collect();
        let hashes: String = resources.values().map(|resource| resource.hash.as_str()).collect();
        Arc::new(Self { version: short_hash(hashes), resources, whole: OnceLock::new() })
    }

    /// A set on the way to another, whose version says so.
    pub(crate) fn at(
        version: String,
        resources: impl IntoIterator<Item = Arc<Encoded>>,
    ) -> Arc<Self> {
        let resources = resources.into_iter().map(|r| (r.name.clone(), r)).collect();
        Arc::new(Self { version, resources, whole: OnceLock::new() })
    }

    /// The `resources` of a response, encoded. Streams that follow them all share one copy.
    pub(crate) fn encoded(&self, names: Option<&BTreeSet<String>>) -> Bytes {
        let named = |name: &String| names.is_none_or(|names| names.contains(name));
        let encode = || {
            let resources = self.resources.values().filter(|resource| named(&resource.name));
            let resources =
                resources.map(|r| Any { type_url: type_url(r.type_), value: r.bytes.clone() });
            let only = DiscoveryResponse { resources: resources.collect(), ..Default::default() };
            only.encode_to_vec().into()
        };
        if self.resources.keys().all(named) {
            self.whole.get_or_init(encode).clone()
        } else {
            encode()
        }
    }
}

/// A set of every type.
pub(crate) type Sets = BTreeMap<Type, Arc<Set>>;

pub(crate) fn sets_of(resources: &[Arc<Encoded>]) -> Sets {
    let set =
        |type_| Set::new(resources.iter().filter(|resource| resource.type_ == type_).cloned());
    TYPES.map(|(type_, ..)| (type_, set(type_))).into()
}

/// All that one node is served.
#[derive(Clone, Default)]
pub(crate) struct Snapshot {
    /// The UID of the revision that it was made from.
    pub(crate) revision: String,
    pub(crate) sets: Sets,
    /// The clusters and listeners of the node's revisions. A client that reconnects may have any of them.
    pub(crate) earlier: Vec<(Type, Arc<Set>)>,
    /// The listener that keeps a starting Envoy from turning ready.
    pub(crate) gate: Option<Arc<Encoded>>,
}

impl Snapshot {
    pub(crate) fn find(&self, type_: Type, name: &str) -> Option<&Arc<Encoded>> {
        self.sets.get(&type_)?.resources.get(name)
    }

    pub(crate) fn has_any(&self, type_: Type) -> bool {
        self.sets.get(&type_).is_some_and(|set| !set.resources.is_empty())
    }

    /// The version of each type, by the name of its list.
    pub(crate) fn versions(&self) -> BTreeMap<String, String> {
        self.sets
            .iter()
            .map(|(type_, set)| (list_name(*type_).into(), set.version.clone()))
            .collect()
    }
}
