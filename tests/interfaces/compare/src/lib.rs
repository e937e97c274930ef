//! Compares Flotilla's interfaces with those of its releases. `tests/interfaces/README.md` is the guide.
//!
//! - An interface is a set of facts, each a line of text such as `topic list --output accepts json`.
//! - Every fact of every release must still hold, unless `breaks.txt` lists it. New facts pass.
//! - A release's files are written once.

mod breaks;
mod facts;
mod release;

use std::{
    env, fs,
    path::{Path, PathBuf},
};

pub use self::{facts::Facts, release::Release};

/// Panics if `present` breaks what a release offered in this interface. While recording, it also writes the facts down.
#[track_caller]
pub fn check(interface: &str, present: &Facts) {
    let file = format!("{interface}.txt");
    record(&file, &present.iter().map(|fact| format!("{fact}\n")).collect::<String>());

    let recorded = Vec::from_iter(Release::all().into_iter().filter_map(|it| Some((it.facts(interface)?, it))));
    assert!(!recorded.is_empty(), "no release in {} has a {file}", folder().display());
    let mut report = String::new();
    for (released, release) in recorded {
        for breach in facts::breaches(&released, present) {
            if !release.may_break(interface, breach.fact()) {
                report += &format!("  {}/{file}: {breach}\n", release.version);
            }
        }
    }
    assert!(
        report.is_empty(),
        "this change breaks a released interface:\n{report}\
         Keep the old form working beside the new one. If the break is deliberate, list it in \
         tests/interfaces/breaks.txt and give the upgrade step in CHANGELOG.md. Do not edit a release's files."
    );
}

/// Whether this run of the tests records a release.
pub fn is_recording() -> bool {
    env::var_os("RECORD_INTERFACES").is_some_and(|value| !value.is_empty())
}

/// While recording, writes a file into the folder of the workspace's version. Otherwise it does nothing.
pub fn record(file: impl AsRef<Path>, text: &str) {
    if !is_recording() {
        return;
    }
    let path = folder().join(env!("CARGO_PKG_VERSION")).join(file);
    if let Ok(released) = fs::read_to_string(&path) {
        assert!(released == text, "{} is released, and is never rewritten: raise the version first", path.display());
    } else {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
}

/// `tests/interfaces`.
fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().to_owned()
}
