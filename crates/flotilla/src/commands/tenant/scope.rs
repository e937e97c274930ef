//! A level of the tree of names.

use std::{fmt, str::FromStr};

use anyhow::{Result, ensure};
use flotilla_base::{check_scope_name, quoted};

const LEVELS: [&str; 4] = ["tenant", "product", "component", "topic"];

/// `tenant`, `tenant/product` or `tenant/product/component`.
#[derive(Debug, Clone)]
pub struct Scope(String);

impl Scope {
    pub fn tenant(&self) -> &str {
        self.0.split('/').next().unwrap_or_default()
    }

    pub fn is_tenant(&self) -> bool {
        self.depth() == 0
    }

    /// What it is.
    pub fn level(&self) -> &'static str {
        LEVELS[self.depth()]
    }

    /// What lies directly in it.
    pub fn level_below(&self) -> &'static str {
        LEVELS[self.depth() + 1]
    }

    /// The start of a full name, down to the level below this one. `None` if the name does not lie in here.
    pub fn child_holding<'a>(&self, name: &'a str) -> Option<&'a str> {
        let rest = name.strip_prefix(&self.0)?.strip_prefix('/')?;
        Some(&name[..self.0.len() + 1 + rest.find('/').unwrap_or(rest.len())])
    }

    fn depth(&self) -> usize {
        self.0.matches('/').count()
    }
}

impl FromStr for Scope {
    type Err = anyhow::Error;

    /// It may end like the prefix in a grant.
    fn from_str(text: &str) -> Result<Self> {
        let scope = Self(text.strip_suffix("/*").unwrap_or(text).trim_end_matches('/').to_owned());
        ensure!(
            scope.depth() < 3,
            "{} has more parts than tenant/product/component; `flotilla topic describe` shows one topic",
            quoted(text)
        );
        LEVELS.iter().zip(scope.0.split('/')).try_for_each(|(level, part)| check_scope_name(level, part))?;
        Ok(scope)
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
