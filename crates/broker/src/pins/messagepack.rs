//! The roots that are MessagePack, and the facts in their bytes.

use flotilla_replication::codec::{self, Stored};
use rmpv::Value;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    Facts, Reencode, Root,
    sampler::{self, REPEATS, TEXT},
};

/// Lets a part of an answer be encoded alone, by the same code as everything else.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Whole<T>(T);

impl<T: Serialize + DeserializeOwned> Stored for Whole<T> {}

pub fn root<T: Serialize + DeserializeOwned>(name: &'static str) -> Root {
    let samples = sampler::samples(name, |sampler| Ok(codec::encode(&Whole(T::deserialize(sampler)?)).into()));
    let reencode: Reencode =
        |bytes| Ok(codec::encode(&codec::decode::<Whole<T>>(bytes).map_err(|cause| cause.0)?).into());
    Root { name, samples, reencode, facts }
}

pub(super) fn facts(name: &str, mut bytes: &[u8]) -> Facts {
    let mut facts = Facts::new();
    collect(name, &rmpv::decode::read_value(&mut bytes).expect("a pin is MessagePack"), &mut facts);
    facts
}

fn collect(place: &str, value: &Value, facts: &mut Facts) {
    match value {
        Value::Array(items) if items.len() == REPEATS && items.iter().all(|item| *item == items[0]) => {
            facts.insert(format!("{place} = a list with repeats"));
            collect(&format!("{place}[0]"), &items[0], facts);
        }
        Value::Array(items) if !items.is_empty() => {
            items.iter().enumerate().for_each(|(index, item)| collect(&format!("{place}[{index}]"), item, facts));
        }
        Value::Map(entries) if !entries.is_empty() => {
            for (key, value) in entries {
                // MessagePack has only maps. A key that the sampler did not make is the name of a field or a variant.
                if let Some(name) = key.as_str().filter(|key| !["", TEXT].contains(key)) {
                    collect(&format!("{place}.{name}"), value, facts);
                } else {
                    collect(&format!("{place}{{key}}"), key, facts);
                    collect(&format!("{place}{{value}}"), value, facts);
                }
            }
        }
        leaf => facts.extend([format!("{place} = {leaf}")]),
    }
}
