//! Event processors, as the controller knows them. How far each has come is kept in the logs that it reads.

use std::{collections::BTreeSet, fmt, str::FromStr, sync::Arc};

use flotilla_base::{
    Denial, Error, ErrorKind, FeatureLevel, Fingerprint, Home, Result, TopicId, TopicName,
    limits::{MAX_EXPRESSION_BYTES, MAX_PROCESSORS},
    quoted,
};
use serde::{Deserialize, Serialize};

use crate::{
    Metadata, Topic,
    access::{Principal, Resource, Right},
};

/// Spelled and scoped like a topic's name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ProcessorName(TopicName);

/// Random, so that a processor never takes over the positions of an earlier one of its name.
pub type ProcessorId = u64;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Processor {
    pub id: ProcessorId,
    pub name: ProcessorName,
    pub spec: Spec,
    /// Rises with each update, from 1.
    pub revision: u32,
    pub is_paused: bool,
    /// Its source at its creation, and the version of that topic's shape.
    born: (TopicId, u64),
    /// A tenant of its topics that has been deleted since its last update. A later one of that name is somebody else.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    deleted_tenant: Option<String>,
}

/// Topics go by name, as rights do. So a processor goes on with one that is deleted and made again in its tenant.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Spec {
    pub source: TopicName,
    pub target: TopicName,
    pub dead_letter: Option<TopicName>,
    pub expressions: Expressions,
    /// Whoever created it or last updated it. It runs with their rights.
    pub owner: Principal,
    /// The key in the certificate that the owner showed. `revoked.crt` goes by keys, and admins' names are not unique.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner_key: Option<Fingerprint>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tombstones: Option<Tombstones>,
    /// It dates from feature level 2 or later. An older one decodes Avro and Protobuf for a target that has no model.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub keeps_bytes: bool,
}

/// What becomes of a record that has no value. By default they pass, unless a filter feeds another tenant.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Tombstones {
    /// They are left out only if the filter says `false`.
    Pass,
    Drop,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Expressions {
    pub filter: Option<String>,
    pub map: Option<String>,
    pub key: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    /// Random. It tells a retry from a second change.
    pub token: TopicId,
    pub name: ProcessorName,
    /// The processor that the change was authorized for, or the new one.
    pub id: ProcessorId,
    pub action: Action,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Action {
    Create(Spec),
    Update { revision: u32, spec: Spec },
    SetPaused(bool),
    Delete,
}

impl Processor {
    /// Whether the tenant of one of its topics has been deleted, so that the topic's name now stands for somebody else's.
    pub fn has_outlived(&self, topic: &TopicName) -> bool {
        self.deleted_tenant.as_deref() == Some(topic.tenant())
    }
}

impl ProcessorName {
    pub fn parse(text: &str, home: &Home) -> Result<Self> {
        let reworded = |it: flotilla_base::Error| it.kind.with(it.message.replacen("topic name", "processor name", 1));
        TopicName::parse(text, home).map(Self).map_err(reworded)
    }

    pub fn full(&self) -> &str {
        self.0.full()
    }

    pub fn tenant(&self) -> &str {
        self.0.tenant()
    }

    pub fn relative_to(&self, home: &Home) -> &str {
        self.0.relative_to(home)
    }

    pub fn lies_in(&self, home: &Home) -> bool {
        home.strip(self.full()).is_some()
    }
}

impl fmt::Display for ProcessorName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Tombstones {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Drop => "drop",
        }
    }
}

impl FromStr for Tombstones {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        [Self::Pass, Self::Drop].into_iter().find(|it| it.name() == text).ok_or_else(|| {
            ErrorKind::InvalidRequest.with(format!("tombstones must be pass or drop, and not {}", quoted(text)))
        })
    }
}

impl Expressions {
    pub fn named(&self) -> [(&'static str, Option<&str>); 3] {
        [("filter", self.filter.as_deref()), ("map", self.map.as_deref()), ("key", self.key.as_deref())]
    }

    pub fn check(&self) -> Result<()> {
        match self.named().into_iter().find(|(_, text)| text.is_some_and(|text| text.len() > MAX_EXPRESSION_BYTES)) {
            Some((role, _)) => Err(ErrorKind::InvalidRequest
                .with(format!("the {role} is longer than the limit of {MAX_EXPRESSION_BYTES} bytes"))),
            None => Ok(()),
        }
    }
}

impl Spec {
    pub fn outputs(&self) -> impl Iterator<Item = &TopicName> {
        [&self.target].into_iter().chain(&self.dead_letter)
    }

    pub fn uses_tenant(&self, tenant: &str) -> bool {
        self.needs().any(|(_, topic)| topic.tenant() == tenant)
    }

    /// What its owner must be allowed.
    pub fn needs(&self) -> impl Iterator<Item = (Right, &TopicName)> {
        [(Right::Read, &self.source)].into_iter().chain(self.outputs().map(|topic| (Right::Write, topic)))
    }
}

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
    pub(crate) fn stop_processors_using(&mut self, tenant: &str) {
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

    pub(crate) fn change_processor(&mut self, Change { token, name, id, action }: Change) -> Result<()> {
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
