//! Holds everything that a node's parts store or send to the bytes that each release wrote.
//!
//! A **root** is a type that is encoded as a whole. Its **samples** are values that between them have every field and
//! variant. A **pin** is a sample's bytes, kept in a file in this crate's `pins` folder. Encodings are compared by
//! their **facts**, each a place and what is there, such as `call.Fetch.offset = 64`. Three rules follow:
//!
//! 1. Today's samples have every fact that a pin has. A renamed, removed or retyped field breaks this.
//! 2. Every pin decodes, and has all its facts when it is encoded again. A new field without a default breaks this.
//! 3. The pins have every fact that today's samples have. Any addition breaks this, until it is pinned.
//!
//! `UPDATE_PINS=1 scripts/test pins` writes the additions to `unreleased.txt`, and never touches another file. A
//! release renames that file to `level-N.txt`, after which it must not change.

mod file;
pub mod messagepack;
pub mod protobuf;
mod roots;
mod sampler;
mod samples;
mod tests;

use std::collections::BTreeSet;

type Facts = BTreeSet<String>;

/// Decodes a value and encodes it again.
type Reencode = fn(&[u8]) -> Result<Vec<u8>, String>;

pub struct Root {
    name: &'static str,
    samples: Vec<Vec<u8>>,
    reencode: Reencode,
    /// Is given the root's name, with which every place starts.
    facts: fn(&str, &[u8]) -> Facts,
}

struct Pin {
    root: String,
    bytes: Vec<u8>,
}

impl Root {
    /// A constant that is stored as it is.
    fn text(name: &'static str, text: &str) -> Self {
        let facts = |name: &str, bytes: &[u8]| Facts::from([format!("{name} = {}", bytes.escape_ascii())]);
        Self { name, samples: vec![text.into()], reencode: |bytes| Ok(bytes.into()), facts }
    }

    fn facts_of(&self, bytes: &[u8]) -> Facts {
        (self.facts)(self.name, bytes)
    }
}

/// What breaks the first two rules.
fn breaks(roots: &[Root], pins: &[Pin]) -> BTreeSet<String> {
    let today: Facts = roots.iter().flat_map(|root| root.samples.iter().flat_map(|it| root.facts_of(it))).collect();
    let mut breaks = BTreeSet::new();
    for Pin { root: name, bytes } in pins {
        let Some(root) = roots.iter().find(|root| root.name == name) else {
            breaks.insert(format!("{name} is no longer a root"));
            continue;
        };
        let pinned = root.facts_of(bytes);
        breaks.extend(pinned.difference(&today).map(|fact| format!("{fact} is no longer written")));
        match (root.reencode)(bytes).map(|again| root.facts_of(&again)) {
            Ok(kept) => {
                let lost = pinned.difference(&kept).filter(|fact| today.contains(*fact));
                breaks.extend(lost.map(|fact| format!("{fact} is lost when it is decoded")));
            }
            Err(cause) => breaks.extend([format!("{name} no longer decodes: {cause}")]),
        }
    }
    breaks
}

/// The facts that break the third rule, and the samples that would pin them.
fn additions(roots: &[Root], pins: &[Pin]) -> (Facts, Vec<Pin>) {
    let (mut new_facts, mut new_pins) = (Facts::new(), Vec::new());
    for root in roots {
        let own = pins.iter().filter(|pin| pin.root == root.name);
        let pinned: Facts = own.flat_map(|pin| root.facts_of(&pin.bytes)).collect();
        for sample in &root.samples {
            let before = new_facts.len();
            new_facts.extend(root.facts_of(sample).difference(&pinned).cloned());
            if new_facts.len() > before {
                new_pins.push(Pin { root: root.name.to_owned(), bytes: sample.clone() });
            }
        }
    }
    (new_facts, new_pins)
}
