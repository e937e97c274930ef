//! The codecs, in the framings that Kafka's clients use.

use std::io::{self, Read, Write};

use bytes::Bytes;
use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};

use crate::{Compression, Error};

/// Starts snappy data in the framing of Java's Xerial library. Two version numbers follow, then sized blocks.
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";
const XERIAL_VERSIONS_BYTES: usize = 8;
/// The best that snappy can do is a three-byte instruction that copies 64 bytes.
const SNAPPY_MAX_RATIO: usize = 22;
/// zstd's levels up to 19 ask for windows of at most 8 MiB, however little they compress.
const ZSTD_USUAL_WINDOW_LOG: u32 = 23;
const ZSTD_MAX_WINDOW_LOG: u32 = 27;

impl Compression {
    pub(crate) fn from_code(code: u8) -> Result<Self, Error> {
        Self::ALL.get(usize::from(code)).copied().ok_or(Error::UnknownCodec(code))
    }

    pub(crate) fn compress(self, input: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        match self {
            Self::None => out.extend_from_slice(input),
            Self::Gzip => {
                let mut encoder = flate2::write::GzEncoder::new(out, flate2::Compression::default());
                encoder.write_all(input)?;
                encoder.finish()?;
            }
            Self::Snappy => out.extend(snap::raw::Encoder::new().compress_vec(input)?),
            Self::Lz4 => {
                let mut encoder = FrameEncoder::with_frame_info(FrameInfo::new().block_size(BlockSize::Max64KB), out);
                encoder.write_all(input)?;
                encoder.finish()?;
            }
            Self::Zstd => out.extend(zstd::bulk::compress(input, zstd::DEFAULT_COMPRESSION_LEVEL)?),
        }
        Ok(())
    }

    /// The limit does not apply to data that is not compressed, which takes no more memory than it already has.
    pub(crate) fn decompress(self, input: Bytes, limit: usize) -> Result<Bytes, Error> {
        let output = match self {
            Self::None => return Ok(input),
            Self::Gzip => read_bounded(flate2::bufread::MultiGzDecoder::new(&input[..]), limit),
            Self::Snappy => snappy(&input, limit),
            Self::Lz4 => lz4(&input, limit),
            Self::Zstd => zstd(&input, limit),
        };
        output.map(Bytes::from).map_err(|failure| match failure {
            Failure::TooLarge => Error::TooLarge { limit },
            Failure::Damaged(cause) => Error::Decompression { codec: self, cause },
        })
    }
}

enum Failure {
    TooLarge,
    Damaged(String),
}

fn damaged(cause: impl ToString) -> Failure {
    Failure::Damaged(cause.to_string())
}

fn read_bounded(mut decoder: impl Read, limit: usize) -> Result<Vec<u8>, Failure> {
    let mut out = Vec::new();
    let read = decoder.by_ref().take(limit as u64).read_to_end(&mut out).map_err(damaged)?;
    if read == limit && decoder.read(&mut [0]).map_err(damaged)? > 0 {
        return Err(Failure::TooLarge);
    }
    Ok(out)
}

/// Takes a single frame: each frame costs up to 4 MiB of buffer to set up, however small it is.
fn lz4(mut input: &[u8], limit: usize) -> Result<Vec<u8>, Failure> {
    let out = read_bounded(FrameDecoder::new(&mut input), limit)?;
    if input.is_empty() { Ok(out) } else { Err(damaged("bytes follow the frame")) }
}

/// A frame's header says how large a window to allocate, so that needs a bound of its own.
fn zstd(input: &[u8], limit: usize) -> Result<Vec<u8>, Failure> {
    let window_log = (limit.saturating_sub(1).max(1).ilog2() + 1).clamp(ZSTD_USUAL_WINDOW_LOG, ZSTD_MAX_WINDOW_LOG);
    let mut decoder = zstd::Decoder::with_buffer(input).map_err(damaged)?;
    decoder.window_log_max(window_log).map_err(damaged)?;
    read_bounded(decoder, limit)
}

fn snappy(input: &[u8], limit: usize) -> Result<Vec<u8>, Failure> {
    let mut out = Vec::new();
    let Some(framed) = input.strip_prefix(XERIAL_MAGIC) else {
        snappy_block(input, limit, &mut out)?;
        return Ok(out);
    };
    let cut_short = || damaged("it is cut short");
    let mut blocks = framed.get(XERIAL_VERSIONS_BYTES..).ok_or_else(cut_short)?;
    while !blocks.is_empty() {
        let (size, rest) = blocks.split_first_chunk().ok_or_else(cut_short)?;
        let (block, rest) = rest.split_at_checked(u32::from_be_bytes(*size) as usize).ok_or_else(cut_short)?;
        snappy_block(block, limit, &mut out)?;
        blocks = rest;
    }
    Ok(out)
}

fn snappy_block(block: &[u8], limit: usize, out: &mut Vec<u8>) -> Result<(), Failure> {
    let (start, size) = (out.len(), snap::raw::decompress_len(block).map_err(damaged)?);
    if size > limit - start {
        return Err(Failure::TooLarge);
    }
    if size > block.len().saturating_mul(SNAPPY_MAX_RATIO) {
        return Err(damaged("a block declares more than it can hold"));
    }
    out.resize(start + size, 0);
    snap::raw::Decoder::new().decompress(block, &mut out[start..]).map_err(damaged)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Fault;
    use crate::UnknownCompression;

    const CODECS: [Compression; 4] = [Compression::Gzip, Compression::Snappy, Compression::Lz4, Compression::Zstd];

    fn compressed(codec: Compression, input: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        codec.compress(input, &mut out).unwrap();
        out
    }

    fn expand(codec: Compression, input: Vec<u8>, limit: usize) -> Result<Bytes, Fault> {
        codec.decompress(input.into(), limit).map_err(|error| error.kind())
    }

    fn xerial(blocks: &[&[u8]]) -> Vec<u8> {
        let mut framed = [XERIAL_MAGIC, &[0, 0, 0, 1, 0, 0, 0, 1]].concat();
        for block in blocks.iter().map(|block| compressed(Compression::Snappy, block)) {
            framed.extend((block.len() as u32).to_be_bytes());
            framed.extend(block);
        }
        framed
    }

    #[test]
    fn names_read_back() {
        for codec in Compression::ALL {
            assert_eq!(codec.to_string().to_uppercase().parse(), Ok(codec));
            assert_eq!(Compression::from_code(codec as u8), Ok(codec));
        }
        assert_eq!("brotli".parse::<Compression>(), Err(UnknownCompression));
    }

    #[test]
    fn a_bomb_stops_at_the_limit_exactly() {
        let zeros = vec![0; 4 << 20];
        for codec in CODECS {
            let bomb = compressed(codec, &zeros);
            assert_eq!(expand(codec, bomb.clone(), zeros.len()).map(|out| out.len()), Ok(zeros.len()), "{codec}");
            assert_eq!(expand(codec, bomb, zeros.len() - 1), Err(Fault::TooLarge), "{codec}");
        }
    }

    #[test]
    fn parts_are_joined_and_share_the_limit() {
        let parts = |codec| (codec, [compressed(codec, b"flot"), compressed(codec, b"illa")].concat());
        for (codec, input) in
            [parts(Compression::Gzip), parts(Compression::Zstd), (Compression::Snappy, xerial(&[b"flot", b"illa"]))]
        {
            assert_eq!(expand(codec, input.clone(), 8), Ok("flotilla".into()), "{codec}");
            assert_eq!(expand(codec, input, 7), Err(Fault::TooLarge), "{codec}");
        }
    }

    #[test]
    fn cut_or_padded_data_is_corrupt() {
        let text = b"a flotilla is a small fleet";
        let inputs = CODECS.map(|codec| (codec, compressed(codec, text)));
        for (codec, input) in inputs.into_iter().chain([(Compression::Snappy, xerial(&[text]))]) {
            assert_eq!(expand(codec, input[..input.len() - 9].to_vec(), 100), Err(Fault::Corrupt), "{codec}");
            assert_eq!(expand(codec, [&input[..], b"junk"].concat(), 100), Err(Fault::Corrupt), "{codec}");
        }
    }

    #[test]
    fn declared_sizes_are_not_believed() {
        let snappy_of_32_mib = vec![0x80, 0x80, 0x80, 0x10, 0];
        let error = Compression::Snappy.decompress(snappy_of_32_mib.into(), 64 << 20).unwrap_err();
        assert!(error.to_string().contains("declares more than it can hold"), "{error}");

        let empty_zstd = |window_log: u8| vec![0x28, 0xb5, 0x2f, 0xfd, 0, (window_log - 10) << 3, 1, 0, 0];
        assert_eq!(expand(Compression::Zstd, empty_zstd(23), 100), Ok(Bytes::new()));
        assert_eq!(expand(Compression::Zstd, empty_zstd(27), 64 << 20), Err(Fault::Corrupt));
    }
}
