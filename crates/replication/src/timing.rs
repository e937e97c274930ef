//! Every interval that decides how quickly a failure is noticed. `docs/internals/replication.md` says how they add up.
//!
//! A wait for work that takes round trips and syncs is a [`Patience`], which grows with what those are measured to take.

use std::time::Duration;

const fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// A wait that has a fixed length while nodes are fast, and is a multiple of their delay once they are slow.
#[derive(Debug, Clone, Copy)]
pub struct Patience {
    at_least: Duration,
    delays: u32,
}

impl Patience {
    pub const fn new(at_least: Duration, delays: u32) -> Self {
        Self { at_least, delays }
    }

    /// A delay is a round trip and a sync, as `peers/delays.rs` measures them.
    pub fn given(self, delay: Duration) -> Duration {
        self.at_least.max(delay.min(MAX_DELAY) * self.delays)
    }
}

/// A node that takes longer than this is stuck, and no wait grows further for its sake.
const MAX_DELAY: Duration = ms(5000);

/// The longest that a node waits before it answers a ping.
pub const PING_INTERVAL: Duration = ms(200);
/// A peer is dead after this much silence. A closed connection says so at once.
pub const SILENCE: Patience = Patience::new(ms(1400), 3);
/// Finds a connection that was dropped on the way without a word, while the one that carries the pings still works.
pub const KEEPALIVE: Duration = ms(10_000);
pub const CONNECT_TIMEOUT: Duration = ms(3000);
/// For a connection to a peer, and the exchange of hellos on it.
pub const HANDSHAKE: Patience = Patience::new(CONNECT_TIMEOUT, 6);
pub const RECONNECT_DELAY: Duration = ms(250);
/// How long a starting node waits for a silent peer's word on whether it still belongs.
pub const ROLL_CALL: Duration = ms(1000);
/// Between two saves of what a node has seen of its peers, while one of them is away.
pub const MARK_INTERVAL: Duration = ms(20);
/// Between two log lines of a node that waits because its data folder is a copy.
pub const REMINDER_INTERVAL: Duration = ms(60_000);
/// Between two looks at this node's disk and clock.
pub const WATCH_INTERVAL: Duration = ms(100);

/// For this long after hearing from its leader, a follower refuses to vote, unless it has lost that leader's node.
pub const LEASE: Duration = ms(400);
/// The head start that each live replica has over the next, in the order of the placement.
const CAMPAIGN_STAGGER: Patience = Patience::new(ms(200), 3);
/// The same for a new group, whose preferred leader may still be creating its replica.
const FIRST_CAMPAIGN_STAGGER: Patience = Patience::new(ms(1500), 6);

pub fn stagger(is_new: bool) -> Patience {
    if is_new { FIRST_CAMPAIGN_STAGGER } else { CAMPAIGN_STAGGER }
}

/// How long a candidate waits for its votes, each of which takes a flush here and one at the voter. A voter
/// gives the candidate as long to take over.
pub const CANDIDACY: Patience = Patience::new(ms(500), 5);
/// For a majority to answer a heartbeat, which confirms that a leader still leads.
pub const CONFIRMATION: Patience = Patience::new(ms(400), 4);
/// The wait after a failed campaign doubles from the first of these to the second.
pub const CAMPAIGN_RETRY: (Duration, Duration) = (ms(100), ms(2000));

/// The longest that a follower waits to hear of a commit, in the hope that the next entries bring the news.
pub const COMMIT_DELAY: Duration = ms(100);
/// A replica that is behind, and flushes nothing for this long, leaves the in-sync set.
pub const STALL: Patience = Patience::new(ms(5000), 4);
/// A replica joins the in-sync set when it is no more than this far behind the leader.
pub const CAUGHT_UP: Patience = Patience::new(ms(500), 4);
/// An append stream that makes no progress is failed, because an open one holds back the purge of the log.
pub const APPEND_TIMEOUT: Duration = ms(10_000);

/// The preferred leader gets its group back when it has been in sync for this long. Each failed handover doubles it.
pub const SETTLE: Duration = ms(2000);
/// Each step of a handover: finishing what is in flight, then the successor's election.
pub const HANDOVER_STEP: Patience = Patience::new(ms(1500), 6);

/// A replica that has had nothing to do for this long may sleep.
pub const QUIET: Patience = Patience::new(ms(500), 4);
/// The longest that a replica stays awake for the sake of a next write.
pub const MAX_LINGER: Duration = ms(3_600_000);
/// The wait after an idle replica could not sleep doubles from the first of these to the second.
pub const SLEEP_RETRY: (Duration, Duration) = (ms(200), ms(30_000));
/// The pauses of a new group's preferred replica, after which it holds an election like any other.
pub const FIRST_CLAIM_RETRIES: [Duration; 6] = [ms(2), ms(5), ms(15), ms(50), ms(150), ms(300)];
/// How long a waking leader campaigns before it gives up its claim.
pub const RENEWAL: Patience = Patience::new(ms(2000), 10);
/// The longest that a waking replica keeps its turn.
pub const WAKING_TURN: Patience = Patience::new(ms(1000), 10);
/// For this long after a waking replica has seen its node take records, elections that no client waits for give way to writes.
pub const GENTLE_WAKING: Duration = ms(1000);
/// One of those then runs at a time, and one more for each this much of the node's delay.
pub const DELAY_PER_ELECTION: Duration = ms(20);
/// For this long after a client has asked for a group without a leader, it is expected to get one at any moment.
pub const WANTED_ELECTION: Duration = ms(1000);
/// How long a node remembers that a client has asked for such a group.
pub const WANTED_LIFETIME: Duration = ms(60_000);

/// Between checkpoints of a group that is being written to, and so the most that a restart replays.
pub const CHECKPOINT_INTERVAL: Duration = ms(2000);
/// A large state is saved less often, to keep each group's checkpoints below this rate.
pub const CHECKPOINT_BYTES_PER_SECOND: u32 = 32 << 10;
