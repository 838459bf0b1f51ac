//! `init-manager` and `shutdown-manager`, with the real Envoy.

use orlop_testkit::envoy::{Backend, Envoy, get, resources};
use orlop_testkit::{Orlop, Port, Process, Result, eventually, eventually_eq};
use serde_json::json;

use super::lab::{BINARY, Lab};

#[tokio::test]
async fn envoy_accepts_the_bootstrap_and_is_not_ready_without_xds() -> Result<()> {
    let lab = Lab::start().await?;
    let _running = lab.orlop.run().await?;
    lab.add_references().await?;
    lab.fleet("web", json!({})).await?;
    let (admin, xds) = (Port::reserve()?, Port::reserve()?);
    lab.get("Secret", "envoy-client-cert-web").await?;
    let bootstrap = Envoy::bootstrap(&lab.cluster, BINARY.as_ref(), "web", &admin, &xds).await?;
    let envoy = Envoy::start(&bootstrap, &admin, "node").await?;
    let attempted =
        async || Ok(envoy.stat("cluster.xds_cluster.upstream_cx_connect_fail").await? > 0);
    eventually_eq("it tries to reach xDS", true, attempted).await?;
    assert_ne!(envoy.admin("/ready").await?.trim(), "LIVE");
    let config = envoy.admin("/config_dump").await?;
    for part in [
        "marin3r-server-ds",
        "xds_client_certificate",
        r#""initial_fetch_timeout": "0s""#,
        r#""pod_name": "web""#,
    ] {
        assert!(config.contains(part), "{part}");
    }
    assert!(!envoy.process.log().contains("eprecated"));

    for bad in ["--xdss-host=", "--admin-bind-address=localhost", "--api-version=v2"] {
        let refused =
            Orlop::new(BINARY).env("ORLOP_XDSS_HOST", "xds").output(&["init-manager", bad]).await?;
        assert!(
            refused.code == Some(1)
                && refused.stderr.contains(bad.split('=').next().unwrap_or_default()),
            "{refused:?}"
        );
    }
    Ok(())
}

async fn shutdown_manager(port: &Port, admin: &Port, flags: &[&str]) -> Result<Process> {
    let orlop =
        Orlop::new(BINARY).flag("port", port.number.to_string()).flag("bind-address", "127.0.0.1");
    let process = orlop
        .flag("envoy-admin-address", admin.url())
        .spawn(&[&["shutdown-manager"], flags].concat())?;
    eventually("it serves", async || get(&(port.url() + "/healthz")).await).await?;
    Ok(process)
}

async fn proxy(
    backend: &Backend,
    [admin, http, tcp]: [&Port; 3],
    stat_prefixes: [&str; 2],
) -> Result<Envoy> {
    let mut listeners = [
        resources::http_listener(
            "http",
            http,
            json!({ "route_config": resources::routes("r", "backend", "/") }),
        ),
        resources::listener("tcp", tcp, "tcp_proxy.v3.TcpProxy", json!({ "cluster": "backend" })),
    ];
    for (listener, prefix) in listeners.iter_mut().zip(stat_prefixes) {
        listener["stat_prefix"] = json!(prefix);
    }
    let bootstrap = json!({
        "admin": { "address": resources::address(admin) },
        "static_resources": { "listeners": listeners, "clusters": [resources::cluster("backend", &backend.port)] },
    });
    let file = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"))
        .join(format!("envoy-{}.json", admin.number));
    std::fs::write(&file, bootstrap.to_string())?;
    let envoy = Envoy::start(&file, admin, "node").await?;
    eventually("it proxies", async || get(&tcp.url()).await).await?;
    Ok(envoy)
}

#[tokio::test]
async fn an_open_http_request_and_an_open_tcp_connection_finish_before_envoy_is_released()
-> Result<()> {
    drain(["", ""]).await
}

#[tokio::test]
async fn a_drain_counts_listeners_whatever_their_stat_prefix() -> Result<()> {
    drain(["edge.https", "admin"]).await
}

async fn drain(stat_prefixes: [&str; 2]) -> Result<()> {
    let [admin, http, tcp, port] =
        [Port::reserve()?, Port::reserve()?, Port::reserve()?, Port::reserve()?];
    let backend = Backend::start("backend").await?;
    let envoy = proxy(&backend, [&admin, &http, &tcp], stat_prefixes).await?;
    let flags = ["--check-drain-delay=0", "--check-drain-interval=1", "--local-drain-only=true"];
    let mut manager = shutdown_manager(&port, &admin, &flags).await?;
    let request = |url: String| tokio::spawn(async move { get(&url).await });
    let waits_for = async |open: u32| {
        let said = async || Ok(manager.log().contains(&format!(r#"to close","open":{open}"#)));
        eventually_eq("it counts the connections", true, said).await
    };

    // The backend releases requests in order, so the TCP connection is the last one open.
    let mut open = Vec::new();
    for (listener, count) in [(&http, 1), (&tcp, 2)] {
        open.push(request(listener.url() + "/held"));
        eventually_eq("it is open", count, async || Ok(backend.held())).await?;
    }
    let own_port = port.number.to_string();
    let hook = tokio::spawn(async move {
        Orlop::new(BINARY)
            .output(&["shutdown-manager", "--port", &own_port, "--request-drain"])
            .await
    });
    let released = request(port.url() + "/shutdown");
    for (request, count) in open.into_iter().zip([2, 1]) {
        waits_for(count).await?;
        assert_eq!(envoy.admin("/ready").await?.trim(), "DRAINING");
        assert!(!released.is_finished() && !hook.is_finished());
        backend.release();
        assert_eq!(request.await??, (200, "backend /held\n".into()));
    }
    assert_eq!(released.await??, (200, "OK".into()));
    hook.await??.success()?;
    manager.signal("TERM")?;
    eventually_eq("it exits", Some(true), async || {
        Ok(manager.exit_status()?.map(|status| status.success()))
    })
    .await
}

#[tokio::test]
async fn no_wait_is_endless() -> Result<()> {
    let [admin, http, tcp, port] =
        [Port::reserve()?, Port::reserve()?, Port::reserve()?, Port::reserve()?];
    let ask = async |path| get(&(port.url() + path)).await.map(|(status, _)| status);

    // Envoy is dead. An answer after the delay would outlast the client's patience.
    let manager = shutdown_manager(&port, &admin, &["--check-drain-delay=3600"]).await?;
    assert_eq!([ask("/drain").await?, ask("/shutdown").await?], [200, 200]);
    drop(manager);

    let backend = Backend::start("backend").await?;
    let envoy = proxy(&backend, [&admin, &http, &tcp], ["", ""]).await?;
    let _manager = shutdown_manager(
        &port,
        &admin,
        &["--drain-start-timeout=1", "--drain-timeout=1", "--check-drain-delay=0"],
    )
    .await?;
    assert_eq!(ask("/shutdown").await?, 200);
    assert_eq!(envoy.admin("/ready").await?.trim(), "LIVE", "Envoy's own restart starts no drain");

    let _never_closed = tokio::net::TcpStream::connect(tcp.address()).await?;
    assert_eq!(ask("/drain").await?, 200);
    Ok(())
}
