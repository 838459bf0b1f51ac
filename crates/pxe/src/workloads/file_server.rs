use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{self, ConnectInfo, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use orlop_reconcile::{CancellationToken, is_dns_label};
use tokio::fs;
use tower::ServiceExt;
use tower_http::services::ServeFile;

use super::WorkloadError;

/// How long downloads may go on after the stop. A pod has 30 seconds.
const DRAIN: Duration = Duration::from_secs(25);

/// Serves folders over HTTP, with no listings
#[derive(Clone, Debug, clap::Args)]
pub struct StaticFileServer {
    /// The address and port
    #[arg(long, value_name = "IP:PORT")]
    listen: SocketAddr,

    /// Serve FOLDER at /NAME/. It may be repeated
    #[arg(long, value_name = "NAME=FOLDER", required = true, value_parser = parse_folder)]
    serve: Vec<(String, PathBuf)>,
}

fn parse_folder(text: &str) -> Result<(String, PathBuf), &'static str> {
    let parts =
        text.split_once('=').filter(|(name, folder)| is_dns_label(name) && !folder.is_empty());
    parts
        .map(|(name, folder)| (name.into(), folder.into()))
        .ok_or("give a name and a folder, as in files=/srv/files")
}

impl StaticFileServer {
    /// Serves until `stop`, and lets downloads finish.
    pub async fn run(&self, stop: CancellationToken) -> Result<(), WorkloadError> {
        let failed = |error| {
            WorkloadError(format!(
                "cannot listen on {}: {error}; check the address and the port",
                self.listen
            ))
        };
        let listener = tokio::net::TcpListener::bind(self.listen).await.map_err(failed)?;
        for (_, folder) in self.serve.iter().filter(|(_, folder)| !folder.is_dir()) {
            tracing::warn!("{} is no folder, so nothing is served from it yet", folder.display());
        }
        let folders = Arc::new(self.serve.clone());
        let answer = move |extract::Path((name, path)): extract::Path<(String, String)>,
                           request| async move {
            let folder = folders.iter().find(|(known, _)| *known == name);
            answer(folder.map(|(_, folder)| &**folder), &path, request).await
        };
        let routes = Router::new().route("/{name}/{*path}", get(answer));
        tracing::info!(address = %self.listen, "serving files");
        let routes = routes.into_make_service_with_connect_info::<SocketAddr>();
        let serving =
            axum::serve(listener, routes).with_graceful_shutdown(stop.clone().cancelled_owned());
        let overdue = async {
            stop.cancelled().await;
            tokio::time::sleep(DRAIN).await;
        };
        tokio::select! {
            served = serving => served.map_err(failed),
            () = overdue => Ok(()),
        }
    }
}

async fn answer(folder: Option<&Path>, path: &str, request: Request) -> Response {
    let (url, probe) = (request.uri().path().to_owned(), is_probe(&request));
    let client =
        request.extensions().get().map(|ConnectInfo::<SocketAddr>(peer)| peer.ip().to_string());
    let response = match locate(folder, path).await {
        Some(file) => ServeFile::new(file).oneshot(request).await.into_response(),
        None => StatusCode::NOT_FOUND.into_response(),
    };
    if !probe {
        tracing::info!(client, path = url, status = response.status().as_u16(), "answered");
    }
    response
}

fn is_probe(request: &Request) -> bool {
    request
        .headers()
        .get("user-agent")
        .is_some_and(|agent| agent.as_bytes().starts_with(b"kube-probe/"))
}

/// A regular file inside the folder. Links that stay inside are followed, as a mounted ConfigMap is made of them.
async fn locate(folder: Option<&Path>, path: &str) -> Option<PathBuf> {
    if path.split('/').any(|segment| segment.is_empty() || segment.starts_with("..")) {
        return None;
    }
    let root = fs::canonicalize(folder?).await.ok()?;
    let file =
        fs::canonicalize(root.join(path)).await.ok().filter(|file| file.starts_with(&root))?;
    fs::metadata(&file).await.ok()?.is_file().then_some(file)
}
