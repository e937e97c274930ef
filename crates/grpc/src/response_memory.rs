//! Sends answers within the node's memory for them.
//!
//! tonic would keep a stream's largest buffer until the stream ends, and would free a message's records before its bytes
//! are counted. So the answers that carry records never pass through it: their handlers return [`one`] or [`many`].

use std::{convert::Infallible, sync::Arc};

use bytes::{BufMut, Bytes};
use flotilla_memory::{Account, Unsent};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use http::HeaderMap;
use http_body_util::{BodyStream, StreamBody};
use hyper::body::{Body as _, Frame};
use parking_lot::Mutex;
use prost::Message;
use tonic::{Response, Status, body::Body};

use crate::{detached::detached, request_memory::PREFIX_BYTES, status::Answers};

/// Carries a call's answers past tonic.
#[derive(Clone)]
struct Bypass(Arc<Mutex<Option<Answers<Unsent>>>>);

/// The answer of a call that returns one message.
pub fn one<T: Message + Default>(account: &Arc<Account>, message: T) -> Response<T> {
    bypassing(T::default(), stream::iter([Ok(encode(account, message))]).boxed())
}

/// The answer of a call that returns a stream. Each message is begun when the one before it is nearly written, and is
/// then always finished.
pub fn many<T: Message + 'static>(
    account: &Arc<Account>,
    messages: impl Stream<Item = Result<T, Status>> + Send + 'static,
) -> Response<Answers<T>> {
    let account = account.clone();
    bypassing(stream::empty().boxed(), messages.map_ok(move |message| encode(&account, message)).boxed())
}

/// The same response, whose bytes count until they are written.
pub fn counted(mut response: http::Response<Body>, account: Arc<Account>) -> http::Response<Body> {
    match response.extensions_mut().remove::<Bypass>().and_then(|bypass| bypass.0.lock().take()) {
        Some(answers) => response.map(|_| with_trailers(answers)),
        None if response.body().is_end_stream() => response,
        None => response.map(|body| charged(body, account)),
    }
}

fn bypassing<T>(stand_in: T, answers: Answers<Unsent>) -> Response<T> {
    let mut response = Response::new(stand_in);
    response.extensions_mut().insert(Bypass(Arc::new(Mutex::new(Some(answers)))));
    response
}

fn encode(account: &Arc<Account>, message: impl Message) -> Unsent {
    let size = message.encoded_len();
    let mut frame = Vec::with_capacity(PREFIX_BYTES + size);
    frame.put_u8(0);
    frame.put_u32(size as u32);
    message.encode_raw(&mut frame);
    account.charge(frame.into())
}

fn with_trailers(answers: Answers<Unsent>) -> Body {
    let pieces = answers.map_ok(|unsent| stream::iter(unsent.map(Ok))).try_flatten().boxed();
    let frames = stream::unfold(Some(pieces), |pieces| async {
        let mut pieces = pieces?;
        Some(match pieces.next().await.unwrap_or_else(|| Err(Status::ok(""))) {
            Ok(piece) => (Frame::<Bytes>::data(piece), Some(pieces)),
            Err(status) => {
                let mut trailers = HeaderMap::new();
                let _ = status.add_header(&mut trailers);
                (Frame::trailers(trailers), None)
            }
        })
    });
    Body::new(StreamBody::new(detached(frames, 1).map(Ok::<_, Infallible>)))
}

/// It runs a frame ahead, so that an answer counts even if its client allows none of it.
fn charged(body: Body, account: Arc<Account>) -> Body {
    let frames = BodyStream::new(body).map_ok(move |frame| match frame.into_data() {
        Ok(data) => stream::iter(account.charge(data).map(Frame::data).map(Ok::<_, Status>)).left_stream(),
        Err(trailers) => stream::iter([Ok(trailers)]).right_stream(),
    });
    Body::new(StreamBody::new(detached(frames.try_flatten(), 1)))
}
