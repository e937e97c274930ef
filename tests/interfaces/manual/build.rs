//! Takes the examples of the Rust client out of the manual, and makes a module of each, and of each release's.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use flotilla_interfaces::Release;

const REPOSITORY: &str = "../../..";

fn main() {
    let (repository, out) = (Path::new(REPOSITORY), PathBuf::from(env::var_os("OUT_DIR").unwrap()));
    for input in ["README.md", "docs", "tests/interfaces"] {
        println!("cargo:rerun-if-changed={REPOSITORY}/{input}");
    }

    let present = out.join("examples");
    fs::remove_dir_all(&present).ok();
    fs::create_dir(&present).unwrap();
    for page in files(&repository.join("docs"), "md").into_iter().chain([repository.join("README.md")]) {
        for (number, example) in (1..).zip(examples(&page)) {
            fs::write(present.join(format!("{}-{number}.rs", stem(&page))), example).unwrap();
        }
    }

    let mut sources = files(&present, "rs");
    assert!(!sources.is_empty(), "the manual has no example of the Rust client");
    for release in Release::all() {
        let released = files(&release.folder.join("examples"), "rs").into_iter();
        sources.extend(released.filter(|example| !release.may_break("examples", stem(example))));
    }
    let modules = (1..).zip(sources).map(|(number, path)| format!("#[path = {path:?}]\nmod example_{number};\n"));
    fs::write(out.join("modules.rs"), modules.collect::<String>()).unwrap();
}

/// Every block of Rust on the client's own page, and on another page those that use the client.
fn examples(page: &Path) -> Vec<String> {
    let text = fs::read_to_string(page).unwrap();
    let blocks = text.split("```rust").skip(1).filter_map(|rest| Some(rest.split_once('\n')?.1.split_once("```")?.0));
    blocks.filter(|code| stem(page) == "rust-client" || code.contains("flotilla_client")).map(str::to_owned).collect()
}

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut files = Vec::from_iter(paths.filter(|path| path.extension().is_some_and(|it| it == extension)));
    files.sort();
    files
}

fn stem(path: &Path) -> &str {
    path.file_stem().unwrap().to_str().unwrap()
}
