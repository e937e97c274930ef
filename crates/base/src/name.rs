//! Four-part topic names, and the home in which a bare name lies.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{
    ErrorKind, Result,
    limits::{MAX_SCOPE_NAME_BYTES, MAX_TOPIC_NAME_BYTES},
    quoted,
};

/// The `tenant/product/component` whose topics a caller knows by their bare names.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Home(Arc<str>);

impl Default for Home {
    fn default() -> Self {
        Self("default/default/default".into())
    }
}

impl Home {
    pub fn parse(text: &str) -> Result<Self> {
        let illegal = |why| ErrorKind::InvalidName.with(format!("illegal home {}: {why}", quoted(text)));
        let [tenant, product, component] = *text.splitn(4, '/').collect::<Vec<_>>() else {
            return Err(illegal("write it as tenant/product/component".into()));
        };
        for (what, part) in [("tenant", tenant), ("product", product), ("component", component)] {
            check_part(what, part, MAX_SCOPE_NAME_BYTES).map_err(illegal)?;
        }
        Ok(Self(text.into()))
    }

    pub fn tenant(&self) -> &str {
        tenant_of(&self.0)
    }

    /// What follows this home in a full name, if the name lies here.
    pub fn strip<'a>(&self, full: &'a str) -> Option<&'a str> {
        full.strip_prefix(&*self.0)?.strip_prefix('/')
    }
}

impl fmt::Display for Home {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A valid `tenant/product/component/topic`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TopicName(Arc<str>);

impl TopicName {
    /// Reads a full name, or a bare one that lies in `home`.
    pub fn parse(text: &str, home: &Home) -> Result<Self> {
        let illegal = |why| ErrorKind::InvalidName.with(format!("illegal topic name {}: {why}", quoted(text)));
        match *text.splitn(5, '/').collect::<Vec<_>>() {
            [topic] => {
                check_part("name", topic, MAX_TOPIC_NAME_BYTES).map_err(illegal)?;
                Ok(Self(format!("{}/{topic}", home.0).into()))
            }
            [tenant, product, component, topic] => {
                for (what, part) in [("tenant", tenant), ("product", product), ("component", component)] {
                    check_part(what, part, MAX_SCOPE_NAME_BYTES).map_err(illegal)?;
                }
                check_part("last part", topic, MAX_TOPIC_NAME_BYTES).map_err(illegal)?;
                Ok(Self(text.into()))
            }
            _ => Err(illegal("use a bare name, or all four parts of tenant/product/component/topic".into())),
        }
    }

    pub fn full(&self) -> &str {
        &self.0
    }

    pub fn tenant(&self) -> &str {
        tenant_of(&self.0)
    }

    pub fn last_part(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or(&self.0)
    }

    /// The name as a caller in `home` knows it: bare if it lies there, and in full otherwise.
    pub fn relative_to(&self, home: &Home) -> &str {
        home.strip(&self.0).unwrap_or(&self.0)
    }
}

/// Shows the name as a caller in the default home knows it.
impl fmt::Display for TopicName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.relative_to(&Home::default()))
    }
}

/// Whether a text begins with a valid tenant, product and component, and goes on.
pub fn is_scoped(text: &str) -> bool {
    match *text.splitn(4, '/').collect::<Vec<_>>() {
        [ref scope @ .., last] if scope.len() == 3 && !last.is_empty() => {
            scope.iter().all(|part| check_part("scope", part, MAX_SCOPE_NAME_BYTES).is_ok())
        }
        _ => false,
    }
}

/// Checks the name of a tenant or an environment.
pub fn check_scope_name(what: &str, name: &str) -> Result<()> {
    check_part("name", name, MAX_SCOPE_NAME_BYTES)
        .map_err(|why| ErrorKind::InvalidName.with(format!("illegal {what} name {}: {why}", quoted(name))))
}

fn tenant_of(full: &str) -> &str {
    full.split('/').next().unwrap_or(full)
}

fn check_part(what: &str, part: &str, max_bytes: usize) -> Result<(), String> {
    if let Some(bad) = part.chars().find(|c| !c.is_ascii_alphanumeric() && !matches!(c, '.' | '_' | '-')) {
        return Err(format!("{bad:?} is not allowed; use ASCII letters, digits, '.', '_' and '-'"));
    }
    match part {
        "" => Err(format!("the {what} is empty")),
        "." | ".." => Err(format!("the {what} cannot be {part:?}")),
        _ if part.len() > max_bytes => Err(format!("the {what} is longer than {max_bytes} characters")),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<TopicName> {
        TopicName::parse(text, &Home::default())
    }

    #[test]
    fn a_bare_name_lies_in_the_home() {
        let name = parse("orders").unwrap();
        assert_eq!(name.full(), "default/default/default/orders");
        assert_eq!(name, parse("default/default/default/orders").unwrap());
        assert_eq!(name.relative_to(&Home::default()), "orders");
    }

    #[test]
    fn other_names_stay_full() {
        for text in ["acme/shop/checkout/orders", "default/default/default2/orders"] {
            assert_eq!(parse(text).unwrap().relative_to(&Home::default()), text);
        }
    }

    #[test]
    fn an_illegal_name_is_told_why() {
        let long = "x".repeat(250);
        for (text, why) in [
            ("", "empty"),
            ("a b", "' ' is not allowed"),
            ("..", "cannot be"),
            ("a/b", "four parts"),
            ("a/b/c/d/e", "four parts"),
            ("a//c/d", "the product is empty"),
            (&long, "longer than 249"),
        ] {
            let error = parse(text).unwrap_err();
            assert_eq!(error.kind, ErrorKind::InvalidName);
            assert!(error.message.contains(why), "{error}");
        }
    }
}
