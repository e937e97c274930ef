//! How much memory decoding a message will take, found without decoding it.

use flotilla_base::{ErrorKind, limits::MAX_REQUEST_ITEMS};
use prost::{
    DecodeError,
    encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field},
};
use tonic::Status;

use super::malformed;
use crate::status::IntoStatus;

/// A record or a header, in all the forms that it takes on its way into a batch. It can be two bytes on the wire.
const ITEM_BYTES: usize = 256;
/// The most that a byte of any other message grows to: an empty string in a list takes two bytes, and becomes 24.
const MAX_GROWTH: usize = 16;
/// For all requests together. The heaviest one fits.
pub const BUDGET_BYTES: usize = MAX_REQUEST_ITEMS * ITEM_BYTES;

/// `ProduceRequest.records` and `Record.headers`.
const RECORDS_FIELD: u32 = 2;
const HEADERS_FIELD: u32 = 3;

pub type Weigh = fn(&[u8]) -> Result<usize, Status>;

/// `None` for a call that carries no records.
pub fn of_records_call(path: &str) -> Option<Weigh> {
    match path.strip_prefix("/flotilla.v1.Records/")? {
        "Produce" | "ProduceStream" => Some(of_records),
        // The batch stays where it is.
        "ProduceBatches" => Some(|_| Ok(0)),
        _ => None,
    }
}

pub fn of_any(message: &[u8]) -> Result<usize, Status> {
    Ok(message.len() * MAX_GROWTH)
}

fn of_records(mut request: &[u8]) -> Result<usize, Status> {
    let mut items = 0;
    let mut count = || {
        items += 1;
        if items > MAX_REQUEST_ITEMS {
            let why =
                format!("the request has more than {MAX_REQUEST_ITEMS} records and headers: send fewer at a time");
            return Err(ErrorKind::TooLarge.with(why).into_status());
        }
        Ok(())
    };
    while let Some(mut record) = next_field(&mut request, RECORDS_FIELD).map_err(malformed)? {
        count()?;
        while next_field(&mut record, HEADERS_FIELD).map_err(malformed)?.is_some() {
            count()?;
        }
    }
    Ok(items * ITEM_BYTES)
}

/// Moves past the next embedded message with this field number, and returns it.
fn next_field<'a>(message: &mut &'a [u8], wanted: u32) -> Result<Option<&'a [u8]>, DecodeError> {
    while !message.is_empty() {
        let (number, wire_type) = decode_key(message)?;
        let mut field = *message;
        skip_field(wire_type, number, message, DecodeContext::default())?;
        if (number, wire_type) == (wanted, WireType::LengthDelimited) {
            let size = decode_varint(&mut field)?;
            return Ok(Some(&field[..size as usize]));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use flotilla_proto::v1::{Header, ProduceRequest, Record};
    use prost::Message;

    use super::*;

    #[test]
    fn records_and_headers_are_counted_and_nothing_else() {
        let header = Header { name: "name".into(), value: Some("\x1a\0".into()) };
        let record =
            Record { key: None, value: Some("\x12\0".into()), headers: vec![header; 2], timestamp_ms: Some(-1) };
        let request =
            ProduceRequest { topic: "t".into(), records: vec![record; 3], partition: Some(1), ..Default::default() }
                .encode_to_vec();
        assert_eq!(of_records(&request).unwrap(), 9 * ITEM_BYTES);
        for end in 0..request.len() {
            assert_eq!(of_records(&request[..end]).is_ok(), ProduceRequest::decode(&request[..end]).is_ok());
        }
    }
}
