//! Shows that the rules catch each kind of break, and let each kind of addition through once it is pinned.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::pins::{Root, additions, breaks, messagepack::facts, sampler};

/// A root that is a list of a struct or an enum with this body.
macro_rules! list_of {
    ($keyword:tt $body:tt) => {{
        #[derive(Serialize, Deserialize)]
        $keyword Item $body
        fn encode(items: Vec<Item>) -> Vec<u8> {
            rmp_serde::to_vec_named(&items).unwrap()
        }
        let samples = sampler::samples("list", |sampler| Deserialize::deserialize(sampler).map(encode));
        let reencode = |bytes: &[u8]| rmp_serde::from_slice(bytes).map(encode).map_err(|cause| cause.to_string());
        [Root { name: "list", samples, reencode, facts }]
    }};
}

#[track_caller]
fn assert_breaks(old: &[Root], new: &[Root], expected: &str) {
    let found = breaks(new, &additions(old, &[]).1);
    assert!(found.contains(expected), "{found:#?}");
}

#[track_caller]
fn assert_adds(old: &[Root], new: &[Root], expected: &str) {
    let mut pins = additions(old, &[]).1;
    let (new_facts, new_pins) = additions(new, &pins);
    assert!(new_facts.contains(expected), "{new_facts:#?}");
    pins.extend(new_pins);
    assert_eq!((breaks(new, &pins), additions(new, &pins).0), Default::default());
}

#[test]
fn a_field_keeps_its_name_and_its_type() {
    let old = list_of!(struct { ids: Vec<u32> });
    let renamed = list_of!(struct { #[serde(default)] nodes: Vec<u32> });
    assert_breaks(&old, &renamed, "list[0].ids[0] = 32 is no longer written");
    assert_breaks(&old, &list_of!(struct { ids: Vec<u64> }), "list[0].ids[0] = 32 is no longer written");
    let set = list_of!(struct { ids: BTreeSet<u32> });
    assert_breaks(&old, &set, "list[0].ids = a list with repeats is no longer written");
}

#[test]
fn a_field_that_old_bytes_lack_needs_a_default() {
    let old = list_of!(struct { #[serde(default, skip_serializing_if = "String::is_empty")] note: String, id: u8 });
    let required = list_of!(struct { #[serde(skip_serializing_if = "String::is_empty")] note: String, id: u8 });
    assert_breaks(&old, &required, "list no longer decodes: missing field `note`");

    let old = list_of!(struct { id: u8 });
    assert_breaks(&old, &required, "list no longer decodes: missing field `note`");
    assert_adds(&old, &list_of!(struct { #[serde(default)] level: u32, id: u8 }), "list[0].level = 32");
}

#[test]
fn variants_may_be_added_and_reordered_but_not_renamed() {
    let old = list_of!(enum { Stop, Move(u8) });
    assert_breaks(&old, &list_of!(enum { Halt, Move(u8) }), r#"list[0] = "Stop" is no longer written"#);
    assert_adds(&old, &list_of!(enum { Move(u8), #[serde(rename = "Stop")] Halt, Wait }), r#"list[0] = "Wait""#);
}
