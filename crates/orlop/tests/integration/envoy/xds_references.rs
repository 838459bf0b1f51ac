//! Names that match nothing. Envoy accepts them, and then fails requests.

use orlop_testkit::envoy::{Backend, Load, resources};
use orlop_testkit::manifests::{collection, object, path};
use orlop_testkit::{Orlop, Result, condition};
use serde_json::{Value, json};

use super::lab::BINARY;
use super::xds::{CONFIG, REVISION};
use super::xds_entries::{
    answering, eds_cluster, endpoints, entry, listener, routes_to, secret, tls_listener,
};
use super::xds_site::{Site, slice};

const ROUTE_NAME: &str = "/0/value/filter_chains/0/filters/0/typed_config/rds/route_config_name";
const SECRET_NAME: &str = "/1/value/filter_chains/0/transport_socket/typed_config/common_tls_context/tls_certificate_sds_secret_configs/0/name";
const SERVICE_NAME: &str = "/4/value/eds_cluster_config/service_name";
const ROUTED_CLUSTER: &str = "/3/value/virtual_hosts/0/routes/0/route/cluster";
const TARGET_PORT: &str = "/5/generateFromEndpointSlices/targetPort";
const SELECTED_APP: &str = "/5/generateFromEndpointSlices/selector/matchLabels/app";
const SECRET_SOURCE: &str = "/2/generateFromTlsSecret";

/// A configuration that works, with the texts at some JSON pointers replaced.
fn config(changes: &[(&str, &str)]) -> Vec<Value> {
    let mut all = json!([
        listener("http"),
        tls_listener("https", "site"),
        secret("site"),
        routes_to("pods"),
        eds_cluster("pods"),
        endpoints("pods"),
    ]);
    all[4]["value"]["eds_cluster_config"]["service_name"] = json!("pods");
    for (pointer, text) in changes {
        assert!(all.pointer_mut(pointer).map(|old| *old = json!(text)).is_some(), "{pointer}");
    }
    all.as_array().cloned().unwrap_or_default()
}

#[tokio::test]
async fn an_edit_that_names_what_does_not_exist_is_held_back_until_it_does() -> Result<()> {
    let mut site = Site::start().await?;
    let (one, two) = tokio::try_join!(Backend::start("one"), Backend::start("two"))?;
    site.put_secret("site", &site.pair("first").await?).await?;
    site.put_slices(&[slice("pods", "pods", &one)]).await?;
    site.add("edge", &config(&[])).await?;
    let pod = site.live_pod("edge", "pod").await?;
    pod.expect_answer("one /").await?;
    let loads = [Load::on(pod.url("http").await?), Load::on(pod.url("https").await?)];

    let mut moves = [(&two, "two /"), (&one, "one /")].into_iter().cycle();
    // Endpoints come down the same stream, so Envoy then has all that was sent before them.
    let mut expect_live_endpoints = async |site: &Site| {
        let (backend, answer) = moves.next().expect("it has no end");
        site.put_slices(&[slice("pods", "pods", backend)]).await?;
        pod.expect_answer(answer).await
    };
    let mut good = Value::Null;
    for (pointer, typo) in [
        (ROUTE_NAME, "ruotes"),
        (SECRET_NAME, "stie"),
        (SERVICE_NAME, "pdos"),
        (TARGET_PORT, "htpt"),
        (SELECTED_APP, "nobody"),
        (ROUTED_CLUSTER, "nowhere"),
    ] {
        site.edit("edge", &config(&[(pointer, typo)])).await?;
        let status = site.expect_stalled("edge", "HeldBack", typo).await?["status"].take();
        assert_eq!(status["cacheState"], "Rollback");
        assert!(good.is_null() || status["publishedVersion"] == good, "{typo}: {status}");
        good = status["publishedVersion"].clone();
        expect_live_endpoints(&site).await?;
        assert!(!pod.was_sent(typo).await?, "{typo}");
    }
    site.lab.cluster.event("edge", "HeldBack").await?;

    // As when a certificate is ordered together with the edit that uses it.
    site.edit("edge", &config(&[(SECRET_NAME, "ordered"), (SECRET_SOURCE, "ordered")])).await?;
    site.expect_stalled("edge", "HeldBack", "ordered").await?;
    site.restart_server().await?;
    expect_live_endpoints(&site).await?;
    let status = site.expect_stalled("edge", "HeldBack", "ordered").await?["status"].take();
    assert_eq!(status["publishedVersion"], good);
    assert!(!pod.was_sent("ordered").await?);
    site.live_pod("edge", "late").await?.expect_certificate("https", "first").await?;
    for load in loads {
        load.expect_no_failure().await?;
    }
    site.put_secret("ordered", &site.pair("second").await?).await?;
    pod.expect_certificate("https", "second").await?;
    site.expect_ready("edge", 1).await?;

    site.edit("edge", &config(&[(SELECTED_APP, "canary")])).await?;
    site.expect_stalled("edge", "HeldBack", "canary").await?;
    let canary = Backend::start("canary").await?;
    site.put_slices(&[slice("canary", "canary", &canary)]).await?;
    pod.expect_answer("canary /").await?;
    site.expect_ready("edge", 1).await?;
    site.expect_no_taint("edge").await
}

/// Stores a revision as an earlier server left it: with a status, and no annotation.
async fn inherit(site: &Site, version: &str, resources: &[Value], published: bool) -> Result<()> {
    let name = format!("inherited-v3-{version}");
    let spec = json!({ "nodeID": "inherited", "version": version, "resources": resources });
    let mut revision = object(REVISION, &name, spec);
    revision["metadata"]["labels"] = json!({ "marin3r.3scale.net/node-id": "inherited" });
    site.lab.cluster.create(&collection(REVISION), revision).await?;
    let time = if published { "2026-02-01T00:00:00Z" } else { "2026-01-01T00:00:00Z" };
    let condition = json!({
        "type": "RevisionPublished", "status": "True", "reason": "VersionPublished",
        "message": "It is served.", "lastTransitionTime": time,
    });
    let conditions = Vec::from_iter(published.then_some(condition));
    let status =
        json!({ "published": published, "lastPublishedAt": time, "conditions": conditions });
    site.lab
        .cluster
        .patch(&(path(REVISION, &name) + "/status"), json!({ "status": status }))
        .await?;
    Ok(())
}

#[tokio::test]
async fn a_gap_that_takes_nothing_away_is_served_and_reported() -> Result<()> {
    let mut site = Site::prepare().await?;
    let with_gap = |answer| [listener("http"), tls_listener("https", "stie"), answering(answer)];
    site.add("first", &with_gap("as it was")).await?;
    site.add("inherited", &with_gap("as it was")).await?;
    inherit(&site, "whole", &[listener("http"), answering("long ago")], false).await?;
    inherit(&site, "current", &with_gap("as it was"), true).await?;
    site.restart_server().await?;
    for node in ["first", "inherited"] {
        let pod = site.start_pod(node, node).await?;
        for answer in ["as it was", "edited"] {
            site.edit(node, &with_gap(answer)).await?;
            let config = site.expect_stalled(node, "ReferenceNotFound", "stie").await?;
            assert_eq!(config["status"]["cacheState"], "InSync");
            pod.expect_sent(answer).await?;
        }
    }

    let backend = Backend::start("backend").await?;
    site.put_slices(&[slice("pods", "pods", &backend)]).await?;
    let mut numbered = [eds_cluster("pods"), endpoints("pods")];
    numbered[1]["generateFromEndpointSlices"]["targetPort"] = json!("8080");
    site.add("numbered", &numbered).await?;
    let config = site.expect_stalled("numbered", "EndpointsUnusable", "8080").await?;
    assert_eq!(condition(&config, "SourcesAvailable"), "False/EndpointsUnusable");

    // The server cannot know the clusters of a custom bootstrap, unless it is told.
    let cluster = entry("cluster", resources::cluster("known", &backend.port));
    let mut routed = [listener("http"), routes_to("known"), cluster];
    site.add("routed", &routed).await?;
    let pod = site.live_pod("routed", "routed").await?;
    let added = json!({ "match": { "prefix": "/new" }, "route": { "cluster": "bootstrapped" } });
    let routes = &mut routed[1]["value"]["virtual_hosts"][0]["routes"];
    *routes = json!([added, routes[0]]);
    site.edit("routed", &routed).await?;
    site.expect_stalled("routed", "ReferenceNotFound", "bootstrapped").await?;
    pod.expect_sent("bootstrapped").await?;
    let annotations = json!({ "orlop.dev/static-clusters": "other,bootstrapped" });
    let told = json!({ "metadata": { "annotations": annotations } });
    site.lab.cluster.patch(&path(CONFIG, "routed"), told).await?;
    site.expect_ready("routed", 1).await.map(drop)
}

#[tokio::test]
async fn validate_names_what_the_object_itself_lacks() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    let validate = async |changes: &[(&str, &str)]| {
        let spec = json!({ "nodeID": "edge", "resources": config(changes) });
        std::fs::write(&file, object(CONFIG, "edge", spec).to_string())?;
        Orlop::new(BINARY).flag("filename", file.path()).output(&["validate"]).await
    };
    validate(&[]).await?.success()?;
    for (pointer, field) in [
        (ROUTE_NAME, "spec.resources[0]"),
        (SECRET_NAME, "spec.resources[1]"),
        (SERVICE_NAME, "spec.resources[4]"),
    ] {
        let said = validate(&[(pointer, "mistyped")]).await?;
        let names_it = said.stdout.contains(field) && said.stdout.contains("mistyped");
        assert!(said.code == Some(1) && names_it, "{said:?}");
    }
    Ok(())
}

/// Envoy checks such a route only when its listener changes.
#[tokio::test]
async fn a_cluster_is_not_taken_from_a_listeners_own_routes() -> Result<()> {
    let (site, backend) = (Site::start().await?, Backend::start("backend").await?);
    let inline = json!({ "route_config": resources::routes("routes", "a", "/") });
    let listener = entry("listener", resources::http_listener("http", 0u16, inline));
    let config =
        |name| [listener.clone(), entry("cluster", resources::cluster(name, &backend.port))];
    site.add("edge", &config("a")).await?;
    let pod = site.live_pod("edge", "pod").await?;
    site.edit("edge", &config("renamed")).await?;
    site.expect_stalled("edge", "HeldBack", "the cluster \"a\"").await?;
    assert_eq!(pod.answer().await?, "backend /");
    Ok(())
}

#[tokio::test]
async fn a_mistyped_source_of_endpoints_stays_held_while_the_pods_are_away() -> Result<()> {
    let (site, backend) = (Site::start().await?, Backend::start("backend").await?);
    let full = slice("pods", "pods", &backend);
    let (mut empty, mut gone) = (full.clone(), full.clone());
    (empty["ports"], empty["endpoints"], gone["metadata"]["labels"]) =
        (Value::Null, json!([]), json!({}));
    site.put_secret("site", &site.pair("site").await?).await?;
    site.put_slices(std::slice::from_ref(&full)).await?;
    site.add("edge", &config(&[])).await?;
    let pod = site.live_pod("edge", "pod").await?;
    for (pointer, away) in [(TARGET_PORT, empty), (SELECTED_APP, gone)] {
        site.edit("edge", &config(&[(pointer, "typo")])).await?;
        site.expect_stalled("edge", "HeldBack", "typo").await?;
        site.put_slices(&[away]).await?;
        pod.expect_answer("no healthy upstream").await?;
        site.put_slices(std::slice::from_ref(&full)).await?;
        pod.expect_answer("backend /").await?;
    }
    Ok(())
}
