//! A message as the frames in which it arrived, so that decoding it copies no large payload.
//!
//! A sender gives such a payload a frame of its own: see `pieces.rs`. Every other field is copied out, so that whatever is
//! kept of a message keeps nothing else alive.

use std::collections::VecDeque;

use bytes::{Buf, BufMut, Bytes};

use super::pieces::MIN_SHARED_BYTES;

#[derive(Default)]
pub struct Received {
    /// None is empty.
    frames: VecDeque<Bytes>,
    remaining: usize,
}

impl Received {
    pub fn push(&mut self, frame: Bytes) {
        self.remaining += frame.len();
        self.frames.extend(Some(frame).filter(|frame| !frame.is_empty()));
    }
}

impl Buf for Received {
    fn remaining(&self) -> usize {
        self.remaining
    }

    fn chunk(&self) -> &[u8] {
        self.frames.front().map_or(&[], |frame| frame)
    }

    fn advance(&mut self, mut count: usize) {
        self.remaining -= count;
        while let Some(frame) = self.frames.front_mut() {
            if count < frame.len() {
                return frame.advance(count);
            }
            count -= frame.len();
            self.frames.pop_front();
        }
    }

    fn copy_to_bytes(&mut self, size: usize) -> Bytes {
        if size >= MIN_SHARED_BYTES
            && self.chunk().len() == size
            && let Some(frame) = self.frames.pop_front()
        {
            self.remaining -= size;
            return frame;
        }
        let mut copy = Vec::with_capacity(size);
        copy.put(self.take(size));
        copy.into()
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;
    use crate::wire::Entry;

    fn decode(frames: impl IntoIterator<Item = Bytes>) -> Entry {
        let mut received = Received::default();
        frames.into_iter().for_each(|frame| received.push(frame));
        Entry::decode(received).unwrap()
    }

    #[test]
    fn only_a_large_field_that_ends_its_frame_is_shared() {
        let entry = Entry { header: "header".into(), payload: vec![7; MIN_SHARED_BYTES].into() };
        let whole = Bytes::from(entry.encode_to_vec());
        let payload_start = whole.len() - MIN_SHARED_BYTES;
        for cut in 0..payload_start + 3 {
            let decoded = decode([whole.slice(..cut), Bytes::new(), whole.slice(cut..)]);
            let is_shared = |field: &Bytes| whole.as_ptr_range().contains(&field.as_ptr());
            assert_eq!(decoded, entry);
            assert_eq!((is_shared(&decoded.header), is_shared(&decoded.payload)), (false, cut <= payload_start));
        }
    }
}
