//! The gRPC framing of the one call that is served.
//!
//! tonic's server encodes each response into a buffer that its stream then keeps, which is a copy
//! of the whole configuration for every client. These responses share theirs.

use std::convert::Infallible;

use envoy_types::pb::envoy::service::discovery::v3::{DiscoveryRequest, DiscoveryResponse};
use futures::{Stream, StreamExt, stream};
use http_body_util::StreamBody;
use hyper::body::{Frame, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::{HeaderMap, Request};
use prost::Message;
use prost::bytes::Bytes;
use tonic::body::Body;
use tonic::codec::{DecodeBuf, Decoder};
use tonic::{Status, Streaming};

const SERVICE: &str = "/envoy.service.discovery.v3.AggregatedDiscoveryService/";

/// A `DiscoveryResponse` in two parts. Encoded messages that follow one another read as one.
pub(super) struct Response {
    /// All but the resources.
    pub(super) head: DiscoveryResponse,
    pub(super) resources: Bytes,
}

impl Response {
    /// One gRPC message: not compressed, its length, its content.
    pub(super) fn into_chunks(self) -> [Bytes; 2] {
        let head = self.head.encode_to_vec();
        // The API server stores nothing that comes near this.
        let length = u32::try_from(head.len() + self.resources.len()).unwrap_or(u32::MAX);
        [[&[0][..], &length.to_be_bytes(), &head].concat().into(), self.resources]
    }
}

/// The messages of a call, if it is the one that is served.
pub(super) fn requests(call: Request<Incoming>) -> Result<Streaming<DiscoveryRequest>, Status> {
    match call.uri().path().strip_prefix(SERVICE) {
        Some("StreamAggregatedResources") => {
            Ok(Streaming::new_request(Requests, call.into_body(), None, None))
        }
        Some("DeltaAggregatedResources") => {
            Err(Status::unimplemented("delta xDS is not supported; use api_type GRPC"))
        }
        _ => Err(Status::unimplemented("only the aggregated service is served; use ads")),
    }
}

/// The reply to a call, which ends well when `responses` do.
pub(super) fn reply(
    responses: impl Stream<Item = Response> + Send + 'static,
) -> hyper::Response<Body> {
    let well = HeaderMap::from_iter([(Status::GRPC_STATUS, HeaderValue::from_static("0"))]);
    let chunks = responses.flat_map(|response| stream::iter(response.into_chunks()));
    let frames = chunks.map(Frame::data).chain(stream::iter([Frame::trailers(well)]));
    let mut reply =
        hyper::Response::new(Body::new(StreamBody::new(frames.map(Ok::<_, Infallible>))));
    reply.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    reply
}

struct Requests;

impl Decoder for Requests {
    type Item = DiscoveryRequest;
    type Error = Status;

    fn decode(&mut self, message: &mut DecodeBuf<'_>) -> Result<Option<Self::Item>, Status> {
        let request = DiscoveryRequest::decode(message);
        request.map(Some).map_err(|error| Status::invalid_argument(error.to_string()))
    }
}
