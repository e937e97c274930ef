//! What every command shares in dealing with a person: output, progress, exit codes, and reading what people type or save.

pub mod exit;
pub mod line_format;
pub mod moment;
pub mod output;
pub mod pair;
pub mod progress;
pub mod signals;
pub mod text_file;
