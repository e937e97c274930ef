//! `flotilla processor`.

mod report;
mod trial;

use anyhow::Result;
use clap::{Args, Subcommand};
use flotilla_metadata::processor::Expressions;
use flotilla_proto::v1::{CreateProcessorRequest, ProcessorSpec, UpdateProcessorRequest};

use self::{
    report::{Listing, Report},
    trial::Trial,
};
use crate::{
    config::connection::Connection,
    ui::output::{Output, count, note, print},
};

#[derive(Args)]
pub struct Processor {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Action {
    /// Make a processor, which starts at the beginning of its source
    Create(Create),
    /// List the processors
    List(Output),
    /// Show a processor's state, lag, counts and last error
    Describe {
        #[command(flatten)]
        named: Named,
        #[command(flatten)]
        output: Output,
    },
    /// Stop a processor, and keep its positions
    Pause(Named),
    /// Let a paused processor go on. It needs read on the source
    Resume(Named),
    /// Change a processor from where it is now. It then runs with your rights
    #[command(alias = "alter")]
    Update(Update),
    /// Forget a processor and its positions
    Delete {
        #[command(flatten)]
        named: Named,
        /// Accepted as for `topic delete`. No record is deleted, so nothing is asked
        #[arg(long, short, hide = true)]
        yes: bool,
    },
    /// Try expressions on the lines of the input, with no cluster
    Test(Trial),
}

#[derive(Args)]
struct Named {
    /// A bare name, or tenant/product/component/processor
    name: String,
}

#[derive(Args)]
#[command(next_help_heading = "Expressions, in CEL over value, key, headers and timestamp")]
struct ExpressionFlags {
    /// Which records to keep, such as 'value.total > 100' [default: all]
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    filter: Option<String>,
    /// The new value, such as '{"id": value.id}' [default: the same]
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    map: Option<String>,
    /// The new key, such as 'value.customer' [default: the same]
    #[arg(long, value_name = "EXPR", allow_hyphen_values = true)]
    key: Option<String>,
    /// Whether records with no value pass or drop [default: pass, unless a filter feeds another tenant]
    #[arg(long, value_name = "pass|drop")]
    tombstones: Option<String>,
}

#[derive(Args)]
struct Create {
    #[command(flatten)]
    named: Named,
    /// The topic to read
    #[arg(long, value_name = "TOPIC")]
    from: String,
    /// The topic to write
    #[arg(long, value_name = "TOPIC")]
    to: String,
    /// Where records that fail go [default: they pause their partition]
    #[arg(long, value_name = "TOPIC")]
    dead_letter: Option<String>,
    #[command(flatten)]
    expressions: ExpressionFlags,
}

#[derive(Args)]
#[command(after_help = "What is left out stays as it is. An empty value, as in --filter '', removes it.")]
struct Update {
    #[command(flatten)]
    named: Named,
    /// Accepted if it is the topic that it reads now
    #[arg(long, value_name = "TOPIC", hide = true)]
    from: Option<String>,
    /// The topic to write
    #[arg(long, value_name = "TOPIC")]
    to: Option<String>,
    /// Where records that fail go
    #[arg(long, value_name = "TOPIC")]
    dead_letter: Option<String>,
    #[command(flatten)]
    expressions: ExpressionFlags,
}

impl ExpressionFlags {
    fn into_spec(self, source: Option<String>, target: Option<String>, dead_letter: Option<String>) -> ProcessorSpec {
        let Self { filter, map, key, tombstones } = self;
        ProcessorSpec { source, target, dead_letter, filter, map, key, tombstones }
    }

    fn into_expressions(self) -> Expressions {
        let [filter, map, key] = [self.filter, self.map, self.key].map(|it| it.filter(|text| !text.trim().is_empty()));
        Expressions { filter, map, key }
    }
}

impl Processor {
    pub async fn run(self) -> Result<()> {
        let connect = || self.connection.connect();
        let (done, name) = match self.action {
            Action::Test(trial) => return trial.run().await,
            Action::List(output) => {
                let processors = connect().await?.list_processors().await?;
                if processors.is_empty() && !output.is_json() {
                    note(
                        "There are no processors. `flotilla processor create NAME --from TOPIC --to TOPIC` makes one.",
                    );
                    return Ok(());
                }
                for processor in &processors {
                    if let Some(missed @ 1..) = processor.counts.as_ref().map(|it| it.missed) {
                        let (name, missed) = (&processor.name, count(missed, "record"));
                        note(format_args!(
                            "warning: processor {name} has missed {missed}, deleted before it got there"
                        ));
                    }
                }
                return output.print(&Listing(processors.into_iter().map(Report::from).collect()));
            }
            Action::Describe { named, output } => {
                return output.print(&Report::from(connect().await?.describe_processor(&named.name).await?));
            }
            Action::Create(Create { named: Named { name }, from, to, dead_letter, expressions }) => {
                let spec = Some(expressions.into_spec(Some(from), Some(to), dead_letter));
                connect().await?.create_processor(CreateProcessorRequest { name: name.clone(), spec }).await?;
                ("Created", name)
            }
            Action::Update(Update { named: Named { name }, from, to, dead_letter, expressions }) => {
                let spec = Some(expressions.into_spec(from, to, dead_letter));
                connect().await?.update_processor(UpdateProcessorRequest { name: name.clone(), spec }).await?;
                ("Updated", name)
            }
            Action::Pause(Named { name }) => {
                connect().await?.pause_processor(&name).await.map(|()| ("Paused", name))?
            }
            Action::Resume(Named { name }) => {
                connect().await?.resume_processor(&name).await.map(|()| ("Resumed", name))?
            }
            Action::Delete { named: Named { name }, .. } => {
                connect().await?.delete_processor(&name).await.map(|()| ("Deleted", name))?
            }
        };
        print(format_args!("{done} processor {name}."))
    }
}
