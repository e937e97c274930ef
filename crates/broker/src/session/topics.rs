//! Finding, creating, changing and deleting topics.

use std::sync::Arc;

use flotilla_base::{ErrorKind, Result, Settings, TopicId, TopicName};
use flotilla_controller::Controller;
use flotilla_host as host;
use flotilla_metadata::{Command, Entropy, Metadata, Topic, TopicChange, TopicSpec, access::Resource};
use flotilla_partition::Partition;
use flotilla_replication::rpc::ELECTION_PATIENCE;
use tokio::time;

use super::{
    Consent, Loss, Session,
    losses::{self, Stake},
};
use crate::{Routing, parts::Parts};

impl Session {
    /// Finds a topic. It is called unknown only after the controller has confirmed that.
    pub async fn topic(&self, name: &str) -> Result<Arc<Topic>> {
        self.lookup().topic(name).await
    }

    pub async fn partition(&self, topic: &str, number: u32) -> Result<Partition> {
        let mut lookup = self.lookup();
        let topic = lookup.topic(topic).await?;
        lookup.partition(&topic, number).await
    }

    /// Like [`Self::topic`], but given an id, it does not take another topic of the same name for that one.
    pub async fn identified_topic(&self, name: &str, id: Option<TopicId>) -> Result<Arc<Topic>> {
        let is_other = |found: &Topic| id.is_some_and(|id| id != found.id);
        let mut found = self.topic(name).await?;
        if is_other(&found) {
            self.permit().find_topics().controller.catch_up(Controller::LOOKUP_PATIENCE).await?;
            found = self.topic(name).await?;
        }
        if is_other(&found) {
            let name = &found.name;
            return Err(
                ErrorKind::UnknownTopic.with(format!("topic {name} was deleted, and another has taken its name"))
            );
        }
        Ok(found)
    }

    /// Every topic that the caller may see, sorted by the name that it knows.
    pub async fn topics(&self) -> Vec<Arc<Topic>> {
        let metadata = self.permit().find_topics().controller.recent_metadata().await;
        let mut topics: Vec<_> = self.visible_topics(&metadata).cloned().collect();
        topics.sort_by(|a, b| self.name_of(&a.name).cmp(self.name_of(&b.name)));
        topics
    }

    pub(super) fn visible_topics<'a>(&'a self, metadata: &'a Metadata) -> impl Iterator<Item = &'a Arc<Topic>> {
        metadata.topics.values().filter(|topic| metadata.reveals(self.principal(), Resource::Topic(&topic.name)))
    }

    /// Waits until a topic differs from `known`, and returns it as it is then.
    pub async fn topic_changed(&self, known: &Arc<Topic>) -> Result<Arc<Topic>> {
        let parts = self.permit().find_topics();
        loop {
            let entries = parts.controller.applied();
            let latest = self.latest(known)?;
            if latest != *known {
                return Ok(latest);
            }
            parts.controller.changed_since(entries).await;
        }
    }

    /// The topic that [`Self::create_topic`] would make.
    pub async fn preview_topic(&self, name: &str, spec: TopicSpec) -> Result<Topic> {
        let (parts, name) = self.administered(name)?;
        parts.controller.catch_up(ELECTION_PATIENCE).await?;
        self.affordable(
            parts.controller.metadata().created(name, spec.normalized()?, &self.entropy())?,
            &Settings::default(),
        )
    }

    /// When this returns, every reachable node knows the topic, and its partitions have had time to elect leaders.
    pub async fn create_topic(&self, name: &str, spec: TopicSpec) -> Result<Arc<Topic>> {
        let topic = self.preview_topic(name, spec.clone()).await?;
        let parts = self.permit().change_topic(&topic.name)?;
        let what = format!("create topic {}", topic.name.full());
        let spec = spec.normalized()?;
        self.administer(parts, what, Command::CreateTopic { name: topic.name, spec, entropy: self.entropy() }).await?;
        self.once_led(name).await
    }

    /// What [`Self::alter_topic`] would delete.
    pub async fn preview_change(&self, name: &str, change: TopicChange) -> Result<Vec<Loss>> {
        let (parts, topic) = self.current(name).await?;
        let altered = self.altered(parts, &topic, &change).await?;
        let stakes = Stake::all(&parts.controller.metadata(), &altered, &change);
        Ok(self.losses_by_change(parts, stakes, losses::deadline()).await)
    }

    /// Makes every check of [`Self::alter_topic`], and returns the topic as that would leave it.
    pub async fn check_change(&self, name: &str, change: &TopicChange, consent: Consent) -> Result<Topic> {
        let (parts, topic) = self.current(name).await?;
        let altered = self.altered(parts, &topic, change).await?;
        self.require_consent(parts, &altered, change, consent).await?;
        Ok(altered)
    }

    pub async fn alter_topic(&self, name: &str, change: TopicChange, consent: Consent) -> Result<Arc<Topic>> {
        let adds_partitions = change.partitions.is_some();
        let topic = self.check_change(name, &change, consent).await?;
        let parts = self.permit().change_topic(&topic.name)?;
        let change = change.normalized()?;
        let settings: Vec<_> = topic.settings.overrides().collect();
        let what =
            format!("alter topic {} to {} partitions and {settings:?}", topic.name.full(), topic.partitions.len());
        self.administer(parts, what, Command::AlterTopic { name: topic.name, change, entropy: self.entropy() }).await?;
        if adds_partitions { self.once_led(name).await } else { self.topic(name).await }
    }

    async fn altered(&self, parts: &Parts, topic: &Arc<Topic>, change: &TopicChange) -> Result<Topic> {
        let change = change.clone().normalized()?;
        let altered = parts.controller.metadata().altered(Topic::clone(topic), change, &self.entropy())?;
        self.check_holdings(topic, &topic.settings, &altered.settings).await?;
        self.affordable(altered, &topic.settings)
    }

    /// What [`Self::delete_topic`] would delete.
    pub async fn preview_deletion(&self, topic: &Arc<Topic>) -> Result<Loss> {
        let parts = self.permit().change_topic(&topic.name)?;
        Ok(self.loss_by_deletion(parts, topic.id, losses::deadline()).await)
    }

    /// Returns the topic as it last was.
    pub async fn delete_topic(&self, name: &str) -> Result<Arc<Topic>> {
        let (parts, topic) = self.current(name).await?;
        let what = format!("delete topic {}", topic.name.full());
        self.administer(parts, what, Command::DeleteTopic { name: topic.name.clone(), id: topic.id }).await?;
        Ok(topic)
    }

    /// The same topic as this node knows it now, unless it has been deleted.
    pub(crate) fn latest(&self, topic: &Topic) -> Result<Arc<Topic>> {
        self.permit().find_topics().controller.latest(topic)
    }

    /// A topic that the caller is about to change, as the controller has it.
    pub(super) async fn current(&self, name: &str) -> Result<(&Parts, Arc<Topic>)> {
        let (parts, name) = self.administered(name)?;
        parts.controller.catch_up(ELECTION_PATIENCE).await?;
        Ok((parts, parts.controller.metadata().topic(&name)?.clone()))
    }

    /// A partition whose nodes are down gets no leader, and that does not undo the change.
    async fn once_led(&self, name: &str) -> Result<Arc<Topic>> {
        let topic = self.topic(name).await?;
        let all_led = async {
            for partition in Partition::all(&topic) {
                let route = || async { self.permit().find_topics().partitions.route(&partition, Routing::Forward) };
                self.patiently(route).await?;
            }
            Result::<()>::Ok(())
        };
        let _ = time::timeout(ELECTION_PATIENCE, all_led).await;
        Ok(topic)
    }

    pub(super) fn parse(&self, name: &str) -> Result<TopicName> {
        TopicName::parse(name, &self.caller.home)
    }

    fn administered(&self, name: &str) -> Result<(&Parts, TopicName)> {
        let name = self.parse(name)?;
        Ok((self.permit().change_topic(&name)?, name))
    }

    fn entropy(&self) -> Entropy {
        let live = self.permit().describe_cluster().node.reachable().into_keys().collect();
        Entropy { topic: TopicId::from_random(host::random()), first_log: host::random(), live }
    }
}
