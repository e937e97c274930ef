//! The fields of a query or a form, and links that carry some.

use std::{collections::BTreeMap, convert::Infallible, fmt::Display};

use axum::{extract::FromRequestParts, http::request::Parts};
use flotilla_base::{ErrorKind, Result, quoted, units::parse_count};

#[derive(Debug, Clone, Default)]
pub struct Params(BTreeMap<String, String>);

impl Params {
    pub fn parse(encoded: &[u8]) -> Self {
        Self(form_urlencoded::parse(encoded).into_owned().collect())
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Exactly as it was sent, or empty.
    pub fn raw(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn text(&self, name: &str) -> &str {
        self.raw(name).trim()
    }

    /// `None` if it was left empty.
    pub fn given(&self, name: &str) -> Option<&str> {
        Some(self.text(name)).filter(|text| !text.is_empty())
    }

    /// Reads a field unless it was left empty. An error begins with the field's name.
    pub fn read<T>(&self, name: &str, parse: impl FnOnce(&str) -> Result<T>) -> Result<Option<T>> {
        let parsed = self.given(name).map(parse).transpose();
        parsed.map_err(|error| error.kind.with(format!("{}: {error}", name.replace('-', " "))))
    }

    pub fn count(&self, name: &str) -> Result<Option<u32>> {
        self.read(name, |text| {
            let too_large = |_| ErrorKind::InvalidRequest.with(format!("{} is too large", quoted(text)));
            parse_count(text)?.try_into().map_err(too_large)
        })
    }

    pub fn with(mut self, name: &str, value: impl Display) -> Self {
        self.0.insert(name.to_owned(), value.to_string());
        self
    }

    /// A path with these fields as its query, less the empty ones.
    pub fn link(&self, path: &str) -> String {
        let fields = self.0.iter().filter(|(_, value)| !value.is_empty());
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
    }
}

/// A path with one field as its query.
pub fn link(path: &str, name: &str, value: impl Display) -> String {
    Params::default().with(name, value).link(path)
}

impl<S: Sync> FromRequestParts<S> for Params {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        Ok(Self::parse(parts.uri.query().unwrap_or_default().as_bytes()))
    }
}
