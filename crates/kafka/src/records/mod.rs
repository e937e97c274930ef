//! The calls that go to a partition's leader.

mod fetch;
mod fetch_answer;
mod legacy_produce;
mod offsets;
mod produce;

pub use fetch::fetch;
pub use fetch_answer::FetchAnswer;
pub use offsets::{delete_records, list_offsets, offset_for_leader_epoch};
pub use produce::produce;
