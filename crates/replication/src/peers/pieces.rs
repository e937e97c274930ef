//! Encodes a link's messages so that large payloads are shared in place of being copied.
//!
//! prost copies every field into its buffer. Protobuf allows fields in any order, so each message on the way to a
//! payload has prost encode its other fields, and then adds the one that leads to the payload. The field numbers here
//! are those of `peer.proto`.

use std::mem;

use bytes::{BufMut, Bytes};
use prost::{
    Message,
    encoding::{WireType, encode_key, encode_varint},
};

use crate::wire::{Append, Entry, RaftRequest, Request, Response, raft_request, request, response};

/// Anything smaller is cheaper to copy than to send as a frame of its own.
pub const MIN_SHARED_BYTES: usize = 32 << 10;

#[derive(Default)]
pub struct Pieces {
    closed: Vec<Bytes>,
    /// What has been copied since the last shared piece.
    open: Vec<u8>,
}

impl Pieces {
    /// Adds a message, after gRPC's prefix: that it is not compressed, and its size.
    pub fn push(&mut self, message: impl Gather) {
        self.open.put_u8(0);
        self.open.put_u32(message.encoded_len() as u32);
        message.gather(self);
    }

    /// All that was written, in order.
    pub fn finish(mut self) -> Vec<Bytes> {
        self.close();
        self.closed
    }

    fn close(&mut self) {
        if !self.open.is_empty() {
            self.closed.push(mem::take(&mut self.open).into());
        }
    }

    fn copy(&mut self, fields: &impl Message) -> &mut Self {
        fields.encode_raw(&mut self.open);
        self
    }

    fn begin_field(&mut self, number: u32, size: usize) {
        encode_key(number, WireType::LengthDelimited, &mut self.open);
        encode_varint(size as u64, &mut self.open);
    }

    fn nest(&mut self, number: u32, message: impl Gather) {
        self.begin_field(number, message.encoded_len());
        message.gather(self);
    }

    fn share(&mut self, number: u32, bytes: Bytes) {
        self.begin_field(number, bytes.len());
        self.close();
        self.closed.push(bytes);
    }
}

/// A message that may carry a large payload.
pub trait Gather: Message {
    /// Writes exactly `encoded_len` bytes.
    fn gather(self, out: &mut Pieces);
}

impl Gather for Request {
    fn gather(mut self, out: &mut Pieces) {
        match self.body.take() {
            Some(request::Body::Raft(raft)) => out.copy(&self).nest(3, raft),
            Some(request::Body::Call(call)) if call.len() >= MIN_SHARED_BYTES => out.copy(&self).share(4, call),
            body => Self { body, ..self }.encode_raw(&mut out.open),
        }
    }
}

impl Gather for Response {
    fn gather(mut self, out: &mut Pieces) {
        match self.body.take() {
            Some(response::Body::Call(call)) if call.len() >= MIN_SHARED_BYTES => out.copy(&self).share(7, call),
            body => Self { body, ..self }.encode_raw(&mut out.open),
        }
    }
}

impl Gather for RaftRequest {
    fn gather(mut self, out: &mut Pieces) {
        match self.body.take() {
            Some(raft_request::Body::Append(append)) => out.copy(&self).nest(4, append),
            body => Self { body, ..self }.encode_raw(&mut out.open),
        }
    }
}

impl Gather for Append {
    fn gather(mut self, out: &mut Pieces) {
        let entries = mem::take(&mut self.entries);
        out.copy(&self);
        entries.into_iter().for_each(|entry| out.nest(3, entry));
    }
}

impl Gather for Entry {
    fn gather(mut self, out: &mut Pieces) {
        if self.payload.len() < MIN_SHARED_BYTES {
            return self.encode_raw(&mut out.open);
        }
        let payload = mem::take(&mut self.payload);
        out.copy(&self).share(2, payload);
    }
}

#[cfg(test)]
mod tests {
    use bytes::Buf;

    use super::*;
    use crate::wire::EntryId;

    #[track_caller]
    fn assert_shares<T: Gather + Clone + Default + PartialEq>(message: T, payload: &Bytes) {
        let mut out = Pieces::default();
        out.push(message.clone());
        let pieces = out.finish();
        assert_eq!(pieces[1].as_ptr(), payload.as_ptr());
        let mut bytes = Bytes::from(pieces.concat());
        assert_eq!((bytes.get_u8(), bytes.get_u32() as usize), (0, bytes.len()));
        assert!(T::decode(bytes).unwrap() == message);
    }

    #[test]
    fn a_message_decodes_as_usual_and_a_large_payload_is_not_copied() {
        let large = Bytes::from(vec![7; MIN_SHARED_BYTES]);
        let entry = |payload| Entry { header: "header".into(), payload };
        let entries = vec![entry("small".into()), entry(large.clone()), entry(Bytes::new()), Entry::default()];
        let append = Append { entries, previous: Some(EntryId { term: 1, index: 2 }), committed: None };
        let raft = RaftRequest { log: 3, body: Some(raft_request::Body::Append(append)), ..RaftRequest::default() };
        for body in [request::Body::Raft(raft), request::Body::Call(large.clone())] {
            assert_shares(Request { id: 4, body: Some(body), level: 2 }, &large);
        }
        assert_shares(Response { id: 4, body: Some(response::Body::Call(large.clone())), writes: 5 }, &large);
    }
}
