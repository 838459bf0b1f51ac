//! Connections and streams.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use envoy_types::pb::envoy::config::core::v3::Node;
use envoy_types::pb::envoy::service::discovery::v3::DiscoveryRequest;
use envoy_types::pb::google::protobuf::value::Kind;
use futures::stream;
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_rustls::TlsAcceptor;
use tonic::body::Body;
use tonic::{Status, Streaming};

use super::grpc::{self, Response};
use super::hub::{Hub, Member};
use super::session::Session;
use super::tls::Tls;

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(10);
/// A client must show a certificate again this often.
const CONNECTION_AGE: Duration = Duration::from_secs(12 * 3600);
const CLOSING_GRACE: Duration = Duration::from_secs(5 * 60);

/// Serves until it is dropped, which ends every connection.
pub(crate) async fn serve(listener: &TcpListener, tls: &Tls, hub: &Arc<Hub>) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((socket, _)) => _ = connections.spawn(connection(socket, tls.config().into(), hub.clone())),
                Err(error) => {
                    tracing::warn!("cannot accept a connection: {error}");
                    sleep(Duration::from_secs(1)).await;
                }
            },
            Some(_) = connections.join_next() => {}
        }
    }
}

async fn connection(socket: TcpStream, acceptor: TlsAcceptor, hub: Arc<Hub>) {
    let peer = socket.peer_addr().ok().map(tracing::field::display);
    let _ = socket.set_nodelay(true);
    let secured = timeout(HANDSHAKE_LIMIT, acceptor.accept(socket)).await;
    let secured = match secured.unwrap_or_else(|elapsed| Err(elapsed.into())) {
        Ok(secured) => secured,
        Err(error) => return tracing::info!(peer, "refused a client: {error}"),
    };
    let service = service_fn(move |call| {
        let reply = converse(call, hub.clone());
        async { Ok::<_, Infallible>(reply.await.unwrap_or_else(Status::into_http)) }
    });
    let mut http = hyper::server::conn::http2::Builder::new(TokioExecutor::new());
    // A client that has vanished must stop counting as one that accepts or lags.
    http.timer(TokioTimer::new()).keep_alive_interval(Duration::from_secs(30));
    let mut serving = pin!(http.serve_connection(TokioIo::new(secured), service));
    if timeout(CONNECTION_AGE, &mut serving).await.is_err() {
        serving.as_mut().graceful_shutdown();
        let _ = timeout(CLOSING_GRACE, serving).await;
    }
}

async fn converse(
    call: hyper::Request<Incoming>,
    hub: Arc<Hub>,
) -> Result<hyper::Response<Body>, Status> {
    let mut requests = grpc::requests(call)?;
    let mut first = requests.message().await?.unwrap_or_default();
    let node = first
        .node
        .take()
        .ok_or_else(|| Status::invalid_argument("the first request must have a node"))?;
    let pod = pod_name(&node);
    let mut session = Session::new(node.user_agent_name == "envoy", Instant::now());
    session.receive(first, Instant::now());
    let conversation = Conversation { requests, session, member: hub.join(node.id, pod) };
    // A response is made only when the client can take it, so a stuck one has no queue.
    Ok(grpc::reply(stream::unfold(conversation, async |mut talk| Some((talk.next().await?, talk)))))
}

fn pod_name(node: &Node) -> String {
    match node.metadata.as_ref().and_then(|metadata| metadata.fields.get("pod_name")?.kind.as_ref())
    {
        Some(Kind::StringValue(name)) => name.clone(),
        _ => String::new(),
    }
}

struct Conversation {
    requests: Streaming<DiscoveryRequest>,
    session: Session,
    member: Member,
}

impl Conversation {
    /// The next response, or `None` when the client has gone.
    async fn next(&mut self) -> Option<Response> {
        loop {
            let now = Instant::now();
            let response = self.session.respond(now);
            self.member.report(&self.session, now);
            if response.is_some() {
                return response;
            }
            let wake = self.session.next_time(now);
            tokio::select! {
                request = self.requests.message() => self.session.receive(request.ok()??, Instant::now()),
                changed = self.member.snapshots.changed() => {
                    changed.ok()?;
                    // With none, the client hears nothing, and so keeps what it has.
                    if let Some(snapshot) = self.member.snapshots.borrow_and_update().clone() {
                        self.session.offer(snapshot, Instant::now());
                    }
                }
                () = sleep_until(wake.unwrap_or(now)), if wake.is_some() => {}
            }
        }
    }
}
