//! The roots that are protobuf, and the facts in their bytes. A place is a path of tags, such as `partition.row.4`.
//!
//! Protobuf stores no names, so only a sample that is written in Rust can say which field has which tag.

use std::collections::BTreeMap;

use prost::encoding::{self, WireType};

use super::{Facts, Reencode, Root};

/// A field with a higher tag than this would not be noticed until a sample had it.
const MAX_TAG: u32 = 200;
/// What a field holds, if that is other fields.
const MESSAGE: &str = "a message";

/// What each field holds, by its path of tags.
type Fields = BTreeMap<Vec<u32>, String>;

/// The named samples of one message type. Each is a root of its own, so that two flags cannot trade tags unnoticed.
pub struct Samples {
    named: Vec<(&'static str, Vec<u8>)>,
    reencode: Reencode,
}

impl Samples {
    pub fn of<M: prost::Message + Default>(named: &[(&'static str, M)]) -> Self {
        Self {
            named: named.iter().map(|(name, sample)| (*name, sample.encode_to_vec())).collect(),
            reencode: |bytes| Ok(M::decode(bytes).map_err(|cause| cause.to_string())?.encode_to_vec()),
        }
    }

    pub(super) fn roots(self) -> impl Iterator<Item = Root> {
        self.named.into_iter().map(move |(name, it)| Root { name, samples: vec![it], reencode: self.reencode, facts })
    }

    /// The fields that the type has and that no sample fills. The decoder gives them away: it skips a field of the
    /// wrong wire type only if it does not know the tag.
    pub(super) fn unfilled(&self) -> Vec<String> {
        let filled: Fields = self.named.iter().flat_map(|(_, sample)| fields(sample).unwrap()).collect();
        let messages = filled.iter().filter(|(_, content)| *content == MESSAGE).map(|(path, _)| path);
        let paths = messages.flat_map(|message| (1..=MAX_TAG).map(move |tag| [&message[..], &[tag]].concat()));
        let refusals = paths.filter(|path| !filled.contains_key(path)).map(|path| (self.reencode)(&empty_group(&path)));
        refusals.filter_map(Result::err).collect()
    }
}

fn facts(name: &str, bytes: &[u8]) -> Facts {
    let place = |path: Vec<u32>| path.iter().fold(name.to_owned(), |place, tag| format!("{place}.{tag}"));
    let fields = fields(bytes).expect("a pin is protobuf");
    fields.into_iter().map(|(path, content)| format!("{} = {content}", place(path))).collect()
}

/// `None` if the bytes are not a message.
fn fields(mut bytes: &[u8]) -> Option<Fields> {
    let mut found = Fields::from([(Vec::new(), MESSAGE.to_owned())]);
    while !bytes.is_empty() {
        let (tag, wire_type) = encoding::decode_key(&mut bytes).ok()?;
        let leaf = |content| Fields::from([(Vec::new(), content)]);
        let inner = match wire_type {
            WireType::Varint => leaf(encoding::decode_varint(&mut bytes).ok()?.to_string()),
            WireType::ThirtyTwoBit => leaf(format!("fixed {:?}", bytes.split_off(..4)?)),
            WireType::SixtyFourBit => leaf(format!("fixed {:?}", bytes.split_off(..8)?)),
            WireType::LengthDelimited => {
                let length = encoding::decode_varint(&mut bytes).ok()? as usize;
                let content = bytes.split_off(..length)?;
                fields(content).unwrap_or_else(|| leaf(format!("\"{}\"", content.escape_ascii())))
            }
            WireType::StartGroup | WireType::EndGroup => return None,
        };
        found.extend(inner.into_iter().map(|(path, content)| ([&[tag][..], &path].concat(), content)));
    }
    Some(found)
}

/// A message with nothing but a group at this path. No field here has that wire type.
fn empty_group(path: &[u32]) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let [tag] = *path {
        encoding::encode_key(tag, WireType::StartGroup, &mut bytes);
        encoding::encode_key(tag, WireType::EndGroup, &mut bytes);
    } else {
        encoding::bytes::encode(path[0], &empty_group(&path[1..]), &mut bytes);
    }
    bytes
}
