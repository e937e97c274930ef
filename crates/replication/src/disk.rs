//! Storage calls that block.

use std::sync::Arc;

use flotilla_host as host;
use flotilla_storage::Storage;

/// Runs work that blocks on the disk, off the async threads.
pub async fn on_disk<T: Send + 'static>(
    storage: &Arc<Storage>,
    work: impl FnOnce(&Storage) -> flotilla_storage::Result<T> + Send + 'static,
) -> crate::Result<T> {
    let storage = storage.clone();
    Ok(host::try_blocking(move || work(&storage)).await.unwrap_or(Err(flotilla_storage::Error::Closed))?)
}
