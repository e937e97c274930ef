//! Whole batches: another client's bytes, round trips, and damage.

use bytes::Bytes;
use proptest::{collection::vec, option, prelude::*, sample::Index, test_runner::RngSeed};

use crate::{layout, *};

const LIMIT: usize = 1 << 20;
const PRODUCER: Producer = Producer { id: 7, epoch: 1, base_sequence: 40 };

/// What kafka-python 3.0.13 made of [`sample`] and [`PRODUCER`], a line for each codec.
const KAFKA_PYTHON: &str = include_str!("../testdata/kafka-python.hex");

fn sample() -> Vec<Record> {
    let header = |value: Option<&'static str>| Header { name: "h".into(), value: value.map(Bytes::from) };
    vec![
        Record {
            key: Some("k".into()),
            value: Some("ab".repeat(40).into()),
            headers: vec![header(Some("1")), header(None)],
            timestamp_ms: 1_700_000_000_000,
        },
        Record { timestamp_ms: 1_699_999_999_990, ..Record::default() },
    ]
}

fn unhex(line: &str) -> Bytes {
    (0..line.len()).step_by(2).map(|at| u8::from_str_radix(&line[at..at + 2], 16).unwrap()).collect()
}

fn builder(records: &[Record]) -> BatchBuilder {
    let mut builder = BatchBuilder::new();
    records.iter().for_each(|record| builder.push(record));
    builder
}

fn plain(records: &[Record]) -> Batch {
    builder(records).finish(Compression::None, Some(PRODUCER))
}

fn decode(batch: &Batch) -> Result<Vec<Record>, Error> {
    batch.records(LIMIT)?.map(|item| item.map(|(_, record)| record)).collect()
}

/// Edits a batch, then mends its length and checksum so that the edit is all that is wrong.
fn forged(batch: &Batch, edit: impl FnOnce(&mut Vec<u8>)) -> Result<Batch, Error> {
    let mut bytes = batch.as_bytes().to_vec();
    edit(&mut bytes);
    let length = (bytes.len() - layout::UNCOUNTED_BYTES) as i32;
    layout::LENGTH.set(&mut bytes, length);
    let checksum = layout::checksum(&bytes);
    layout::CHECKSUM.set(&mut bytes, checksum);
    Batch::parse(bytes.into())
}

fn refusal(edit: impl FnOnce(&mut Vec<u8>)) -> Error {
    forged(&plain(&sample()), edit).and_then(|batch| batch.validate(LIMIT)).unwrap_err()
}

#[test]
fn reads_kafka_pythons_batches() {
    let batches: Vec<_> = KAFKA_PYTHON.lines().map(|line| Batch::parse(unhex(line)).unwrap()).collect();
    assert_eq!(batches.iter().map(Batch::compression).collect::<Vec<_>>(), Compression::ALL);
    for batch in batches {
        let (min_timestamp_ms, max_timestamp_ms) = (1_699_999_999_990, 1_700_000_000_000);
        let summary = Summary { min_timestamp_ms, max_timestamp_ms, content_bytes: 84, all_keyed: false };
        assert_eq!(batch.validate(LIMIT), Ok(summary));
        assert_eq!(batch.producer(), Some(PRODUCER));
        assert_eq!(decode(&batch), Ok(sample()));
    }
}

#[test]
fn writes_the_same_bytes_as_kafka_python() {
    let mut ours = Vec::new();
    let rest = plain(&sample()).write_stamp(0, 0, &mut ours);
    ours.extend(rest);
    assert_eq!(ours, unhex(KAFKA_PYTHON.lines().next().unwrap()));
}

#[test]
fn stamping_keeps_the_checksum() {
    let mut bytes = Vec::new();
    let rest = plain(&sample()).write_stamp(1 << 40, 9, &mut bytes);
    bytes.extend(rest);
    assert_eq!(bytes[..8], (1u64 << 40).to_be_bytes());
    assert_eq!(layout::LEADER_EPOCH.get(&bytes), 9);
    assert_eq!(Batch::parse(bytes.into()).unwrap().verify_checksum(), Ok(()));
}

#[test]
fn append_time_hides_the_records_own_timestamps() {
    let stamped = plain(&sample()).with_append_time(5);
    assert!(stamped.uses_append_time() && stamped.verify_checksum().is_ok());
    assert!(decode(&stamped).unwrap().iter().all(|record| record.timestamp_ms == 5));
    assert_eq!(stamped.with_create_time(1_700_000_000_000), plain(&sample()));
}

#[test]
fn a_producer_can_be_set_afterwards() {
    let anonymous = builder(&sample()).finish(Compression::None, None);
    assert_eq!(anonymous.producer(), None);
    assert_eq!(anonymous.with_producer(PRODUCER), plain(&sample()));
}

#[test]
fn sequences_wrap_to_zero() {
    let last = Producer { base_sequence: i32::MAX, ..PRODUCER };
    assert_eq!([0, 1, 3].map(|records| last.advanced(records).base_sequence), [i32::MAX, 0, 2]);
}

#[test]
fn damage_is_corrupt() {
    let good = plain(&sample()).into_bytes();
    let mut flipped = good.to_vec();
    flipped[100] ^= 1;
    for bytes in [Bytes::new(), good.slice(..60), good.slice(..100), [&good[..], &good].concat().into(), flipped.into()]
    {
        let error = Batch::parse(bytes).and_then(|batch| batch.validate(LIMIT)).unwrap_err();
        assert_eq!(error.kind(), Fault::Corrupt, "{error}");
    }
}

#[test]
fn a_header_that_lies_is_invalid() {
    for declared in [1, 3, i32::MAX] {
        assert_eq!(refusal(|bytes| layout::RECORD_COUNT.set(bytes, declared)), Error::Count { declared });
    }
    assert_eq!(refusal(|bytes| bytes.push(0)), Error::Count { declared: 2 });
    assert_eq!(refusal(|bytes| layout::RECORD_COUNT.set(bytes, -1)), Error::Empty);
    assert_eq!(refusal(|bytes| layout::LAST_OFFSET_DELTA.set(bytes, 2)), Error::OffsetDeltas);
    assert_eq!(refusal(|bytes| layout::MAGIC.set(bytes, 1)), Error::Magic(1));
    assert_eq!(refusal(|bytes| layout::ATTRIBUTES.set(bytes, 5)), Error::UnknownCodec(5));
    assert_eq!(plain(&[]).validate(LIMIT), Err(Error::Empty));
}

#[test]
fn headers_are_few_and_named_in_utf8() {
    let with_headers = |count| plain(&[Record { headers: vec![Header::default(); count], ..Record::default() }]);
    assert!(with_headers(MAX_HEADERS).validate(LIMIT).is_ok());
    assert_eq!(with_headers(MAX_HEADERS + 1).validate(LIMIT), Err(Error::TooManyHeaders(MAX_HEADERS + 1)));
    assert_eq!(decode(&with_headers(MAX_HEADERS + 1)), Err(Error::TooManyHeaders(MAX_HEADERS + 1)));
    assert_eq!(refusal(|bytes| *bytes.iter_mut().rfind(|byte| **byte == b'h').unwrap() = 0xff), Error::HeaderName);
}

#[test]
fn gaps_can_be_read_but_not_produced() {
    let compacted = forged(&plain(&sample()), |bytes| {
        // The last record ends with its offset delta, no key, no value and no headers.
        *bytes.iter_mut().nth_back(3).unwrap() = 2 * 5;
        layout::LAST_OFFSET_DELTA.set(bytes, 5);
    })
    .unwrap();
    let deltas: Vec<_> = compacted.records(LIMIT).unwrap().map(|item| item.unwrap().0).collect();
    assert_eq!(deltas, [0, 5]);
    assert_eq!(compacted.validate(LIMIT), Err(Error::OffsetDeltas));
}

#[test]
fn values_are_not_copied() {
    let batch = plain(&sample());
    let value = decode(&batch).unwrap().remove(0).value.unwrap();
    assert!(batch.as_bytes().as_ptr_range().contains(&value.as_ptr()));
}

#[test]
fn compression_that_does_not_pay_can_be_skipped() {
    let codec = |records| builder(records).finish_smallest(Compression::Zstd, None).compression();
    let records = sample();
    assert_eq!((codec(&records[..1]), codec(&records[1..])), (Compression::Zstd, Compression::None));
}

fn any_records() -> impl Strategy<Value = Vec<Record>> {
    let field = || option::of(vec(any::<u8>(), 0..150).prop_map(Bytes::from));
    let header = (vec(any::<char>(), 0..3), field())
        .prop_map(|(name, value)| Header { name: name.into_iter().collect(), value });
    let timestamp = prop_oneof![any::<i64>(), -5..5i64, Just(i64::MIN), Just(i64::MAX)];
    let record = (field(), field(), vec(header, 0..3), timestamp)
        .prop_map(|(key, value, headers, timestamp_ms)| Record { key, value, headers, timestamp_ms });
    vec(record, 1..6)
}

fn any_codec() -> impl Strategy<Value = Compression> {
    proptest::sample::select(&Compression::ALL[..])
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn records_read_back(records in any_records(), codec in any_codec()) {
        let batch = Batch::parse(builder(&records).finish(codec, None).into_bytes()).unwrap();
        let timestamps = || records.iter().map(|record| record.timestamp_ms);
        let summary = Summary {
            min_timestamp_ms: timestamps().min().unwrap(),
            max_timestamp_ms: timestamps().max().unwrap(),
            content_bytes: records.iter().map(Record::content_bytes).sum(),
            all_keyed: records.iter().all(|record| record.key.is_some()),
        };
        prop_assert_eq!(batch.validate(LIMIT), Ok(summary));
        prop_assert_eq!(batch.max_timestamp_ms(), summary.max_timestamp_ms);
        prop_assert_eq!(decode(&batch), Ok(records));
    }

    #[test]
    fn sizes_are_known_in_advance(records in any_records()) {
        let (last, others) = records.split_last().unwrap();
        prop_assert_eq!(builder(others).size_with(last), plain(&records).size());
        prop_assert_eq!(BatchBuilder::size_of_one(last), BatchBuilder::new().size_with(last));
    }

    #[test]
    fn a_mutated_batch_is_refused_or_readable(
        records in any_records(),
        codec in any_codec(),
        mutations in vec((any::<Index>(), any::<u8>(), any::<bool>()), 1..20),
    ) {
        let original = builder(&records).finish(codec, None);
        for (place, byte, cut) in mutations {
            let Ok(batch) = forged(&original, |bytes| {
                let at = place.index(bytes.len());
                bytes[at] = byte;
                if cut {
                    bytes.truncate(HEADER_BYTES.max(at + 1));
                }
            }) else {
                continue;
            };
            let decoded = decode(&batch);
            if batch.validate(LIMIT).is_ok() {
                prop_assert_eq!(decoded.map(|records| records.len()), Ok(batch.record_count() as usize));
            }
        }
    }
}
