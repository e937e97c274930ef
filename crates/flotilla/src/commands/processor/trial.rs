//! `flotilla processor test`: the cluster's own evaluator, on lines of input.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Result, anyhow, ensure};
use bytes::Bytes;
use clap::Args;
use flotilla_base::limits::MAX_MESSAGE_BYTES;
use flotilla_client::{ConsumedRecord, Message, Record};
use flotilla_expression::Program;
use flotilla_metadata::processor::Tombstones;

use super::ExpressionFlags;
use crate::{
    commands::produce::input::Input,
    ui::{
        line_format::{FormatFlags, LineFormat},
        output::{count, note, write_failure},
    },
};

#[derive(Args)]
#[command(after_help = "It reads lines as `produce` does, and prints the outputs as `consume` would.")]
pub struct Trial {
    /// Read this instead of standard input
    #[arg(long, short)]
    file: Option<PathBuf>,
    /// Take the input's bytes as they are: look for no byte-order mark, and keep a CR before a line's LF
    #[arg(long)]
    binary: bool,
    #[command(flatten)]
    format: FormatFlags,
    #[command(flatten)]
    expressions: ExpressionFlags,
}

impl Trial {
    pub async fn run(self) -> Result<()> {
        let tombstones = self.expressions.tombstones.as_deref().filter(|it| !it.is_empty());
        let drops_tombstones = tombstones.map(str::parse::<Tombstones>).transpose()? == Some(Tombstones::Drop);
        let (format, expressions) = (self.format.resolve()?, self.expressions.into_expressions());
        let program = Program::compile(&expressions)?;
        if expressions.key.is_some() && matches!(format, LineFormat::Value) {
            note("note: keys are shown with --key-separator or --format json");
        }
        let mut blocks =
            Input::open(self.file.as_deref(), self.binary)?.read_ahead(format.longest_line(MAX_MESSAGE_BYTES));
        let mut failed = 0_u64;
        while let Some(block) = blocks.recv().await {
            let mut text = Vec::new();
            for line in block? {
                match apply(&program, drops_tombstones, &format, line.text) {
                    Ok(Some(record)) => {
                        format.write(ConsumedRecord { partition: 0, offset: line.number - 1, record }, &mut text)?
                    }
                    Ok(None) => {}
                    Err(why) => {
                        note(format_args!("line {}: {why:#}", line.number));
                        failed += 1;
                    }
                }
            }
            io::stdout().write_all(&text).map_err(write_failure)?;
        }
        ensure!(
            failed == 0,
            "{} failed, and would go to the dead-letter topic or pause a partition",
            count(failed, "record")
        );
        Ok(())
    }
}

fn apply(program: &Program, drops_tombstones: bool, format: &LineFormat, line: Bytes) -> Result<Option<Record>> {
    let Some(Message { key, value, headers, timestamp_ms, .. }) = format.read(line)? else { return Ok(None) };
    if drops_tombstones && value.is_none() {
        return Ok(None);
    }
    let timestamp_ms = timestamp_ms.unwrap_or_else(flotilla_host::now_ms);
    program.apply(&Record { key, value, headers, timestamp_ms }).map_err(|why| anyhow!(why))
}
