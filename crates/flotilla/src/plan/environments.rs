//! The file's environments, and what a declaration comes to in one of them.

use anyhow::{Error, Result, anyhow};
use flotilla_base::{check_scope_name, quoted, settings::nearest};

use super::document::{Fields, Place, Value};
use crate::config::connection::Connection;

/// An environment is a cluster.
#[derive(Clone, Default)]
pub struct Environment {
    pub name: String,
    pub bootstrap_server: Option<String>,
    pub cluster_id: Option<(String, Place)>,
}

/// What the file can say about one kind of thing.
pub trait Declaration: Default + Clone {
    /// Takes the keys that are there, first from the declaration itself and then from an environment's overrides.
    fn overlay(&mut self, fields: &mut Fields<'_>) -> Result<()>;

    /// Looks at the whole, as one environment has it.
    fn check(&self, _name: &str) -> Result<()> {
        Ok(())
    }
}

/// A declaration as the chosen environment has it.
pub struct Declared<T> {
    pub name: String,
    pub place: Place,
    pub is_excluded: bool,
    pub wanted: T,
}

pub struct Environments {
    names: Vec<String>,
    pub chosen: Environment,
    pub others: Vec<Environment>,
}

impl Environments {
    /// A file that declares none suits any.
    pub fn read(section: Option<&Value>, chosen: &str) -> Result<Self> {
        let (chosen, mut all) = (chosen.trim(), Vec::<Environment>::new());
        for entry in section.map(Value::entries).transpose()?.unwrap_or_default() {
            if all.iter().any(|earlier| earlier.name.eq_ignore_ascii_case(&entry.key)) {
                return Err(entry.place.fault(format_args!("environment {} is declared twice", quoted(&entry.key))));
            }
            all.push(Environment::read(entry)?);
        }
        let names = Vec::from_iter(all.iter().map(|environment| environment.name.clone()));
        let chosen = match all.iter().position(|environment| environment.name.eq_ignore_ascii_case(chosen)) {
            Some(position) => all.remove(position),
            None if names.is_empty() => {
                check_scope_name("environment", chosen)?;
                Environment { name: chosen.to_owned(), ..Environment::default() }
            }
            None => return Err(unknown(chosen, &names)),
        };
        Ok(Self { names, chosen, others: all })
    }

    /// Checks the declaration in every environment, so that a mistake shows in the first that is applied.
    pub fn resolve<T: Declaration>(&self, entry: &Value) -> Result<Declared<T>> {
        let mut base = T::default();
        let (exclude, overrides) = entry.read(|fields| {
            base.overlay(fields)?;
            Ok((fields.take("exclude")?, fields.take("environments")?))
        })?;
        let excluded = exclude.iter().flat_map(|list| list.items()).map(|item| item.parse(|name| self.named(name)));
        let excluded = excluded.collect::<Result<Vec<_>>>()?;

        let (mut wanted, mut overridden) = (base.clone(), Vec::new());
        for layer in overrides.map(Value::entries).transpose()?.unwrap_or_default() {
            let name = self.named(&layer.key).map_err(|error| layer.place.fault(error))?;
            if overridden.contains(&name) {
                return Err(layer.place.fault(format_args!("environment {name} is given twice: remove one")));
            }
            let mut there = base.clone();
            layer.read(|fields| there.overlay(fields))?;
            there.check(&entry.key).map_err(|error| layer.place.fault(error))?;
            if name == self.chosen.name {
                wanted = there;
            }
            overridden.push(name);
        }
        let is_covered = |name: &String| overridden.contains(&name.as_str()) || excluded.contains(&name.as_str());
        let is_excluded = excluded.contains(&self.chosen.name.as_str());
        if self.names.is_empty() || !self.names.iter().all(is_covered) || overridden.is_empty() {
            base.check(&entry.key).map_err(|error| entry.place.fault(error))?;
        }
        Ok(Declared { name: entry.key.clone(), place: entry.place.clone(), is_excluded, wanted })
    }

    /// As the file declares it.
    fn named(&self, typed: &str) -> Result<&str> {
        let found = self.names.iter().find(|name| name.eq_ignore_ascii_case(typed));
        found.map(String::as_str).ok_or_else(|| unknown(typed, &self.names))
    }
}

impl Environment {
    fn read(entry: &Value) -> Result<Self> {
        check_scope_name("environment", &entry.key).map_err(|error| entry.place.fault(error))?;
        entry.read(|fields| {
            let mut servers = Vec::new();
            for item in fields.take("bootstrap-server")?.iter().flat_map(|list| list.items()) {
                servers.push(item.parse(|text| Connection::to(filled(text)?).map(|_| text.to_owned()))?);
            }
            let id = |value: &Value| value.parse(|id| filled(id).map(|id| (id.to_owned(), value.place.clone())));
            Ok(Self {
                name: entry.key.clone(),
                bootstrap_server: Some(servers.join(",")).filter(|servers| !servers.is_empty()),
                cluster_id: fields.take("cluster-id")?.map(id).transpose()?,
            })
        })
    }
}

/// An empty address would mean the local cluster, and is most likely a template's gap.
fn filled(text: &str) -> Result<&str> {
    Some(text)
        .filter(|text| !text.is_empty())
        .ok_or_else(|| anyhow!("the value is empty: fill it in, or remove the key"))
}

fn unknown(typed: &str, names: &[String]) -> Error {
    let advice = match nearest(typed, names.iter().map(String::as_str)) {
        Some(name) => format!("did you mean {name}?"),
        None if names.is_empty() => "declare it under [environments.NAME]".to_owned(),
        None => format!("it declares {}", names.join(", ")),
    };
    anyhow!("the file has no environment {}: {advice}", quoted(typed))
}
