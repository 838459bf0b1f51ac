//! The names by which one Envoy resource leads to another that this server must provide.

use std::collections::BTreeMap;

use orlop_api::marin3r::ResourceType as Type;
use prost_reflect::{DynamicMessage, ReflectMessage, Value};

/// How often each type and name is named.
pub(crate) type References = BTreeMap<(Type, String), u32>;

const EDS: i32 = 3;

/// Those of a resource, down through its typed configurations.
pub(crate) fn of(resource: &DynamicMessage) -> References {
    let mut found = References::new();
    visit(resource, &mut found);
    found
}

fn visit(message: &DynamicMessage, found: &mut References) {
    if let Some(reference) = reference(message).filter(|(_, name)| !name.is_empty()) {
        *found.entry(reference).or_default() += 1;
    }
    if let Some(inner) = unpacked(message) {
        return visit(&inner, found);
    }
    for (field, value) in message.fields() {
        let list = value.as_list().into_iter().flatten();
        let map = value.as_map().into_iter().flat_map(|map| map.values());
        for inner in list.chain(map).chain([value]).filter_map(Value::as_message) {
            visit(&crate::json::opened(&field, inner), found);
        }
    }
}

fn reference(message: &DynamicMessage) -> Option<(Type, String)> {
    let fetched =
        |type_, name, source| is_ours(message, source).then(|| (type_, text(message, name)));
    let cluster = |name| Some((Type::Cluster, text(message, name)));
    match message.descriptor().full_name().strip_prefix("envoy.")? {
        "extensions.filters.network.http_connection_manager.v3.Rds" => {
            fetched(Type::Route, "route_config_name", "config_source")
        }
        "config.route.v3.ScopedRouteConfiguration" => {
            Some((Type::Route, text(message, "route_configuration_name")))
        }
        "extensions.transport_sockets.tls.v3.SdsSecretConfig" => {
            fetched(Type::Secret, "name", "sds_config")
        }
        "config.cluster.v3.Cluster" => {
            let is_eds = message.get_field_by_name("type")?.as_enum_number() == Some(EDS);
            let eds = part(message, "eds_cluster_config")
                .filter(|eds| is_eds && is_ours(eds, "eds_config"))?;
            let service = Some(text(&eds, "service_name")).filter(|name| !name.is_empty());
            Some((Type::Endpoint, service.unwrap_or_else(|| text(message, "name"))))
        }
        "extensions.filters.network.http_connection_manager.v3.HttpFilter"
        | "config.listener.v3.Filter"
        | "config.listener.v3.ListenerFilter" => {
            let source = part(message, "config_discovery")?;
            (is_ours(&source, "config_source") && !source.has_field_by_name("default_config"))
                .then(|| (Type::ExtensionConfig, text(message, "name")))
        }
        "config.route.v3.RouteAction" | "extensions.filters.network.tcp_proxy.v3.TcpProxy" => {
            cluster("cluster")
        }
        "config.route.v3.WeightedCluster.ClusterWeight"
        | "extensions.filters.network.tcp_proxy.v3.TcpProxy.WeightedCluster.ClusterWeight" => {
            cluster("name")
        }
        "config.core.v3.GrpcService.EnvoyGrpc" => cluster("cluster_name"),
        _ => None,
    }
}

/// Whether a `ConfigSource` is this server, and not a file or another server.
fn is_ours(message: &DynamicMessage, source: &str) -> bool {
    part(message, source)
        .is_some_and(|source| ["ads", "self"].iter().any(|way| source.has_field_by_name(way)))
}

fn unpacked(any: &DynamicMessage) -> Option<DynamicMessage> {
    let descriptor =
        Some(any.descriptor()).filter(|own| own.full_name() == "google.protobuf.Any")?;
    let inner =
        descriptor.parent_pool().get_message_by_name(text(any, "type_url").rsplit('/').next()?)?;
    DynamicMessage::decode(inner, any.get_field_by_name("value")?.as_bytes()?.clone()).ok()
}

/// The message in a field, if that is set.
pub(crate) fn part(message: &DynamicMessage, field: &str) -> Option<DynamicMessage> {
    message
        .has_field_by_name(field)
        .then(|| message.get_field_by_name(field)?.as_message().cloned())?
}

fn text(message: &DynamicMessage, field: &str) -> String {
    message
        .get_field_by_name(field)
        .and_then(|value| Some(value.as_str()?.into()))
        .unwrap_or_default()
}
