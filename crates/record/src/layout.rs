//! Where each field of a batch's header lies. Numbers are big-endian.

use std::marker::PhantomData;

/// The size of a batch before its records.
pub const HEADER_BYTES: usize = 61;

pub const LENGTH: Field<i32> = Field::at(8);
pub const LEADER_EPOCH: Field<i32> = Field::at(12);
pub const MAGIC: Field<u8> = Field::at(16);
pub const CHECKSUM: Field<u32> = Field::at(17);
pub const ATTRIBUTES: Field<u16> = Field::at(21);
pub const LAST_OFFSET_DELTA: Field<i32> = Field::at(23);
pub const BASE_TIMESTAMP: Field<i64> = Field::at(27);
pub const MAX_TIMESTAMP: Field<i64> = Field::at(35);
pub const PRODUCER_ID: Field<i64> = Field::at(43);
pub const PRODUCER_EPOCH: Field<i16> = Field::at(51);
pub const BASE_SEQUENCE: Field<i32> = Field::at(53);
pub const RECORD_COUNT: Field<i32> = Field::at(57);

/// The value of [`MAGIC`].
pub const FORMAT: u8 = 2;
/// [`LENGTH`] counts the bytes after itself.
pub const UNCOUNTED_BYTES: usize = LEADER_EPOCH.start;

// The bits of `ATTRIBUTES`.
pub const CODEC: u16 = 0b111;
pub const APPEND_TIME: u16 = 1 << 3;
pub const TRANSACTIONAL: u16 = 1 << 4;
pub const CONTROL: u16 = 1 << 5;

pub struct Field<T> {
    pub start: usize,
    number: PhantomData<T>,
}

impl<T> Field<T> {
    const fn at(start: usize) -> Self {
        Self { start, number: PhantomData }
    }
}

macro_rules! accessors {
    ($($number:ty),*) => {$(
        impl Field<$number> {
            pub fn get(&self, batch: &[u8]) -> $number {
                <$number>::from_be_bytes(*batch[self.start..].first_chunk().expect("the header is whole"))
            }

            pub fn set(&self, batch: &mut [u8], value: $number) {
                batch[self.start..][..size_of::<$number>()].copy_from_slice(&value.to_be_bytes());
            }
        }
    )*};
}
accessors!(u8, u16, i16, u32, i32, i64);

pub fn set_producer(batch: &mut [u8], producer: Producer) {
    PRODUCER_ID.set(batch, producer.id);
    PRODUCER_EPOCH.set(batch, producer.epoch);
    BASE_SEQUENCE.set(batch, producer.base_sequence);
}

/// The CRC-32C of everything after [`CHECKSUM`].
pub fn checksum(batch: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(&batch[ATTRIBUTES.start..])
}

/// The most headers that one record may have. An empty header takes two bytes in a batch and 56 once decoded.
pub const MAX_HEADERS: usize = 1024;

/// Who wrote a batch, and where it lies in that writer's sequence for the partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Producer {
    pub id: i64,
    pub epoch: i16,
    /// The number of the batch's first record.
    pub base_sequence: i32,
}

impl Producer {
    pub(crate) const ANONYMOUS: Self = Self { id: -1, epoch: -1, base_sequence: -1 };

    /// The same producer, this many records on. Sequences wrap from `i32::MAX` to 0.
    pub fn advanced(self, records: u32) -> Self {
        Self { base_sequence: self.base_sequence.wrapping_add_unsigned(records) & i32::MAX, ..self }
    }
}
