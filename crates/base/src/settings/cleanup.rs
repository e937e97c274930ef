//! The settings that decide which records a topic keeps.

use super::{
    CLEANUP_POLICY, DELETE_RETENTION_MS, MAX_COMPACTION_LAG_MS, MIN_COMPACTION_LAG_MS, MIN_DIRTY_RATIO,
    RETENTION_BYTES, RETENTION_MS, Setting, Settings,
};

const CLEANUP: [&Setting; 7] = [
    &RETENTION_MS,
    &RETENTION_BYTES,
    &CLEANUP_POLICY,
    &DELETE_RETENTION_MS,
    &MIN_COMPACTION_LAG_MS,
    &MAX_COMPACTION_LAG_MS,
    &MIN_DIRTY_RATIO,
];

impl Settings {
    /// The names of those that differ from `before`. A value that was asked for differs from the same value as a
    /// default, because that decides whether a partition is trimmed to a size or refuses writes at it.
    pub fn cleanup_changes_since(&self, before: &Self) -> Vec<&'static str> {
        let differs = |name: &&str| {
            self.values.get(*name) != before.values.get(*name)
                || self.inherited.contains(*name) != before.inherited.contains(*name)
        };
        CLEANUP.iter().map(|setting| setting.name).filter(differs).collect()
    }

    /// Whether these settings are sure to keep every record that `other` keeps.
    pub fn keeps_as_much_as(&self, other: &Self) -> bool {
        self.retention().is_none_or(|age| other.retention().is_some_and(|old| age >= old))
            && self.retention_bytes().is_none_or(|size| other.retention_bytes().is_some_and(|old| size >= old))
            && (!self.is_compacted() || self.compaction() == other.compaction())
    }

    /// These settings, with the named ones just as `other` has them.
    pub fn with_values_of(&self, other: &Self, names: &[&str]) -> Self {
        let (mut settings, is_named) = (self.clone(), |name: &String| names.contains(&name.as_str()));
        settings.values.retain(|name, _| !is_named(name));
        settings.values.extend(other.values.clone().into_iter().filter(|(name, _)| is_named(name)));
        settings.inherited.retain(|name| !is_named(name));
        settings.inherited.extend(other.inherited.iter().filter(|name| is_named(name)).cloned());
        settings
    }
}
