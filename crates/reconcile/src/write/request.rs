//! The conditional writes, each written once.

use std::time::Duration;

use kube::api::{
    ApiResource, DeleteParams, DynamicObject, ObjectMeta, Patch, PatchParams, Preconditions,
    Request,
};
use kube::{Client, Resource};
use serde_json::{Value, json};

use crate::{Error, ErrorKind, Identity, MANAGER, ObjectId, create_params};

const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
/// A report is written past its pass's deadline, so it needs a limit of its own.
const PATCH_TIMEOUT: Duration = Duration::from_secs(10);

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

/// The collection that holds `object`.
pub(super) fn collection(resource: &ApiResource, object: &ObjectId) -> Request {
    Request::new(DynamicObject::url_path(resource, object.namespace.as_deref()))
}

/// Sends a write whose reply is wanted only for the object's new version.
pub(super) async fn send_for_metadata(client: &Client, request: Built) -> kube::Result<ObjectMeta> {
    let mut request = request.map_err(kube::Error::BuildRequest)?;
    request.headers_mut().insert("accept", http::HeaderValue::from_static(METADATA_ONLY));
    let mut reply: Identity<DynamicObject> = Box::pin(client.request(request)).await?;
    Ok(std::mem::take(reply.meta_mut()))
}

/// Creates an object, and returns it as it is stored.
pub(super) async fn create(
    client: &Client,
    collection: &Request,
    object: &ObjectId,
    manifest: &Value,
) -> Result<Value, Error> {
    let request = collection.create(&create_params(), manifest.to_string().into());
    let reply = Box::pin(client.request(request.map_err(Error::other)?)).await;
    reply.map_err(|error| Error::api(format_args!("create {object}"), error))
}

/// The same from JSON text. It returns only the new object's identity.
pub(super) async fn create_from_text(
    client: &Client,
    collection: &Request,
    object: &ObjectId,
    text: &str,
) -> Result<ObjectMeta, Error> {
    let reply = send_for_metadata(client, collection.create(&create_params(), text.into())).await;
    reply.map_err(|error| Error::api(format_args!("create {object}"), error))
}

/// Sends a merge patch, on condition that the object is at `version`. A patch of `status` goes to
/// that subresource, if there is one.
pub(super) async fn merge_if_unchanged(
    client: &Client,
    collection: &Request,
    object: &ObjectId,
    version: Option<&str>,
    (mut patch, has_subresource): (Value, bool),
) -> Result<ObjectMeta, Error> {
    patch["metadata"]["resourceVersion"] = json!(version);
    let (name, params) = (&object.name, PatchParams::apply(MANAGER));
    let request = match patch.get("status").filter(|_| has_subresource) {
        Some(_) => collection.patch_subresource("status", name, &params, &Patch::Merge(&patch)),
        None => collection.patch(name, &params, &Patch::Merge(&patch)),
    };
    tokio::time::timeout(PATCH_TIMEOUT, send_for_metadata(client, request))
        .await
        .map_err(|_| Error::new(ErrorKind::Deadline, format!("cannot update {object}: timed out")))?
        .map_err(|error| Error::api(format_args!("update {object}"), error))
}

/// Deletes an object, on condition that it is at `version`. One that is gone already is no error.
pub(super) async fn delete_if_unchanged(
    client: &Client,
    collection: &Request,
    object: &ObjectId,
    version: Option<&str>,
) -> Result<(), Error> {
    let unchanged =
        Preconditions { uid: object.uid.clone(), resource_version: version.map(Into::into) };
    let request =
        collection.delete(&object.name, &DeleteParams::background().preconditions(unchanged));
    match Box::pin(client.request_text(request.map_err(Error::other)?)).await {
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
        reply => {
            reply.map(drop).map_err(|error| Error::api(format_args!("delete {object}"), error))
        }
    }
}
