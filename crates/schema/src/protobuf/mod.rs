//! Protobuf. A model is one message of one `.proto` text, and a value is that message with nothing before it.
//!
//! `protox` compiles the text. Values are walked here, because `prost-reflect` neither names the field at fault nor
//! bounds its work, and it rounds numbers and drops unknown fields on the way to and from JSON.

mod edition;
mod evolution;
mod imports;
mod layout;
mod reader;
mod scalar;
mod source;
mod tokens;
mod walk;
mod writer;

use flotilla_base::FeatureLevel;

use self::layout::Layout;
use crate::violation::Checked;

/// The key under which JSON has a message's unknown fields, as their bytes in base64.
const UNKNOWN_KEY: &str = "@unknown";

pub struct Model {
    layout: Layout,
    pub level: FeatureLevel,
}

impl Model {
    pub fn compile(text: &str, message: Option<&str>) -> Checked<Self> {
        let (message, level) = source::compile(text, message)?;
        let layout = Layout::of(&message)?;
        let is_open = layout.holds_any() || layout.messages.iter().any(|it| it.descriptor.extensions().len() > 0);
        Ok(Self { layout, level: if is_open { FeatureLevel::V2 } else { level } })
    }

    pub fn name(&self) -> &str {
        self.layout.root().descriptor.full_name()
    }

    pub fn check(&self, value: &[u8]) -> Checked<()> {
        self.layout.check(self.layout.root(), value)
    }
}
