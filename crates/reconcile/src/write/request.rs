//! Writes whose reply is wanted only for the object's new version.

use kube::api::{DynamicObject, ObjectMeta};
use kube::{Client, Resource};

use crate::Identity;

const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";

/// Sends a write. The object need not decode as any type.
pub(crate) async fn send_for_metadata(
    client: &Client,
    request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
) -> Result<ObjectMeta, kube::Error> {
    let mut request = request.map_err(kube::Error::BuildRequest)?;
    request.headers_mut().insert("accept", http::HeaderValue::from_static(METADATA_ONLY));
    let mut reply: Identity<DynamicObject> = Box::pin(client.request(request)).await?;
    Ok(std::mem::take(reply.meta_mut()))
}
