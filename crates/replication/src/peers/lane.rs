//! One stream to a peer, which carries many requests at once.

use std::{collections::HashMap, error::Error, sync::Arc, time::Duration};

use flotilla_base::{Address, FeatureLevel};
use flotilla_tls::NodeTls;
use futures::{
    TryStreamExt,
    future::{self, BoxFuture},
};
use http::header;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::Channel;
use tower_service::Service;

use super::{
    ReadTurn,
    framing::{self, Messages},
    handshake,
};
use crate::{
    identity::NodeIdentity,
    wire::{Hello, Request, Response, request, response},
};

/// The requests on one lane that have not been answered. It bounds the peer's memory as well as ours.
const WINDOW_BYTES: usize = 32 << 20;
/// How many groups may be reading entries for the lane, or waiting for its window with entries in hand.
const READ_TURNS: usize = 3;

/// A request got no answer. It may or may not have been carried out.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unreachable(pub String);

impl Unreachable {
    /// Keeps the innermost cause, which is the one that says something.
    pub(crate) fn because(error: impl Error + 'static) -> Self {
        let root = std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last().unwrap_or(&error);
        Self(root.downcast_ref::<tonic::Status>().map_or_else(|| root.to_string(), |status| status.message().into()))
    }

    pub(crate) fn closed() -> Self {
        Self("the connection closed".into())
    }

    pub(crate) fn misunderstood() -> Self {
        Self("the peer gave an answer of the wrong kind".into())
    }
}

struct Pending {
    next_id: u64,
    answers: HashMap<u64, (oneshot::Sender<response::Body>, Option<OwnedSemaphorePermit>)>,
    /// `None` once the lane has closed.
    requests: Option<mpsc::UnboundedSender<Request>>,
}

#[derive(Clone)]
pub struct Lane {
    pending: Arc<Mutex<Pending>>,
    window: Arc<Semaphore>,
    read_turns: Arc<Semaphore>,
    identity: Arc<NodeIdentity>,
    /// The newest level that the peer supports.
    pub supported: FeatureLevel,
}

/// Hands out a lane's answers for as long as it is polled. Dropping it closes the lane.
pub type Reader = BoxFuture<'static, Unreachable>;

impl Lane {
    pub(super) async fn open(
        address: &Address,
        identity: &Arc<NodeIdentity>,
        tls: Option<&NodeTls>,
        patience: Duration,
    ) -> Result<(Self, Reader, Hello), Unreachable> {
        let (requests, outgoing) = mpsc::unbounded_channel();
        let _ =
            requests.send(Request { id: 0, body: Some(request::Body::Hello(identity.hello())), ..Request::default() });
        let mut responses = link(handshake::open_channel(address, tls, patience).await?, outgoing).await?;
        let Some(Response { body: Some(response::Body::Hello(theirs)), .. }) = next(&mut responses).await.ok() else {
            return Err(Unreachable::misunderstood());
        };
        identity.meet(&theirs).map_err(Unreachable)?;
        let pending = Pending { next_id: 1, answers: HashMap::new(), requests: Some(requests) };
        let lane = Self {
            pending: Arc::new(Mutex::new(pending)),
            window: Arc::new(Semaphore::new(WINDOW_BYTES)),
            read_turns: Arc::new(Semaphore::new(READ_TURNS)),
            identity: identity.clone(),
            supported: FeatureLevel(theirs.newest_level),
        };
        Ok((lane.clone(), Box::pin(Closer(lane).read(responses, theirs.clone())), theirs))
    }

    pub fn read_turn(&self) -> ReadTurn {
        ReadTurn::new(self.read_turns.clone())
    }

    /// Waits for room in the window.
    pub async fn reserve(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        self.window.clone().acquire_many_owned(bytes.min(WINDOW_BYTES) as u32).await.ok()
    }

    /// Sends at once, so the peer sees requests in the order of these calls. The `room` is held until the answer.
    pub fn send(
        &self,
        body: request::Body,
        room: Option<OwnedSemaphorePermit>,
    ) -> impl Future<Output = Result<response::Body, Unreachable>> + use<> {
        let (answer, answered) = oneshot::channel();
        let pending = &mut *self.pending.lock();
        let (id, level) = (pending.next_id, self.identity.level.get());
        // The lane is about to close if the level has risen past the peer's, which would misread what it was sent.
        let requests = pending.requests.as_ref().filter(|_| level <= self.supported);
        if requests.is_some_and(|requests| requests.send(Request { id, body: Some(body), level: level.0 }).is_ok()) {
            pending.next_id += 1;
            pending.answers.insert(id, (answer, room));
        }
        async {
            match answered.await.map_err(|_| Unreachable::closed())? {
                response::Body::Refusal(why) => Err(Unreachable(why)),
                body => Ok(body),
            }
        }
    }
}

struct Closer(Lane);

impl Closer {
    async fn read(self, mut responses: Messages<Response>, theirs: Hello) -> Unreachable {
        loop {
            let Response { id, body, writes } = match next(&mut responses).await {
                Ok(response) => response,
                Err(error) => return error,
            };
            self.0.identity.witness(&theirs, writes);
            if let (Some((answer, _room)), Some(body)) = (self.0.pending.lock().answers.remove(&id), body) {
                let _ = answer.send(body);
            }
        }
    }
}

impl Drop for Closer {
    fn drop(&mut self) {
        let mut pending = self.0.pending.lock();
        pending.requests = None;
        pending.answers.clear();
    }
}

async fn link(
    mut channel: Channel,
    requests: mpsc::UnboundedReceiver<Request>,
) -> Result<Messages<Response>, Unreachable> {
    let call = http::Request::post(framing::LINK_PATH)
        .version(http::Version::HTTP_2)
        .header(header::TE, "trailers")
        .header(header::CONTENT_TYPE, framing::CONTENT_TYPE)
        .body(framing::request_body(UnboundedReceiverStream::new(requests)))
        .map_err(Unreachable::because)?;
    future::poll_fn(|context| channel.poll_ready(context)).await.map_err(Unreachable::because)?;
    let response = channel.call(call).await.map_err(Unreachable::because)?;
    framing::check_status(response.headers()).map_err(Unreachable::because)?;
    Ok(framing::messages(response.into_body()))
}

async fn next(responses: &mut Messages<Response>) -> Result<Response, Unreachable> {
    responses.try_next().await.map_err(Unreachable::because)?.ok_or_else(Unreachable::closed)
}
