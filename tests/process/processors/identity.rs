//! A seeded property: a map that only carries a value changes nothing, in each type of schema.

use prost::encoding::{self, encode_varint};
use rand::prelude::*;

use super::{
    values::{create_with_model, read_bytes},
    *,
};
use crate::harness::record;

const SEED: u64 = 1;
const CASES: usize = 300;

const JSON: &str = r#"{"type": "object"}"#;
const AVRO: &str = r#"{"type": "record", "name": "Numbers", "fields": [
    {"name": "a", "type": "int"}, {"name": "b", "type": "long"}, {"name": "c", "type": "float"},
    {"name": "d", "type": "double"}, {"name": "e", "type":
        {"type": "fixed", "name": "Money", "size": 16, "logicalType": "decimal", "precision": 38, "scale": 9}}]}"#;
const PROTOBUF: &str = r#"syntax = "proto3"; message Numbers {
    optional int32 a = 1; optional sint64 b = 2; optional float c = 3; optional double d = 4; optional uint64 e = 5; }"#;

/// One of each type of number. Half of them lie at an edge of their type.
struct Numbers {
    int: i32,
    long: i64,
    unsigned: u64,
    float: f32,
    double: f64,
    unscaled: i128,
}

fn pick<T: Copy>(random: &mut StdRng, edges: &[T], any: impl FnOnce(&mut StdRng) -> T) -> T {
    if random.random() { *edges.choose(random).unwrap() } else { any(random) }
}

impl Numbers {
    fn new(random: &mut StdRng) -> Self {
        let nines = 10_i128.pow(38) - 1;
        let floats = [0.0, -0.0, 0.1, f32::MAX, f32::MIN, f32::MIN_POSITIVE, f32::from_bits(1), f32::INFINITY];
        let doubles = [0.0, -0.0, 0.1, 1e23, f64::MAX, f64::MIN, f64::MIN_POSITIVE, 5e-324, f64::NEG_INFINITY];
        Self {
            int: pick(random, &[0, -1, i32::MIN, i32::MAX], |it| it.random()),
            long: pick(random, &[0, i64::MIN, i64::MAX, (1 << 53) + 1], |it| it.random()),
            unsigned: pick(random, &[0, 1 << 63, u64::MAX], |it| it.random()),
            float: pick(random, &floats, |it| f32::from_bits(it.random_range(0..f32::INFINITY.to_bits()))),
            double: pick(random, &doubles, |it| f64::from_bits(it.random_range(0..f64::INFINITY.to_bits()))),
            unscaled: pick(random, &[0, 1, -1, 1_000_000_000, nines, -nines], |it| it.random_range(-nines..nines)),
        }
    }

    fn json(&self) -> Vec<u8> {
        let Self { int, long, unsigned, double, unscaled, .. } = self;
        let double = if double.is_finite() { format!("{double:e}") } else { format!("-0.0E{int}") };
        format!(r#"{{"a":{long},"b":{unsigned},"c":{unscaled},"d":{double},"e":{unscaled}.{unsigned}0}}"#).into()
    }

    fn avro(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for number in [self.int.into(), self.long] {
            encode_varint(((number << 1) ^ (number >> 63)) as u64, &mut bytes);
        }
        [&bytes[..], &self.float.to_le_bytes(), &self.double.to_le_bytes(), &self.unscaled.to_be_bytes()].concat()
    }

    fn protobuf(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        encoding::int32::encode(1, &self.int, &mut bytes);
        encoding::sint64::encode(2, &self.long, &mut bytes);
        encoding::float::encode(3, &self.float, &mut bytes);
        encoding::double::encode(4, &self.double, &mut bytes);
        encoding::uint64::encode(5, &self.unsigned, &mut bytes);
        bytes
    }
}

#[tokio::test]
async fn a_map_that_only_carries_changes_no_value() {
    let (cluster, mut random) = (Cluster::start(1).await, StdRng::seed_from_u64(SEED));
    let cases = Vec::from_iter((0..CASES).map(|_| Numbers::new(&mut random)));
    let by_field = format!("{{{}}}", ["a", "b", "c", "d", "e"].map(|it| format!("'{it}':value.{it}")).join(","));
    for (kind, schema, values) in [
        ("json", JSON, Vec::from_iter(cases.iter().map(Numbers::json))),
        ("avro", AVRO, Vec::from_iter(cases.iter().map(Numbers::avro))),
        ("protobuf", PROTOBUF, Vec::from_iter(cases.iter().map(Numbers::protobuf))),
    ] {
        create_with_model(&cluster, kind, kind, schema).await;
        cluster.any().produce(kind, values.iter().cloned().map(record)).await.unwrap();
        // The first passes the bytes on. The second takes every number through JSON and CEL, and encodes it again.
        for (target, map) in [(format!("{kind}-whole"), "value"), (format!("{kind}-by-field"), &by_field)] {
            create_with_model(&cluster, &target, kind, schema).await;
            let create = format!("create {target} --from {kind} --to {target} --map {map}");
            processor(&cluster, &create, &[]).await.success();
            let done = once(&cluster, &target, |it| it.lag == Some(0) || it.reason.is_some()).await;
            assert_eq!(done.reason, None, "{target}");
            let written = read_bytes(&cluster, &target).await;
            assert_eq!(written.len(), CASES);
            for (case, (written, value)) in written.iter().zip(&values).enumerate() {
                assert_eq!(written.escape_ascii().to_string(), value.escape_ascii().to_string(), "{target}, {case}");
            }
        }
    }
}
