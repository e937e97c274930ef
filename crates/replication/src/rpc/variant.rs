//! A call's form on the wire: a variant of an enum that has one for every call.
//!
//! No such enum exists, because each part declares its own calls. So this plays it for one call at a time. `ReadIndex`,
//! which has no fields, is its name alone, and `Trim` is the map `{"Trim": {"log": …, "before": …}}`.

use std::{fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, EnumAccess, IntoDeserializer, VariantAccess, Visitor},
};

use crate::rpc::Call;

const ENUM: &str = "Call";

#[derive(Clone)]
pub struct Variant<C>(pub C);

impl<C: Call> Variant<C> {
    const NAMES: &[&str] = &[C::NAME];
}

impl<C: Call> Serialize for Variant<C> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match C::HAS_FIELDS {
            true => serializer.serialize_newtype_variant(ENUM, 0, C::NAME, &self.0),
            false => serializer.serialize_unit_variant(ENUM, 0, C::NAME),
        }
    }
}

impl<'de, C: Call> Deserialize<'de> for Variant<C> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_enum(ENUM, Self::NAMES, Expected(PhantomData)).map(Self)
    }
}

struct Expected<C>(PhantomData<C>);

impl<'de, C: Call> Visitor<'de> for Expected<C> {
    type Value = C;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(C::NAME)
    }

    fn visit_enum<A: EnumAccess<'de>>(self, found: A) -> Result<C, A::Error> {
        let (name, fields) = found.variant::<String>()?;
        if name != C::NAME {
            return Err(de::Error::custom(format_args!("the call {name} is not known")));
        }
        match C::HAS_FIELDS {
            true => fields.newtype_variant(),
            false => fields.unit_variant().and_then(|()| C::deserialize(().into_deserializer())),
        }
    }
}
