//! Receives requests within the node's memory for them.
//!
//! Left to itself, tonic buffers a message for as many calls as clients care to open, decodes it into as much as it
//! describes, and keeps a stream's largest buffer until the stream ends. So every message is received here. Those that
//! carry records never pass through tonic: their handlers take them with [`request`] and [`requests`], at the cost of
//! the one copy that tonic would have made.

mod budget;
mod reader;
mod weight;

use std::{collections::HashSet, sync::Arc};

use bytes::{BufMut, Bytes};
use flotilla_base::{ErrorKind, Transport};
use flotilla_memory::{Account, Memory};
use flotilla_proto::v1;
use futures::{StreamExt, TryStreamExt, future, stream::BoxStream};
use http::Request;
use http_body_util::{Full, StreamBody};
use hyper::body::{Frame, Incoming};
use parking_lot::Mutex;
use prost::Message;
use prost_types::FileDescriptorSet;
use tonic::{Status, body::Body};

use self::{
    budget::{Budget, FREE_BYTES},
    reader::{Reader, Rule},
};
pub use self::{
    budget::{Jam, Share},
    reader::PREFIX_BYTES,
};
use crate::status::IntoStatus;

/// For a request without records. It has room for a list of all partitions.
const MAX_PLAIN_BYTES: usize = 1 << 20;

/// A message, and its share of the node's memory. Keep the share for as long as what the message held.
pub struct Received<T> {
    pub message: T,
    pub share: Share,
}

pub type Requests<T> = BoxStream<'static, Result<Received<T>, Status>>;

/// One for all the listeners of a node.
#[derive(Clone)]
pub struct RequestMemory(Arc<Shared>);

struct Shared {
    transport: Transport,
    budget: Budget,
    /// The paths of the calls that take one request.
    unary: HashSet<String>,
    memory: Memory,
}

/// Carries a call's messages past tonic.
#[derive(Clone)]
struct Bypass(Arc<Mutex<Option<Reader>>>);

impl RequestMemory {
    pub fn new(transport: Transport, memory: Memory) -> Self {
        let budget = Budget::new(memory.requests.clone(), &transport);
        Self(Arc::new(Shared { transport, budget, unary: unary_paths(), memory }))
    }

    pub(crate) fn transport(&self) -> &Transport {
        &self.0.transport
    }

    /// For a new connection.
    pub(crate) fn open_account(&self) -> Arc<Account> {
        Account::new(self.0.memory.clone())
    }

    /// The request as tonic is to see it, and a share to keep until it is answered.
    pub(crate) async fn admit(
        &self,
        request: Request<Incoming>,
        account: &Account,
        jam: Jam,
    ) -> Result<(Request<Body>, Share), Status> {
        let (mut head, body) = request.into_parts();
        let reader = |max_bytes: usize, weigh| {
            let rule = Rule { max_bytes: max_bytes.min(self.transport().max_request_bytes), weigh };
            Reader::new(body, rule, self.clone(), account.client.hang_up.clone(), jam)
        };
        let (body, share) = if let Some(weigh) = weight::of_records_call(head.uri.path()) {
            head.extensions.insert(Bypass(Arc::new(Mutex::new(Some(reader(usize::MAX, weigh))))));
            (Body::new(Full::new(framed(&[]))), Share::default())
        } else if self.0.unary.contains(head.uri.path()) {
            let Received { message, share } = reader(MAX_PLAIN_BYTES, weight::of_any).only().await?;
            (Body::new(Full::new(framed(&message))), share)
        } else {
            let frames = reader(FREE_BYTES, weight::of_any).all().map_ok(|it| Frame::data(framed(&it.message)));
            (Body::new(StreamBody::new(frames.map_err(cancelled_as_aborted))), Share::default())
        };
        Ok((Request::from_parts(head, body), share))
    }
}

/// The message of a call that carries records. The one in `call` itself is empty.
pub async fn request<T: Message + Default>(call: &tonic::Request<T>) -> Result<Received<T>, Status> {
    decode(bypassed(call)?.only().await?)
}

/// The messages of a stream that carries records.
pub fn requests<T: Message + Default + 'static>(
    call: &tonic::Request<tonic::Streaming<T>>,
) -> Result<Requests<T>, Status> {
    Ok(bypassed(call)?.all().and_then(|received| future::ready(decode(received))).boxed())
}

fn bypassed<T>(call: &tonic::Request<T>) -> Result<Reader, Status> {
    let reader = call.extensions().get::<Bypass>().and_then(|bypass| bypass.0.lock().take());
    reader.ok_or_else(|| Status::internal("the call is not listed as one that carries records"))
}

fn decode<T: Message + Default>(Received { message, share }: Received<Bytes>) -> Result<Received<T>, Status> {
    Ok(Received { message: T::decode(message).map_err(malformed)?, share })
}

/// tonic would hand a cancellation to the call's handler as the orderly end of its requests.
fn cancelled_as_aborted(status: Status) -> Status {
    if status.code() == tonic::Code::Cancelled { Status::aborted("the client cancelled the call") } else { status }
}

fn malformed(cause: impl std::fmt::Display) -> Status {
    ErrorKind::InvalidRequest.with(format!("the request is malformed: {cause}")).into_status()
}

fn framed(message: &[u8]) -> Bytes {
    let mut frame = Vec::with_capacity(PREFIX_BYTES + message.len());
    frame.put_u8(0);
    frame.put_u32(message.len() as u32);
    frame.put_slice(message);
    frame.into()
}

fn unary_paths() -> HashSet<String> {
    let mut paths = HashSet::new();
    for file in FileDescriptorSet::decode(v1::DESCRIPTORS).expect("the build encoded them").file {
        for service in &file.service {
            let unary = service.method.iter().filter(|method| !method.client_streaming());
            paths.extend(unary.map(|method| format!("/{}.{}/{}", file.package(), service.name(), method.name())));
        }
    }
    paths
}
