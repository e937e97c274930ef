//! Room for records that are about to be read.
//!
//! A read takes what room the pool can spare, and returns no more than fits in it. Only if its first batch does not fit
//! does it wait, for exactly that batch's size.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use flotilla_base::{Result, limits::FRAMING_ALLOWANCE_BYTES};
use futures::FutureExt;
use tokio::time;

use super::{Account, Hold, Pool};
use crate::Fetched;

/// This much can be read from a full pool, so a consumer at the end of a quiet topic never waits.
const FREE_BYTES: usize = 64 << 10;
/// The largest batch of a topic with default settings. A read asks for this much room at least, to need no second try.
const USUAL_BATCH_BYTES: usize = (1 << 20) + FRAMING_ALLOWANCE_BYTES;

/// Who is reading, and on what terms.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub pool: &'a Arc<Pool>,
    pub account: Option<&'a Account>,
    /// How long it waits for room.
    pub patience: Duration,
    /// A larger first batch is left unread, and its size is reported.
    pub max_batch_bytes: usize,
}

impl Reader<'_> {
    /// Calls `fetch` with the bytes to read and the room for the first batch. `None` if there was no room in time.
    pub async fn fetch<F: Future<Output = Result<Fetched>>>(
        self,
        max_bytes: usize,
        fetch: impl Fn(usize, usize) -> F,
    ) -> Result<Option<(Fetched, Hold)>> {
        let mut hold = self.pool.take_up_to(max_bytes.max(USUAL_BATCH_BYTES));
        loop {
            let room = hold.bytes().max(FREE_BYTES);
            let fetched = fetch(max_bytes.min(room), room.min(self.max_batch_bytes)).await?;
            let Some(needed) = fetched.needs_room.filter(|needed| *needed <= self.max_batch_bytes) else {
                hold.resize(fetched.size());
                return Ok(Some((fetched, hold)));
            };
            drop(hold);
            let Some(granted) = self.take(needed).await else { return Ok(None) };
            hold = granted;
        }
    }

    /// `None` if there was no room in time.
    pub async fn take(self, bytes: usize) -> Option<Hold> {
        if bytes <= FREE_BYTES {
            return Some(self.pool.force(bytes));
        }
        time::timeout(self.patience, self.pool.take(bytes, self.account)).await.ok()
    }

    pub fn take_at_once(self, bytes: usize) -> Option<Hold> {
        Self { account: None, ..self }.take(bytes).now_or_never().flatten()
    }

    /// Makes a hold last until all of these bytes are dropped, which may be up to the client.
    pub fn attach<'b>(self, hold: Hold, contents: impl IntoIterator<Item = &'b mut Bytes>) {
        // A caller with no connection, such as the console, may keep records while it reads more. It has its own bound.
        let Some(account) = self.account.filter(|_| hold.bytes() > FREE_BYTES) else { return };
        // The records may be queued behind an earlier answer, which has a limit of its own.
        hold.expect_progress(2 * hold.reading_limit(), &account.hang_up);
        let hold = Arc::new(hold);
        contents.into_iter().for_each(|bytes| *bytes = Hold::keeping(&hold, std::mem::take(bytes)));
    }
}

impl Hold {
    /// The same bytes, which keep the hold until they and all their slices are dropped.
    pub(crate) fn keeping(hold: &Arc<Self>, bytes: Bytes) -> Bytes {
        Bytes::from_owner(Held { bytes, _hold: hold.clone() })
    }
}

struct Held {
    bytes: Bytes,
    _hold: Arc<Hold>,
}

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
