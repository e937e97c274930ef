//! What is wrong with a value or a schema, and where; and the bounds on the work of finding out.

use std::fmt;

use flotilla_base::{
    limits::{MAX_VALUE_DEPTH, MAX_VALUE_ITEMS},
    one_line, quoted,
};
use serde_json::Value;

pub(crate) type Checked<T> = Result<T, Violation>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Violation {
    /// Innermost first, as it is gathered on the way out.
    path: Vec<String>,
    reason: String,
}

impl Violation {
    /// The reason may quote a value, so it is made into one short line.
    pub(crate) fn new(reason: impl fmt::Display) -> Self {
        Self { path: Vec::new(), reason: one_line(&reason.to_string()) }
    }

    pub(crate) fn in_field(mut self, name: &str) -> Self {
        self.path.push(format!(".{name}"));
        self
    }

    pub(crate) fn in_item(mut self, index: impl fmt::Display) -> Self {
        self.path.push(format!("[{index}]"));
        self
    }

    /// The path, such as `lines[].sku`, with nothing of the value in it. A name that the schema's text lacks is the key of
    /// a map, which may be anybody's data, and becomes `*`.
    pub fn public_field(&self, schema_text: &str) -> String {
        let steps = self.path.iter().rev().map(|step| match step.strip_prefix('.') {
            Some(name) if schema_text.contains(name) => step.as_str(),
            Some(_) => ".*",
            None => "[]",
        });
        let path = String::from_iter(steps);
        one_line(path.strip_prefix('.').unwrap_or(&path))
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.path.is_empty() {
            let path: String = self.path.iter().rev().map(String::as_str).collect();
            write!(f, "field {}: ", quoted(path.strip_prefix('.').unwrap_or(&path)))?;
        }
        f.write_str(&self.reason)
    }
}

impl std::error::Error for Violation {}

pub(crate) fn refuse<T>(reason: impl fmt::Display) -> Checked<T> {
    Err(Violation::new(reason))
}

/// A few words for some JSON that is not what was wanted.
pub(crate) fn sketch(json: &Value) -> String {
    match json {
        Value::Array(_) => "a list".into(),
        Value::Object(_) => "an object".into(),
        Value::String(text) => quoted(text),
        Value::Number(number) if number.as_str().len() > 60 => "a very long number".into(),
        scalar => scalar.to_string(),
    }
}

/// How many more items may be visited.
pub(crate) struct Allowance(usize);

impl Allowance {
    pub fn full() -> Self {
        Self(MAX_VALUE_ITEMS)
    }

    /// Some items take no bytes, so a short value could otherwise cost as much as the longest.
    pub fn for_bytes(bytes: usize) -> Self {
        Self((1024 + 16 * bytes).min(MAX_VALUE_ITEMS))
    }

    pub fn take(&mut self, items: usize) -> Checked<()> {
        let left = self.0.checked_sub(items);
        self.0 = left.unwrap_or(0);
        left.map(drop).ok_or_else(|| Violation::new("it has too many fields and items"))
    }

    /// Counts a step in the comparison of two versions, which lies at this depth.
    pub fn compare(&mut self, items: usize, depth: usize) -> Checked<()> {
        const MAX_DEPTH: usize = 200;
        if self.take(items).is_err() || depth > MAX_DEPTH {
            return refuse("the versions are too intricate to compare");
        }
        Ok(())
    }

    pub fn is_spent(&self) -> bool {
        self.0 == 0
    }
}

/// The depth inside a record, list or map that lies at this depth.
pub(crate) fn deeper(depth: usize) -> Checked<usize> {
    if depth < MAX_VALUE_DEPTH {
        Ok(depth + 1)
    } else {
        refuse(format!("it nests deeper than {MAX_VALUE_DEPTH} levels"))
    }
}
