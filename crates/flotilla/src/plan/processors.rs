//! `[processors.NAME]`. A declared processor has just the expressions and topics that the file gives it.

use anyhow::{Result, ensure};
use flotilla_base::{Home, TopicName};
use flotilla_client::Client;
use flotilla_expression::Program;
use flotilla_metadata::processor::{Expressions, ProcessorName, Tombstones};
use flotilla_proto::v1::{
    CreateProcessorRequest, DeleteProcessorRequest, ProcessorSpec, UpdateProcessorRequest, step::Action,
};

use super::{
    change::{Change, Stage, Verb},
    document::Fields,
    environments::{Declaration, Declared},
};

#[derive(Debug, Clone, Default)]
pub struct Processor(ProcessorSpec);

/// Each field under its key in the file. Topics come first.
fn keyed(spec: &mut ProcessorSpec) -> [(&'static str, &mut Option<String>); 7] {
    let ProcessorSpec { source, target, dead_letter, filter, map, key, tombstones } = spec;
    [
        ("from", source),
        ("to", target),
        ("dead-letter", dead_letter),
        ("filter", filter),
        ("map", map),
        ("key", key),
        ("tombstones", tombstones),
    ]
}

impl Declaration for Processor {
    fn overlay(&mut self, fields: &mut Fields<'_>) -> Result<()> {
        keyed(&mut self.0).into_iter().try_for_each(|(key, slot)| fields.update(key, slot, str::parse::<String>))
    }

    fn check(&self, name: &str) -> Result<()> {
        ProcessorName::parse(name, &Home::default())?;
        ensure!(!self.0.source().is_empty() && !self.0.target().is_empty(), "a processor needs from and to");
        let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        given(self.0.tombstones()).map(|it| it.parse::<Tombstones>()).transpose()?;
        Program::compile(&Expressions {
            filter: given(self.0.filter()),
            map: given(self.0.map()),
            key: given(self.0.key()),
        })?;
        Ok(())
    }
}

impl Processor {
    /// As the cluster would describe it, but with what is absent empty, which is how an update removes it.
    fn spec(&self, home: &Home) -> Result<ProcessorSpec> {
        let mut spec = self.0.clone();
        for (place, (_, field)) in keyed(&mut spec).into_iter().enumerate() {
            let text = field.get_or_insert_default();
            if place < 3 && !text.is_empty() {
                *text = TopicName::parse(text, home)?.relative_to(home).to_owned();
            }
        }
        Ok(spec)
    }
}

pub async fn changes(client: &Client, declared: &[Declared<Processor>], home: &Home) -> Result<Vec<Change>> {
    let existing = if declared.is_empty() { Vec::new() } else { client.list_processors().await? };
    let change = |Declared { name, place, is_excluded, wanted }: &Declared<Processor>| {
        let name = ProcessorName::parse(name, home).map_err(|error| place.fault(error))?.full().to_owned();
        let present = existing.iter().find(|it| it.full_name == name).map(|it| it.spec.clone().unwrap_or_default());
        let spec = wanted.spec(home).map_err(|error| place.fault(error))?;
        let details = differences(present.clone().unwrap_or_default(), spec.clone());
        let (subject, spec) = (name.clone(), Some(spec));
        let (stage, verb, action) = match (present, is_excluded) {
            (None, true) => return Ok(None),
            (Some(_), false) if details.is_empty() => return Ok(None),
            (Some(_), true) => {
                (Stage::Deletions, Verb::Delete, Action::DeleteProcessor(DeleteProcessorRequest { name }))
            }
            (Some(_), false) => {
                (Stage::Processors, Verb::Alter, Action::UpdateProcessor(UpdateProcessorRequest { name, spec }))
            }
            (None, false) => {
                (Stage::Processors, Verb::Create, Action::CreateProcessor(CreateProcessorRequest { name, spec }))
            }
        };
        let change = Change::of_step(stage, (verb, "processor", &subject), place, client, action);
        Ok(Some(if *is_excluded { change } else { change.with_details(details) }))
    };
    declared.iter().map(change).filter_map(Result::transpose).collect()
}

fn differences(mut present: ProcessorSpec, mut wanted: ProcessorSpec) -> Vec<String> {
    let pairs = keyed(&mut present).into_iter().zip(keyed(&mut wanted));
    let texts =
        pairs.map(|((key, old), (_, new))| (key, old.take().unwrap_or_default(), new.take().unwrap_or_default()));
    let described = texts.filter_map(|(key, old, new)| match (old.trim(), new.trim()) {
        (old, new) if old == new => None,
        ("", new) => Some(format!("{key} = {new:?}")),
        (old, new) => Some(format!("{key}: {old:?} -> {new:?}")),
    });
    described.collect()
}
