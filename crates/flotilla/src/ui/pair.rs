//! `NAME=VALUE` on the command line.

use std::str::FromStr;

use anyhow::{Context, Result};
use flotilla_base::quoted;

#[derive(Debug, Clone)]
pub struct Pair {
    pub name: String,
    /// It may be empty, and may hold further `=` signs.
    pub value: String,
}

impl FromStr for Pair {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let pair = text.split_once('=').filter(|(name, _)| !name.trim().is_empty());
        let (name, value) = pair.with_context(|| format!("{} is not NAME=VALUE", quoted(text)))?;
        Ok(Self { name: name.trim().to_owned(), value: value.to_owned() })
    }
}
