//! The settings of a topic's write buffers, which a node has defaults for and which must fit each other.

use super::{Setting, Settings, WRITE_BUFFER_NUMBER, WRITE_BUFFER_SIZE, WRITE_BUFFERS_KEPT, WRITE_BUFFERS_TO_MERGE};
use crate::{ErrorKind, Result, units::format_size};

const MAX_NUMBER: u64 = 64;

/// A value for each of [`Self::SETTINGS`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WriteBuffers {
    pub size_bytes: u64,
    pub number: u64,
    /// Less than `number`.
    pub to_merge: u64,
    pub kept_bytes: u64,
}

impl WriteBuffers {
    pub const SETTINGS: [Setting; 4] =
        [WRITE_BUFFER_SIZE, WRITE_BUFFER_NUMBER, WRITE_BUFFERS_TO_MERGE, WRITE_BUFFERS_KEPT];

    /// By the names of their settings.
    pub fn values(self) -> impl Iterator<Item = (&'static str, u64)> {
        let values = [self.size_bytes, self.number, self.to_merge, self.kept_bytes];
        Self::SETTINGS.map(|setting| setting.name).into_iter().zip(values)
    }

    /// Buffers that outgrew a node's memory for them would be flushed early, whatever their settings say.
    pub fn check_fits(self, write_buffer_bytes: u64) -> Result<()> {
        let needed = self.size_bytes.saturating_mul(self.to_merge).saturating_add(self.kept_bytes);
        if needed <= write_buffer_bytes {
            return Ok(());
        }
        Err(ErrorKind::InvalidSetting.with(format!(
            "{} times {}, plus {}, is {}, and the node has {} for all write buffers: lower them, or raise its \
             --memory-budget",
            WRITE_BUFFER_SIZE.name,
            WRITE_BUFFERS_TO_MERGE.name,
            WRITE_BUFFERS_KEPT.name,
            format_size(needed),
            format_size(write_buffer_bytes)
        )))
    }
}

impl Settings {
    /// Only the overrides that are among [`WriteBuffers::SETTINGS`].
    pub fn of_write_buffers(&self) -> Self {
        let overrides = WriteBuffers::SETTINGS.iter().filter_map(|setting| self.values.get_key_value(setting.name));
        Self { values: overrides.map(|(name, value)| (name.clone(), value.clone())).collect(), ..Self::default() }
    }

    /// A topic's buffers on a node that has these defaults. A default that does not fit the topic's values gives way.
    pub fn write_buffers(&self, node: &Self) -> WriteBuffers {
        let is_own = |setting: &Setting| self.values.contains_key(setting.name);
        let [size_bytes, number, to_merge, kept_bytes] = WriteBuffers::SETTINGS
            .map(|setting| if is_own(&setting) { self } else { node }.unsigned(&setting).unwrap_or(0));
        let number = if is_own(&WRITE_BUFFERS_TO_MERGE) { number.max(to_merge + 1) } else { number };
        WriteBuffers { size_bytes, number, to_merge: to_merge.min(number - 1), kept_bytes }
    }

    pub fn check_write_buffers(&self) -> Result<()> {
        let [number, to_merge] =
            [WRITE_BUFFER_NUMBER, WRITE_BUFFERS_TO_MERGE].map(|it| self.unsigned(&it).unwrap_or(0));
        if number > MAX_NUMBER {
            return Err(WRITE_BUFFER_NUMBER.refuse(&number.to_string(), &format!("it is at most {MAX_NUMBER}")));
        }
        if to_merge >= number {
            let why = format!("it must be less than {}, which is {number}", WRITE_BUFFER_NUMBER.name);
            return Err(WRITE_BUFFERS_TO_MERGE.refuse(&to_merge.to_string(), &why));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(number: Option<u64>, to_merge: Option<u64>) -> Settings {
        let mut settings = Settings::default();
        for (setting, value) in [(WRITE_BUFFER_NUMBER, number), (WRITE_BUFFERS_TO_MERGE, to_merge)] {
            value.inspect(|value| settings.set(setting.name, &value.to_string()).unwrap());
        }
        settings
    }

    #[test]
    fn a_nodes_default_gives_way_to_a_topics_own_value() {
        for (topic, node, expected) in [
            (counts(None, None), counts(Some(8), Some(5)), (8, 5)),
            (counts(Some(3), None), counts(Some(8), Some(5)), (3, 2)),
            (counts(None, Some(3)), counts(Some(2), None), (4, 3)),
        ] {
            let buffers = topic.write_buffers(&node);
            assert_eq!((buffers.number, buffers.to_merge), expected);
        }
    }
}
