//! An expression's result as a record's value or key.

use base64::{display::Base64Display, engine::general_purpose::STANDARD};
use bigdecimal::BigDecimal;
use cel::common::{
    types::{
        CelBool, CelBytes, CelDouble, CelDuration, CelInt, CelList, CelMap, CelNull, CelOptional, CelString,
        CelTimestamp, CelUInt,
    },
    value::Val,
};
use serde::ser::{Error, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::{Failure, number::Decimal, surrogates::Surrogates};

pub fn json(result: &dyn Val, surrogates: Surrogates) -> Result<Vec<u8>, Failure> {
    let json = serde_json::to_string(&Json(result)).map_err(|cause| cause.to_string())?;
    surrogates.restore(json).map(String::into_bytes)
}

/// A string or bytes is the key as it is, null is no key, and anything else is its JSON.
pub fn key(result: &dyn Val, surrogates: Surrogates) -> Result<Option<Vec<u8>>, Failure> {
    if let Some(text) = result.downcast_ref::<CelString>() {
        if surrogates.are_in(text) {
            return Err("it gave a string with half of a surrogate pair, which UTF-8 cannot hold".into());
        }
        Ok(Some(text.inner().into()))
    } else if let Some(bytes) = result.downcast_ref::<CelBytes>() {
        Ok(Some(bytes.inner().into()))
    } else if let Some(optional) = result.downcast_ref::<CelOptional>() {
        optional.inner().map_or(Ok(None), |it| key(it, surrogates))
    } else if result.downcast_ref::<CelNull>().is_some() {
        Ok(None)
    } else {
        json(result, surrogates).map(Some)
    }
}

struct Json<'a>(&'a dyn Val);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let value = self.0;
        if let Some(text) = value.downcast_ref::<CelString>() {
            out.serialize_str(text)
        } else if let Some(number) = value.downcast_ref::<CelInt>() {
            out.serialize_i64(*number.inner())
        } else if let Some(map) = value.downcast_ref::<CelMap>() {
            let mut entries = Vec::from_iter(map.inner());
            entries.sort_unstable_by_key(|(key, _)| *key);
            out.collect_map(entries.into_iter().map(|(key, item)| (Json(key.inner()), Json(item.as_ref()))))
        } else if let Some(list) = value.downcast_ref::<CelList>() {
            out.collect_seq(list.inner().iter().map(|item| Json(item.as_ref())))
        } else if let Some(number) = value.downcast_ref::<Decimal>() {
            serde_json::from_str::<&RawValue>(number.text()).map_err(S::Error::custom)?.serialize(out)
        } else if let Some(number) = value.downcast_ref::<CelDouble>().map(|it| *it.inner()) {
            if number.is_finite() { out.serialize_f64(number) } else { Err(no_json(number)) }
        } else if let Some(flag) = value.downcast_ref::<CelBool>() {
            out.serialize_bool(*flag.inner())
        } else if value.downcast_ref::<CelNull>().is_some() {
            out.serialize_unit()
        } else if let Some(number) = value.downcast_ref::<CelUInt>() {
            out.serialize_u64(*number.inner())
        } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
            out.collect_str(&Base64Display::new(bytes.inner(), &STANDARD))
        } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
            optional.inner().map(Json).serialize(out)
        } else if let Some(time) = value.downcast_ref::<CelTimestamp>() {
            out.serialize_str(&time.inner().to_utc().to_rfc3339().replace("+00:00", "Z"))
        } else if let Some(duration) = value.downcast_ref::<CelDuration>() {
            let nanos = duration.inner().num_nanoseconds().ok_or_else(|| no_json::<S::Error>("too long a duration"))?;
            out.collect_str(&format_args!("{}s", BigDecimal::new(nanos.into(), 9).normalized().to_plain_string()))
        } else {
            Err(no_json(format_args!("a {}", value.get_type().name())))
        }
    }
}

fn no_json<E: Error>(what: impl std::fmt::Display) -> E {
    E::custom(format_args!("it gave {what}, which JSON cannot hold"))
}
