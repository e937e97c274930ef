//! Cuts input into numbered lines of bytes, holding no more than one long line in memory.

use std::io::{self, Read};

use anyhow::{Context, Result, anyhow, bail};
use bytes::Bytes;
use flotilla_base::text::Decoder;
use memchr::{memchr_iter, memrchr};

const READ_BYTES: usize = 128 << 10;

#[derive(Debug)]
pub struct Line {
    /// From 1.
    pub number: u64,
    /// Without its LF. Unless the input is binary, also without a CR before that.
    pub text: Bytes,
}

/// A line grew past the limit before it ended.
#[derive(Debug, thiserror::Error)]
#[error("line {number} is too long")]
pub struct Overlong {
    pub number: u64,
}

pub struct Lines<R> {
    input: R,
    /// `None` for binary input.
    decoder: Option<Decoder>,
    /// Why the input cannot be decoded beyond `unfinished`.
    fault: Option<flotilla_base::Error>,
    max_line_bytes: usize,
    scratch: Vec<u8>,
    /// The start of a line that has not ended yet.
    unfinished: Vec<u8>,
    lines_read: u64,
    ended: bool,
}

impl<R: Read> Lines<R> {
    pub fn new(input: R, is_binary: bool, max_line_bytes: usize) -> Self {
        let (decoder, scratch) = ((!is_binary).then(Decoder::default), vec![0; READ_BYTES]);
        Self {
            input,
            decoder,
            fault: None,
            max_line_bytes,
            scratch,
            unfinished: Vec::new(),
            lines_read: 0,
            ended: false,
        }
    }

    /// Waits for a line, and returns it with any others that have arrived. `None` is the end of the input.
    pub fn next_block(&mut self) -> Result<Option<Vec<Line>>> {
        loop {
            let number = self.lines_read + 1;
            if let Some(fault) = &self.fault {
                return Err(anyhow!("line {number}: {fault}; save it as UTF-8, or add --binary if it is not text"));
            }
            if self.ended {
                return Ok(None);
            }
            if self.unfinished.len() > self.max_line_bytes {
                bail!(Overlong { number });
            }
            let seen = self.unfinished.len();
            self.read_more().with_context(|| format!("cannot read line {number}"))?;
            if let Some(last) = memrchr(b'\n', &self.unfinished[seen..]) {
                let rest = self.unfinished.split_off(seen + last + 1);
                let whole = Bytes::from(std::mem::replace(&mut self.unfinished, rest));
                return Ok(Some(self.split(&whole)));
            }
        }
    }

    fn read_more(&mut self) -> io::Result<()> {
        let piece = match self.input.read(&mut self.scratch) {
            Ok(read) => &self.scratch[..read],
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(()),
            Err(error) => return Err(error),
        };
        self.ended = piece.is_empty();
        match &mut self.decoder {
            Some(decoder) => self.fault = decoder.push(piece, self.ended, &mut self.unfinished).err(),
            None => self.unfinished.extend_from_slice(piece),
        }
        if self.ended && self.fault.is_none() && !self.unfinished.is_empty() {
            self.unfinished.push(b'\n');
        }
        Ok(())
    }

    fn split(&mut self, whole: &Bytes) -> Vec<Line> {
        let mut start = 0;
        let line = |end: usize| {
            let text = &whole[start..end];
            start = end + 1;
            self.lines_read += 1;
            let text = text.strip_suffix(b"\r").filter(|_| self.decoder.is_some()).unwrap_or(text);
            Line { number: self.lines_read, text: whole.slice_ref(text) }
        };
        memchr_iter(b'\n', whole).map(line).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(input: impl Read) -> Vec<Bytes> {
        let mut lines = Lines::new(input, false, 100);
        std::iter::from_fn(|| lines.next_block().unwrap()).flatten().map(|line| line.text).collect()
    }

    #[test]
    fn lines_are_the_same_wherever_a_read_ends() {
        let input = b"a\r\n\n\xff\rb\nlast";
        for cut in 0..=input.len() {
            let (first, second) = input.split_at(cut);
            assert_eq!(texts(first.chain(second)), [&b"a"[..], b"", b"\xff\rb", b"last"], "cut at {cut}");
        }
        assert!(texts(io::empty()).is_empty());
    }

    #[test]
    fn a_line_that_never_ends_is_refused_after_those_before_it() {
        let mut lines = Lines::new(b"a\nb\n".chain(io::repeat(b'x')), false, 100);
        assert_eq!(lines.next_block().unwrap().unwrap().len(), 2);
        assert_eq!(lines.next_block().unwrap_err().downcast::<Overlong>().unwrap().number, 3);
    }
}
