//! The one rule by which input becomes UTF-8: its byte-order mark decides, and nothing is guessed from its content.
//!
//! Input that starts with a UTF-16 mark is decoded. Any other input keeps its bytes, apart from a leading UTF-8 mark.

use encoding_rs::{DecoderResult, Encoding, UTF_8};

use crate::{ErrorKind, Result};

/// UTF-32's little-endian mark begins with UTF-16's, so it has to be told apart first.
const UTF_32_MARKS: [[u8; 4]; 2] = [[0xff, 0xfe, 0, 0], [0, 0, 0xfe, 0xff]];

/// Decodes input that arrives in pieces.
#[derive(Default)]
pub struct Decoder {
    /// The first bytes of the input, while they are too few to show the mark.
    head: Vec<u8>,
    marked: Option<Marked>,
}

enum Marked {
    AsItIs,
    Utf16(encoding_rs::Decoder),
}

impl Decoder {
    /// Appends the next piece to `out`. After an error, `out` holds everything before the fault.
    pub fn push(&mut self, piece: &[u8], is_last: bool, out: &mut Vec<u8>) -> Result<()> {
        match &mut self.marked {
            Some(Marked::AsItIs) => out.extend_from_slice(piece),
            Some(Marked::Utf16(decoder)) => {
                let mut text = String::with_capacity(decoder.max_utf8_buffer_length(piece.len()).unwrap_or_default());
                let (outcome, _) = decoder.decode_to_string_without_replacement(piece, &mut text, is_last);
                out.extend_from_slice(text.as_bytes());
                if outcome != DecoderResult::InputEmpty {
                    let cause = "it is not valid UTF-16, though the input starts with that byte-order mark";
                    return Err(ErrorKind::InvalidRequest.with(cause));
                }
            }
            None => {
                self.head.extend_from_slice(piece);
                // No mark holds a line end, so a short first line need not wait for more.
                if is_last || self.head.len() >= UTF_32_MARKS[0].len() || self.head.contains(&b'\n') {
                    let head = std::mem::take(&mut self.head);
                    let (marked, mark_bytes) = read_mark(&head)?;
                    self.marked = Some(marked);
                    self.push(&head[mark_bytes..], is_last, out)?;
                }
            }
        }
        Ok(())
    }
}

fn read_mark(head: &[u8]) -> Result<(Marked, usize)> {
    if UTF_32_MARKS.iter().any(|mark| head.starts_with(mark)) {
        return Err(ErrorKind::InvalidRequest.with("the input starts with the byte-order mark of UTF-32"));
    }
    Ok(match Encoding::for_bom(head).unwrap_or((UTF_8, 0)) {
        (encoding, mark_bytes) if encoding == UTF_8 => (Marked::AsItIs, mark_bytes),
        (encoding, mark_bytes) => (Marked::Utf16(encoding.new_decoder_without_bom_handling()), mark_bytes),
    })
}

/// Decodes a whole input in which bytes that are not UTF-8 may stay. An error names the line.
pub fn decode_bytes(input: &[u8]) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    match Decoder::default().push(input, true, &mut out) {
        Ok(()) => Ok(out),
        Err(error) => Err(error.kind.with(format!("line {}: {error}; save it as UTF-8", line_at(&out, out.len())))),
    }
}

/// Decodes a whole input that must be text. An error names the line.
pub fn decode(input: &[u8]) -> Result<String> {
    String::from_utf8(decode_bytes(input)?).map_err(|error| {
        let line = line_at(error.as_bytes(), error.utf8_error().valid_up_to());
        ErrorKind::InvalidRequest.with(format!("line {line} is not UTF-8 text; save the file as UTF-8"))
    })
}

/// The number of the line that holds the byte at `position`.
pub fn line_at(text: impl AsRef<[u8]>, position: usize) -> usize {
    1 + text.as_ref().iter().take(position).filter(|&&byte| byte == b'\n').count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marked_text_becomes_utf8_wherever_it_is_cut() {
        for text in ["上 é 🚢\r\nb\u{fffd}\r\n", "上", "\u{feff}a", ""] {
            let marked = format!("\u{feff}{text}");
            let little: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
            let big: Vec<u8> = marked.encode_utf16().flat_map(u16::to_be_bytes).collect();
            for input in [marked.as_bytes(), &little, &big] {
                for cut in 0..=input.len() {
                    let (mut decoder, mut out) = (Decoder::default(), Vec::new());
                    decoder.push(&input[..cut], false, &mut out).unwrap();
                    decoder.push(&input[cut..], true, &mut out).unwrap();
                    assert_eq!(out, text.as_bytes(), "{input:?} cut at {cut}");
                }
            }
        }
    }

    #[test]
    fn input_without_a_mark_keeps_its_bytes() {
        for input in [&b"a\0\n\0b\0\n\0"[..], b"\xff\n", b"\xef\xbb", b""] {
            assert_eq!(decode_bytes(input).unwrap(), input);
        }
    }

    #[test]
    fn nothing_is_replaced() {
        for (input, why) in [
            (&b"a\ncaf\xe9\n"[..], "line 2 is not UTF-8"),
            (b"\xff\xfea\0\n\0\x3d\xd8\n\0", "line 2: it is not valid UTF-16"),
            (b"\xfe\xff\0a\0", "line 1: it is not valid UTF-16"),
            (b"\xff\xfe\0\0a\0\0\0", "UTF-32"),
        ] {
            let error = decode(input).unwrap_err().to_string();
            assert!(error.contains(why), "{error}");
        }
    }
}
