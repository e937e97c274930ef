//! The trace: the nodes' logs, the faults and the clients' history, in the order in which they happened.
//!
//! The nodes' log events also tell the invariants what leaders do, and show which rare paths a run has taken.

use std::{
    cell::RefCell,
    fmt::{self, Write as _},
    fs::File,
    io::{LineWriter, Write as _},
};

use flotilla_base::LogId;
use tokio::sync::oneshot;
use tracing::{
    Event, Metadata, Subscriber,
    field::{Field, Visit},
    span,
};

use crate::{
    invariants::{self, EntryId},
    rare_paths,
    world::{self, Machine},
};

thread_local! {
    /// Each line is written at once, since a run that hangs is ended from another thread.
    static FILE: RefCell<Option<LineWriter<File>>> = const { RefCell::new(None) };
    static LOOKOUTS: RefCell<Vec<(&'static str, oneshot::Sender<Machine>)>> = const { RefCell::new(Vec::new()) };
}

/// The nodes are heard for as long as the guard lives.
pub fn begin(file: Option<File>) -> tracing::subscriber::DefaultGuard {
    FILE.set(file.map(LineWriter::new));
    tracing::subscriber::set_default(Listener)
}

pub fn line(text: fmt::Arguments) {
    FILE.with_borrow_mut(|file| {
        let Some(file) = file else { return };
        let (seconds, machine) = (world::now().as_secs_f64(), world::here());
        let written = match machine {
            world::CLIENTS => writeln!(file, "{seconds:8.3} clients {text}"),
            node => writeln!(file, "{seconds:8.3} node {node}  {text}"),
        };
        written.expect("the trace cannot be written");
    });
}

/// Waits until a node logs a message that begins like this, and returns that node.
pub async fn next(message: &'static str) -> Machine {
    let (lookout, seen) = oneshot::channel();
    LOOKOUTS.with_borrow_mut(|lookouts| lookouts.push((message, lookout)));
    seen.await.expect("a lookout is dropped only once it has answered")
}

struct Listener;

#[derive(Default)]
struct Fields {
    message: String,
    /// Each as ` name=value`.
    others: String,
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let _ = match field.name() {
            "message" => write!(self.message, "{value:?}"),
            name => write!(self.others, " {name}={value:?}"),
        };
    }
}

impl Fields {
    /// A field's value, and the name of the next.
    fn text(&self, name: &str) -> &str {
        let (_, rest) = self.others.split_once(&format!(" {name}=")).unwrap_or_else(|| panic!("an event lacks {name}"));
        rest.split('=').next().unwrap_or_default()
    }

    fn log(&self) -> LogId {
        LogId(u64::from_str_radix(self.text("log").split(' ').next().unwrap_or_default(), 16).unwrap())
    }

    fn numbers(&self, name: &str) -> impl Iterator<Item = u64> {
        self.text(name).split(|it: char| !it.is_ascii_digit()).filter_map(|digits| digits.parse().ok())
    }

    fn number(&self, name: &str) -> u64 {
        self.numbers(name).next().unwrap_or_else(|| panic!("{name} is no number"))
    }
}

impl Subscriber for Listener {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event() && metadata.target().starts_with("flotilla")
    }

    fn event(&self, event: &Event) {
        let (node, mut fields) = (world::here(), Fields::default());
        if world::is_halted(node) {
            return;
        }
        event.record(&mut fields);
        line(format_args!("{} {}{}", event.metadata().level(), fields.message, fields.others));
        rare_paths::note(&fields.message);
        LOOKOUTS.with_borrow_mut(|lookouts| {
            let due = lookouts.extract_if(.., |(message, _)| fields.message.starts_with(*message));
            due.for_each(|(_, lookout)| _ = lookout.send(node));
        });
        match &*fields.message {
            "leading" => invariants::note_leader(node, fields.log(), fields.number("term")),
            "acknowledged" => {
                let entry = EntryId { term: fields.number("term"), index: fields.number("index") };
                let in_sync = fields.numbers("in_sync").map(|it| it as Machine).collect();
                invariants::note_acknowledged(fields.log(), entry, in_sync, fields.number("voters") as usize);
            }
            _ => {}
        }
    }

    fn new_span(&self, _: &span::Attributes) -> span::Id {
        unreachable!("no span is enabled")
    }

    fn record(&self, _: &span::Id, _: &span::Record) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}
