//! JSON Schema.

mod dialect;
mod evolution;
mod exact;
mod explanation;
mod formats;
mod level;
mod metered;
mod normal;
mod patterns;
mod reader;
mod references;
#[cfg(test)]
mod tests;
mod validator;

use flotilla_base::FeatureLevel;

pub use self::reader::{measure, parse};
use self::{explanation::bad_value, metered::within_steps, normal::Normal, reader::Document};
use crate::violation::{Checked, Violation, refuse};

pub struct Model(Normal);

impl Model {
    pub fn compile(text: &str) -> Checked<Self> {
        let Document { value, ambiguity } = Document::read_lossy(text.as_bytes())?;
        let normal = Normal::of(value)?;
        let has_lone_surrogate = Document::read(text.as_bytes()).is_err();
        let level = if has_lone_surrogate { FeatureLevel::V2 } else { normal.level };
        Ok(Self(Normal { unenforced: ambiguity.or(normal.unenforced), level, ..normal }))
    }

    /// The lowest feature level at which every node of a cluster can compile it.
    pub fn level(&self) -> FeatureLevel {
        self.0.level
    }

    /// Fails if the schema asks for something that [`Self::check`] does not enforce.
    pub fn check_enforced(&self) -> Checked<()> {
        self.0.unenforced.clone().map_or(Ok(()), Err)
    }

    pub fn check(&self, json: &[u8]) -> Checked<()> {
        let (value, validator) = (Document::read_lossy(json)?.unambiguous()?, &self.0.validator);
        match within_steps(&value, json.len(), |item| validator.is_valid(item)) {
            Some(true) => Ok(()),
            Some(false) => {
                let find = |item| validator.validate(item).err().map(|error| bad_value(&error, &value));
                let found = within_steps(&value, json.len(), find).flatten();
                Err(found.unwrap_or_else(|| Violation::new("it fails in too many ways to name one")))
            }
            None => refuse("it takes too many steps to check against this schema"),
        }
    }

    pub fn check_reads(&self, earlier: &Self) -> Checked<()> {
        evolution::check(&earlier.0.form, &self.0.form)
    }

    /// Whether [`Self::check_reads`] would pass, but for properties that the earlier version does not name.
    pub fn check_reads_apart_from_additions(&self, earlier: &Self) -> Checked<()> {
        evolution::check_apart_from_additions(&earlier.0.form, &self.0.form)
    }
}
