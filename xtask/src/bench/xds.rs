//! How fast an edit reaches one real Envoy, and a thousand clients that only acknowledge.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use axum::body::{Body, Bytes};
use futures::{StreamExt, TryStreamExt};
use hyper_util::rt::{TokioExecutor, TokioIo};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use orlop_testkit::envoy::{Envoy, get, resources};
use orlop_testkit::manifests::path;
use orlop_testkit::pxe::CONFIG_MAPS;
use orlop_testkit::{Port, eventually_eq};
use prost::Message;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_rustls::TlsConnector;

use super::median;
use super::rig::{Rig, memory, rest};

const STREAMS: usize = 1000;
const ROUTES: &str = "type.googleapis.com/envoy.config.route.v3.RouteConfiguration";
pub(super) const BETWEEN_EDITS: Duration = Duration::from_millis(200);

pub(super) async fn run(binary: &Path) -> Result<()> {
    let rig = Rig::start(binary).await?;
    let (cluster, thin) = (&rig.cluster, binary.with_file_name("orlop-envoy"));
    let server = rig.xds_server(binary).await?;
    let (serving, admin, listener) = (server.start().await?, Port::reserve()?, Port::reserve()?);
    let envoy = Envoy::start(
        &Envoy::bootstrap(cluster, &thin, "web", &admin, &server.port).await?,
        &admin,
        "node",
    )
    .await?;
    let configure = async |count: usize, answer: &str| {
        let listener = json!({ "type": "listener", "value": resources::http_listener("http", &listener, resources::rds("routes")) });
        cluster
            .patch(
                &path("EnvoyConfig", "ec"),
                json!({ "spec": { "resources": [listener, routes(count, answer)] } }),
            )
            .await
    };
    configure(1, "first").await?;
    eventually_eq("Envoy serves", "first", async || Ok(get(&listener.url()).await?.1)).await?;

    let (mut latencies, http) = (Vec::new(), orlop_testkit::http_client()?);
    for answer in (0..50).map(|edit| edit.to_string()) {
        tokio::time::sleep(BETWEEN_EDITS).await;
        let started = Instant::now();
        configure(1, &answer).await?;
        while http.get(listener.url()).send().await?.text().await? != answer {
            tokio::time::sleep(Duration::from_micros(500)).await;
        }
        latencies.push(started.elapsed());
    }
    super::ratio(
        "xDS: median from an edit to Envoy serving it, against one write-to-watch trip",
        median(latencies),
        round_trip(&rig).await?,
        "ms",
        6.0,
    );
    drop(envoy);

    let clusters = Vec::from_iter((1..1000).map(|number| format!("service-{number}"))).join(",");
    let bootstrapped = json!({ "annotations": { "orlop.dev/static-clusters": clusters } });
    cluster.patch(&path("EnvoyConfig", "ec"), json!({ "metadata": bootstrapped })).await?;
    configure(1000, "before").await?;
    rest(serving.id()).await?;
    let (connector, (told, mut responses), mut streams) = (
        connector(&cluster.mount_secret("envoy-client-cert-web").await?)?,
        mpsc::unbounded_channel(),
        JoinSet::new(),
    );
    for _ in 0..STREAMS {
        streams.spawn(subscribe(connector.clone(), server.port.address(), told.clone()));
        tokio::select! {
            _ = responses.recv() => {}
            Some(ended) = streams.join_next() => ended??,
        }
    }
    let mut times = Vec::new();
    for edit in 0..5 {
        rest(serving.id()).await?;
        let started = Instant::now();
        configure(1000, &format!("after-{edit}")).await?;
        for _ in 0..STREAMS {
            ensure!(
                tokio::time::timeout(Duration::from_secs(60), responses.recv()).await?
                    > Some(30_000),
                "a response is short"
            );
        }
        times.push(started.elapsed());
    }
    let (slowest, peak) =
        (times.iter().max().map_or(0.0, Duration::as_secs_f64), memory(serving.id(), "VmHWM")?);
    super::row(
        "xDS: 1,000 streams of 1,000 routes, all updated (slowest of five edits)",
        format!("{slowest:.2} s"),
        "",
        "",
        "1 s",
        slowest <= 1.0,
    );
    super::row(
        "xDS: the server's peak memory with those",
        format!("{peak:.1} MiB"),
        "",
        "",
        "150 MiB",
        peak <= 150.0,
    );
    Ok(())
}

fn routes(count: usize, answer: &str) -> Value {
    let route = |number| json!({ "match": { "prefix": format!("/service-{number}/v1/") }, "route": { "cluster": format!("service-{number}"), "timeout": "30s" } });
    let last = json!({ "match": { "prefix": "/" }, "direct_response": { "status": 200, "body": { "inline_string": answer } } });
    let routes: Value = (1..count).map(route).chain([last]).collect();
    json!({ "type": "route", "value": { "name": "routes", "virtual_hosts": [{ "name": "any", "domains": ["*"], "routes": routes }] } })
}

/// The median from patching a ConfigMap to seeing that in a watch, in milliseconds.
async fn round_trip(rig: &Rig) -> Result<f64> {
    let created =
        rig.cluster.create(CONFIG_MAPS, json!({ "metadata": { "name": "trip" } })).await?;
    let api = Api::<ConfigMap>::default_namespaced(rig.cluster.client());
    let mut events = api
        .watch(
            &Default::default(),
            created["metadata"]["resourceVersion"].as_str().unwrap_or_default(),
        )
        .await?
        .boxed();
    let (mut trips, path) = (Vec::new(), format!("{CONFIG_MAPS}/trip"));
    for edit in 0..50 {
        tokio::time::sleep(BETWEEN_EDITS).await;
        let started = Instant::now();
        let seen = async { anyhow::Ok(events.try_next().await.map(|_| started.elapsed())?) };
        trips.push(
            tokio::try_join!(
                rig.cluster.patch(&path, json!({ "data": { "edit": edit.to_string() } })),
                seen
            )?
            .1,
        );
    }
    Ok(median(trips))
}

fn connector(secret: &Path) -> Result<TlsConnector> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(secret.join("ca.crt"))?)?;
    let (certificate, key) = (
        CertificateDer::from_pem_file(secret.join("tls.crt"))?,
        PrivateKeyDer::from_pem_file(secret.join("tls.key"))?,
    );
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let mut config = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_client_auth_cert(vec![certificate], key)?;
    config.alpn_protocols = vec![b"h2".into()];
    Ok(Arc::new(config).into())
}

#[derive(Message)]
struct Request {
    #[prost(string, tag = "1")]
    version: String,
    #[prost(message, tag = "2")]
    node: Option<Node>,
    #[prost(string, repeated, tag = "3")]
    names: Vec<String>,
    #[prost(string, tag = "4")]
    type_url: String,
    #[prost(string, tag = "5")]
    nonce: String,
}

#[derive(Message)]
struct Node {
    #[prost(string, tag = "1")]
    id: String,
}

#[derive(Message)]
struct Response {
    #[prost(string, tag = "1")]
    version: String,
    #[prost(string, tag = "5")]
    nonce: String,
}

/// One stream on a connection of its own. It tells each response's size, and acknowledges it.
async fn subscribe(
    connector: TlsConnector,
    address: std::net::SocketAddr,
    told: mpsc::UnboundedSender<usize>,
) -> Result<()> {
    let socket = tokio::net::TcpStream::connect(address).await?;
    socket.set_nodelay(true)?;
    let secured = connector.connect("marin3r-server-ds".try_into()?, socket).await?;
    let (mut sender, connection) =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(secured)).await?;
    tokio::spawn(connection);

    let (requests, mut outbox) = mpsc::unbounded_channel();
    let ask = |Response { version, nonce }| {
        let node = nonce.is_empty().then(|| Node { id: "node".into() });
        let message =
            Request { version, node, names: vec!["routes".into()], type_url: ROUTES.into(), nonce }
                .encode_to_vec();
        requests
            .send(anyhow::Ok(Bytes::from(
                [&[0][..], &(message.len() as u32).to_be_bytes(), &message].concat(),
            )))
            .ok()
            .context("the stream ended")
    };
    ask(Response::default())?;
    let request = hyper::Request::post(
        "https://xds/envoy.service.discovery.v3.AggregatedDiscoveryService/StreamAggregatedResources",
    );
    let body =
        Body::from_stream(futures::stream::poll_fn(move |context| outbox.poll_recv(context)));
    let reply =
        sender.send_request(request.header("content-type", "application/grpc").body(body)?).await?;
    let (mut chunks, mut buffer) = (Body::new(reply.into_body()).into_data_stream(), Vec::new());
    while let Some(chunk) = chunks.try_next().await? {
        buffer.extend_from_slice(&chunk);
        while let Some(([_, length @ ..], rest)) = buffer.split_first_chunk::<5>()
            && let Some(message) = rest.get(..u32::from_be_bytes(*length) as usize)
        {
            told.send(message.len())?;
            ask(Response::decode(message)?)?;
            buffer = rest[message.len()..].to_vec();
        }
    }
    anyhow::bail!("the server ended a stream")
}
