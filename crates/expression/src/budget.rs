//! The steps that the record in hand may still take. An evaluation stays on its thread, and so does this.

use std::cell::Cell;

use cel::ExecutionError;
use flotilla_base::limits::MAX_EXPRESSION_STEPS;

/// How much of a string counts as one step.
pub const BYTES_PER_STEP: usize = 16;

thread_local! {
    /// `None` once it is overdrawn.
    static STEPS: Cell<Option<usize>> = const { Cell::new(None) };
}

pub fn refill() {
    STEPS.set(Some(MAX_EXPRESSION_STEPS));
}

pub fn is_overdrawn() -> bool {
    STEPS.get().is_none()
}

pub fn spend(steps: usize) -> Result<(), ExecutionError> {
    STEPS.set(STEPS.get().and_then(|left| left.checked_sub(steps)));
    if is_overdrawn() { Err(ExecutionError::InternalError(String::new())) } else { Ok(()) }
}
