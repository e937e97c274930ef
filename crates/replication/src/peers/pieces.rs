//! A buffer to encode into that shares large `Bytes` in place of copying them.
//!
//! prost writes only to a `BufMut`, which is an `unsafe` trait.

#![allow(unsafe_code)]

use bytes::{Buf, BufMut, Bytes, buf::UninitSlice};

/// Anything smaller is cheaper to copy than to send as a frame of its own.
const MIN_SHARED_BYTES: usize = 32 << 10;

#[derive(Default)]
pub struct Pieces {
    closed: Vec<Bytes>,
    /// What has been copied since the last shared piece.
    open: Vec<u8>,
}

impl Pieces {
    /// All that was written, in order.
    pub fn finish(mut self) -> Vec<Bytes> {
        self.close();
        self.closed
    }

    fn close(&mut self) {
        if !self.open.is_empty() {
            self.closed.push(std::mem::take(&mut self.open).into());
        }
    }
}

// SAFETY: the three methods on which the trait's contract rests are those of one `Vec`.
unsafe impl BufMut for Pieces {
    fn remaining_mut(&self) -> usize {
        self.open.remaining_mut()
    }

    unsafe fn advance_mut(&mut self, count: usize) {
        // SAFETY: the caller has initialized that much of `chunk_mut`, which is this `Vec`'s.
        unsafe { self.open.advance_mut(count) }
    }

    fn chunk_mut(&mut self) -> &mut UninitSlice {
        self.open.chunk_mut()
    }

    fn put_slice(&mut self, source: &[u8]) {
        self.open.extend_from_slice(source);
    }

    fn put<T: Buf>(&mut self, mut source: T) {
        if source.remaining() < MIN_SHARED_BYTES {
            return self.open.put(source);
        }
        self.close();
        self.closed.push(source.copy_to_bytes(source.remaining()));
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;
    use crate::wire::{Append, Entry};

    #[test]
    fn a_message_has_its_usual_bytes_and_a_large_payload_is_not_copied() {
        let entry = |size| Entry { header: "header".into(), payload: vec![7; size].into() };
        let append = Append { entries: vec![entry(10), entry(MIN_SHARED_BYTES), entry(10)], ..Append::default() };
        let mut out = Pieces::default();
        append.encode_raw(&mut out);
        let pieces = out.finish();
        assert_eq!(pieces.concat(), append.encode_to_vec());
        assert_eq!(pieces[1].as_ptr(), append.entries[1].payload.as_ptr());
    }
}
