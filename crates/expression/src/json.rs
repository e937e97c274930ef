//! JSON as CEL's values. Each item is read from its own text, so a number keeps its digits and a string stays a slice.

use std::{collections::HashMap, fmt};

use bytes::Bytes;
use cel::common::{
    types::{CelBool, CelList, CelMap, CelMapKey, CelNull, CelString},
    value::Val,
};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::{Failure, number, surrogates::Surrogates};

pub struct Document<'a> {
    pub root: Box<dyn Val + 'a>,
    pub surrogates: Surrogates,
}

/// Whether some bytes are one JSON value.
pub fn is_json(bytes: &[u8]) -> bool {
    serde_json::from_slice::<&RawValue>(bytes).is_ok()
}

impl<'a> Document<'a> {
    pub fn parse(json: &'a [u8]) -> Result<Self, Failure> {
        flotilla_schema::measure_json(json).map_err(|why| format!("the value is too large: {why}"))?;
        let mut surrogates = Surrogates::default();
        let root = serde_json::from_slice(json).and_then(|root| item(root, &mut surrogates));
        Ok(Self { root: root.map_err(|why| format!("the value is not JSON: {why}"))?, surrogates })
    }
}

fn item<'a>(raw: &'a RawValue, surrogates: &mut Surrogates) -> serde_json::Result<Box<dyn Val + 'a>> {
    let text = raw.get();
    Ok(match text.as_bytes()[0] {
        b'{' => {
            let mut map = HashMap::new();
            for (name, member) in raw.deserialize_map(Members)? {
                map.insert(CelMapKey::String(string(name.get(), surrogates)?), item(member, surrogates)?);
            }
            Box::new(CelMap::from(map))
        }
        b'[' => {
            let items = serde_json::from_str::<Vec<&RawValue>>(text)?.into_iter().map(|it| item(it, surrogates));
            Box::new(CelList::from(items.collect::<Result<Vec<_>, _>>()?))
        }
        b'"' => Box::new(string(text, surrogates)?),
        b't' | b'f' => Box::new(CelBool::from(text == "true")),
        b'n' => Box::new(CelNull),
        _ => number::parse(text),
    })
}

fn string<'a>(quoted: &'a str, surrogates: &mut Surrogates) -> serde_json::Result<CelString<'a>> {
    if quoted.contains('\\') {
        // Asked for bytes, the parser takes a lone surrogate too.
        return serde_json::from_str::<Bytes>(quoted).map(|wtf8| surrogates.replace(&wtf8).into());
    }
    surrogates.note(quoted.as_bytes());
    Ok(quoted[1..quoted.len() - 1].into())
}

/// Splits an object into the texts of its names and values.
struct Members;

impl<'a> Visitor<'a> for Members {
    type Value = Vec<(&'a RawValue, &'a RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut members: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| members.next_entry().transpose()).collect()
    }
}
