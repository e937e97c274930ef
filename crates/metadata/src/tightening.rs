//! The changes of settings that delete records. The broker counts what each of them would take.

use std::time::Duration;

use flotilla_base::{
    settings::{
        CLEANUP_POLICY, DELETE_RETENTION_MS, MIN_COMPACTION_LAG_MS, RETENTION_BYTES, RETENTION_MS, Setting, Settings,
    },
    units::{format_duration, format_round_size},
};

use crate::TopicChange;

/// One way in which new settings delete records that the old ones keep.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tightening {
    pub limit: Limit,
    /// Such as `retention falls from 7d to 1d`.
    pub cause: String,
    /// The change does not state this limit. It comes from a default, or comes into force with the cleanup policy.
    pub is_side_effect: bool,
}

/// Which records go.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    Age(Duration),
    Size(u64),
    /// Records that a later one with the same key replaces, and tombstones.
    Superseded,
    /// Records that have no key, which compaction cannot keep.
    Keyless,
}

impl TopicChange {
    /// Each way in which `after`, which this change makes of `before`, would delete records that `before` keeps.
    pub fn tightenings(&self, before: &Settings, after: &Settings) -> Vec<Tightening> {
        let is = |setting: &Setting, name: &String| setting.name.eq_ignore_ascii_case(name.trim());
        let sets = |setting: &Setting| self.set.keys().any(|name| is(setting, name));
        let mut found = Vec::new();
        let mut add =
            |limit, cause, is_stated: bool| found.push(Tightening { limit, cause, is_side_effect: !is_stated });

        let cause = fall("retention", before.retention(), after.retention(), format_duration);
        if let Some((age, cause)) = after.retention().zip(cause) {
            add(Limit::Age(age), cause, sets(&RETENTION_MS));
        }
        let cause = fall("the size limit", before.retention_bytes(), after.retention_bytes(), format_round_size);
        if let Some((bytes, cause)) = after.retention_bytes().zip(cause) {
            add(Limit::Size(bytes), cause, sets(&RETENTION_BYTES));
        }
        match (before.compaction(), after.compaction()) {
            (None, Some(_)) => {
                let cause = "compaction keeps only the last record for each key".to_owned();
                add(Limit::Superseded, cause, sets(&CLEANUP_POLICY));
                add(Limit::Keyless, "compaction drops records that have no key".to_owned(), false);
            }
            (Some(old), Some(new)) => {
                let show = |millis: i64| format_duration(Duration::from_millis(millis.unsigned_abs()));
                for (what, setting, old, new) in [
                    ("the compaction lag", &MIN_COMPACTION_LAG_MS, old.min_lag_ms, new.min_lag_ms),
                    ("the life of a tombstone", &DELETE_RETENTION_MS, old.delete_retention_ms, new.delete_retention_ms),
                ] {
                    // These only delay what compaction was asked to do, so resetting one by name is as good as a value.
                    if let Some(cause) = fall(what, Some(old), Some(new), show) {
                        let is_reset = self.reset.iter().any(|name| is(setting, name));
                        add(Limit::Superseded, cause, sets(setting) || is_reset);
                    }
                }
            }
            (_, None) => {}
        }
        found
    }
}

/// `None` stands for no limit.
fn fall<T: Ord + Copy>(what: &str, old: Option<T>, new: Option<T>, show: impl Fn(T) -> String) -> Option<String> {
    let new = new.filter(|new| old.is_none_or(|old| *new < old))?;
    Some(format!("{what} falls from {} to {}", old.map_or("unlimited".to_owned(), &show), show(new)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
        text.split(' ').filter_map(|pair| pair.split_once('='))
    }

    fn settings(text: &str) -> Settings {
        let mut settings = Settings::default();
        pairs(text).for_each(|(name, value)| settings.set(name, value).unwrap());
        settings
    }

    #[test]
    fn only_a_tighter_limit_is_a_loss_and_one_that_is_not_stated_is_a_side_effect() {
        for (before, after, expected) in [
            ("", "retention.ms=8d max.message.bytes=1", ""),
            ("retention.bytes=5", "retention.ms=-1", ""),
            ("retention.ms=-1", "", "!retention falls from unlimited to 7d"),
            ("", "Retention.Bytes=1GB", "the size limit falls from unlimited to 1 GB"),
            (
                "",
                "cleanup.policy=compact retention.ms=1",
                "compaction keeps only the last record for each key; !compaction drops records that have no key",
            ),
            ("cleanup.policy=compact", "cleanup.policy=compact,delete", "!retention falls from unlimited to 7d"),
            ("cleanup.policy=compact", "retention.ms=7d", "retention falls from unlimited to 7d"),
            (
                "cleanup.policy=compact min.compaction.lag.ms=1h",
                "cleanup.policy=compact",
                "!the compaction lag falls from 1h to 0ms",
            ),
        ] {
            let set = pairs(after).map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
            let change = TopicChange { reset_all: true, set, ..TopicChange::default() };
            let show = |it: Tightening| format!("{}{}", if it.is_side_effect { "!" } else { "" }, it.cause);
            let found = change.tightenings(&settings(before), &settings(after));
            assert_eq!(Vec::from_iter(found.into_iter().map(show)).join("; "), expected);
        }
    }
}
