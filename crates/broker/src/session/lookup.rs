//! Finding topics and partitions. Nothing is called unknown until the controller has confirmed that, and nothing is
//! found that the caller has no right to.

use std::sync::Arc;

use flotilla_base::{ErrorKind, Result, TopicId};
use flotilla_controller::Controller;
use flotilla_metadata::Topic;
use flotilla_partition::Partition;

use super::Session;

/// The look-ups of one request. However many of them miss, it asks the controller once.
pub struct Lookup<'a> {
    session: &'a Session,
    caught_up: Option<Result<()>>,
}

impl Session {
    pub fn lookup(&self) -> Lookup<'_> {
        Lookup { session: self, caught_up: None }
    }
}

impl Lookup<'_> {
    pub async fn topic(&mut self, name: &str) -> Result<Arc<Topic>> {
        let name = self.session.parse(name)?;
        self.session.permit().describe_topic(&name)?;
        self.find(|session| session.permit().find_topics().controller.metadata().topic(&name).cloned()).await
    }

    /// A denial would confirm the id, so a topic that the caller may not see is unknown.
    pub async fn topic_with_id(&mut self, id: TopicId) -> Result<Arc<Topic>> {
        self.find(|session| {
            let topic = session.permit().find_topics().controller.topic_with_id(id);
            let topic = topic.filter(|topic| session.permit().describe_topic(&topic.name).is_ok());
            topic.ok_or_else(|| ErrorKind::UnknownTopic.with(format!("no topic has the id {id}")))
        })
        .await
    }

    /// The topic may have grown since it was looked up.
    pub async fn partition(&mut self, topic: &Arc<Topic>, number: u32) -> Result<Partition> {
        match Partition::of(topic, number) {
            Ok(partition) => Ok(partition),
            Err(_) => self.find(|session| Partition::of(&session.latest(topic)?, number)).await,
        }
    }

    async fn find<T>(&mut self, look: impl Fn(&Session) -> Result<T>) -> Result<T> {
        let controller = &self.session.permit().find_topics().controller;
        if self.caught_up.is_none() {
            if controller.has_joined()
                && let Ok(found) = look(self.session)
            {
                return Ok(found);
            }
            self.caught_up = Some(controller.catch_up(Controller::LOOKUP_PATIENCE).await);
        }
        look(self.session).map_err(|unknown| self.caught_up.clone().and_then(Result::err).unwrap_or(unknown))
    }
}
