//! Compiles the examples of the Rust client, from the present manual and from that of every release, without running them.
//!
//! An error in `out/examples/PAGE-N.rs` is in the Nth example of that page of the manual. An error in a release's folder
//! means that a program which follows that release's manual no longer compiles: keep the client's old form working, or
//! list the example in `tests/interfaces/breaks.txt`.
#![cfg(test)]

// These are what the manual tells a program to depend on. Only the examples use them.
use flotilla_client as _;
use tokio as _;

#[allow(dead_code, deprecated, reason = "nothing calls the examples, and a deprecation breaks no program")]
mod examples {
    include!(concat!(env!("OUT_DIR"), "/modules.rs"));
}

mod interfaces {
    use std::{fs, path::Path};

    /// The names of the crates under `[dependencies]`.
    fn dependencies(text: &str) -> Vec<&str> {
        let lines = text.lines().skip_while(|line| *line != "[dependencies]").skip(1);
        lines.map_while(|line| Some(line.split_once(['.', ' '])?.0)).collect()
    }

    #[test]
    fn the_examples_compile_with_the_dependencies_that_the_manual_names() {
        let manual = include_str!("../../../../docs/rust-client.md");
        assert_eq!(dependencies(include_str!("../Cargo.toml")), dependencies(manual));

        for example in fs::read_dir(concat!(env!("OUT_DIR"), "/examples")).unwrap().map(Result::unwrap) {
            let code = fs::read_to_string(example.path()).unwrap();
            flotilla_interfaces::record(Path::new("examples").join(example.file_name()), &code);
        }
    }
}
