//! What a request may cost a node, beside what the operator sets in its [`flotilla_base::Transport`].

/// The numbers, lengths and strings in one request. It bounds what a frame decodes to, and so the answer too. It lets a
/// fetch name a third of the partitions that a cluster can have.
pub const MAX_REQUEST_FIELDS: u32 = 250_000;
/// A frame up to this size is outside the budget, so that large frames cannot starve small ones.
pub const SMALL_FRAME_BYTES: usize = 64 << 10;
