//! The deliberate breaks in `breaks.txt`.

use std::fs;

use crate::{folder, release::Version};

pub struct Break {
    /// The first version without what was broken.
    version: Version,
    interface: String,
    /// The words that the broken facts begin with.
    subject: String,
}

impl Break {
    pub fn all() -> Vec<Self> {
        let text = fs::read_to_string(folder().join("breaks.txt")).unwrap();
        let lines = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        let parse = |line| Self::parse(line).unwrap_or_else(|| panic!("{line:?} is not VERSION INTERFACE SUBJECT"));
        lines.map(parse).collect()
    }

    fn parse(line: &str) -> Option<Self> {
        let (version, rest) = line.split_once(' ')?;
        let (interface, subject) = rest.trim().split_once(' ')?;
        Some(Self { version: Version::parse(version)?, interface: interface.into(), subject: subject.trim().into() })
    }

    pub fn covers(&self, release: Version, interface: &str, fact: &str) -> bool {
        let goes_on = |rest: &str| rest.starts_with(|c: char| c.is_alphanumeric() || c == '-' || c == '_');
        let has_subject = fact.strip_prefix(&self.subject).is_some_and(|rest| !goes_on(rest));
        release < self.version && interface == self.interface && has_subject
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the break's subject is named under the `##` heading of its version.
    fn is_announced(Break { version, subject, .. }: &Break, changelog: &str) -> bool {
        let names_version = |heading: &str| heading.split([' ', '[', ']']).any(|word| word == version.to_string());
        let mut sections = changelog.split("\n## ").filter_map(|section| section.split_once('\n'));
        sections.any(|(heading, text)| names_version(heading) && text.replace('\n', " ").contains(subject))
    }

    #[test]
    fn the_changelog_names_every_break() {
        for deliberate @ Break { version, subject, .. } in &Break::all() {
            let changelog = fs::read_to_string(folder().join("../../CHANGELOG.md")).unwrap();
            let advice = format!("name `{subject}` under `## {version}` in CHANGELOG.md, with the upgrade step");
            assert!(is_announced(deliberate, &changelog), "{advice}");
        }
    }

    #[test]
    fn a_break_is_announced_only_under_its_own_version() {
        let changelog = "# Changelog\n\n## 0.3.0\n`dev --port` is gone.\n\n## 0.2.0\n`dev --data-dir` is new.\n";
        assert!(is_announced(&Break::parse("0.3.0 commands dev --port").unwrap(), changelog));
        assert!(!is_announced(&Break::parse("0.3.0 commands dev --data-dir").unwrap(), changelog));
    }

    #[test]
    fn a_break_covers_only_its_subject_in_earlier_releases() {
        let deliberate = Break::parse("0.10.0 commands consume --max").unwrap();
        let covers = |release, interface, fact| deliberate.covers(Version::parse(release).unwrap(), interface, fact);
        assert!(covers("0.9.0", "commands", "consume --max takes a value"));
        assert!(!covers("0.9.0", "commands", "consume --max-attempts takes a value"));
        assert!(!covers("0.9.0", "json", "consume --max takes a value"));
        assert!(!covers("0.10.0", "commands", "consume --max takes a value"));
    }
}
