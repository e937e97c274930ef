//! Small text files, however an editor saved them.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result, bail, ensure};
use flotilla_base::text;
pub use flotilla_base::text::line_at;

const MAX_BYTES: u64 = 1 << 20;

/// Reads UTF-8, or UTF-16 with a byte-order mark. The lines of the result end in `\n`.
pub fn read(path: &Path) -> Result<String> {
    let bytes = read_bytes(path)?;
    decode(&bytes).with_context(|| format!("cannot read {}", path.display()))
}

fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(bytes.len() as u64 <= MAX_BYTES, "{} is over 1 MiB, which is too large to hold settings", path.display());
    Ok(bytes)
}

fn decode(bytes: &[u8]) -> Result<String> {
    let text = text::decode(bytes)?.replace("\r\n", "\n").replace('\r', "\n");
    // No format that is read here allows a NUL, and their parsers would not name the usual cause.
    if let Some(position) = text.find('\0') {
        bail!("line {} is not UTF-8 text; save the file as UTF-8", line_at(&text, position));
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_ends_make_no_difference() {
        for text in ["\u{feff}é\r\nb\r\n", "é\rb\r"] {
            assert_eq!(decode(text.as_bytes()).unwrap(), "é\nb\n");
        }
    }

    #[test]
    fn another_encoding_is_refused_by_line() {
        for bytes in [&b"a\ncaf\xe9\n"[..], b"\n\0a\0"] {
            assert_eq!(decode(bytes).unwrap_err().to_string(), "line 2 is not UTF-8 text; save the file as UTF-8");
        }
    }
}
