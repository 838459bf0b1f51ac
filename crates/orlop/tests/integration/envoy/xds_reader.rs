//! What Envoy makes of a configuration is the same whether it reads it or is served it.

use orlop_testkit::envoy::{Envoy, resources};
use orlop_testkit::{Port, Result};
use serde_json::{Value, json};

use super::lab::Lab;
use super::xds::Edge;

fn typed(name: &str, mut config: Value) -> Value {
    config["@type"] = json!(format!("type.googleapis.com/{name}"));
    config
}

fn clusters() -> Vec<Value> {
    let options = typed(
        "envoy.extensions.upstreams.http.v3.HttpProtocolOptions",
        json!({ "explicitHttpConfig": { "http2ProtocolOptions": {} } }),
    );
    vec![
        json!({ "name": "case", "lb_policy": "random", "type": "static" }),
        json!({ "name": "spelt-out", "connect_timeout": { "seconds": 2, "nanos": 5 }, "max_requests_per_connection": { "value": 3 } }),
        json!({ "name": "numbers", "lb_policy": 1, "per_connection_buffer_limit_bytes": "4096", "dns_refresh_rate": "1.500s", "alt_stat_name": null }),
        json!({ "name": "single", "circuit_breakers": { "thresholds": { "max_retries": 7.0 } } }),
        json!({ "name": "camel", "connectTimeout": "3s", "typedExtensionProtocolOptions": { "envoy.extensions.upstreams.http.v3.HttpProtocolOptions": options } }),
        json!({ "name": "struct", "metadata": { "filter_metadata": { "a": { "list": [1, null, "x"], "empty": {} } } } }),
    ]
}

/// Neither has a name.
fn listeners(ports: &[Port; 2]) -> Vec<Value> {
    let enable = typed("envoy.config.route.v3.FilterConfig", json!({ "config": {} }));
    let route = json!({ "match": { "prefix": "/" }, "direct_response": { "status": "200", "body": { "inline_bytes": "aGk" } }, "typed_per_filter_config": { "rbac": enable } });
    let routes = json!({ "route_config": { "virtual_hosts": { "name": "any", "domains": "*", "routes": route } } });
    let input = json!({ "name": "cel", "typed_config": typed("xds.type.matcher.v3.HttpAttributesCelMatchInput", json!({})) });
    let always = json!({ "expr_match": { "cel_expr_parsed": { "expr": { "id": 1, "const_expr": { "bool_value": true } } } } });
    let predicate = json!({ "input": input, "custom_match": { "name": "cel", "typed_config": typed("xds.type.matcher.v3.CelMatcher", always) } });
    let action = json!({ "name": "allow", "typed_config": typed("envoy.config.rbac.v3.Action", json!({ "name": "allow" })) });
    let matcher = json!({ "matcher_list": { "matchers": [{ "predicate": { "single_predicate": predicate }, "on_match": { "action": action } }] } });
    let rbac = json!({ "name": "rbac", "disabled": true, "typed_config": typed("envoy.extensions.filters.http.rbac.v3.RBAC", json!({ "matcher": matcher })) });
    let listener = |port| {
        let mut listener = resources::http_listener("http", port, routes.clone());
        let filters =
            &mut listener["filter_chains"][0]["filters"][0]["typed_config"]["http_filters"];
        *filters = json!([rbac, filters[0]]);
        listener.as_object_mut().map(|fields| fields.remove("name"));
        listener
    };
    ports.iter().map(listener).collect()
}

/// One part of `/config_dump`, in an order and without the names that Envoy or we make up.
async fn dump(envoy: &Envoy, list: &str, pointer: &str) -> Result<Vec<Value>> {
    let mut all: Value =
        serde_json::from_str(&envoy.admin(&format!("/config_dump?resource={list}")).await?)?;
    let configs = all["configs"].as_array_mut().into_iter().flatten();
    let mut found =
        Vec::from_iter(configs.filter_map(|config| config.pointer_mut(pointer).map(Value::take)));
    found
        .iter_mut()
        .filter(|resource| resource["address"].is_object())
        .for_each(|listener| listener["name"] = Value::Null);
    found.sort_by_key(|resource| format!("{}{}", resource["name"], resource["address"]));
    Ok(found)
}

#[tokio::test]
async fn every_spelling_that_envoy_reads_from_a_file_is_served_with_the_same_meaning() -> Result<()>
{
    let (edge, admin, ports) = (
        Edge::start(Lab::start().await?).await?,
        Port::reserve()?,
        [Port::reserve()?, Port::reserve()?],
    );
    let file = edge.lab.cluster.scratch("static.json");
    let fixed = json!({ "clusters": clusters(), "listeners": listeners(&ports) });
    std::fs::write(
        &file,
        json!({ "admin": { "address": resources::address(&admin) }, "static_resources": fixed })
            .to_string(),
    )?;
    let reader = Envoy::start(&file, &admin, "node").await?;
    let read = [
        dump(&reader, "static_clusters", "/cluster").await?,
        dump(&reader, "static_listeners", "/listener").await?,
    ];
    assert_eq!(read.each_ref().map(Vec::len), [clusters().len(), 2]);
    drop(reader);

    let entries = |type_: &str, values: Vec<Value>| {
        Vec::from_iter(values.iter().map(|value| json!({ "type": type_, "value": value })))
    };
    edge.configure(
        &[entries("cluster", clusters()), entries("listener", listeners(&ports))].concat(),
    )
    .await?;
    edge.expect_state("InSync").await?;
    let served = async || {
        let clusters = dump(&edge.envoy, "dynamic_active_clusters", "/cluster").await?;
        Ok([clusters, dump(&edge.envoy, "dynamic_listeners", "/active_state/listener").await?])
    };
    orlop_testkit::eventually_eq("what Envoy reports", read, served).await
}
