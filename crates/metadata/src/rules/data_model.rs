//! How a topic's data model changes.

use flotilla_base::{ErrorKind, Result, limits::MAX_CLUSTER_SCHEMA_BYTES};

use crate::{Metadata, Topic, data_model::Change};

impl Metadata {
    pub(super) fn change_model(
        &mut self,
        Change { token, name, id, replaces, definition, in_use }: Change,
    ) -> Result<()> {
        if self.recent_changes.contains(&token) {
            return Ok(());
        }
        let mut topic = Topic::clone(self.topic(&name)?);
        let (models, had_bytes) = (&topic.models, topic.models.bytes());
        if topic.id != id || models.current_number() != replaces {
            let message = format!("topic {name} or its data model was changed meanwhile: look at it, and try again");
            return Err(ErrorKind::Conflict.with(message));
        }
        topic.models.is_enforced = definition.is_some();
        if let Some(definition) = definition {
            definition.check()?;
            topic.models.add(definition, &in_use)?;
        }
        let others = self.topics.values().map(|topic| topic.models.bytes()).sum::<usize>() - had_bytes;
        if topic.models.bytes() > had_bytes && others + topic.models.bytes() > MAX_CLUSTER_SCHEMA_BYTES {
            return Err(ErrorKind::Limit.with(format!(
                "the cluster has its limit of {MAX_CLUSTER_SCHEMA_BYTES} bytes of schemas: delete topics that have some"
            )));
        }
        let added = topic.models.bytes().saturating_sub(had_bytes);
        self.check_share(name.tenant(), crate::tenant::Limit::SchemaBytes, added)?;
        self.topics.put(topic);
        self.remember(token);
        Ok(())
    }
}
