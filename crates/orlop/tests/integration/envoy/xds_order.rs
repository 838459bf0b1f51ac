//! Nothing that serves is taken away before what replaces it works.

use orlop_testkit::envoy::{Backend, Load, resources};
use orlop_testkit::{Port, Result, eventually_eq};
use serde_json::{Value, json};

use super::xds_entries::{answering, entry, listener, routes_to};
use super::xds_site::Site;

fn routed_to(name: &str, backend: &Backend) -> [Value; 3] {
    [listener("http"), routes_to(name), entry("cluster", resources::cluster(name, &backend.port))]
}

/// Its cluster warms until the backend lets the first health check finish.
fn slowly_routed_to(name: &str, backend: &Backend) -> [Value; 3] {
    let mut config = routed_to(name, backend);
    config[2]["value"]["health_checks"] = json!([{
        "timeout": "3600s", "interval": "3600s", "no_traffic_interval": "3600s",
        "healthy_threshold": 1, "unhealthy_threshold": 1,
        "http_health_check": { "path": "/held" },
    }]);
    config
}

#[tokio::test]
async fn a_restart_in_the_middle_of_a_move_to_a_new_cluster_fails_no_request() -> Result<()> {
    let (mut site, first) = (Site::start().await?, Backend::start("first").await?);
    site.add("edge", &routed_to("first", &first)).await?;
    let pod = site.live_pod("edge", "pod").await?;
    let load = Load::on(pod.url("http").await?);

    let mut backends = vec![first];
    for (name, killed_while_warming) in [("second", false), ("third", true)] {
        let backend = Backend::start(name).await?;
        let warming = async || eventually_eq("it warms", 1, async || Ok(backend.held())).await;
        if !killed_while_warming {
            site.kill_server();
        }
        site.edit("edge", &slowly_routed_to(name, &backend)).await?;
        if killed_while_warming {
            warming().await?;
        }
        site.restart_server().await?;
        site.serving()?.metric_reaches("marin3r_xdss_discovery_requests_total", 2.0).await?;
        warming().await?;
        load.expect_no_failure().await?;

        backend.release();
        pod.expect_answer(&format!("{name} /")).await?;
        let clusters = async || pod.envoy.stat("cluster_manager.active_clusters").await;
        eventually_eq("the old cluster goes", 2, clusters).await?;
        site.expect("edge", "True/InSync", "").await?;
        load.expect_no_failure().await?;
        backends.push(backend);
    }
    Ok(())
}

#[tokio::test]
async fn a_rejected_edit_closes_no_port_though_it_renames_or_removes_a_listener() -> Result<()> {
    let (site, port, other) = (Site::start().await?, Port::reserve()?, Port::reserve()?);
    let on = |name, port: &Port| {
        entry("listener", resources::http_listener(name, port, resources::rds("routes")))
    };
    let broken = |mut listener: Value| {
        listener["value"]["filter_chains"][0]["filters"][0]["typed_config"]["stat_prefix"] =
            json!("");
        listener
    };
    site.add("edge", &[on("first", &port), answering("ok")]).await?;
    let pod = site.live_pod("edge", "pod").await?;
    let load = Load::on(port.url());
    for rejected in [broken(on("renamed", &port)), broken(on("another", &other))] {
        site.edit("edge", &[rejected, answering("ok")]).await?;
        site.expect_stalled("edge", "Rollback", "StatPrefix").await?;
        load.expect_no_failure().await?;
    }
    drop(load);

    for (name, port) in [("renamed", &port), ("another", &other)] {
        site.edit("edge", &[on(name, port), answering("ok")]).await?;
        site.expect_ready("edge", 1).await?;
        let listeners = async || pod.envoy.admin("/listeners").await;
        eventually_eq("its listeners", format!("{name}::{}\n", port.address()), listeners).await?;
    }
    Ok(())
}
