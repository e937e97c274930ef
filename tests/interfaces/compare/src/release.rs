//! The folders of the recorded releases.

use std::{fmt, fs, path::PathBuf};

use crate::{Facts, breaks::Break, folder};

pub struct Release {
    pub version: Version,
    pub folder: PathBuf,
    breaks: Vec<Break>,
}

impl Release {
    /// Oldest first.
    pub fn all() -> Vec<Self> {
        let release = |folder: PathBuf| {
            Some(Self { version: Version::parse(folder.file_name()?.to_str()?)?, folder, breaks: Break::all() })
        };
        let mut all = Vec::from_iter(fs::read_dir(folder()).unwrap().filter_map(|it| release(it.unwrap().path())));
        all.sort_by_key(|release| release.version);
        all
    }

    /// `None` if the release did not have this interface.
    pub fn facts(&self, interface: &str) -> Option<Facts> {
        let path = self.folder.join(format!("{interface}.txt"));
        path.exists().then(|| fs::read_to_string(path).unwrap().lines().map(str::to_owned).collect())
    }

    /// Whether a later version has broken this fact on purpose.
    pub fn may_break(&self, interface: &str, fact: &str) -> bool {
        self.breaks.iter().any(|deliberate| deliberate.covers(self.version, interface, fact))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version([u32; 3]);

impl Version {
    pub fn parse(text: &str) -> Option<Self> {
        let numbers: Vec<u32> = text.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        numbers.try_into().ok().map(Self)
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self([major, minor, patch]) = self;
        write!(f, "{major}.{minor}.{patch}")
    }
}
