use std::task::Poll;

use futures::future::BoxFuture;
use kube::client::ClientBuilder;
use kube::{Client, Config};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use tower::Service;

use crate::Error;

pub(crate) type RequestCounts = Family<[(&'static str, String); 3], Counter>;

/// A client that counts its requests.
pub(crate) fn client(config: Config, counts: &RequestCounts) -> Result<Client, Error> {
    let host = config.cluster_url.authority().map(ToString::to_string).unwrap_or_default();
    let builder = ClientBuilder::try_from(config).map_err(|error| {
        Error::Kubeconfig(orlop_reconcile::Error::api("use the kubeconfig", error).to_string())
    })?;
    let counting = tower::layer::layer_fn(|inner| Counted {
        inner,
        host: host.clone(),
        counts: counts.clone(),
    });
    Ok(builder.with_layer(&counting).build())
}

struct Counted<S> {
    inner: S,
    host: String,
    counts: RequestCounts,
}

impl<S, In, Out> Service<http::Request<In>> for Counted<S>
where
    S: Service<http::Request<In>, Response = http::Response<Out>, Future: Send + 'static>,
{
    type Response = S::Response;
    type Error = S::Error;
    type Future = BoxFuture<'static, Result<S::Response, S::Error>>;

    fn poll_ready(&mut self, cx: &mut std::task::Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: http::Request<In>) -> Self::Future {
        let (method, host) = (request.method().to_string(), self.host.clone());
        let (counts, response) = (self.counts.clone(), self.inner.call(request));
        Box::pin(async move {
            let response = response.await;
            let code = response.as_ref().map_or("error".into(), |r| r.status().as_str().into());
            counts.get_or_create(&[("code", code), ("method", method), ("host", host)]).inc();
            response
        })
    }
}
