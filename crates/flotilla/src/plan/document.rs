//! A TOML file as a tree in which every value knows its line.

use std::{
    fmt,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Error, Result, anyhow, bail};
use flotilla_base::{quoted, settings::nearest};
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use crate::ui::text_file::line_at;

/// More would bury the first.
const MAX_FAULTS_SHOWN: usize = 20;

#[derive(Debug, Clone)]
pub struct Place {
    file: Arc<str>,
    pub line: usize,
}

impl Place {
    /// A path that the file gives, which starts from the file's own folder.
    pub fn beside(&self, path: &str) -> PathBuf {
        Path::new(&*self.file).with_file_name(path)
    }

    pub fn fault(&self, why: impl fmt::Display) -> Error {
        anyhow!("{}, line {}: {why:#}", self.file, self.line)
    }
}

/// A value, with the key that it or its list has.
#[derive(Debug)]
pub struct Value {
    pub key: String,
    pub place: Place,
    data: Data,
}

#[derive(Debug)]
enum Data {
    /// Numbers too, so that `3` and `"3"` read the same.
    Text(String),
    List(Vec<Value>),
    /// In the order of the file.
    Table(Vec<Value>),
}

impl Value {
    pub fn parse_document(text: &str, file: &str) -> Result<Self> {
        let line_ends = Vec::from_iter(text.match_indices('\n').map(|(position, _)| position));
        let file = Arc::<str>::from(file);
        let place = |position| Place { file: file.clone(), line: 1 + line_ends.partition_point(|end| *end < position) };
        let table = DeTable::parse(text).map_err(|error| {
            let position = error.span().map_or(0, |span| span.start);
            let line = text.lines().nth(line_at(text, position) - 1).unwrap_or_default();
            place(position).fault(format_args!(
                "{} is not valid TOML: {}{}",
                quoted(line),
                error.message(),
                advice(line)
            ))
        })?;
        Ok(Self::convert("", 0, &DeValue::Table(table.into_inner()), &place))
    }

    fn convert(key: &str, position: usize, value: &DeValue, place: &impl Fn(usize) -> Place) -> Self {
        let data = match value {
            DeValue::String(text) => Data::Text(text.trim().to_owned()),
            DeValue::Integer(number) => {
                let decimal = i128::from_str_radix(number.as_str(), number.radix());
                Data::Text(decimal.map_or_else(|_| number.as_str().to_owned(), |number| number.to_string()))
            }
            DeValue::Float(number) => Data::Text(number.as_str().to_owned()),
            DeValue::Boolean(value) => Data::Text(value.to_string()),
            DeValue::Datetime(time) => Data::Text(time.to_string()),
            DeValue::Array(items) => {
                let item = |item: &Spanned<DeValue>| Self::convert(key, item.span().start, item.get_ref(), place);
                Data::List(items.iter().map(item).collect())
            }
            DeValue::Table(table) => {
                let mut entries = Vec::from_iter(table.iter());
                entries.sort_by_key(|(key, _)| key.span().start);
                let entries = entries.into_iter();
                Data::Table(
                    entries
                        .map(|(key, it)| Self::convert(key.get_ref().trim(), key.span().start, it.get_ref(), place))
                        .collect(),
                )
            }
        };
        Self { key: key.to_owned(), place: place(position), data }
    }

    /// Reads a single value, and gives any error the line.
    pub fn parse<T, E: Into<Error>>(&self, parse: impl FnOnce(&str) -> Result<T, E>) -> Result<T> {
        match &self.data {
            Data::Text(text) => parse(text).map_err(|error| self.place.fault(error.into())),
            _ => {
                Err(self.place.fault(format_args!("{} takes a single value, not a list or a table", quoted(&self.key))))
            }
        }
    }

    /// What is not a list counts as a list of one.
    pub fn items(&self) -> &[Self] {
        if let Data::List(items) = &self.data { items } else { std::slice::from_ref(self) }
    }

    pub fn is_table(&self) -> bool {
        matches!(self.data, Data::Table(_))
    }

    /// The entries of a table whose keys are the user's own names.
    pub fn entries(&self) -> Result<&[Self]> {
        let found = match &self.data {
            Data::Table(entries) => return Ok(entries),
            Data::List(_) => "a list or a [[header]] in double brackets",
            Data::Text(_) => "a single value",
        };
        let key = quoted(&self.key);
        Err(self.place.fault(format_args!("{key} takes a table, such as {{ key = value }} or a [header], not {found}")))
    }

    /// Reads a table whose keys are fixed. Any that `read` does not ask for is an error.
    pub fn read<'a, T>(&'a self, read: impl FnOnce(&mut Fields<'a>) -> Result<T>) -> Result<T> {
        let mut fields = Fields { unread: self.entries()?.iter().collect(), known: Vec::new() };
        let outcome = read(&mut fields)?;
        let Some(unknown) = fields.unread.first() else { return Ok(outcome) };
        let advice = match nearest(&unknown.key, fields.known.iter().copied()) {
            Some(key) => format!("did you mean {key}?"),
            None if unknown.is_table() && self.place.line == unknown.place.line && !self.key.is_empty() => {
                "if it is part of a name with dots, put that name in quotes".to_owned()
            }
            None => format!("the keys here are {}", fields.known.join(", ")),
        };
        Err(unknown.place.fault(format_args!("unknown key {}: {advice}", quoted(&unknown.key))))
    }
}

/// For the slips that TOML's own message does not explain.
fn advice(line: &str) -> &'static str {
    if line.contains(['\u{201c}', '\u{201d}', '\u{2018}', '\u{2019}']) {
        ". Use straight quotes"
    } else if line.contains('\u{a0}') {
        ". Replace its non-breaking spaces with plain ones"
    } else if line.trim_start().starts_with('[') && line.contains('/') && !line.contains(['"', '\'']) {
        ". Put the name in quotes"
    } else {
        ""
    }
}

pub struct Fields<'a> {
    unread: Vec<&'a Value>,
    known: Vec<&'static str>,
}

impl<'a> Fields<'a> {
    /// `cluster-id`, `cluster_id` and `clusterId` are all the same key.
    pub fn take(&mut self, key: &'static str) -> Result<Option<&'a Value>> {
        self.known.push(key);
        let letters = |name: &str| name.replace(['-', '_', ' '], "").to_lowercase();
        let mut found = self.unread.extract_if(.., |value| letters(&value.key) == letters(key));
        match (found.next(), found.next()) {
            (_, Some(again)) => Err(again.place.fault(format_args!("{key} is set twice: remove one"))),
            (first, None) => Ok(first),
        }
    }

    /// Fills `slot` if the key is there.
    pub fn update<T, E: Into<Error>>(
        &mut self,
        key: &'static str,
        slot: &mut Option<T>,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<()> {
        if let Some(value) = self.take(key)? {
            *slot = Some(value.parse(|text| parse(text).map_err(Into::<Error>::into).context(key))?);
        }
        Ok(())
    }
}

/// Gathers errors, so that one run shows them all.
#[derive(Default)]
pub struct Faults(Vec<Error>);

impl Faults {
    pub fn note<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|fault| self.0.push(fault)).ok()
    }

    pub fn check(&self) -> Result<()> {
        let shown = Vec::from_iter(self.0.iter().take(MAX_FAULTS_SHOWN).map(|fault| format!("{fault:#}")));
        match self.0.len() {
            0 => Ok(()),
            1 => bail!("{}", shown[0]),
            faults if faults > shown.len() => {
                bail!("{faults} problems, of which the first are:\n  {}", shown.join("\n  "))
            }
            faults => bail!("{faults} problems:\n  {}", shown.join("\n  ")),
        }
    }
}
