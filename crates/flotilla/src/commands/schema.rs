//! `flotilla schema`.

mod decoder;

use std::{
    fmt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail};
use clap::{Args, Subcommand};
use flotilla_client::Client;
use flotilla_metadata::data_model::{Definition, Format};
use flotilla_proto::v1::{self, SchemaType, SetSchemaRequest};
use serde::Serialize;
use serde_json::json;

pub use self::decoder::Decoder;
use crate::{
    config::connection::Connection,
    ui::{
        output::{Output, comma_list, note, print},
        text_file,
    },
};

const FORMATS: [(Format, SchemaType); 3] =
    [(Format::Json, SchemaType::Json), (Format::Avro, SchemaType::Avro), (Format::Protobuf, SchemaType::Protobuf)];

#[derive(Args)]
pub struct Schema {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Action {
    /// Give a topic a data model, or a new version of it
    Set(Set),
    /// Print a topic's schema
    #[command(alias = "describe", alias = "get")]
    Show(Show),
    /// Stop checking a topic's values
    #[command(alias = "delete")]
    Remove {
        /// A bare name, or tenant/product/component/topic
        topic: String,
    },
}

impl Schema {
    pub async fn run(self) -> Result<()> {
        match self.action {
            Action::Set(set) => set.run(&self.connection).await,
            Action::Show(show) => show.run(&self.connection.connect().await?).await,
            Action::Remove { topic } => match self.connection.connect().await?.remove_schema(&topic).await? {
                true => print(format_args!("Removed the data model of topic {topic}.")),
                false => print(format_args!("Topic {topic} has no data model.")),
            },
        }
    }
}

#[derive(Args)]
struct Set {
    /// A bare name, or tenant/product/component/topic
    topic: String,
    /// json, avro or protobuf
    #[arg(long = "type", short = 't', value_name = "TYPE")]
    format: Format,
    /// A JSON Schema, an Avro schema or a .proto file
    #[arg(long, short)]
    file: PathBuf,
    /// Which message of a .proto file, if it has several
    #[arg(long, value_name = "NAME")]
    message: Option<String>,
    /// Take it even if it cannot read the data of an earlier version, or could misread that version's producers
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    output: Output,
}

impl Set {
    async fn run(self, connection: &Connection) -> Result<()> {
        let (topic, schema) = (self.topic, read(self.format, &self.file, self.message)?);
        let request = SetSchemaRequest { topic: topic.clone(), schema: Some(schema), force: self.force };
        let answer = connection.connect().await?.set_schema(request).await?;
        let (version, changed) = (answer.version, answer.changed);
        match (self.output.is_json(), changed) {
            (true, _) => print(format_args!("{:#}", json!({ "topic": topic, "version": version, "changed": changed }))),
            (false, true) => print(format_args!("Topic {topic} now has version {version} of its data model.")),
            (false, false) => print(format_args!("Topic {topic} has this schema already, as version {version}.")),
        }
    }
}

#[derive(Args)]
struct Show {
    /// A bare name, or tenant/product/component/topic
    topic: String,
    /// An earlier version [default: the one in force]
    #[arg(long, value_name = "N")]
    version: Option<u32>,
    #[command(flatten)]
    output: Output,
}

impl Show {
    async fn run(self, client: &Client) -> Result<()> {
        let (topic, found) = (&self.topic, client.schemas(&self.topic).await?);
        let versions = Vec::from_iter(found.versions.iter().map(|it| it.version));
        let wanted = self.version.unwrap_or(found.current_version);
        let Some(schema) = found.versions.iter().find(|it| it.version == wanted) else {
            match self.version.filter(|_| !versions.is_empty()) {
                Some(_) => bail!("topic {topic} has no version {wanted}, only {}", comma_list(&versions)),
                None => bail!("topic {topic} has no data model: `flotilla schema set` gives it one"),
            }
        };
        let outline = Outline::of(schema)?;
        if !self.output.is_json() {
            // The text alone goes to standard output, so that it can be saved and set again.
            note(format_args!("The data model of topic {topic}: {outline}"));
            return print(schema.text.replace(|it: char| it.is_control() && !it.is_whitespace(), "\u{fffd}"));
        }
        let report = json!({
            "topic": topic, "type": outline.r#type, "message": outline.message, "version": wanted,
            "in_force": wanted == found.current_version, "versions": versions, "schema": schema.text,
        });
        print(format_args!("{report:#}"))
    }
}

/// A model as lists show it.
#[derive(Serialize)]
pub struct Outline {
    r#type: String,
    message: Option<String>,
    version: u32,
}

impl Outline {
    pub fn of(schema: &v1::Schema) -> Result<Self> {
        let Definition { format, message, .. } = definition(schema)?;
        Ok(Self { r#type: format.to_string(), message, version: schema.version })
    }
}

impl fmt::Display for Outline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = self.message.as_ref().map_or(String::new(), |message| format!(" {message}"));
        write!(f, "{}{message} v{}", self.r#type, self.version)
    }
}

/// Reads a schema's file, and compiles it, so that a mistake is told with the file's name.
pub fn read(format: Format, file: &Path, message: Option<String>) -> Result<v1::Schema> {
    let text = text_file::read(file)?.trim_end().to_owned();
    let definition = Definition { format, text: text.as_str().into(), message };
    let compiled = flotilla_schema::Schema::compile(&definition).with_context(|| file.display().to_string())?;
    let r#type = FORMATS.into_iter().find(|it| it.0 == format).map_or(0, |it| it.1.into());
    Ok(v1::Schema { r#type, text, message: compiled.message().map(str::to_owned), version: 0 })
}

/// One version of a topic's data model.
pub struct Model {
    pub version: u32,
    pub schema: flotilla_schema::Schema,
}

/// The model that a topic's values must fit.
pub async fn in_force(client: &Client, topic: &str) -> Result<Model> {
    let found = client.schemas(topic).await?;
    let current = found.versions.iter().find(|it| it.version == found.current_version);
    let current =
        current.with_context(|| format!("topic {topic} has no data model: `flotilla schema set` gives it one"))?;
    Ok(Model { version: current.version, schema: compile(current)? })
}

fn compile(schema: &v1::Schema) -> Result<flotilla_schema::Schema> {
    Ok(flotilla_schema::Schema::compile(&definition(schema)?)?)
}

fn definition(schema: &v1::Schema) -> Result<Definition> {
    let format = FORMATS.into_iter().find(|it| it.1 == schema.r#type());
    let format = format.context("the topic has a newer type of schema: upgrade flotilla")?.0;
    Ok(Definition { format, text: schema.text.as_str().into(), message: schema.message.clone() })
}
