//! The names that clients choose for themselves: those of consumer groups, and transactional ids.

use std::{fmt, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{GroupFault, Home, Result, TransactionFault, limits::MAX_GROUP_NAME_BYTES, name::is_scoped, quoted};

macro_rules! chosen_name {
    ($(#[$doc:meta])* $name:ident, $noun:literal, $fault:expr) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(Arc<str>);

        impl $name {
            /// Reads a full name, or takes anything else as a bare name in `home`.
            pub fn parse(text: &str, home: &Home) -> Result<Self> {
                if text.is_empty() || text.len() > MAX_GROUP_NAME_BYTES || text.contains(char::is_control) {
                    let rule = format!("use one line of 1 to {MAX_GROUP_NAME_BYTES} bytes");
                    return Err($fault.with(format!("illegal {} {}: {rule}", $noun, quoted(text))));
                }
                Ok(Self(if is_scoped(text) { text.into() } else { format!("{home}/{text}").into() }))
            }

            pub fn full(&self) -> &str {
                &self.0
            }

            pub fn tenant(&self) -> &str {
                self.0.split('/').next().unwrap_or_default()
            }

            /// The name as a caller in `home` knows it.
            pub fn relative_to(&self, home: &Home) -> &str {
                home.strip(&self.0).filter(|bare| !is_scoped(bare)).unwrap_or(&self.0)
            }
        }

        /// Shows the name, quoted, as a caller in the default home knows it.
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&quoted(self.relative_to(&Home::default())))
            }
        }
    };
}

chosen_name! {
    /// `tenant/product/component/group`. Kafka allows any text as a group id, so the last part may hold slashes too.
    GroupName, "group name", GroupFault::InvalidName
}
chosen_name! {
    /// Names a transactional producer across its restarts. It has the same form as a [`GroupName`].
    TransactionalId, "transactional id", TransactionFault::InvalidId
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_kafka_group_id_reads_back_as_it_was_given() {
        let home = Home::default();
        for text in ["app", "my app/v2", "acme/shop/checkout/app", "a b/c/d/e", "default/default/default/a/b/c/d"] {
            assert_eq!(GroupName::parse(text, &home).unwrap().relative_to(&home), text);
        }
        assert_eq!(GroupName::parse("default/default/default/app", &home), GroupName::parse("app", &home));
        assert!(["", "a\nb", &"x".repeat(600)].iter().all(|text| GroupName::parse(text, &home).is_err()));
    }
}
