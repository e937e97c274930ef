//! A record as CEL's variables. Each is made when it is first read, so a value that no expression reads can be anything.

use std::{collections::HashMap, sync::OnceLock};

use cel::{
    common::{
        types::{CelBool, CelBytes, CelInt, CelMap, CelMapKey, CelNull, CelString},
        value::{CowVal, Val},
    },
    context::VariableResolver,
};
use flotilla_record::Record;

use crate::{Failure, json::Document, surrogates::Surrogates};

pub const VALUE: &str = "value";
pub const VARIABLES: [&str; 4] = [VALUE, "key", "headers", "timestamp"];
/// Stands for `value` where that is compared with `null`, which makes sense for a value that is not JSON too.
pub const PRESENCE: &str = "@presence";

type Boxed<'a> = Box<dyn Val + 'a>;

pub struct Variables<'a> {
    record: &'a Record,
    json: Result<&'a [u8], &'a Failure>,
    value: OnceLock<Result<Document<'a>, Failure>>,
    key: OnceLock<Boxed<'a>>,
    headers: OnceLock<Boxed<'a>>,
}

impl<'a> Variables<'a> {
    pub fn of(record: &'a Record, json: Result<&'a [u8], &'a Failure>) -> Self {
        Self { record, json, value: OnceLock::new(), key: OnceLock::new(), headers: OnceLock::new() }
    }

    pub fn value(&self) -> Result<&(dyn Val + 'a), Failure> {
        let parsed = self.value.get_or_init(|| self.json.map_err(Failure::clone).and_then(Document::parse));
        parsed.as_ref().map(|it| it.root.as_ref()).map_err(Failure::clone)
    }

    /// The surrogates of all that has been read so far.
    pub fn surrogates(&self) -> Surrogates {
        let Some(Ok(document)) = self.value.get() else { return Surrogates::default() };
        let mut surrogates = document.surrogates;
        if self.key.get().is_some() {
            surrogates.note(self.record.key.as_deref().unwrap_or_default());
        }
        for header in self.record.headers.iter().filter(|_| self.headers.get().is_some()) {
            surrogates.note(header.name.as_bytes());
            surrogates.note(header.value.as_deref().unwrap_or_default());
        }
        surrogates
    }

    fn headers(&self) -> Boxed<'a> {
        let headers = self.record.headers.iter().map(|it| (CelMapKey::from(&*it.name), data(it.value.as_deref())));
        Box::new(CelMap::from(headers.collect::<HashMap<_, _>>()))
    }
}

impl VariableResolver for Variables<'_> {
    fn resolve<'b>(&'b self, variable: &str) -> Option<CowVal<'b, 'b>> {
        Some(match variable {
            VALUE => CowVal::Borrowed(self.value().ok()?),
            PRESENCE if self.value().is_ok_and(|it| it.equals(&CelNull)) => CowVal::owned(CelNull),
            PRESENCE => CowVal::owned(CelBool::from(true)),
            "key" => CowVal::Borrowed(self.key.get_or_init(|| data(self.record.key.as_deref())).as_ref()),
            "headers" => CowVal::Borrowed(self.headers.get_or_init(|| self.headers()).as_ref()),
            "timestamp" => CowVal::owned(CelInt::from(self.record.timestamp_ms)),
            _ => return None,
        })
    }
}

fn data(bytes: Option<&[u8]>) -> Boxed<'_> {
    match bytes.map(|bytes| str::from_utf8(bytes).map_err(|_| bytes)) {
        Some(Ok(text)) => Box::new(CelString::from(text)),
        Some(Err(bytes)) => Box::new(CelBytes::from(bytes)),
        None => Box::new(CelNull),
    }
}
