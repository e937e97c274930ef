//! Room for records that are about to be read.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::FutureExt;
use tokio::time;

use crate::{Account, Hold, Pool};

/// This much can be read from a full pool, so a consumer at the end of a quiet topic never waits.
pub const FREE_BYTES: usize = 64 << 10;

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
    /// `None` if there was no room in time.
    pub async fn take(self, bytes: usize) -> Option<Hold> {
        if bytes <= FREE_BYTES {
            return Some(self.pool.force(bytes));
        }
        time::timeout(self.patience, self.pool.take(bytes, self.account.map(|it| &it.client))).await.ok()
    }

    pub fn take_at_once(self, bytes: usize) -> Option<Hold> {
        Self { account: None, ..self }.take(bytes).now_or_never().flatten()
    }

    /// Makes a hold last until all of these bytes are dropped, which may be up to the client.
    pub fn attach<'b>(self, hold: Hold, contents: impl IntoIterator<Item = &'b mut Bytes>) {
        // A caller with no connection, such as the console, may keep records while it reads more. It has its own bound.
        let Some(account) = self.account.filter(|_| hold.bytes() > FREE_BYTES) else { return };
        // The records may be queued behind an earlier answer, which has a limit of its own.
        hold.expect_progress(2 * hold.reading_limit(), &account.client.hang_up);
        let hold = Arc::new(hold);
        contents.into_iter().for_each(|bytes| *bytes = Hold::keeping(&hold, std::mem::take(bytes)));
    }
}

impl Hold {
    /// The same bytes, which keep the hold until they and all their slices are dropped.
    pub fn keeping(hold: &Arc<Self>, bytes: Bytes) -> Bytes {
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
