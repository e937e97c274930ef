//! Managing event processors.
//!
//! A processor's name lies in its creator's home, or in a tenant that they are an admin of. Its **managers** are its owner,
//! that tenant's admins and its target's admins. Its source's admins can see and pause it too. Whatever lets records flow,
//! or tells of them, also needs `read` on the source.

mod status;

use std::sync::Arc;

use flotilla_base::{Denial, ErrorKind, FeatureLevel, Result, TopicId, TopicName};
use flotilla_expression::Program;
use flotilla_host as host;
use flotilla_metadata::{
    Command, Metadata,
    access::{Resource, Right},
    data_model::Format,
    processor::{Action, Change, Expressions, Processor, ProcessorName, Spec},
};
use flotilla_replication::rpc::ELECTION_PATIENCE;
use flotilla_tls::Details;

pub use self::status::{ProcessorGauges, ProcessorStatus};

use super::Session;

/// What a request says of a processor. In an update, what is absent stays as it is, and what is empty is removed.
#[derive(Debug, Clone, Default)]
pub struct ProcessorFields {
    pub source: Option<String>,
    pub target: Option<String>,
    pub dead_letter: Option<String>,
    pub expressions: Expressions,
    pub tombstones: Option<String>,
}

#[derive(Debug)]
pub enum ProcessorStep {
    Create(ProcessorFields),
    Update(ProcessorFields),
    SetPaused(bool),
    Delete,
}

impl Session {
    /// When this returns, every reachable node knows of the change.
    pub async fn change_processor(&self, name: &str, step: ProcessorStep) -> Result<()> {
        let name = ProcessorName::parse(name, self.home())?;
        let verb = match step {
            ProcessorStep::Create(_) => "create",
            ProcessorStep::Update(_) => "update",
            ProcessorStep::SetPaused(true) => "pause",
            ProcessorStep::SetPaused(false) => "resume",
            ProcessorStep::Delete => "delete",
        };
        let what = format!("{verb} processor {}", name.full());
        let parts = self.permit().manage_processors();
        parts.controller.catch_up(ELECTION_PATIENCE).await?;
        let controller = parts.controller.clone();
        let command = self.compiling(move |it| it.vet_processor(&controller.metadata(), name, step)).await?;
        self.administer(parts, what, command).await
    }

    /// For a tenant that has been deleted. From feature level 2 on, the controller has stopped them already.
    pub(super) async fn pause_processors_using(&self, tenant: &str) -> Result<()> {
        let metadata = self.permit().manage_processors().controller.metadata();
        if metadata.level < FeatureLevel::V2 {
            for processor in metadata.processors.values().filter(|it| it.spec.uses_tenant(tenant)) {
                self.change_processor(processor.name.full(), ProcessorStep::SetPaused(true)).await?;
            }
        }
        Ok(())
    }

    /// Authorizes a step, compiles its expressions, and returns its command. This blocks.
    pub(super) fn vet_processor(
        &self,
        metadata: &Metadata,
        name: ProcessorName,
        step: ProcessorStep,
    ) -> Result<Command> {
        let present = || self.find_processor(metadata, &name, Self::manages_processor);
        let (id, action) = match step {
            ProcessorStep::Create(fields) => {
                let spec = self.spec(fields, None, metadata)?;
                if !name.lies_in(self.home()) {
                    self.permit().change_tenant(name.tenant())?;
                }
                (host::random(), Action::Create(spec))
            }
            ProcessorStep::Update(fields) => {
                let it = present()?;
                let spec = self.spec(fields, Some(&it.spec), metadata)?;
                (it.id, Action::Update { revision: it.revision + 1, spec })
            }
            ProcessorStep::SetPaused(is_paused) => {
                let it = self.find_processor(metadata, &name, Self::may_pause_processor)?;
                if !is_paused {
                    self.permit().consume(&it.spec.source)?;
                }
                (it.id, Action::SetPaused(is_paused))
            }
            ProcessorStep::Delete => (present()?.id, Action::Delete),
        };
        Ok(Command::Processor(Change { token: TopicId::from_random(host::random()), name, id, action }))
    }

    /// The caller becomes the owner. Otherwise an update could put another user's rights to new uses.
    fn spec(&self, fields: ProcessorFields, present: Option<&Spec>, metadata: &Metadata) -> Result<Spec> {
        let merged = |given: Option<String>, had: Option<&str>| {
            given.or(had.map(str::to_owned)).filter(|text| !text.trim().is_empty())
        };
        let topic = |given, had: Option<&TopicName>| {
            merged(given, had.map(|name| name.full())).map(|name| self.parse(&name)).transpose()
        };
        let lacks = |what| ErrorKind::InvalidRequest.with(format!("a processor needs a {what} topic"));
        let (given, mut had) = (fields.expressions, present.map(|it| it.expressions.clone()).unwrap_or_default());
        // A node of release 0.1 would lose the fields that it does not know.
        let is_upgraded = metadata.level >= FeatureLevel::V2;
        if is_upgraded && present.is_some_and(|it| decodes_unasked(it, metadata)) {
            // Its target's readers expect JSON, whatever else this update changes.
            had.map = Some("value".into());
            // A plan sends an empty map for one that it leaves out, and its preview would show no change.
            if given.map.as_deref().is_some_and(|map| map.trim().is_empty()) {
                return Err(ErrorKind::Conflict.with(
                    "the processor dates from feature level 1, and decodes its source to JSON: give it the map `value` \
                     to keep that, and remove that map afterwards if the bytes should pass instead",
                ));
            }
        }
        let tombstones = merged(fields.tombstones, present.and_then(|it| it.tombstones).map(|it| it.name()));
        if tombstones.is_some() {
            metadata.require_level(FeatureLevel::V2, "a processor's rule for tombstones")?;
        }
        let certificate = self.caller.certificate.as_deref().filter(|_| is_upgraded);
        let spec = Spec {
            source: topic(fields.source, present.map(|it| &it.source))?.ok_or_else(|| lacks("source"))?,
            target: topic(fields.target, present.map(|it| &it.target))?.ok_or_else(|| lacks("target"))?,
            dead_letter: topic(fields.dead_letter, present.and_then(|it| it.dead_letter.as_ref()))?,
            expressions: Expressions {
                filter: merged(given.filter, had.filter.as_deref()),
                map: merged(given.map, had.map.as_deref()),
                key: merged(given.key, had.key.as_deref()),
            },
            owner: self.principal().clone(),
            owner_key: certificate.and_then(Details::key_of),
            tombstones: tombstones.map(|it| it.parse()).transpose()?,
            keeps_bytes: is_upgraded,
        };
        spec.needs().try_for_each(|(right, topic)| match right {
            Right::Read => self.permit().consume(topic).map(drop),
            Right::Write => self.permit().produce(topic).map(drop),
            Right::Admin => self.permit().change_topic(topic).map(drop),
        })?;
        Program::compile(&spec.expressions).map(|_| spec)
    }

    /// Only a caller who could take the name is told that it is free.
    fn find_processor<'a>(
        &self,
        metadata: &'a Metadata,
        name: &ProcessorName,
        is_allowed: fn(&Self, &Processor) -> bool,
    ) -> Result<&'a Arc<Processor>> {
        let tenant = Resource::Tenant(name.tenant());
        let may_know = self.may(Right::Admin, tenant) || name.lies_in(self.home()) && self.sees(tenant);
        match metadata.processor(name) {
            Ok(processor) if is_allowed(self, processor) => Ok(processor),
            Err(unknown) if may_know => Err(unknown),
            _ => Err(self.deny(Denial::Topic, format_args!("access to processor {}", name.full()))),
        }
    }

    fn manages_processor(&self, processor: &Processor) -> bool {
        processor.spec.owner == *self.principal()
            || self.may(Right::Admin, Resource::Tenant(processor.name.tenant()))
            || self.may_on_topic_of(processor, Right::Admin, &processor.spec.target)
    }

    fn may_pause_processor(&self, processor: &Processor) -> bool {
        self.manages_processor(processor) || self.may_on_topic_of(processor, Right::Admin, &processor.spec.source)
    }

    pub(super) fn sees_processor(&self, processor: &Processor) -> bool {
        let Spec { source, target, .. } = &processor.spec;
        self.may_pause_processor(processor)
            || self.may_on_topic_of(processor, Right::Read, source) && self.sees(Resource::Topic(target))
    }

    /// A right in a new tenant gives no say over the processors that used a deleted one of its name.
    fn may_on_topic_of(&self, processor: &Processor, right: Right, topic: &TopicName) -> bool {
        self.may(right, if processor.has_outlived(topic) { Resource::Cluster } else { Resource::Topic(topic) })
    }
}

/// Whether it has no map and yet writes JSON for Avro or Protobuf, as one from feature level 1 may.
fn decodes_unasked(spec: &Spec, metadata: &Metadata) -> bool {
    let format = |name| Some(metadata.topics.get(name)?.models.current()?.definition.format);
    let is_binary = format(&spec.source).is_some_and(|it| it != Format::Json);
    !spec.keeps_bytes && spec.expressions.map.is_none() && is_binary && format(&spec.target).is_none()
}
