//! What a value costs, in steps of the budget.

use cel::{
    ExecutionError,
    common::{
        types::{CelBytes, CelList, CelMap, CelOptional, CelString},
        value::Val,
    },
};

use crate::{
    budget::{BYTES_PER_STEP, spend},
    number::Decimal,
};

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
