//! How processors are made and changed, and what they need of topics and rights.

use std::{collections::BTreeSet, sync::Arc};

use flotilla_base::{Denial, ErrorKind, FeatureLevel, Result, TopicName, limits::MAX_PROCESSORS};

use crate::{
    Metadata, Topic,
    access::{Resource, Right},
    processor::{Action, Change, Processor, ProcessorId, ProcessorName, Spec},
};

impl Metadata {
    pub fn processor(&self, name: &ProcessorName) -> Result<&Arc<Processor>> {
        self.processors.get(name).ok_or_else(|| {
            ErrorKind::NotFound.with(format!("processor {name} does not exist: `flotilla processor list` shows them"))
        })
    }

    /// Fails, saying why, if a processor cannot run as things are.
    pub fn check_processor(&self, processor: &Processor) -> Result<()> {
        if let Some(tenant) = &processor.deleted_tenant {
            let step = "`flotilla processor update` lets it go on with a new one of that name";
            return Err(ErrorKind::Denied(Denial::Topic).with(format!("tenant {tenant} has been deleted: {step}")));
        }
        self.check_runnable(&processor.spec)
    }

    /// Stops the processors of other tenants that read or write in one that is being deleted.
    pub(super) fn stop_processors_using(&mut self, tenant: &str) {
        if self.level >= FeatureLevel::V2 {
            for processor in self.processors.values_mut().filter(|it| it.spec.uses_tenant(tenant)) {
                Arc::make_mut(processor).deleted_tenant = Some(tenant.to_owned());
            }
        }
    }

    fn check_runnable(&self, spec: &Spec) -> Result<()> {
        spec.needs().try_for_each(|(right, name)| {
            let resource = Resource::Topic(name);
            if !self.allows_at_level(&spec.owner, right, resource) {
                return Err(
                    ErrorKind::Denied(resource.denial()).with(format!("{} lacks {right} on {resource}", spec.owner))
                );
            }
            self.topic(name).and_then(|topic| if right == Right::Write { topic.check_writable() } else { Ok(()) })
        })
    }

    /// A processor's source, and the topics that shrinks have retired from it since, which it must finish too.
    pub fn sources_of<'a>(&'a self, processor: &Processor) -> Vec<&'a Arc<Topic>> {
        let Some(source) = self.topics.get(&processor.spec.source) else { return Vec::new() };
        let since = if processor.born.0 == source.id { processor.born.1 } else { 0 };
        [source].into_iter().chain(self.retired_from(source, since)).collect()
    }

    /// Whether a processor's source was made anew after it, so that all that the source ever held was meant for it.
    pub fn has_later_source(&self, processor: &Processor) -> bool {
        self.topics.get(&processor.spec.source).is_some_and(|source| source.id != processor.born.0)
    }

    pub(super) fn change_processor(&mut self, Change { token, name, id, action }: Change) -> Result<()> {
        if self.recent_changes.contains(&token) {
            return Ok(());
        }
        let changed =
            || ErrorKind::Conflict.with(format!("processor {name} was changed meanwhile: look at it, and try again"));
        let present =
            self.processor(&name).and_then(|it| if it.id == id { Ok(Processor::clone(it)) } else { Err(changed()) });
        let processor = match action {
            Action::Create(spec) => Some(self.new_processor(name.clone(), id, spec)?),
            Action::Update { revision, spec } => {
                let present = Some(present?).filter(|it| it.revision + 1 == revision).ok_or_else(changed)?;
                if spec.source != present.spec.source {
                    let advice = "delete it and create another, which starts at the beginning";
                    return Err(
                        ErrorKind::Conflict.with(format!("the source of processor {name} cannot change: {advice}"))
                    );
                }
                self.check_spec(&name, &spec)?;
                Some(Processor { spec, revision, deleted_tenant: None, ..present })
            }
            Action::SetPaused(is_paused) => Some(Processor { is_paused, ..present? }),
            Action::Delete => present.map(|_| None)?,
        };
        match processor {
            Some(processor) => self.processors.insert(name, Arc::new(processor)),
            None => self.processors.remove(&name),
        };
        self.remember(token);
        Ok(())
    }

    fn new_processor(&self, name: ProcessorName, id: ProcessorId, spec: Spec) -> Result<Processor> {
        if self.processors.contains_key(&name) {
            let step = "`flotilla processor update` changes it";
            return Err(ErrorKind::AlreadyExists.with(format!("processor {name} already exists: {step}")));
        }
        if self.processors.len() >= MAX_PROCESSORS {
            return Err(ErrorKind::Limit.with(format!("the cluster has its limit of {MAX_PROCESSORS} processors")));
        }
        self.check_tenant(name.tenant())?;
        self.check_share(name.tenant(), crate::tenant::Limit::Processors, 1)?;
        self.check_spec(&name, &spec)?;
        let source = self.topic(&spec.source)?;
        let born = (source.id, source.shape.version);
        Ok(Processor { id, name, revision: 1, is_paused: false, born, deleted_tenant: None, spec })
    }

    fn check_spec(&self, name: &ProcessorName, spec: &Spec) -> Result<()> {
        spec.expressions.check()?;
        self.check_runnable(spec)?;
        if spec.dead_letter.as_ref() == Some(&spec.target) {
            return Err(ErrorKind::InvalidRequest.with("the dead-letter topic must be another one than the target"));
        }
        // The topics in between are not named, since they may be another tenant's.
        match spec.outputs().find(|output| self.leads_to(output, &spec.source, name)) {
            Some(output) => Err(ErrorKind::Conflict.with(format!(
                "processor {name} would make a cycle: what it writes to {output} would come back to {}",
                spec.source
            ))),
            None => Ok(()),
        }
    }

    /// Whether records get from one topic to another, without the help of one processor.
    fn leads_to(&self, from: &TopicName, to: &TopicName, without: &ProcessorName) -> bool {
        let (mut pending, mut reached) = (vec![from], BTreeSet::new());
        while let Some(topic) = pending.pop() {
            if reached.insert(topic) {
                let readers = self.processors.values().filter(|it| it.spec.source == *topic && it.name != *without);
                pending.extend(readers.flat_map(|it| it.spec.outputs()));
            }
        }
        reached.contains(to)
    }
}
