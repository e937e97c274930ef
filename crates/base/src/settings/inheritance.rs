//! Settings that a topic copies from the defaults of its tenant and its cluster.

use super::{Setting, Settings};
use crate::Result;

impl Settings {
    /// Takes every default that it has no value for.
    pub fn inherit(&mut self, defaults: &Self) {
        for (name, value) in &defaults.values {
            if !self.values.contains_key(name) {
                self.values.insert(name.clone(), value.clone());
                self.inherited.insert(name.clone());
            }
        }
    }

    /// Puts a setting back to what it is among `defaults`.
    pub fn reset_to(&mut self, name: &str, defaults: &Self) -> Result<()> {
        let name = Setting::named(name)?.name;
        self.values.remove(name);
        self.inherited.remove(name);
        if let Some(default) = defaults.values.get(name) {
            self.values.insert(name.to_owned(), default.clone());
            self.inherited.insert(name.to_owned());
        }
        Ok(())
    }

    /// The names of the values that were asked for.
    pub fn own_names(&self) -> Vec<String> {
        self.values.keys().filter(|name| !self.inherited.contains(*name)).cloned().collect()
    }
}
