//! How each step of a shrink changes its topic.
//!
//! A step counts only in the attempt and the phase that it was meant for. So steps are safe to repeat, and of two
//! drivers that disagree, the first decides.

#[cfg(test)]
mod tests;

use flotilla_base::{ErrorKind, Home, Offset, Result, TopicId, TopicName};

use crate::{
    LaggingGroup, Metadata, Phase, Shape, Shrink, ShrinkStep, Terms, Topic,
    shape::{Origin, Removal},
    tenant::Limit,
};

/// How far a partition that is added again starts above the last leader epoch seen, for the elections that came later.
const EPOCH_MARGIN: u32 = 10_000;

impl Topic {
    fn phase_of(&self, attempt: u64) -> Option<&Phase> {
        self.shape.shrink.as_ref().filter(|shrink| shrink.attempt == attempt).map(|shrink| &shrink.phase)
    }

    fn enter(&mut self, phase: Phase) {
        if let Some(shrink) = &mut self.shape.shrink {
            shrink.phase = phase;
            self.shape.version += u64::from(!shrink.is_running());
        }
    }

    fn check_shrinkable(&self, target: u32) -> Result<()> {
        let (name, present) = (&self.name, self.partitions.len());
        self.check_writable()?;
        if self.settings.is_compacted() {
            return Err(ErrorKind::InvalidRequest.with(format!(
                "topic {name} is compacted, and cannot be shrunk: it would lose the latest values of some keys"
            )));
        }
        match target as usize {
            0 => Err(ErrorKind::InvalidPartitions.with("a topic needs at least 1 partition")),
            target if target >= present => Err(ErrorKind::InvalidPartitions.with(format!(
                "topic {name} cannot shrink to {target} partitions: it has {present}, so ask for fewer"
            ))),
            _ => Ok(()),
        }
    }
}

impl Metadata {
    pub(super) fn shrink(&mut self, name: &TopicName, id: TopicId, step: ShrinkStep) -> Result<()> {
        let found = self.topics.get(name).filter(|topic| topic.id == id);
        let deleted = || ErrorKind::UnknownTopic.with(format!("topic {name} has been deleted"));
        let mut topic = Topic::clone(found.ok_or_else(deleted)?);
        let is_closing = |attempt| topic.phase_of(attempt) == Some(&Phase::Closing);
        match step {
            ShrinkStep::Request { id, terms } => self.request_shrink(&mut topic, id, terms)?,
            ShrinkStep::Retire { attempt, laggards, ends, retired } if is_closing(attempt) => {
                self.retire(&mut topic, retired, &ends, laggards)?;
            }
            ShrinkStep::GiveUp { attempt, laggards } if is_closing(attempt) => {
                topic.enter(Phase::Reopening { laggards })
            }
            ShrinkStep::Resume { attempt } => {
                if let Some(Phase::Reopening { laggards }) = topic.phase_of(attempt).cloned() {
                    topic.enter(Phase::Reopened { laggards });
                }
            }
            ShrinkStep::Expire => topic.shape.origin.iter_mut().for_each(|origin| origin.expired = true),
            ShrinkStep::Retire { .. } | ShrinkStep::GiveUp { .. } => {}
        }
        self.topics.put(topic);
        Ok(())
    }

    fn request_shrink(&self, topic: &mut Topic, request: u64, terms: Terms) -> Result<()> {
        let is_reached = terms.partitions as usize == topic.partitions.len();
        match &mut topic.shape.shrink {
            Some(latest) if latest.requests.contains(&request) => {}
            Some(latest) if latest.is_running() && latest.terms.partitions == terms.partitions => {
                latest.attach(request, terms);
            }
            Some(latest) if latest.is_running() => {
                let (name, target) = (&topic.name, latest.terms.partitions);
                return Err(ErrorKind::Shrinking
                    .with(format!("topic {name} is being shrunk to {target} partitions: wait until that is over")));
            }
            // It has done what is asked, and its outcome is the answer.
            Some(latest) if is_reached && latest.terms.partitions == terms.partitions => {}
            _ => {
                topic.check_shrinkable(terms.partitions)?;
                self.check_room_for_topic()?;
                self.check_share(topic.name.tenant(), Limit::Topics, 1)?;
                self.check_share(topic.name.tenant(), Limit::SchemaBytes, topic.models.bytes())?;
                self.next_retired(topic)?;
                topic.shape.version += 1;
                let (attempt, requests) = (topic.shape.version, [request].into());
                topic.shape.shrink = Some(Shrink { attempt, terms, phase: Phase::Closing, requests });
            }
        }
        Ok(())
    }

    /// The logs keep their ids, which is what moves their records and committed offsets without a copy.
    fn retire(
        &mut self,
        topic: &mut Topic,
        id: TopicId,
        ends: &[(Offset, u32)],
        laggards: Vec<LaggingGroup>,
    ) -> Result<()> {
        let (number, name) = self.next_retired(topic)?;
        let removed = topic.open_partitions()..topic.partitions.len() as u32;
        topic.enter(Phase::Retired { topic: name.clone(), laggards });
        topic.shape.last_retired = number;
        for (partition, &(offset, epoch)) in removed.clone().zip(ends) {
            let removal = Removal { version: topic.shape.version, offset, epoch: epoch.saturating_add(EPOCH_MARGIN) };
            topic.shape.removals.insert(partition, removal);
        }
        let retired = Topic {
            id,
            name: name.clone(),
            description: format!("Retired from {}, where partition 0 was {}", topic.name, removed.start),
            replication_factor: topic.replication_factor,
            follows_default_factor: topic.follows_default_factor,
            settings: topic.settings.clone(),
            models: topic.models.clone(),
            partitions: topic.partitions.split_off(removed.start as usize),
            shape: Shape { origin: Some(Origin::new(topic, removed)), ..Shape::default() },
        };
        self.topics.put(retired);
        Ok(())
    }

    /// The number and name of the topic's next retired topic.
    fn next_retired(&self, topic: &Topic) -> Result<(u64, TopicName)> {
        let mut number = topic.shape.last_retired;
        loop {
            number += 1;
            let name = TopicName::parse(&format!("{}.retired-{number}", topic.name.full()), &Home::default());
            let name = name.map_err(|error| {
                error.kind.with(format!(
                    "topic {} cannot be shrunk: its name is too long to take .retired-{number}",
                    topic.name
                ))
            })?;
            if !self.topics.contains_key(&name) {
                return Ok((number, name));
            }
        }
    }

    /// The names of the topics that running shrinks may yet make. They are kept free, so that retiring cannot fail.
    pub(super) fn reserved_names(&self) -> impl Iterator<Item = TopicName> {
        self.topics.shrinking().filter_map(|topic| Some(self.next_retired(topic).ok()?.1))
    }
}
