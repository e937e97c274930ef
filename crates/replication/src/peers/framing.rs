//! gRPC's framing for the `Link` stream, in place of tonic's.
//!
//! tonic copies each message into a buffer that stays as large as the largest message for as long as the stream lasts. A
//! link lasts for months, and there are four such buffers for each peer's entries and calls. Here a payload is sent from
//! where it lies, however many followers it goes to, and is stored from the frame in which it arrives.

use std::convert::Infallible;

use bytes::{Buf, Bytes};
use futures::{
    Stream, StreamExt,
    stream::{self, BoxStream},
};
use http::HeaderMap;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Frame;
use prost::Message;
use tonic::{Code, Status, body::Body};

use super::{
    handshake::MAX_MESSAGE_BYTES,
    pieces::{Gather, Pieces},
    received::Received,
};

pub const LINK_PATH: &str = "/flotilla.peer.v1.Peer/Link";
pub const CONTENT_TYPE: &str = "application/grpc";
/// Whether the message is compressed, and its size.
const PREFIX_BYTES: usize = 5;
/// How many messages that are ready together go out in one write.
const MESSAGES_AT_ONCE: usize = 256;

pub type Messages<T> = BoxStream<'static, Result<T, Status>>;

pub fn request_body<T: Gather + 'static>(messages: impl Stream<Item = T> + Send + 'static) -> Body {
    Body::new(StreamBody::new(frames(messages.map(Ok)).map(Ok::<_, Infallible>)))
}

/// It ends at the first error, which the trailers then carry.
pub fn response_body<T: Gather + 'static>(messages: Messages<T>) -> Body {
    let frames = frames(messages.chain(stream::iter([Err(Status::ok(""))]))).boxed();
    let until_trailers = stream::unfold(Some(frames), |frames| async {
        let mut frames = frames?;
        let frame = frames.next().await?;
        let rest = frame.is_data().then_some(frames);
        Some((Ok::<_, Infallible>(frame), rest))
    });
    Body::new(StreamBody::new(until_trailers))
}

fn frames<T: Gather>(messages: impl Stream<Item = Result<T, Status>>) -> impl Stream<Item = Frame<Bytes>> {
    messages.ready_chunks(MESSAGES_AT_ONCE).flat_map(|ready| {
        let (mut out, mut end) = (Pieces::default(), None);
        for message in ready {
            match message {
                Ok(message) => out.push(message),
                Err(status) => {
                    let mut trailers = HeaderMap::new();
                    let _ = status.add_header(&mut trailers);
                    end = Some(Frame::trailers(trailers));
                    break;
                }
            }
        }
        stream::iter(out.finish().into_iter().map(Frame::data).chain(end))
    })
}

pub fn messages<T: Message + Default + 'static>(body: Body) -> Messages<T> {
    let next = |mut input: Input| async move {
        if !input.has_more().await? {
            return Ok(None);
        }
        let mut prefix = input.read(PREFIX_BYTES).await?;
        let (compression, size) = (prefix.get_u8(), prefix.get_u32() as usize);
        if compression != 0 || size > MAX_MESSAGE_BYTES {
            return Err(Status::out_of_range(format!("a message is compressed, or over {MAX_MESSAGE_BYTES} bytes")));
        }
        let message = T::decode(input.read(size).await?).map_err(|cause| Status::internal(cause.to_string()))?;
        Ok(Some((message, input)))
    };
    stream::try_unfold(Input { body, unread: Bytes::new() }, next).boxed()
}

/// The error that headers or trailers carry, if they carry one.
pub fn check_status(headers: &HeaderMap) -> Result<(), Status> {
    Status::from_header_map(headers).filter(|status| status.code() != Code::Ok).map_or(Ok(()), Err)
}

struct Input {
    body: Body,
    /// The rest of the latest frame.
    unread: Bytes,
}

impl Input {
    async fn read(&mut self, size: usize) -> Result<Received, Status> {
        let mut received = Received::default();
        while received.remaining() < size {
            if !self.has_more().await? {
                return Err(Status::internal("the stream ends in the middle of a message"));
            }
            received.push(self.unread.split_to(self.unread.len().min(size - received.remaining())));
        }
        Ok(received)
    }

    async fn has_more(&mut self) -> Result<bool, Status> {
        while self.unread.is_empty() {
            let Some(frame) = self.body.frame().await else { return Ok(false) };
            match frame?.into_data() {
                Ok(data) => self.unread = data,
                Err(frame) => return frame.trailers_ref().map_or(Ok(()), check_status).map(|()| false),
            }
        }
        Ok(true)
    }
}
