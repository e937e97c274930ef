//! The peer port.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    sync::{Arc, Weak},
    task::{Context, Poll},
};

use bytes::Bytes;
use flotilla_base::{Address, FeatureLevel, NodeId};
use flotilla_host::{self as host, net::TcpListener};
use flotilla_tls::NodeTls;
use futures::{
    FutureExt, StreamExt, TryStreamExt,
    future::{self, BoxFuture},
    stream,
};
use http::{HeaderValue, header};
use parking_lot::Mutex;
use tokio::{sync::SetOnce, time};
use tonic::{Status, Streaming, body::Body, server::NamedService};
use tower_service::Service;

use super::{
    Peers, Presence,
    framing::{self, Messages},
    handshake::{HTTP2_FRAME_BYTES, HTTP2_WINDOW_BYTES, MAX_MESSAGE_BYTES},
    leader_table::Feed,
};
use crate::{
    identity::NodeIdentity,
    timing,
    wire::{
        GreetRequest, Greeting, Pong, RaftRequest, Request, Response, Timing,
        peer_server::{Peer, PeerServer},
        request, response,
    },
};

/// Requests of one stream that are being worked on. The sender's window is the tighter bound on their bytes.
const MAX_OPEN_REQUESTS: usize = 1 << 17;
const MAX_CALLERS: usize = 1024;

/// A node that has opened its replicas, as its peer port sees it.
pub trait Serves: Send + Sync {
    fn peers(&self) -> &Arc<Peers>;

    fn answer_raft(&self, request: RaftRequest) -> BoxFuture<'static, response::Body>;

    fn answer_call(&self, call: Bytes) -> BoxFuture<'static, response::Body>;
}

/// It answers greetings from the start, and takes links once the node has opened its groups.
pub struct Server {
    pub identity: Arc<NodeIdentity>,
    /// The ids in `--peers`.
    pub listed: Vec<NodeId>,
    /// Who has called while this node was starting, or while the caller waited because its data folder is a copy.
    pub callers: Mutex<BTreeMap<NodeId, Address>>,
    pub node: SetOnce<Weak<dyn Serves>>,
}

impl Server {
    pub async fn serve(self: Arc<Self>, listener: TcpListener, tls: Option<NodeTls>) {
        let router = tonic::transport::Server::builder()
            .initial_stream_window_size(HTTP2_WINDOW_BYTES)
            .initial_connection_window_size(HTTP2_WINDOW_BYTES)
            .max_frame_size(HTTP2_FRAME_BYTES)
            .http2_keepalive_interval(Some(timing::KEEPALIVE))
            .add_service(Port(self));
        let incoming = listener.incoming();
        let served = match tls {
            Some(tls) => router.serve_with_incoming(tls.peers_among(incoming)).await,
            None => router.serve_with_incoming(incoming).await,
        };
        if let Err(error) = served {
            tracing::error!(%error, "the peer port failed");
        }
    }

    pub fn greeting(&self) -> Greeting {
        let listed = self.listed.iter().map(|node| node.0).collect();
        let callers = self.callers.lock().iter().map(|(node, address)| (node.0, address.to_string())).collect();
        let (bootstrap, members) = (self.identity.bootstrap(), self.identity.members());
        Greeting {
            hello: Some(self.identity.hello()),
            listed,
            bootstrap,
            members,
            callers,
            clock_ms: Some(host::now_ms()),
        }
    }

    fn note_caller(&self, node: u32, address: &str) {
        let mut callers = self.callers.lock();
        if let Ok(address) = address.parse::<Address>()
            && callers.len() < MAX_CALLERS
        {
            callers.insert(NodeId(node), address);
        }
    }
}

/// Takes links itself, for the sake of their [`framing`], and leaves the other calls to tonic.
#[derive(Clone)]
struct Port(Arc<Server>);

impl NamedService for Port {
    const NAME: &'static str = PeerServer::<Server>::NAME;
}

impl Service<http::Request<Body>> for Port {
    type Response = http::Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: http::Request<Body>) -> Self::Future {
        let server = self.0.clone();
        if call.uri().path() != framing::LINK_PATH {
            return PeerServer::from_arc(server).max_decoding_message_size(MAX_MESSAGE_BYTES).call(call);
        }
        Box::pin(async move {
            let mut response = match server.answer_link(framing::messages(call.into_body())).await {
                Ok(responses) => http::Response::new(framing::response_body(responses)),
                Err(status) => status.into_http(),
            };
            response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(framing::CONTENT_TYPE));
            Ok(response)
        })
    }
}

#[tonic::async_trait]
impl Peer for Server {
    type LinkStream = Messages<Response>;

    async fn greet(&self, request: tonic::Request<GreetRequest>) -> Result<tonic::Response<Greeting>, Status> {
        let GreetRequest { node, address } = request.into_inner();
        self.note_caller(node, &address);
        Ok(self.greeting().into())
    }

    /// The generated trait requires this, but [`Port`] takes every link before tonic sees it.
    async fn link(&self, _: tonic::Request<Streaming<Request>>) -> Result<tonic::Response<Self::LinkStream>, Status> {
        Err(Status::unimplemented("links are not served through tonic"))
    }
}

impl Server {
    async fn answer_link(&self, mut requests: Messages<Request>) -> Result<Messages<Response>, Status> {
        let Some(Request { body: Some(request::Body::Hello(theirs)), .. }) = requests.try_next().await? else {
            return Err(Status::invalid_argument("a link starts with hello"));
        };
        if !self.node.initialized() {
            self.note_caller(theirs.node, &theirs.address);
        }
        let started = time::timeout(timing::CONNECT_TIMEOUT / 2, self.node.wait()).await;
        let node = started.ok().and_then(Weak::upgrade).ok_or_else(|| match self.identity.storage.is_copy() {
            true => Status::unavailable("its data folder is a copy, so it waits until it has met every node"),
            false => Status::unavailable("it is starting"),
        })?;
        let meeting = self.identity.meet(&theirs);
        // Even a node that is refused gets this, because it says why.
        let hello = Response { body: Some(response::Body::Hello(self.identity.hello())), ..Response::default() };
        let hello = stream::once(future::ok(hello));
        if let Err(why) = meeting {
            return Ok(hello.chain(stream::once(future::err(Status::failed_precondition(why)))).boxed());
        }
        node.peers().heard_from(&theirs);

        let (identity, stop) = (self.identity.clone(), node.peers().tasks.cancellation());
        let ended = async move { stop.run_until_cancelled(identity.estranged(&theirs)).await };
        let (raised, storage) = (self.identity.clone(), self.identity.storage.clone());
        let mut link = Link { node, feed: None };
        let responses = requests
            .and_then(move |request| adopt_level(raised.clone(), request))
            .map_ok(move |Request { id, body, .. }| link.answer(body).map(move |body| Ok((id, body))))
            .try_buffer_unordered(MAX_OPEN_REQUESTS)
            .map_ok(move |(id, body)| Response { id, body: Some(body), writes: storage.awaited_writes() });
        Ok(hello.chain(responses).take_until(ended).boxed())
    }
}

/// Holds a request back until the data folder is at the level of its sender.
async fn adopt_level(identity: Arc<NodeIdentity>, request: Request) -> Result<Request, Status> {
    let raised = identity.level.raise(FeatureLevel(request.level)).await;
    raised.map(|()| request).map_err(|error| Status::internal(error.to_string()))
}

struct Link {
    node: Arc<dyn Serves>,
    feed: Option<Arc<Feed>>,
}

impl Link {
    /// Requests take effect here, in the order of the stream. Only the waiting is left to the future.
    fn answer(&mut self, request: Option<request::Body>) -> BoxFuture<'static, response::Body> {
        match request {
            Some(request::Body::Ping(_)) => self.pong().map(response::Body::Pong).boxed(),
            Some(request::Body::Raft(request)) => self.node.answer_raft(request),
            Some(request::Body::Call(call)) => self.node.answer_call(call),
            Some(request::Body::Hello(_)) | None => {
                future::ready(response::Body::Refusal("it does not know this request".into())).boxed()
            }
        }
    }

    fn pong(&mut self) -> impl Future<Output = Pong> + use<> {
        let peers = self.node.peers().clone();
        let feed = self.feed.get_or_insert_with(|| peers.leader_table.feed()).clone();
        let arrived = host::now();
        async move {
            let _ = time::timeout(timing::PING_INTERVAL, feed.news.notified()).await;
            let damaged = peers.damaged_logs.borrow().iter().map(|log| log.0).collect();
            let (Presence { leaving, disk_is_slow, .. }, storage) = (peers.presence(), &peers.identity.storage);
            // The time that it has waited for a processor since is a delay like any other.
            let held_ms = arrived.elapsed().min(timing::PING_INTERVAL).as_millis() as u32;
            let sync_ms = storage.sync_time().as_millis().try_into().unwrap_or(u32::MAX);
            Pong {
                timing: Some(Timing { held_ms, sync_ms, disk_is_slow, clock_ms: host::now_ms() }),
                damaged,
                leaving,
                space: peers.disks.report(peers.me),
                ..peers.leader_table.drain(&feed)
            }
        }
    }
}
