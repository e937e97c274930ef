//! Telling of the records that shrinks have moved out of a topic.

use flotilla_metadata::Topic;
use maud::{Markup, html};

use super::url;
use crate::viewer::Viewer;

/// Nothing, unless the topic has retired topics. Each links to its own page at `path`.
pub fn banner(viewer: &Viewer, topic: &Topic, path: &str) -> Markup {
    let retired = viewer.retired_topics(topic);
    html! {
        @if !retired.is_empty() {
            p #retired.banner.warn {
                "The records of the partitions that a shrink removed are in "
                @for (index, it) in retired.iter().enumerate() {
                    @if index > 0 { ", " }
                    a href=(url(path, it)) { (viewer.name_of(&it.name)) }
                }
                ". They follow this topic's retention, and are deleted with it."
            }
        }
    }
}
