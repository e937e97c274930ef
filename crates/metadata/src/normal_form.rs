//! Puts the settings in a command in their stored form, before it is proposed.

use std::collections::BTreeMap;

use flotilla_base::{Result, settings::Setting};

use crate::{TopicChange, TopicSpec, tenant::Action};

impl TopicSpec {
    pub fn normalized(mut self) -> Result<Self> {
        normalize_all(&mut self.settings).map(|()| self)
    }
}

impl TopicChange {
    pub fn normalized(mut self) -> Result<Self> {
        normalize_all(&mut self.set).map(|()| self)
    }
}

impl Action {
    pub fn normalized(mut self) -> Result<Self> {
        match &mut self {
            Self::Create { change, .. } | Self::Alter { change, .. } => normalize_all(&mut change.defaults.set)?,
            Self::AlterClusterDefaults(change) => normalize_all(&mut change.set)?,
            _ => {}
        }
        Ok(self)
    }
}

fn normalize_all(settings: &mut BTreeMap<String, String>) -> Result<()> {
    for (name, value) in settings {
        *value = Setting::named(name)?.normalize(value)?;
    }
    Ok(())
}
