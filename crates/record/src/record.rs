//! One record, and its form inside a batch.

use bytes::Bytes;

use crate::{Error, MAX_HEADERS, varint};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Record {
    /// An absent key or value differs from an empty one.
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    /// In order. Names may repeat.
    pub headers: Vec<Header>,
    /// Milliseconds since 1970, UTC.
    pub timestamp_ms: i64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Header {
    pub name: String,
    pub value: Option<Bytes>,
}

/// A record's place in its batch, as distances from the batch's base offset and base timestamp.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Deltas {
    pub offset: i32,
    pub timestamp_ms: i64,
}

impl Record {
    /// The size of its key, its value, and its headers' names and values.
    pub fn content_bytes(&self) -> usize {
        let headers = self.headers.iter().map(|header| header.name.len() + length(header.value.as_deref()));
        length(self.key.as_deref()) + length(self.value.as_deref()) + headers.sum::<usize>()
    }

    pub(crate) fn encoded_bytes(&self, deltas: Deltas) -> usize {
        let body = self.body_bytes(deltas);
        varint::size(body as i64) + body
    }

    pub(crate) fn encode(&self, deltas: Deltas, out: &mut Vec<u8>) {
        varint::write(self.body_bytes(deltas) as i64, out);
        out.push(0); // Attributes, of which none is defined.
        varint::write(deltas.timestamp_ms, out);
        varint::write(deltas.offset.into(), out);
        write_field(self.key.as_deref(), out);
        write_field(self.value.as_deref(), out);
        varint::write(self.headers.len() as i64, out);
        for header in &self.headers {
            write_field(Some(header.name.as_bytes()), out);
            write_field(header.value.as_deref(), out);
        }
    }

    fn body_bytes(&self, deltas: Deltas) -> usize {
        let header = |header: &Header| field_bytes(Some(header.name.as_bytes())) + field_bytes(header.value.as_deref());
        1 + varint::size(deltas.timestamp_ms)
            + varint::size(deltas.offset.into())
            + field_bytes(self.key.as_deref())
            + field_bytes(self.value.as_deref())
            + varint::size(self.headers.len() as i64)
            + self.headers.iter().map(header).sum::<usize>()
    }
}

/// A record as it lies in a batch, apart from its headers.
pub(crate) struct RecordView<'a> {
    pub deltas: Deltas,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    pub content_bytes: usize,
}

impl<'a> RecordView<'a> {
    /// Takes one record off the front of `input`, and passes each of its headers to `on_header`.
    pub fn read(input: &mut &'a [u8], mut on_header: impl FnMut(&'a str, Option<&'a [u8]>)) -> Result<Self, Error> {
        let Some([_attributes, body @ ..]) = read_field(input)? else {
            return Err(Error::Malformed("it is empty"));
        };
        let mut body = body;
        let timestamp_ms = varint::read_i64(&mut body)?;
        let deltas = Deltas { timestamp_ms, offset: varint::read_i32(&mut body)? };
        let (key, value) = (read_field(&mut body)?, read_field(&mut body)?);
        let mut content_bytes = length(key) + length(value);
        for _ in 0..read_header_count(&mut body)? {
            let name = read_field(&mut body)?.ok_or(Error::Malformed("a header has no name"))?;
            let value = read_field(&mut body)?;
            content_bytes += name.len() + length(value);
            on_header(str::from_utf8(name).map_err(|_| Error::HeaderName)?, value);
        }
        if !body.is_empty() {
            return Err(Error::Malformed("it is longer than its fields"));
        }
        Ok(Self { deltas, key, value, content_bytes })
    }
}

const ABSENT: i32 = -1;

fn length(field: Option<&[u8]>) -> usize {
    field.map_or(0, <[u8]>::len)
}

fn declared_length(field: Option<&[u8]>) -> i64 {
    field.map_or(ABSENT.into(), |bytes| bytes.len() as i64)
}

fn field_bytes(field: Option<&[u8]>) -> usize {
    varint::size(declared_length(field)) + length(field)
}

fn write_field(field: Option<&[u8]>, out: &mut Vec<u8>) {
    varint::write(declared_length(field), out);
    out.extend_from_slice(field.unwrap_or_default());
}

fn read_field<'a>(input: &mut &'a [u8]) -> Result<Option<&'a [u8]>, Error> {
    match varint::read_i32(input)? {
        ABSENT => Ok(None),
        ..0 => Err(Error::Malformed("a length is negative")),
        length => input.split_off(..length as usize).map(Some).ok_or(Error::Malformed("a length runs past the end")),
    }
}

fn read_header_count(input: &mut &[u8]) -> Result<usize, Error> {
    match usize::try_from(varint::read_i32(input)?) {
        Ok(count @ ..=MAX_HEADERS) => Ok(count),
        Ok(count) => Err(Error::TooManyHeaders(count)),
        Err(_) => Err(Error::Malformed("its header count is negative")),
    }
}
