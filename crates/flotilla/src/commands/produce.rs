//! `flotilla produce`.

mod account;
pub mod input;
mod lines;
mod rules;
mod upload;

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, anyhow, bail};
use clap::Args;
use flotilla_base::{limits::MAX_MESSAGE_BYTES, units::parse_duration};
use flotilla_client::{Client, Header, Producer, ProducerOptions};

use self::{
    input::Input,
    rules::Rules,
    upload::{Template, Upload},
};
use crate::{
    config::connection::Connection,
    ui::{
        line_format::FormatFlags,
        output::{count, note},
        pair::Pair,
        progress::Progress,
        signals::stop_requested,
    },
};

#[derive(Args)]
pub struct Produce {
    /// A bare name, or tenant/product/component/topic
    topic: String,

    /// Read this instead of standard input
    #[arg(long, short)]
    file: Option<PathBuf>,

    /// Take the input's bytes as they are: look for no byte-order mark, and keep a CR before a line's LF
    #[arg(long)]
    binary: bool,

    #[command(flatten)]
    format: FormatFlags,

    /// Turn each value from JSON into the Avro or Protobuf of the topic's data model
    #[arg(long)]
    encode: bool,

    /// Send every record to this partition [default: the one for its key]
    #[arg(long, value_name = "N")]
    partition: Option<u32>,

    /// Add this header to every record. It can be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    header: Vec<Pair>,

    /// Give up on a record that is not acknowledged within this time
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_duration)]
    timeout: Duration,

    #[command(flatten)]
    connection: Connection,
}

impl Produce {
    pub async fn run(self) -> Result<()> {
        let format = self.format.resolve()?;
        let input = Input::open(self.file.as_deref(), self.binary)?;
        let client = self.connection.connect().await?;
        let producer = self.producer(&client).await?;
        let rules = Rules::fetch(&client, &self.topic, self.encode).await?;
        let is_typed = input.is_terminal;
        let progress = if is_typed {
            note("Each line that you type is a record. Ctrl-D ends.");
            Progress::hidden()
        } else {
            Progress::start("Producing", input.size_bytes)
        };
        // A value's JSON can be many times as long as its encoding, so only the encoded record is held to the limit.
        let record_bytes = if self.encode { MAX_MESSAGE_BYTES } else { producer.max_message_bytes() };
        let blocks = input.read_ahead(format.longest_line(record_bytes));
        let mut upload = Upload::new(producer, format, self.template(), rules, progress);

        let stop = stop_requested()?;
        let sent = tokio::select! {
            sent = upload.send_all(blocks) => sent,
            // Someone who is typing has left nothing unsent.
            () = stop => if is_typed { Ok(()) } else { Err(anyhow!("interrupted")) },
        };
        let records = upload.finish(sent, stop_requested()?).await?;
        note(format_args!("Produced {} to {}.", count(records, "record"), self.topic));
        Ok(())
    }

    async fn producer(&self, client: &Client) -> Result<Producer> {
        let options = ProducerOptions { delivery_timeout: self.timeout, ..ProducerOptions::default() };
        let producer = client.producer(&self.topic, options).await?;
        if let Some(partition) = self.partition.filter(|partition| *partition >= producer.partitions()) {
            bail!("topic {} has no partition {partition}: its last is {}", self.topic, producer.partitions() - 1);
        }
        Ok(producer)
    }

    fn template(&self) -> Template {
        let header = |pair: &Pair| Header { name: pair.name.clone(), value: Some(pair.value.clone().into()) };
        Template {
            partition: self.partition,
            headers: self.header.iter().map(header).collect(),
            is_binary: self.binary,
        }
    }
}
