mod changes;

use std::{env, fs, path::Path, sync::LazyLock};

use flotilla_controller::ControllerState;
use flotilla_groups::format::OffsetStore;
use flotilla_partition::PartitionState;
use flotilla_replication::StateMachine;
use regex::Regex;

use super::{Root, additions, breaks, file, protobuf::Samples, roots, samples};

const UPDATE: &str = "run `UPDATE_PINS=1 scripts/test pins`, and commit pins/unreleased.txt";
/// The crates that define what is in entries, checkpoints and calls.
const PARTS: [&str; 6] = ["broker", "controller", "groups", "partition", "processors", "transactions"];

static ROOTS: LazyLock<Vec<Root>> = LazyLock::new(|| {
    let kinds = [
        Root::text("controller.kind", ControllerState::KIND),
        Root::text("partition.kind", PartitionState::KIND),
        Root::text("coordinator.kind", OffsetStore::KIND),
    ];
    kinds.into_iter().chain(roots::all()).chain(samples::all().into_iter().flat_map(Samples::roots)).collect()
});

#[track_caller]
fn assert_none(found: impl IntoIterator<Item = String>, advice: &str) {
    let found: Vec<_> = found.into_iter().collect();
    assert!(found.is_empty(), "\n{}\n\n{advice}", found.join("\n"));
}

#[test]
fn what_was_released_is_still_read_and_written() {
    assert_none(
        breaks(&ROOTS, &file::released()),
        "This breaks data folders and nodes of an earlier release. Keep a field's or variant's stored name with \
         #[serde(rename = \"...\")], give a new field #[serde(default)], and leave types and protobuf tags as they \
         were. In MessagePack, a number above is the width of the type that was released. Do not edit the pin files.",
    );
}

#[test]
fn what_has_been_added_since_is_pinned() {
    let mut pins = file::released();
    if env::var_os("UPDATE_PINS").is_some() {
        file::replace_unreleased(&additions(&ROOTS, &pins).1);
    }
    let unreleased = file::unreleased();
    assert_none(breaks(&ROOTS, &unreleased), &format!("No release has these bytes yet. If you mean it, {UPDATE}."));
    pins.extend(unreleased);
    assert_none(
        additions(&ROOTS, &pins).0,
        &format!(
            "These are not pinned. If they are additions, {UPDATE}. An earlier release drops a field that it does not \
             know, and cannot decode a new variant, so write those only once the feature level allows it."
        ),
    );
}

#[test]
fn every_protobuf_field_has_a_sample() {
    assert_none(
        samples::all().iter().flat_map(Samples::unfilled),
        &format!("No sample fills the fields that these errors name. Fill them in pins/samples.rs, {UPDATE}."),
    );
}

#[test]
fn every_protobuf_message_has_a_sample() {
    let samples = include_str!("../samples.rs");
    let messages = names_in_source(r"derive\([^)]*\bMessage\b[^{]*?struct (\w+)");
    assert_none(
        messages.into_iter().filter(|name| !Regex::new(&format!(r"\b{name} \{{")).unwrap().is_match(samples)),
        &format!("Give these messages a sample in pins/samples.rs, {UPDATE}."),
    );
}

#[test]
fn every_state_machine_has_its_kind_pinned() {
    let machines = names_in_source(r"impl StateMachine for (\w+)");
    assert_none(
        machines.into_iter().filter(|name| !include_str!("mod.rs").contains(&format!(" {name}::KIND"))),
        &format!("Add the kinds of these state machines to the roots in this file, {UPDATE}."),
    );
}

#[test]
fn every_answer_and_every_stored_type_is_a_root() {
    let is_listed =
        |name: &String| Regex::new(&format!(r"=> (\w+::)?{name},")).unwrap().is_match(include_str!("../roots.rs"));
    let stored = names_in_source(r"impl Stored for (\w+) \{").into_iter().filter(|name| !is_listed(name));
    assert_none(
        stored.chain(roots::unlisted_answers()),
        &format!("Add these to the table in pins/roots.rs, {UPDATE}."),
    );
}

/// What the pattern's one group matches in the source of the node's parts. The compiler cannot list a trait's
/// implementations.
fn names_in_source(pattern: &str) -> Vec<String> {
    let source =
        PARTS.map(|part| text_below(&Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../{part}/src")))).concat();
    let names: Vec<_> = Regex::new(pattern).unwrap().captures_iter(&source).map(|found| found[1].to_owned()).collect();
    assert!(!names.is_empty(), "nothing in the source matches {pattern} any more");
    names
}

fn text_below(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(files) => files.map(|file| text_below(&file.unwrap().path())).collect(),
        Err(_) => String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned(),
    }
}
