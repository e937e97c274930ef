//! Keeps a retriable refusal from turning into a sequence error for the batches behind it.
//!
//! To librdkafka, `OUT_OF_ORDER_SEQUENCE_NUMBER` is fatal for its oldest batch in flight. For a later one it starts a new
//! epoch, for all of its partitions. Each batch whose outcome it does not know is then sent under a new sequence, and may
//! be stored twice. So a batch that is out of sequence only because an earlier one has to be sent again gets the same
//! retriable error as that one.

use std::collections::HashMap;

use flotilla_base::limits::MAX_PARTITIONS;
use flotilla_record::Producer;
use kafka_protocol::ResponseError;

use crate::{
    place::{Place, Stream},
    refusal::Refusal,
};

/// The streams whose latest answer on a connection was a retriable error, with the batch that got it.
#[derive(Default)]
pub struct Retries(HashMap<Stream, (Producer, ResponseError)>);

impl Retries {
    /// Takes each batch's outcome in the order of the answers, and gives the one to tell the client.
    ///
    /// A batch is excused once. If it comes again without the earlier one, its client has given that up, and the gap is real.
    pub fn review<T>(&mut self, place: &Place, mut outcome: Result<T, Refusal>) -> Result<T, Refusal> {
        let previous = self.0.remove(&place.stream());
        if let Err(refusal) = &mut outcome {
            if let Some((earlier, error)) = previous
                && refusal.error == ResponseError::OutOfOrderSequenceNumber
                && place.follows(earlier)
            {
                let message = format!("the batch with sequence {} must be sent again first", earlier.base_sequence);
                *refusal = Refusal::new(error, message);
            }
            // librdkafka gives a corrupt batch up, and would give up the sound ones behind it too.
            if refusal.error.is_retriable() && refusal.error != ResponseError::CorruptMessage {
                self.0.insert(place.stream(), (place.producer, refusal.error));
            }
        }
        outcome
    }

    pub fn are_too_many(&self) -> bool {
        self.0.len() > MAX_PARTITIONS
    }
}
