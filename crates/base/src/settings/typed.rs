//! Settings as people type them. A node puts them in their stored form before it proposes a change, so that nodes of
//! every release read the log entry alike.

use super::{Kind, Setting};
use crate::{
    Result,
    limits::MAX_SETTING_VALUE_BYTES,
    units::{self, ambiguity},
};

impl Setting {
    /// Checks a value that a person typed, and returns it in the one form that is stored.
    pub fn normalize(&self, value: &str) -> Result<String> {
        let advice = match self.kind {
            _ if value.len() > MAX_SETTING_VALUE_BYTES => None,
            Kind::Millis { .. } => ambiguity::of_duration(value),
            Kind::Bytes { .. } => ambiguity::of_number(value),
            _ => None,
        };
        match advice {
            Some(advice) => Err(self.refuse(value, &format!("it is ambiguous: {advice}"))),
            None => self.stored_form(value.trim(), units::length),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use crate::settings::{RETENTION_MS, Settings};

    #[test]
    fn a_log_entry_keeps_its_meaning_whatever_people_may_type() {
        assert!(RETENTION_MS.normalize("6M").unwrap_err().message.contains("6 minutes or 6 months"));
        assert_eq!(RETENTION_MS.normalize("1 year").unwrap(), "31536000000");

        let mut settings = Settings::default();
        settings.set("retention.ms", "6M").unwrap();
        assert_eq!(settings.retention(), Some(Duration::from_secs(360)));
        assert!(settings.set("retention.ms", "1 year").is_err());
    }
}
