//! Feature levels, which let the nodes of two releases work together.
//!
//! A level names a set of rules: which entries and files may be written, and what applying an entry does. A release
//! supports its own level and the one before, and keeps to the earlier rules until an operator raises the level.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct FeatureLevel(pub u32);

impl FeatureLevel {
    /// The rules of release 0.1.
    pub const V1: Self = Self(1);
    /// The rules of release 0.2.
    pub const V2: Self = Self(2);
    /// The highest that this release supports.
    pub const NEWEST: Self = Self::V2;
}

/// Whatever names no level is at the first.
impl Default for FeatureLevel {
    fn default() -> Self {
        Self::V1
    }
}

impl fmt::Display for FeatureLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
