//! The pin files. Each line has a root's name and one sample's exact bytes, percent-encoded so that names can be read.

use std::{
    fs,
    path::{Path, PathBuf},
};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::Pin;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/pins");
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');
const HEADING: &str = "# The tests in src/pins wrote this file. Once its level is released, it must not change.\n";

pub fn released() -> Vec<Pin> {
    let files = fs::read_dir(FOLDER).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| *path != unreleased_path()).flat_map(|path| read(&path)).collect()
}

pub fn unreleased() -> Vec<Pin> {
    let path = unreleased_path();
    if path.exists() { read(&path) } else { Vec::new() }
}

pub fn replace_unreleased(pins: &[Pin]) {
    let line = |Pin { root, bytes }: &Pin| format!("{root} {}\n", percent_encode(bytes, ESCAPED));
    let lines: Vec<_> = pins.iter().map(line).collect();
    fs::write(unreleased_path(), HEADING.to_owned() + &lines.concat()).unwrap();
}

fn unreleased_path() -> PathBuf {
    Path::new(FOLDER).join("unreleased.txt")
}

fn read(path: &Path) -> Vec<Pin> {
    let pin = |line: &str| {
        let (root, bytes) = line.split_once(' ').unwrap_or_else(|| panic!("{} has a bad line: {line}", path.display()));
        Pin { root: root.to_owned(), bytes: percent_decode_str(bytes).collect() }
    };
    fs::read_to_string(path).unwrap().lines().filter(|line| !line.starts_with('#')).map(pin).collect()
}
