//! Makes samples of any type that serde can deserialize, by playing the part of a format.
//!
//! Every place in a type offers some choices: an enum its variants, and anything else to be filled or empty. The
//! sampler makes values until it has taken every choice at every place. Empty values matter because
//! `skip_serializing_if` leaves them out. A filled number is its type's width, such as 32 for `u32` and -64 for `i64`,
//! so retyping it shows.

use std::{collections::BTreeSet, vec};

use serde::de::{
    DeserializeSeed, Deserializer, EnumAccess, IntoDeserializer, MapAccess, SeqAccess, VariantAccess, Visitor,
    value::Error,
};

/// Every filled string. It is also a valid id of a topic or a cluster.
pub const TEXT: &str = "sample-sample-sample-A";
/// A sequence is also given the same item this many times, which tells a list from a set.
pub const REPEATS: usize = 3;

const FILLED: &str = "filled";
const REPEATED: &str = "repeated";
const EMPTY: &str = "empty";

type Result<T> = std::result::Result<T, Error>;

/// A choice is named by the path that leads to it, such as `call/Fetch/offset/empty/`.
#[derive(Default)]
pub struct Sampler {
    place: String,
    seen: BTreeSet<String>,
    untried: BTreeSet<String>,
    /// The empty values that their types do not accept, as an id does not accept an empty string.
    refused: BTreeSet<String>,
    /// The choices in the sample that is being made.
    taken: Vec<String>,
}

/// `make` deserializes one value from the sampler, and encodes it.
pub fn samples(root: &str, make: fn(&mut Sampler) -> Result<Vec<u8>>) -> Vec<Vec<u8>> {
    let (mut sampler, mut samples) = (Sampler::default(), Vec::new());
    while samples.is_empty() || !sampler.untried.is_empty() {
        sampler.place = format!("{root}/");
        match make(&mut sampler) {
            Ok(sample) => {
                samples.push(sample);
                sampler.untried.retain(|choice| !sampler.taken.contains(choice));
            }
            Err(cause) => {
                let last = sampler.place.clone();
                assert!(last.ends_with(&format!("/{EMPTY}/")), "the sampler cannot make a value for {last}: {cause}");
                sampler.untried.remove(&last);
                sampler.refused.insert(last);
            }
        }
        sampler.taken.clear();
    }
    samples
}

impl Sampler {
    /// Takes the first choice that leads to something untried. Failing that it takes the last, which is the smallest.
    fn choose(&mut self, choices: &[&'static str]) -> &'static str {
        assert!(self.place.len() < 1000, "the sampler cannot make a type that contains itself: {}", self.place);
        let mut paths: Vec<_> = choices.iter().map(|choice| (*choice, self.below(choice))).collect();
        paths.retain(|(_, path)| !self.refused.contains(path));
        for (_, path) in &paths {
            if self.seen.insert(path.clone()) {
                self.untried.insert(path.clone());
            }
        }
        let is_open = |path: &String| self.untried.range(path.clone()..).next().is_some_and(|it| it.starts_with(path));
        let (choice, path) = paths.iter().find(|(_, path)| is_open(path)).or(paths.last()).expect("there is a choice");
        self.place = path.clone();
        self.taken.push(path.clone());
        choice
    }

    fn fills(&mut self) -> bool {
        self.choose(&[FILLED, EMPTY]) == FILLED
    }

    fn below(&self, name: &str) -> String {
        format!("{}{name}/", self.place)
    }

    fn parts(&mut self, names: &[&str]) -> Parts<'_> {
        let places: Vec<_> = names.iter().map(|name| self.below(name)).collect();
        Parts { sampler: self, places: places.into_iter() }
    }

    fn numbered_parts(&mut self, count: usize) -> Parts<'_> {
        let places: Vec<_> = (0..count).map(|index| self.below(&index.to_string())).collect();
        Parts { sampler: self, places: places.into_iter() }
    }

    fn items(&mut self) -> Parts<'_> {
        let item = self.below(FILLED);
        let places = match self.choose(&[FILLED, REPEATED, EMPTY]) {
            FILLED => vec![item],
            REPEATED => vec![item; REPEATS],
            _ => Vec::new(),
        };
        Parts { sampler: self, places: places.into_iter() }
    }
}

macro_rules! leaves {
    ($($method:ident => $visit:ident($filled:expr),)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            visitor.$visit(if self.fills() { $filled } else { Default::default() })
        }
    )*};
}

impl<'de> Deserializer<'de> for &mut Sampler {
    type Error = Error;

    leaves! {
        deserialize_bool => visit_bool(true),
        deserialize_u8 => visit_u8(8),
        deserialize_u16 => visit_u16(16),
        deserialize_u32 => visit_u32(32),
        deserialize_u64 => visit_u64(64),
        deserialize_i8 => visit_i8(-8),
        deserialize_i16 => visit_i16(-16),
        deserialize_i32 => visit_i32(-32),
        deserialize_i64 => visit_i64(-64),
        deserialize_f32 => visit_f32(32.5),
        deserialize_f64 => visit_f64(64.5),
        deserialize_str => visit_str(TEXT),
        deserialize_string => visit_str(TEXT),
        deserialize_bytes => visit_bytes(&b"bytes"[..]),
        deserialize_byte_buf => visit_bytes(&b"bytes"[..]),
    }

    serde::forward_to_deserialize_any!(i128 u128 char unit_struct identifier ignored_any);

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value> {
        panic!("the sampler cannot make a value for {}; it knows no untagged or flattened type", self.place)
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_unit()
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.fills() { visitor.visit_some(self) } else { visitor.visit_none() }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_seq(self.items())
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let entry: &[&str] = if self.fills() { &["key", "value"] } else { &[] };
        visitor.visit_map(self.parts(entry))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, count: usize, visitor: V) -> Result<V::Value> {
        visitor.visit_seq(self.numbered_parts(count))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(self, _: &str, count: usize, visitor: V) -> Result<V::Value> {
        visitor.visit_seq(self.numbered_parts(count))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, fields: &[&str], visitor: V) -> Result<V::Value> {
        visitor.visit_seq(self.parts(fields))
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, variants: &[&'static str], visitor: V) -> Result<V::Value> {
        visitor.visit_enum(Variant { name: self.choose(variants), sampler: self })
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// The fields of a struct, the items of a sequence, or the key and the value of a map's entry.
struct Parts<'a> {
    sampler: &'a mut Sampler,
    places: vec::IntoIter<String>,
}

impl<'de> SeqAccess<'de> for Parts<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some(place) = self.places.next() else { return Ok(None) };
        self.sampler.place = place;
        seed.deserialize(&mut *self.sampler).map(Some)
    }
}

impl<'de> MapAccess<'de> for Parts<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.next_element_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        Ok(self.next_element_seed(seed)?.expect("a value follows its key"))
    }
}

struct Variant<'a> {
    sampler: &'a mut Sampler,
    name: &'static str,
}

impl<'de> EnumAccess<'de> for Variant<'_> {
    type Error = Error;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self)> {
        seed.deserialize(self.name.into_deserializer()).map(|variant| (variant, self))
    }
}

impl<'de> VariantAccess<'de> for Variant<'_> {
    type Error = Error;

    fn unit_variant(self) -> Result<()> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value> {
        seed.deserialize(self.sampler)
    }

    fn tuple_variant<V: Visitor<'de>>(self, count: usize, visitor: V) -> Result<V::Value> {
        visitor.visit_seq(self.sampler.numbered_parts(count))
    }

    fn struct_variant<V: Visitor<'de>>(self, fields: &[&str], visitor: V) -> Result<V::Value> {
        visitor.visit_seq(self.sampler.parts(fields))
    }
}
