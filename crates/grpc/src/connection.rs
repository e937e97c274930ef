//! One HTTP/2 connection: its limits, and when it ends.

use std::{convert::Infallible, future, pin::pin, sync::Arc, time::Duration};

use flotilla_base::{Error, Transport};
use flotilla_memory::Account;
use futures::{FutureExt, future::BoxFuture};
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http2::Builder, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::{Notify, watch},
    time::timeout,
};
use tokio_util::sync::CancellationToken;
use tonic::{body::Body, service::Routes};
use tower_service::Service;

use crate::{RequestMemory, request_memory::Jam, response_memory, status::IntoStatus};

/// A call that waits holds on to the rest of its last frame, which no window counts any more.
const FRAME_BYTES: u32 = 64 << 10;
/// How many calls at a time a client that is refused may have open.
const REFUSED_CALLS: u32 = 100;
/// How long the refusal of a call waits for the call's first message.
const REFUSAL_PATIENCE: Duration = Duration::from_millis(250);

/// A client's connection, with or without TLS.
pub trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

/// After `closing` it takes no new calls, and returns when the last has ended.
pub async fn serve(
    socket: Box<dyn Socket>,
    routes: Routes,
    request_memory: RequestMemory,
    account: Arc<Account>,
    closing: CancellationToken,
) {
    let (calls, jam) = (Calls::default(), Jam::default());
    let service = service_fn(|request| {
        let (call, answering) =
            (calls.begin(), answer(request, routes.clone(), request_memory.clone(), account.clone(), jam.clone()));
        async move { Ok::<_, Infallible>(answering.await.map(|body| outliving(body, call))) }
    });
    let mut connection = pin!(http2(request_memory.transport()).serve_connection(TokioIo::new(socket), service));
    let serving = async {
        tokio::select! {
            ended = &mut connection => return ended,
            _ = closing.run_until_cancelled(calls.idle_for(request_memory.transport().idle_timeout)) => {}
        }
        connection.as_mut().graceful_shutdown();
        connection.await
    };
    match account.client.hang_up.run_until_cancelled(serving).await {
        Some(Ok(())) => {}
        Some(Err(error)) => tracing::debug!(%error, "a gRPC connection failed"),
        None => tracing::info!("closed a gRPC connection whose client was not reading its answers"),
    }
}

/// Answers the client's first calls with an error, unread. Then it ends the connection, so that the next call gets a new
/// handshake: by then the client may have another certificate, or the node may have started.
pub fn refuse(socket: Box<dyn Socket>, error: Error) -> BoxFuture<'static, ()> {
    answer_with(socket, error).boxed()
}

async fn answer_with(socket: Box<dyn Socket>, error: Error) {
    let called = Arc::new(Notify::new());
    let service = service_fn(|request: Request<Incoming>| {
        let (called, answer) = (called.clone(), error.clone().into_status().into_http::<Body>());
        async move {
            // hyper's client reports a GOAWAY in place of the answer, if that comes before it has begun to send its message.
            let _ = timeout(REFUSAL_PATIENCE, request.into_body().frame()).await;
            called.notify_one();
            Ok::<_, Infallible>(answer)
        }
    });
    let mut builder = Builder::new(TokioExecutor::new());
    builder.initial_connection_window_size(FRAME_BYTES).max_concurrent_streams(REFUSED_CALLS);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(socket), service));
    tokio::select! {
        _ = &mut connection => return,
        () = called.notified() => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}

fn http2(transport: &Transport) -> Builder<TokioExecutor> {
    let mut builder = Builder::new(TokioExecutor::new());
    builder
        .timer(TokioTimer::new())
        .initial_stream_window_size(transport.stream_window_bytes)
        .initial_connection_window_size(transport.connection_window_bytes)
        .max_frame_size(FRAME_BYTES)
        .max_concurrent_streams(transport.max_grpc_requests_in_flight)
        // A consumer that stops cancels a call for each partition, which is no flood.
        .max_pending_accept_reset_streams(transport.max_grpc_requests_in_flight as usize)
        .keep_alive_interval(transport.keep_alive_interval)
        .keep_alive_timeout(transport.keep_alive_timeout);
    builder
}

async fn answer(
    request: Request<Incoming>,
    mut routes: Routes,
    request_memory: RequestMemory,
    account: Arc<Account>,
    jam: Jam,
) -> Response<Body> {
    let (request, _share) = match request_memory.admit(request, &account, jam).await {
        Ok(admitted) => admitted,
        Err(refusal) => return refusal.into_http(),
    };
    let Ok(()) = future::poll_fn(|context| Service::<Request<Body>>::poll_ready(&mut routes, context)).await;
    let Ok(response) = routes.call(request).await;
    response_memory::counted(response, account)
}

/// The same body, which keeps `guard` until it is dropped.
fn outliving(body: Body, guard: impl Send + 'static) -> Body {
    Body::new(body.map_frame(move |frame| {
        let _kept = &guard;
        frame
    }))
}

/// The calls that are open on a connection. One that waits for records is, and so its connection is not idle.
#[derive(Default)]
struct Calls {
    open: watch::Sender<()>,
    begun: Notify,
}

impl Calls {
    /// The call lasts until the result is dropped.
    fn begin(&self) -> watch::Receiver<()> {
        self.begun.notify_one();
        self.open.subscribe()
    }

    async fn idle_for(&self, limit: Duration) {
        while timeout(limit, self.begun.notified()).await.is_ok() {
            self.open.closed().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use flotilla_base::ErrorKind;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};

    use super::*;

    const DATA: u8 = 0;
    const HEADERS: u8 = 1;
    const SETTINGS: u8 = 4;
    const GOAWAY: u8 = 7;

    fn frame(kind: u8, flags: u8, stream: u8, payload: &[u8]) -> Vec<u8> {
        [&[0, 0, payload.len() as u8, kind, flags, 0, 0, 0, stream], payload].concat()
    }

    /// The kinds of the frames that arrive before the server falls silent.
    async fn received(client: &mut DuplexStream) -> Vec<u8> {
        let (mut kinds, mut head) = (Vec::new(), [0; 9]);
        while let Ok(Ok(_)) = timeout(REFUSAL_PATIENCE / 10, client.read_exact(&mut head)).await {
            client.read_exact(&mut vec![0; u16::from_be_bytes([head[1], head[2]]).into()]).await.unwrap();
            kinds.push(head[3]);
        }
        kinds
    }

    #[tokio::test(start_paused = true)]
    async fn a_refusal_ends_the_connection_only_after_the_first_message() {
        let (mut client, server) = duplex(1 << 16);
        let refusing = refuse(Box::new(server), ErrorKind::Unauthenticated.with("no"));
        let calling = async move {
            // The whole of the headers: POST, http and /.
            let call = [frame(SETTINGS, 0, 0, &[]), frame(HEADERS, 4, 1, &[0x83, 0x86, 0x84])].concat();
            client.write_all(&[&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..], &call].concat()).await.unwrap();
            assert!(!received(&mut client).await.contains(&GOAWAY));
            client.write_all(&frame(DATA, 1, 1, &[0; 5])).await.unwrap();
            let kinds = received(&mut client).await;
            assert!(kinds.contains(&HEADERS) && kinds.contains(&GOAWAY), "{kinds:?}");
        };
        tokio::join!(refusing, calling);
    }
}
