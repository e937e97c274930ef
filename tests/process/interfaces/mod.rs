//! Flotilla's interfaces, against those of every release. `tests/interfaces/README.md` is the guide.

mod json;
mod keys;
mod monitoring;
mod protobuf;
mod tour;
