//! The bytes of a key, a value or a header, in JSON.
//!
//! They are written as a string if they are UTF-8, and as `{"base64": "..."}` if they are not. Any other JSON that is
//! read stands for its own text, so an object keeps its order, its escapes and the digits of its numbers.

use anyhow::{Context, Result, anyhow};
use base64::{Engine, display::Base64Display, engine::general_purpose::STANDARD};
use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::value::RawValue;

pub struct Data(pub Bytes);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Base64 {
    base64: String,
}

impl Base64 {
    fn parse(json: &str) -> Option<Self> {
        // serde would also take an array, as the fields in order.
        json.starts_with('{').then(|| serde_json::from_str(json).ok())?
    }
}

impl Data {
    /// Reads one valid JSON value other than `null`.
    pub fn parse(json: &str) -> Result<Self> {
        if json.starts_with('"') {
            let text: String = serde_json::from_str(json)
                .map_err(|_| anyhow!("a string holds half of a surrogate pair, which UTF-8 cannot store"))?;
            return Ok(Self(text.into()));
        }
        Ok(Self(match Base64::parse(json) {
            Some(Base64 { base64 }) => STANDARD.decode(base64).context("it is not base64")?.into(),
            None => Bytes::copy_from_slice(json.as_bytes()),
        }))
    }

    /// Whether a field that holds this JSON is read as that very text.
    pub fn stands_for_itself(json: &str) -> bool {
        json != "null" && !json.starts_with('"') && Base64::parse(json).is_none()
    }
}

impl From<Data> for Bytes {
    fn from(data: Data) -> Self {
        data.0
    }
}

impl Serialize for Data {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match str::from_utf8(&self.0) {
            Ok(text) => serializer.serialize_str(text),
            Err(_) => serializer.collect_map([("base64", format_args!("{}", Base64Display::new(&self.0, &STANDARD)))]),
        }
    }
}

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = <&RawValue>::deserialize(deserializer)?;
        Self::parse(json.get()).map_err(|error| de::Error::custom(format!("{error:#}")))
    }
}
