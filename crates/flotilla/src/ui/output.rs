//! Results on standard output and notes on standard error. `println!` would panic on a closed pipe.

use std::{
    fmt::{self, Display},
    io::{self, IsTerminal, Write},
};

use anyhow::Result;
use clap::{Args, ValueEnum};
use comfy_table::presets::NOTHING;
use serde::Serialize;

use super::exit::ClosedPipe;

/// Prints a result, and ends its line.
pub fn print(text: impl Display) -> Result<()> {
    writeln!(io::stdout(), "{text}").map_err(write_failure)
}

/// Tells the user something that is not a result.
pub fn note(text: impl Display) {
    // There is nowhere left to report a failure of standard error.
    let _ = writeln!(io::stderr(), "{text}");
}

/// Whether there is someone to answer a question.
pub fn can_ask() -> bool {
    io::stdin().is_terminal()
}

/// Anything but a yes is a no.
pub fn ask(question: &str) -> io::Result<bool> {
    write!(io::stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Explains why standard output took no more.
pub fn write_failure(error: io::Error) -> anyhow::Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset => ClosedPipe.into(),
        _ => anyhow::Error::new(error).context("cannot write to standard output"),
    }
}

/// `1 record`, `2 records`.
pub fn count(number: impl Into<u64>, noun: &str) -> String {
    match number.into() {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

/// `1,2,3`.
pub fn comma_list(items: &[impl Display]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join(",")
}

/// Keeps an empty cell from shifting the fields that `awk` sees.
pub fn or_dash(text: &str) -> &str {
    if text.is_empty() { "-" } else { text }
}

/// A dash for what is not known.
pub fn known(value: Option<impl ToString>) -> String {
    value.map_or("-".to_owned(), |value| value.to_string())
}

/// The `--output` flag.
#[derive(Args)]
pub struct Output {
    /// Print for people or for programs
    #[arg(long, short, value_name = "FORMAT", default_value = "text", ignore_case = true)]
    output: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    #[value(alias = "table")]
    Text,
    Json,
}

impl Output {
    pub fn is_json(&self) -> bool {
        self.output == Format::Json
    }

    pub fn print(&self, report: &(impl Display + Serialize)) -> Result<()> {
        if self.is_json() { print(serde_json::to_string_pretty(report)?) } else { print(report) }
    }
}

/// Aligned columns without borders, one row a line, so that `grep` and `awk` can work on them.
pub struct Table<const COLUMNS: usize>(comfy_table::Table);

impl<const COLUMNS: usize> Table<COLUMNS> {
    pub fn new(headings: [&str; COLUMNS]) -> Self {
        let mut table = Self::without_headings();
        table.0.set_header(headings);
        table
    }

    pub fn without_headings() -> Self {
        let mut table = comfy_table::Table::new();
        table.load_preset(NOTHING);
        Self(table)
    }

    pub fn row(&mut self, cells: [&dyn Display; COLUMNS]) {
        self.0.add_row(cells.map(|cell| printable(&cell.to_string())));
        for column in self.0.column_iter_mut() {
            column.set_padding((0, 2));
        }
    }
}

impl<const COLUMNS: usize> Display for Table<COLUMNS> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.trim_fmt())
    }
}

/// A user's text in quotes, whole and in its own script.
pub fn in_quotes(text: &str) -> String {
    format!("\"{}\"", printable(text))
}

/// Spells out the characters that would move the cursor, start a line or reverse the text around them.
fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_cannot_break_out_of_its_row() {
        let mut table = Table::new(["NAME", "TEXT"]);
        table.row([&"日本", &"a\nb\u{1b}[2J\u{202e}"]);
        assert_eq!(table.to_string(), "NAME  TEXT\n日本  a\\nb\\u{1b}[2J\\u{202e}");
    }
}
