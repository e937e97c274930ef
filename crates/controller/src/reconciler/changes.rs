//! Which topics differ between two states of the metadata.

use std::sync::Arc;

use flotilla_metadata::{Metadata, Topic};

/// The topics that are new or changed since `earlier`, or all of them if there is no earlier state.
///
/// A change replaces a topic's `Arc`, so the others cost one comparison of pointers each.
pub fn changed_topics<'a>(earlier: Option<&Metadata>, present: &'a Metadata) -> Vec<&'a Topic> {
    let mut earlier = earlier.into_iter().flat_map(|metadata| metadata.topics.values()).peekable();
    let mut changed = Vec::new();
    for topic in present.topics.values() {
        while earlier.next_if(|old| !Arc::ptr_eq(old, topic) && old.name <= topic.name).is_some() {}
        if earlier.next_if(|old| Arc::ptr_eq(old, topic)).is_none() {
            changed.push(&**topic);
        }
    }
    changed
}
