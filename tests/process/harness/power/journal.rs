//! Reads the journal that `tests/preload/journal.h` writes, to find what a node had not synced.

use std::{collections::HashMap, fs::Metadata, os::unix::fs::MetadataExt, time::UNIX_EPOCH};

/// An inode and its time of birth, which follow a file through a rename and are not both reused.
pub type FileId = String;

pub fn identify(file: &Metadata) -> FileId {
    let born = file.created().ok().and_then(|born| born.duration_since(UNIX_EPOCH).ok());
    format!("{}-{}", file.ino(), born.map_or(0, |born| born.as_nanos()))
}

/// The line that says that all of a file is on the disk.
pub fn synced_line(file: &Metadata) -> String {
    format!("\nsynced\t{}\t{}\t0\t.", identify(file), file.len())
}

pub struct Name {
    pub directory: FileId,
    pub name: String,
}

/// A name that was made, removed or given to another file. It is durable once its directory has been synced.
pub struct NameChange {
    pub name: Name,
    /// The file that gained the name.
    pub gained_by: Option<FileId>,
    /// In a rename, the name that this file had before.
    pub former_name: Option<Name>,
    /// The file that lost the name, by its name in the attic.
    pub lost_by: Option<String>,
}

pub struct Overwrite {
    pub offset: u64,
    pub old_bytes: Vec<u8>,
}

/// Where a line begins in the journal. An fsync covers the lines that were there when it was called.
type Position = u64;

#[derive(Default)]
struct History {
    synced_bytes: u64,
    /// The file's fsyncs have covered the lines before this one.
    synced_until: Position,
    cuts: Vec<(Position, u64)>,
    overwrites: Vec<(Position, Overwrite)>,
}

#[derive(Default)]
pub struct Journal {
    files: HashMap<FileId, History>,
    names: Vec<(Position, NameChange)>,
}

impl Journal {
    pub fn parse(text: &str) -> Self {
        let (mut journal, mut position) = (Self::default(), 0);
        for line in text.split('\n').skip(1) {
            // A line without its full stop was cut short by a kill.
            if let Some(whole) = line.strip_suffix("\t.") {
                journal.add(position, &Vec::from_iter(whole.split('\t')));
            }
            position += 1 + line.len() as u64;
        }
        journal
    }

    /// How much of a file's start is on the disk for certain.
    pub fn synced_bytes(&self, file: &Metadata) -> u64 {
        self.files.get(&identify(file)).map_or(0, |history| history.synced_bytes.min(file.len()))
    }

    /// Oldest first.
    pub fn unsynced_overwrites(&self, file: &Metadata) -> Vec<&Overwrite> {
        let Some(history) = self.files.get(&identify(file)) else { return Vec::new() };
        history.overwrites.iter().filter(|(position, _)| *position >= history.synced_until).map(|it| &it.1).collect()
    }

    /// Oldest first.
    pub fn unsynced_names(&self) -> Vec<&NameChange> {
        let synced_until = |name: &Name| self.files.get(&name.directory).map_or(0, |history| history.synced_until);
        self.names.iter().filter(|(position, change)| *position >= synced_until(&change.name)).map(|it| &it.1).collect()
    }

    fn add(&mut self, position: Position, fields: &[&str]) {
        let number = |field: &str| field.parse::<u64>().unwrap();
        let name = |directory: &str, name: &str| Name { directory: directory.into(), name: name.into() };
        let in_attic = |kept: &str| (kept != "-").then(|| kept.to_owned());
        let mut note_name = |name, gained_by: Option<&str>, former_name, lost_by| {
            let gained_by = gained_by.map(FileId::from);
            self.names.push((position, NameChange { name, gained_by, former_name, lost_by }));
        };
        match *fields {
            ["named", file, directory, new] => note_name(name(directory, new), Some(file), None, None),
            ["removed", _, directory, old, kept] => note_name(name(directory, old), None, None, in_attic(kept)),
            ["renamed", file, directory, new, kept, old_directory, old] => {
                note_name(name(directory, new), Some(file), Some(name(old_directory, old)), in_attic(kept));
            }
            ["synced", file, length, began] => {
                let (history, began) = (self.files.entry(file.into()).or_default(), number(began));
                let cuts_meanwhile = history.cuts.iter().rev().take_while(|(position, _)| *position >= began);
                let length = cuts_meanwhile.map(|(_, length)| *length).fold(number(length), u64::min);
                history.synced_bytes = history.synced_bytes.max(length);
                history.synced_until = history.synced_until.max(began);
            }
            ["cut", file, length] => {
                let (history, length) = (self.files.entry(file.into()).or_default(), number(length));
                history.synced_bytes = history.synced_bytes.min(length);
                history.cuts.push((position, length));
                history.overwrites.retain(|(_, it)| it.offset + it.old_bytes.len() as u64 <= length);
            }
            ["overwrote", file, offset, digits] => {
                let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
                let old_bytes = (0..digits.len()).step_by(2).map(byte).collect();
                let overwrite = Overwrite { offset: number(offset), old_bytes };
                self.files.entry(file.into()).or_default().overwrites.push((position, overwrite));
            }
            _ => panic!("the journal has the line {fields:?}"),
        }
    }
}
