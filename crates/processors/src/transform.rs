//! Working out the outputs of a stretch of input, by a recipe. Everything here blocks.

use std::{
    borrow::Cow,
    collections::{HashMap, hash_map::Entry},
    ops::Range,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use flotilla_base::{ErrorKind, Offset, Result, limits::MAX_DECOMPRESSED_BYTES};
use flotilla_expression::{Failure, Program};
use flotilla_host as host;
use flotilla_metadata::{Metadata, Topic, data_model::Spans, processor::ProcessorName};
use flotilla_partition::{
    RecordRules, StoredBatch,
    checkpoints::{Fault, Outlet, OutputSequence, Recipe, RecordCounts, Role},
    schemas::Schemas,
};
use flotilla_record::{Batch, Header, Record};
use flotilla_schema::{Schema, Violation};

use crate::values::Reader;

/// A slice ends after either of these, so that other processors get their turn and memory stays bounded. Each costs two
/// commits and a fresh read of its first batch, so with much less time a busy node would never catch up.
const SLICE_TIME: Duration = Duration::from_millis(500);
const SLICE_BYTES: usize = 8 << 20;
/// What a record or header takes in memory beyond its own bytes.
const ITEM_OVERHEAD_BYTES: usize = 128;

/// A recipe, compiled.
pub struct Transform {
    pub recipe: Arc<Recipe>,
    name: ProcessorName,
    program: Program,
    target: OutputCheck,
    dead_letter: Option<OutputCheck>,
}

/// What a topic asked of its records when the recipe was made. It asks nothing once it has been deleted.
#[derive(Default)]
struct OutputCheck {
    topic: Option<Topic>,
    schema: Option<Arc<Schema>>,
}

pub struct Input {
    pub batches: Vec<StoredBatch>,
    pub wanted: Range<Offset>,
    pub source: Arc<Topic>,
    pub spans: Spans,
    pub time_ms: i64,
}

pub struct Output {
    pub role: Role,
    pub input: OutputSequence,
    pub record: Record,
}

/// What came of the first part of some input.
#[derive(Default)]
pub struct Slice {
    pub outputs: Vec<Output>,
    pub end: Offset,
    pub last: OutputSequence,
    pub counts: RecordCounts,
    /// The record at `end` failed, and has nowhere to go.
    pub stop: Option<Fault>,
}

impl Transform {
    pub fn compile(name: ProcessorName, recipe: Arc<Recipe>, metadata: &Metadata, schemas: &Schemas) -> Result<Self> {
        let check = |outlet: &Outlet| {
            let Some(topic) = outlet.topic(metadata) else { return Ok(OutputCheck::default()) };
            let schema = topic.models.version(outlet.model).map(|version| schemas.get(topic, version)).transpose();
            schema.map(|schema| OutputCheck {
                topic: Some(Topic { settings: outlet.settings.clone(), ..Topic::clone(topic) }),
                schema,
            })
        };
        let (target, dead_letter) = (check(&recipe.target)?, recipe.dead_letter.as_ref().map(check).transpose()?);
        Ok(Self { name, program: Program::compile(&recipe.expressions)?, target, dead_letter, recipe })
    }

    /// It gets past at least one record, unless that one stops it.
    pub fn slice(&self, input: &Input, schemas: &Schemas) -> Result<Slice> {
        let damaged = |cause| ErrorKind::Internal.with(format!("the source holds a damaged batch: {cause}"));
        let (Range { start, end }, time_ms) = (input.wanted.clone(), input.time_ms);
        let rules = self.target.topic.as_ref().map(|topic| RecordRules::of(topic, time_ms));
        let (mut slice, mut bytes, mut began) = (Slice { end: start, ..Slice::default() }, 0, None);
        let (in_force, target, mut readers) = (self.recipe.model, self.target.schema.as_deref(), HashMap::new());
        for stored in &input.batches {
            if stored.base_offset >= end {
                return Ok(Slice { end, ..slice });
            }
            let version = input.spans.reader_at(stored.base_offset, in_force);
            let reader = match readers.entry(version) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(Reader::new(&input.source, version, in_force, target, schemas)?),
            };
            let records = Batch::parse(stored.bytes.clone()).and_then(|batch| batch.records(MAX_DECOMPRESSED_BYTES));
            for item in records.map_err(damaged)? {
                let (delta, record) = item.map_err(damaged)?;
                let offset = stored.base_offset + u64::from(delta);
                if offset < start {
                    continue;
                }
                let is_over = bytes > SLICE_BYTES || began.get_or_insert_with(host::now).elapsed() > SLICE_TIME;
                if offset >= end || (bytes > 0 && is_over) {
                    return Ok(Slice { end: offset.min(end), ..slice });
                }
                bytes += weight(&record);
                let output = match self.convert(&record, reader, rules.as_ref()) {
                    Ok(output) => output.map(|record| (Role::Target, record)),
                    Err(cause) => match self.bury(record, Fault { offset, cause, time_ms }, &mut slice.counts) {
                        Ok(letter) => Some((Role::DeadLetter, letter)),
                        Err(fault) => return Ok(Slice { end: offset, stop: Some(fault), ..slice }),
                    },
                };
                slice.last =
                    OutputSequence { epoch: stored.leader_epoch, offset: offset.0, ..OutputSequence::default() };
                slice.counts.filtered += u64::from(output.is_none());
                if let Some((role, record)) = output {
                    slice.counts.written += u64::from(role == Role::Target);
                    bytes += weight(&record);
                    slice.outputs.push(Output { role, input: slice.last, record });
                }
            }
            slice.end = stored.next_offset.min(end);
        }
        Ok(slice)
    }

    fn convert(
        &self,
        record: &Record,
        reader: &Reader,
        rules: Option<&RecordRules<'_>>,
    ) -> Result<Option<Record>, Failure> {
        let json = match &record.value {
            None if self.recipe.drops_tombstones() => return Ok(None),
            Some(value) if self.program.reads_value() => reader.json(value),
            _ => Ok(Cow::default()),
        };
        let Some(mut output) = self.program.apply_decoded(record, json.as_deref())? else { return Ok(None) };
        if let Some(value) = output.value.take() {
            let value = if self.program.keeps_value() { self.carry(value, reader) } else { self.encode(value) };
            output.value = Some(value?);
        }
        rules.map_or(Ok(()), |rules| rules.check(&output)).map_err(|why| format!("the output is refused: {why}"))?;
        Ok(Some(output))
    }

    /// An input's own value, untouched wherever the target takes it so.
    fn carry(&self, value: Bytes, reader: &Reader) -> Result<Bytes, Failure> {
        match &self.target.schema {
            // The map `value` is how one asks for JSON.
            None if self.recipe.keeps_bytes && self.recipe.expressions.map.is_none() => Ok(value),
            Some(schema) if reader.passes_untouched(&value) => {
                schema.check(&value).map_err(|why| self.unfit(why)).map(|()| value)
            }
            _ => reader.check_converts().and_then(|()| self.encode(reader.whole_json(&value)?)),
        }
    }

    fn encode(&self, json: Bytes) -> Result<Bytes, Failure> {
        let Some(schema) = &self.target.schema else { return Ok(json) };
        Ok(match schema.encode(&json).map_err(|why| self.unfit(why))? {
            Cow::Borrowed(_) => json.clone(),
            Cow::Owned(encoded) => encoded.into(),
        })
    }

    fn unfit(&self, why: Violation) -> Failure {
        format!("the output does not fit the model of topic {}: {why}", self.recipe.target.name)
    }

    /// The input as it was, with headers that say where it came from and why it failed.
    fn bury(&self, mut record: Record, fault: Fault, counts: &mut RecordCounts) -> Result<Record, Fault> {
        let Some(check) = &self.dead_letter else { return Err(fault) };
        let origin = [
            ("flotilla.topic", self.recipe.source.to_string()),
            ("flotilla.partition", self.recipe.partition.to_string()),
            ("flotilla.offset", fault.offset.to_string()),
            ("flotilla.processor", self.name.to_string()),
            ("flotilla.error", fault.cause.clone()),
        ];
        record.headers.extend(origin.map(|(name, value)| Header { name: name.into(), value: Some(value.into()) }));
        let broken_rule = check.topic.as_ref().and_then(|it| RecordRules::of(it, fault.time_ms).check(&record).err());
        let unfit =
            check.schema.as_ref().zip(record.value.as_ref()).and_then(|(schema, value)| schema.check(value).err());
        if let Some(why) = broken_rule.map(|it| it.message).or(unfit.map(|it| it.to_string())) {
            return Err(Fault {
                cause: format!("{}; and the dead-letter topic refuses it: {why}", fault.cause),
                ..fault
            });
        }
        counts.dead_lettered += 1;
        counts.last_fault = Some(fault);
        Ok(record)
    }
}

fn weight(record: &Record) -> usize {
    record.content_bytes() + ITEM_OVERHEAD_BYTES * (1 + record.headers.len())
}
