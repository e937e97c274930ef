//! The file's sections.

#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, path::Path};

use anyhow::{Result, ensure};
use flotilla_base::{Home, TopicName};

use super::{
    document::{Faults, Value},
    environments::{Declaration, Declared, Environment, Environments},
    grants::Grants,
    processors::Processor,
    tenants::Tenant,
    topics::Topic,
};
use crate::ui::text_file;

/// What a file declares for one environment.
pub struct File {
    pub environment: Environment,
    pub other_environments: Vec<Environment>,
    pub tenants: Vec<Declared<Tenant>>,
    pub topics: Vec<Declared<Topic>>,
    pub processors: Vec<Declared<Processor>>,
    pub grants: Vec<Declared<Grants>>,
}

impl File {
    pub fn read(path: &Path, environment: &str) -> Result<Self> {
        Self::parse(&text_file::read(path)?, &path.display().to_string(), environment)
    }

    /// The tenants that it declares, or declares topics or grants in.
    pub fn concerned_tenants(&self, home: &Home) -> BTreeSet<String> {
        let topics = self.topics.iter().filter_map(|topic| TopicName::parse(&topic.name, home).ok());
        let granted = self.grants.iter().filter_map(|grants| grants.wanted.tenant());
        let named = self.tenants.iter().map(|tenant| tenant.name.as_str()).chain(granted).map(str::to_owned);
        topics.map(|topic| topic.tenant().to_owned()).chain(named).collect()
    }

    fn parse(text: &str, name: &str, environment: &str) -> Result<Self> {
        let document = Value::parse_document(text, name)?;
        ensure!(!document.entries()?.is_empty(), "{name} declares nothing: add a section such as [topics.orders]");
        let (file, faults) = document.read(|sections| {
            let environments = Environments::read(sections.take("environments")?, environment)?;
            let mut reader = Reader { environments, faults: Faults::default() };
            let file = Self {
                environment: reader.environments.chosen.clone(),
                other_environments: reader.environments.others.clone(),
                tenants: reader.named(sections.take("tenants")?)?,
                topics: reader.named(sections.take("topics")?)?,
                processors: reader.named(sections.take("processors")?)?,
                grants: reader.listed(sections.take("grants")?),
            };
            Ok((file, reader.faults))
        })?;
        faults.check().map(|()| file)
    }
}

struct Reader {
    environments: Environments,
    faults: Faults,
}

impl Reader {
    /// A section of `[section.NAME]` tables.
    fn named<T: Declaration>(&mut self, section: Option<&Value>) -> Result<Vec<Declared<T>>> {
        Ok(self.each(section.map(Value::entries).transpose()?.unwrap_or_default()))
    }

    /// A section of `[[section]]` tables.
    fn listed<T: Declaration>(&mut self, section: Option<&Value>) -> Vec<Declared<T>> {
        self.each(section.map(Value::items).unwrap_or_default())
    }

    fn each<T: Declaration>(&mut self, entries: &[Value]) -> Vec<Declared<T>> {
        entries.iter().filter_map(|entry| self.faults.note(self.environments.resolve(entry))).collect()
    }
}
