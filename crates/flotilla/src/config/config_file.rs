//! The TOML file of `serve --config`, whose keys are the names of flags.

use std::{ffi::OsString, path::Path};

use anyhow::{Context, Result, anyhow, bail, ensure};
use flotilla_base::{quoted, settings::nearest};
use toml::de::{DeTable, DeValue};

use super::flags::Assignment;
use crate::ui::text_file::{self, line_at};

/// Reads what the file says about each of `flags`. Any other key is an error.
pub fn read(path: &Path, flags: &[String]) -> Result<Vec<Assignment>> {
    parse(&text_file::read(path)?, &path.display().to_string(), flags)
}

fn parse(text: &str, file: &str, flags: &[String]) -> Result<Vec<Assignment>> {
    // Running on the defaults would found a new cluster in another folder.
    ensure!(!text.trim().is_empty(), "{file} is empty: fill it in, or leave out --config");
    let origin = |position| format!("{file}, line {}", line_at(text, position));
    let table = DeTable::parse(text).map_err(|error| {
        let position = error.span().map_or(0, |span| span.start);
        let line = text.lines().nth(line_at(text, position) - 1).unwrap_or_default();
        anyhow!("{}: {} is not valid TOML: {}", origin(position), quoted(line), error.message())
    })?;
    let mut entries: Vec<_> = table.get_ref().iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);

    let mut assignments: Vec<Assignment> = Vec::new();
    for (key, value) in entries {
        let origin = origin(key.span().start);
        let flag = flag_for(key.get_ref(), value.get_ref(), flags).context(origin.clone())?;
        ensure!(assignments.iter().all(|earlier| earlier.flag != flag), "{origin}: {flag} is set twice; remove one");
        let values = values(value.get_ref()).context(origin.clone())?;
        assignments.push(Assignment { flag, values, origin });
    }
    Ok(assignments)
}

/// `node-id`, `node_id`, `Node ID` and `nodeId` are all the same key.
fn flag_for(key: &str, value: &DeValue, flags: &[String]) -> Result<String> {
    let letters = |name: &str| name.replace(['-', '_', '.', ' '], "").to_lowercase();
    if let Some(flag) = flags.iter().find(|flag| letters(flag) == letters(key)) {
        return Ok(flag.clone());
    }
    let advice = match nearest(key, flags.iter().map(String::as_str)) {
        _ if value.is_table() => format!("the file has no sections, only the keys {}", flags.join(", ")),
        Some(flag) => format!("did you mean {flag}?"),
        None => format!("the keys are {}", flags.join(", ")),
    };
    bail!("unknown key {}: {advice}", quoted(key))
}

/// What would follow the flag on a command line. A table gives `KEY=VALUE` pairs, which suits `peers`.
fn values(value: &DeValue) -> Result<Vec<OsString>> {
    let texts: Vec<_> = match value {
        DeValue::Array(items) => items.iter().map(|item| scalar(item.get_ref())).collect::<Result<_>>()?,
        DeValue::Table(table) => (table.iter())
            .map(|(key, value)| Ok(format!("{}={}", key.get_ref(), scalar(value.get_ref())?)))
            .collect::<Result<_>>()?,
        single => vec![scalar(single)?],
    };
    Ok(texts.into_iter().map(OsString::from).collect())
}

fn scalar(value: &DeValue) -> Result<String> {
    match value {
        DeValue::String(text) if text.trim().is_empty() => bail!("the value is empty: fill it in, or remove the key"),
        DeValue::String(text) => Ok(text.trim().to_owned()),
        DeValue::Integer(number) => Ok(i64::from_str_radix(number.as_str(), number.radix())?.to_string()),
        DeValue::Boolean(value) => Ok(value.to_string()),
        other => bail!("expected text in quotes, a whole number, true or false, and found a TOML {}", other.type_str()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Vec<String>, String> {
        let flags = ["node-id", "peers"].map(String::from);
        let assignments = parse(text, "node.toml", &flags).map_err(|error| format!("{error:#}"))?;
        Ok(assignments.iter().map(|each| format!("{} {:?}", each.flag, each.values)).collect())
    }

    #[test]
    fn a_key_may_be_spelled_in_any_style() {
        for text in ["node-id = 7", "node_id = '7'", "NODE_ID = 0x7", "nodeId = ' 7 '"] {
            assert_eq!(read(text).unwrap(), [r#"node-id ["7"]"#], "{text}");
        }
    }

    #[test]
    fn peers_are_a_list_or_a_table() {
        for text in ["peers = ['1=a:1', '2=b:1']", "[peers]\n1 = 'a:1'\n2 = 'b:1'"] {
            assert_eq!(read(text).unwrap(), [r#"peers ["1=a:1", "2=b:1"]"#], "{text}");
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (text, message) in [
            ("\nnode-di = 1", "node.toml, line 2: unknown key \"node-di\": did you mean node-id?"),
            ("colour = 1", "the keys are node-id, peers"),
            ("[server]\nnode-id = 1", "the file has no sections"),
            ("node_id = 1\nnode-id = 2", "line 2: node-id is set twice"),
            ("\n", "node.toml is empty"),
            ("node-id = ''", "line 1: the value is empty"),
            ("node-id = 1.5", "found a TOML float"),
            ("node-id = 1\npeers = a:1", "line 2: \"peers = a:1\" is not valid TOML"),
        ] {
            let error = read(text).unwrap_err();
            assert!(error.contains(message), "{error}");
        }
    }
}
