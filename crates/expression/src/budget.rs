//! The steps that the record in hand may still take. An evaluation stays on its thread, and so does this.

use std::cell::Cell;

use cel::{
    ExecutionError,
    common::{
        types::{CelBytes, CelList, CelMap, CelOptional, CelString},
        value::Val,
    },
};
use flotilla_base::limits::MAX_EXPRESSION_STEPS;

use crate::number::Decimal;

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

/// Pays for copying or comparing the whole of a value.
pub fn spend_on(value: &dyn Val) -> Result<(), ExecutionError> {
    spend(1)?;
    if let Some(text) = value.downcast_ref::<CelString>() {
        spend(text.len() / BYTES_PER_STEP)
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().try_for_each(|(key, item)| spend_on(key.inner()).and_then(|()| spend_on(item.as_ref())))
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().try_for_each(|item| spend_on(item.as_ref()))
    } else if let Some(decimal) = value.downcast_ref::<Decimal>() {
        spend(decimal.text().len() / BYTES_PER_STEP)
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        spend(bytes.inner().len() / BYTES_PER_STEP)
    } else {
        value.downcast_ref::<CelOptional>().and_then(CelOptional::inner).map_or(Ok(()), spend_on)
    }
}
