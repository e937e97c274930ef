//! What ties a retired topic to its origin, the topic that it was retired from.
//!
//! Its records were written to the origin, so whoever changes the origin's retention, or deletes it, means them too.
//! At feature level 1 each of the two topics is changed and deleted by itself.

use std::sync::Arc;

use flotilla_base::{FeatureLevel, Home, Settings, TopicName};

use crate::{Metadata, Topic};

impl Metadata {
    /// All the topics that shrinks have retired from this one.
    pub fn retired_of(&self, topic: &Topic) -> Vec<&Arc<Topic>> {
        self.retired_from(topic, 0)
    }

    /// The origin of a retired topic. A later topic of the origin's name is not it.
    pub fn origin_of(&self, retired: &Topic) -> Option<&Arc<Topic>> {
        let id = retired.shape.origin.as_ref()?.topic;
        self.topics.get(&retired.name_of_origin()?).filter(|origin| origin.id == id)
    }

    /// Stores a topic that [`Self::created`] or [`Self::altered`] has made, and passes its retention on.
    pub fn put_topic(&mut self, topic: Topic) {
        for topic in self.retired_following(&topic).into_iter().chain([Arc::new(topic)]) {
            self.topics.put(topic);
        }
    }

    /// The retired topics of `altered`, as they will be once it has replaced the present topic of its name.
    pub fn retired_following(&self, altered: &Topic) -> Vec<Arc<Topic>> {
        let Some(present) = self.topics.get(&altered.name) else { return Vec::new() };
        let follow = |retired: &Arc<Topic>| {
            let settings = followed(retired, &present.settings, &altered.settings);
            match settings.filter(|_| self.level >= FeatureLevel::V2) {
                Some(settings) => Arc::new(Topic { settings, ..Topic::clone(retired) }),
                None => retired.clone(),
            }
        };
        self.retired_of(present).into_iter().map(follow).collect()
    }

    /// The retired topics that a deletion of their origin takes with it.
    pub fn deleted_with(&self, origin: &Topic) -> Vec<Arc<Topic>> {
        self.retired_of(origin).into_iter().filter(|_| self.level >= FeatureLevel::V2).cloned().collect()
    }

    pub(super) fn delete_retired(&mut self, origin: &Topic) {
        for retired in self.deleted_with(origin) {
            self.delete_topic(&retired.name, retired.id);
        }
    }
}

impl Topic {
    /// For a retired topic, the name that its origin has or had.
    pub(super) fn name_of_origin(&self) -> Option<TopicName> {
        let (name, _) = self.name.full().rsplit_once(".retired-").filter(|_| self.is_read_only())?;
        TopicName::parse(name, &Home::default()).ok()
    }
}

/// A retired topic's settings after those of its origin have changed, or `None` if they stay. If it differs from its
/// origin in any of them, it follows only a change that deletes none of its records. So it never loses records by a
/// limit that the preview of the origin's change did not show.
fn followed(retired: &Topic, before: &Settings, after: &Settings) -> Option<Settings> {
    let changed = after.cleanup_changes_since(before);
    if changed.is_empty() {
        return None;
    }
    let is_like_origin = retired.settings.cleanup_changes_since(before).is_empty();
    let settings = retired.settings.with_values_of(after, &changed);
    let is_wanted = is_like_origin || settings.keeps_as_much_as(&retired.settings);
    (is_wanted && settings.check(retired.replication_factor).is_ok()).then_some(settings)
}
