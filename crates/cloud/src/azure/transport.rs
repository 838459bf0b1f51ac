//! The SDK's HTTP client, and the errors that come back through it.
//!
//! The SDK's own client would bring in a second TLS provider, drop `Retry-After` from errors, and
//! send our token to any `nextLink`.

use std::error::Error as StdError;
use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use azure_core::headers::Headers;
use azure_core::{Body, BytesStream, HttpClient, Method, Request, Response, StatusCode};
use serde_json::Value;
use url::{Origin, Url};

use super::trim::trimmed;
use crate::requests::{ATTEMPT_TIMEOUT, causes, kind_of_status, no_answer, refusal};
use crate::{Error, ErrorKind};

#[derive(Debug)]
pub(super) enum Destination {
    ResourceManager(Origin),
    Authority,
    /// The SDK knows only the system-assigned identity, at a fixed address.
    Metadata {
        identity: Option<String>,
        host: Option<Url>,
    },
}

#[derive(Debug)]
pub(super) struct Transport {
    client: reqwest::Client,
    destination: Destination,
}

impl Transport {
    pub(super) fn new(destination: Destination) -> Result<Self, Error> {
        let mut builder = reqwest::Client::builder()
            .timeout(ATTEMPT_TIMEOUT)
            .redirect(reqwest::redirect::Policy::none());
        if matches!(destination, Destination::Metadata { .. }) {
            builder = builder.no_proxy();
        }
        let client = builder.build().map_err(|error| {
            let root = causes(&error).last().map(ToString::to_string).unwrap_or_default();
            Error::new(ErrorKind::Invalid, "cannot set up TLS; install CA certificates")
                .with_detail(&root)
        })?;
        Ok(Self { client, destination })
    }

    fn address(&self, asked: &Url) -> Result<Url, Error> {
        match &self.destination {
            Destination::ResourceManager(origin) if asked.origin() != *origin => Err(Error::new(
                ErrorKind::Unavailable,
                "Azure's nextLink leads to another origin than the endpoint, and was not followed",
            )),
            Destination::Metadata { identity, host } => {
                let mut url = host.clone().unwrap_or_else(|| asked.clone());
                url.set_path(asked.path());
                url.set_query(asked.query());
                if let Some(identity) = identity {
                    let key = if identity.starts_with('/') { "msi_res_id" } else { "client_id" };
                    url.query_pairs_mut().append_pair(key, identity);
                }
                Ok(url)
            }
            _ => Ok(asked.clone()),
        }
    }
}

#[async_trait]
impl HttpClient for Transport {
    async fn execute_request(&self, request: &Request) -> azure_core::Result<Response> {
        let method = request.method().to_string().parse().map_err(wrap)?;
        let mut outgoing = self.client.request(method, self.address(request.url()).map_err(wrap)?);
        for (name, value) in request.headers().iter() {
            outgoing = outgoing.header(name.as_str(), value.as_str());
        }
        if let Body::Bytes(bytes) = request.body() {
            outgoing = outgoing.body(bytes.clone());
        }
        let reply = outgoing.send().await.map_err(wrap)?;
        let status = reply.status().as_u16();
        let retry_after =
            reply.headers().get("retry-after").and_then(|v| v.to_str().ok()?.trim().parse().ok());
        let mut body = reply.bytes().await.map_err(wrap)?;
        let is_managed = matches!(self.destination, Destination::ResourceManager(_));
        // A write is only accepted, and later reads show what came of it.
        let is_write = is_managed && *request.method() != Method::Get;
        if status != 200 && !(is_write && (200..300).contains(&status)) {
            return Err(wrap(Refusal::new(status, retry_after, &body)));
        }
        if is_managed && !is_write {
            body = trimmed(request.url(), &serde_json::from_slice(&body)?).to_string().into();
        }
        Ok(Response::new(StatusCode::Ok, Headers::new(), Box::pin(BytesStream::new(body))))
    }
}

/// An answer other than a success.
#[derive(Debug)]
struct Refusal {
    status: u16,
    code: String,
    message: String,
    retry_after: Option<Duration>,
}

impl Refusal {
    fn new(status: u16, retry_after: Option<u64>, body: &[u8]) -> Self {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        // Resource Manager's form first, then OAuth's.
        let code = body["error"]["code"].as_str().or(body["error"].as_str());
        let message = body["error"]["message"].as_str().or(body["error_description"].as_str());
        Self {
            status,
            code: code.map_or_else(|| format!("HTTP {status}"), String::from),
            message: message.unwrap_or_default().into(),
            retry_after: retry_after.map(Duration::from_secs),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.code)
    }
}

impl StdError for Refusal {}

/// Carries an error of ours through the SDK.
pub(super) fn wrap(error: impl StdError + Send + Sync + 'static) -> azure_core::Error {
    azure_core::Error::new(azure_core::error::ErrorKind::Other, error)
}

fn carried<E: StdError + 'static>(error: &azure_core::Error) -> Option<&E> {
    causes(error).find_map(|cause| {
        cause.downcast_ref().or_else(|| cause.downcast_ref::<azure_core::Error>()?.downcast_ref())
    })
}

/// Whether Azure says that the resource itself, and not its resource group, is absent.
pub(super) fn is_not_found(error: &azure_core::Error) -> bool {
    carried::<Refusal>(error).is_some_and(|r| {
        r.status == 404 && ["ResourceNotFound", "NotFound"].contains(&r.code.as_str())
    })
}

/// Classifies the failure of a write.
pub(super) fn write_failed(call: &str, error: &azure_core::Error) -> Error {
    let kind = match carried::<Refusal>(error) {
        Some(answer) if answer.status == 412 || answer.code == "OperationPreempted" => {
            ErrorKind::Conflict
        }
        Some(answer) if answer.code.ends_with("ImageNotFound") => ErrorKind::UnknownImage,
        _ => ErrorKind::Invalid,
    };
    failed(call, error, kind)
}

/// Classifies a failure. `bad_request` is what a plain 4xx means for this call.
pub(super) fn failed(call: &str, error: &azure_core::Error, bad_request: ErrorKind) -> Error {
    if let Some(ours) = carried::<Error>(error) {
        return ours.clone();
    }
    let Some(answer) = carried::<Refusal>(error) else { return no_answer(call, error) };
    let kind = match kind_of_status(answer.status) {
        ErrorKind::Invalid => bad_request,
        kind => kind,
    };
    refusal(kind, call, &answer.code)
        .with_detail(&answer.message)
        .with_retry_after(answer.retry_after)
}
