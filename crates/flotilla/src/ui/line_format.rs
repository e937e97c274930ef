//! How a record is written as a line and read from one.

mod data;
mod json;
mod kcat;
mod numbers;

use anyhow::{Result, anyhow, ensure};
use bytes::Bytes;
use clap::{Args, ValueEnum};
use flotilla_base::quoted;
use flotilla_client::{ConsumedRecord, Message};
use memchr::memmem;

use super::exit::Usage;

#[derive(Args)]
pub struct FormatFlags {
    /// What a line holds
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Name,

    /// Each line is a key, then this, then the value. \t is a tab
    #[arg(long, value_name = "TEXT", value_parser = parse_separator, allow_hyphen_values = true)]
    key_separator: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Name {
    /// The value's bytes
    Text,
    /// The whole record: key, value, headers, timestamp, partition and offset
    Json,
}

fn parse_separator(text: &str) -> Result<String> {
    ensure!(!text.is_empty() && !text.contains('\n'), "a separator is one or more characters within a line");
    Ok(text.replace(r"\t", "\t"))
}

impl FormatFlags {
    pub fn resolve(&self) -> Result<LineFormat, Usage> {
        match (self.format, self.key_separator.clone()) {
            (Name::Text, None) => Ok(LineFormat::Value),
            (Name::Text, Some(separator)) => Ok(LineFormat::KeyAndValue { separator }),
            (Name::Json, None) => Ok(LineFormat::Json { partitions: None }),
            (Name::Json, Some(_)) => Err(Usage(anyhow!("--format json has a field for the key: drop --key-separator"))),
        }
    }
}

pub enum LineFormat {
    Value,
    KeyAndValue {
        separator: String,
    },
    Json {
        /// How many the topic has that is read or written. A copy keeps a key's partition only between equal numbers.
        partitions: Option<u32>,
    },
}

impl LineFormat {
    pub fn partitions(&self) -> Option<u32> {
        if let Self::Json { partitions } = self { *partitions } else { None }
    }

    pub fn set_partitions(&mut self, count: u32) {
        if let Self::Json { partitions } = self {
            *partitions = Some(count);
        }
    }

    /// `None` for a blank line, in a format where that cannot be a record.
    pub fn read(&self, line: Bytes) -> Result<Option<Message>> {
        let is_blank = line.trim_ascii_start().is_empty();
        match self {
            Self::Value => Ok(Some(Message::new(line))),
            Self::KeyAndValue { separator } => match memmem::find(&line, separator.as_bytes()) {
                Some(at) => Ok(Some(Message::new(line.slice(at + separator.len()..)).key(line.slice(..at)))),
                None if is_blank => Ok(None),
                None => Err(anyhow!("it has no {} between key and value", quoted(separator))),
            },
            Self::Json { .. } if is_blank => Ok(None),
            Self::Json { partitions } => json::read(&line, *partitions).map(Some),
        }
    }

    /// Appends a record and its newline.
    pub fn write(&self, consumed: ConsumedRecord, out: &mut Vec<u8>) -> Result<()> {
        let (key, value) = (consumed.record.key.as_deref(), consumed.record.value.as_deref());
        match self {
            Self::Value => out.extend_from_slice(value.unwrap_or_default()),
            Self::KeyAndValue { separator } => {
                for part in [key.unwrap_or_default(), separator.as_bytes(), value.unwrap_or_default()] {
                    out.extend_from_slice(part);
                }
            }
            Self::Json { partitions } => json::write(consumed, *partitions, None, out)?,
        }
        out.push(b'\n');
        Ok(())
    }

    /// Like [`Self::write`], with one valid JSON value in place of the value's bytes.
    pub fn write_decoded(&self, mut consumed: ConsumedRecord, value: &str, out: &mut Vec<u8>) -> Result<()> {
        // JSON has line breaks only between its tokens. All else stays as it is, down to the digits of its numbers.
        let value = value.replace(['\r', '\n'], "");
        let Self::Json { partitions } = self else {
            consumed.record.value = Some(value.into());
            return self.write(consumed, out);
        };
        json::write(consumed, *partitions, Some(&value), out)?;
        out.push(b'\n');
        Ok(())
    }

    /// No longer line can hold a record of `record_bytes`.
    pub fn longest_line(&self, record_bytes: usize) -> usize {
        /// For separators, field names and spaces.
        const SYNTAX_BYTES: usize = 64 << 10;
        let bytes_per_byte = if matches!(self, Self::Json { .. }) { r"\u0000".len() } else { 1 };
        record_bytes * bytes_per_byte + SYNTAX_BYTES
    }
}
