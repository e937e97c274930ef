//! The faults that a seed deals. They begin at random times and overlap, so that no round has to heal first.
//!
//! A seed turns on only some kinds. With all of them on in every run, the cluster would spend most runs without a
//! majority, and the paths that need a working one would stay untried.

mod losses;
mod passing;

use std::{rc::Rc, time::Duration};

use tokio::{
    sync::{Mutex, RwLock},
    task::JoinSet,
    time::{Instant, sleep, sleep_until, timeout},
};

use self::{losses::Loss, passing::Passing};
use crate::{
    cluster::{self, Cluster, MAX_NODES, Shape},
    world::{self, chance, pick, roll, roll_ms},
};

/// Faults begin for this long. With its start and its last checks, a run takes over a minute.
const DURATION: Duration = Duration::from_secs(52);
/// From then until the operator has finished whatever they had begun.
const OPERATOR_PATIENCE: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Copy)]
enum Fault {
    Passing(Passing),
    Loss(Loss),
}

/// What the faults of a run share.
struct Storm {
    cluster: Rc<Cluster>,
    end: Instant,
    /// Held from a loss of data or a change of members until it has been made good. A second would pass the guarantees.
    intact: Mutex<()>,
    /// Held while a clock is wrong, for the same reason.
    clocks: Mutex<()>,
    /// Every fault reads it, but one that is survivable only by itself.
    company: RwLock<()>,
}

/// All that one seed does.
pub async fn run() {
    let share = pick(&[0.15, 0.3, 0.6]);
    let passing = Passing::ALL.into_iter().filter(|_| chance(share)).chain([pick(&Passing::ALL)]).map(Fault::Passing);
    let losses = Loss::ALL.into_iter().filter(|_| chance(share.max(0.3))).map(Fault::Loss);
    let faults = Vec::from_iter(passing.chain(losses));
    let may_shrink = faults.iter().any(|fault| matches!(fault, Fault::Loss(Loss::Remove)));
    let shape = Shape { may_shrink, ..Shape::of(pick(&[3, 3, 3, 4, MAX_NODES])) };
    let mean_gap_ms = pick(&[2000, 3500, 6000]);
    cluster::perform(shape, async |cluster| {
        cluster.stage.say(&format!("a fault every {mean_gap_ms} ms, out of {faults:?}"));
        let (intact, clocks, company) = Default::default();
        let storm =
            Rc::new(Storm { cluster: cluster.clone(), end: Instant::now() + DURATION, intact, clocks, company });
        let mut striking = JoinSet::new();
        while Instant::now() < storm.end {
            striking.spawn_local(storm.clone().strike(pick(&faults)));
            // Some come hard on the heels of the last, while the cluster is still reacting to that.
            storm.last(roll_ms(0..=if chance(0.3) { 600 } else { 2 * mean_gap_ms })).await;
        }
        timeout(OPERATOR_PATIENCE, striking.join_all()).await.expect("the operator cannot finish");
    })
    .await;
    assert!(world::now() >= Duration::from_secs(60), "the run has been too short");
}

impl Storm {
    async fn strike(self: Rc<Self>, fault: Fault) {
        match fault {
            Fault::Passing(fault) => {
                let _company = self.company.read().await;
                self.pass(fault).await;
            }
            Fault::Loss(loss) => self.lose(loss).await,
        }
    }

    /// Lets a fault last, but not past the end of the storm.
    async fn last(&self, length: Duration) {
        sleep_until(self.end.min(Instant::now() + length)).await;
    }

    /// From well below the time in which silence is noticed to well above every time-out.
    async fn outage(&self) {
        let longest_ms = pick(&[1000, 3500, 3500, 12_000]);
        self.last(Duration::from_millis(roll(50..longest_ms))).await;
    }

    /// Looks for a moment at which something can be done, for a few seconds. It must then be done without waiting.
    async fn moment(&self, is_right: impl Fn() -> bool) -> bool {
        for _ in 0..100 {
            if is_right() {
                return true;
            }
            sleep(roll_ms(1..100)).await;
        }
        false
    }
}
