//! The simulated world: machines, a network and clocks, all on one thread.
//!
//! Each running process has a tokio runtime of its own, with a paused clock. Time passes in steps of a few
//! milliseconds. In each step the network delivers what is due, and every process then runs until it has nothing to do
//! before the next. So a crash is dropping a runtime, a frozen process is one that misses its turns, and a fast clock is
//! one whose turns are longer.
//!
//! A process of the operating system runs one simulation, so the world is global.

mod conditions;
mod network;
mod process;
mod system_calls;
mod threads;

use std::{
    cell::{Cell, RefCell},
    io,
    net::SocketAddr,
    pin::Pin,
    time::{Duration, SystemTime},
};

use flotilla_base::Address;
use flotilla_host::simulation::{self, Arrivals, Socket, World};
use futures::{FutureExt, future::BoxFuture};
use rand::{
    distr::uniform::{SampleRange, SampleUniform},
    prelude::*,
};

pub use self::{
    conditions::{Condition, Imposed, find, holds, impose, is_calm},
    network::{address, reset_connections, traffic_digest},
    process::{halt, is_halted, is_running, start},
    system_calls::now,
};

/// A node's machine has the node's id.
pub type Machine = u32;

/// The machine of the clients, the operator and the faults. Nothing ever happens to it.
pub const CLIENTS: Machine = 0;
/// The first of January 2030.
const EPOCH: Duration = Duration::from_secs(1_893_456_000);

thread_local! {
    static DICE: RefCell<StdRng> = RefCell::new(StdRng::seed_from_u64(0));
    static TURN: Cell<Machine> = const { Cell::new(CLIENTS) };
}

/// Runs the world until the program on the clients' machine ends.
pub fn run(seed: u64, program: impl Future<Output = ()> + 'static) {
    system_calls::replace(seed);
    DICE.set(StdRng::seed_from_u64(seed));
    simulation::install(&Simulated);
    let step = Duration::from_millis(pick(&[2, 4, 6, 10]));
    network::set_latency(Duration::from_millis(pick(&[0, 2, 10])));
    let mut ended = start(CLIENTS, program);
    while ended.try_recv().is_err() {
        network::deliver();
        process::take_turns(step);
        system_calls::advance(step);
    }
}

/// The machine whose turn it is.
pub fn here() -> Machine {
    TURN.get()
}

pub fn roll<T: SampleUniform>(range: impl SampleRange<T>) -> T {
    DICE.with_borrow_mut(|dice| dice.random_range(range))
}

pub fn roll_ms(range: impl SampleRange<u64>) -> Duration {
    Duration::from_millis(roll(range))
}

pub fn chance(probability: f64) -> bool {
    DICE.with_borrow_mut(|dice| dice.random_bool(probability))
}

pub fn pick<T: Copy>(choices: &[T]) -> T {
    choices[roll(0..choices.len())]
}

pub fn shuffled<T>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    DICE.with_borrow_mut(|dice| items.shuffle(dice));
    items
}

struct Simulated;

impl World for Simulated {
    fn system_time(&self) -> SystemTime {
        let true_ms = (EPOCH + now()).as_millis() as u64;
        SystemTime::UNIX_EPOCH + Duration::from_millis(true_ms.saturating_add_signed(conditions::skew_ms(here())))
    }

    fn cores(&self) -> usize {
        2
    }

    fn listen(&self, address: &Address) -> io::Result<(Arrivals, SocketAddr)> {
        let address = address.to_string().parse().map_err(io::Error::other)?;
        Ok((network::listen(address), address))
    }

    fn connect(&self, address: &Address) -> BoxFuture<'static, io::Result<Box<dyn Socket>>> {
        let address = address.to_string().parse();
        async { network::connect(address.map_err(io::Error::other)?).await }.boxed()
    }

    fn spawn_thread(&self, work: Box<dyn FnOnce() + Send>) {
        threads::spawn(work);
    }

    fn block_on(&self, future: Pin<&mut dyn Future<Output = ()>>) {
        threads::block_on(future);
    }
}
