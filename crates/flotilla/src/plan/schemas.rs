//! A topic's `schema`. A topic that declares none keeps the one that it has.

use anyhow::{Result, anyhow};
use flotilla_client::{Client, Reason};
use flotilla_proto::v1::{self, SetSchemaRequest, step::Action};

use super::{
    change::{Change, Stage, Verb},
    document::Value,
    environments::Declared,
    topics::Topic,
};
use crate::commands::schema::{self, Outline};

#[derive(Debug, Clone, PartialEq)]
pub struct Schema {
    schema: v1::Schema,
    /// As it was written.
    file: String,
    force: bool,
}

impl Schema {
    pub fn read(table: &Value) -> Result<Self> {
        let (mut format, mut file, mut message, mut force) = (None, None, None, None);
        table.read(|fields| {
            fields.update("type", &mut format, str::parse)?;
            fields.update("file", &mut file, str::parse::<String>)?;
            fields.update("message", &mut message, str::parse::<String>)?;
            fields.update("force", &mut force, |text| text.to_lowercase().parse::<bool>())
        })?;
        let read = || {
            let (format, file) = format.zip(file).ok_or_else(|| anyhow!("a schema needs a type and a file"))?;
            let schema = schema::read(format, &table.place.beside(&file), message)?;
            anyhow::Ok(Self { schema, file, force: force == Some(true) })
        };
        read().map_err(|error| table.place.fault(error))
    }
}

pub async fn changes(client: &Client, topics: &[Declared<Topic>]) -> Result<Vec<Change>> {
    let mut changes = Vec::new();
    for Declared { name, place, wanted, .. } in topics.iter().filter(|topic| !topic.is_excluded) {
        let Some(Schema { schema, file, force }) = &wanted.schema else { continue };
        let found = match client.schemas(name).await {
            Err(error) if error.reason() == Some(Reason::UnknownTopic) => Default::default(),
            found => found?,
        };
        let present = found.versions.iter().find(|it| it.version == found.current_version);
        if present.is_some_and(|it| *it == v1::Schema { version: it.version, ..schema.clone() }) {
            continue;
        }
        let verb = if present.is_some() { Verb::Alter } else { Verb::Create };
        let version = found.versions.last().map_or(1, |last| last.version + 1);
        let detail = format!("{}, from {file}", Outline::of(&v1::Schema { version, ..schema.clone() })?);
        let request = SetSchemaRequest { topic: name.clone(), schema: Some(schema.clone()), force: *force };
        let mut change =
            Change::of_step(Stage::Schemas, (verb, "schema", name), place, client, Action::SetSchema(request));
        if *force && !found.versions.is_empty() {
            change.risks.push(
                "it is forced, and may not read the records that the topic has, or may misread old producers"
                    .to_owned(),
            );
        }
        changes.push(change.with_details(vec![detail]));
    }
    Ok(changes)
}
