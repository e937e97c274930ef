//! The task that takes what is due from the accumulator, and gives it to the link of the right node.

use std::{collections::HashMap, sync::Arc};

use flotilla_base::Address;
use flotilla_host as host;
use tokio::{sync::mpsc::error::SendError, time::sleep_until};

use super::{
    Shared,
    link::{self, Link},
    queue::Attempt,
};
use crate::routes::Routes;

/// Runs until the producer is dropped and has nothing left to deliver, or its topic is deleted.
pub async fn run(shared: Arc<Shared>) {
    tokio::select! {
        () = Dispatcher { shared: Arc::clone(&shared), links: HashMap::new() }.run() => {}
        () = shared.router.keep_current() => {}
    }
}

struct Dispatcher {
    shared: Arc<Shared>,
    links: HashMap<Address, Link>,
}

impl Dispatcher {
    async fn run(mut self) {
        let mut changes = self.shared.router.subscribe();
        loop {
            let routes = match self.shared.router.latest() {
                Ok(routes) => routes,
                Err(error) => return self.shared.update(|accumulator| accumulator.ruin(error, host::now())),
            };
            let (attempts, due, is_finished) = self.shared.update(|accumulator| {
                accumulator.reshape(routes.shape, routes.max_message_bytes, host::now());
                (accumulator.step(host::now()), accumulator.next_due(), accumulator.is_finished())
            });
            if is_finished {
                return;
            }
            attempts.into_iter().for_each(|attempt| self.dispatch(&routes, attempt));
            tokio::select! {
                biased;
                () = self.shared.work.notified() => {}
                _ = changes.changed() => {}
                () = sleep_until(due.unwrap_or_else(host::now)), if due.is_some() => {}
            }
        }
    }

    /// A partition may switch links with batches in flight. If one overtakes another it is refused, and sent again.
    fn dispatch(&mut self, routes: &Routes, mut attempt: Attempt) {
        let node = match self.shared.router.client.cluster.pick(routes.leader(attempt.partition)) {
            Ok(node) => node,
            Err(error) => {
                self.shared.router.suspect();
                return self.shared.answer(attempt.partition, attempt.id, Err(error));
            }
        };
        if let Some(link) = self.links.get(&node.address) {
            match link.send(attempt) {
                Ok(()) => return,
                Err(SendError(unsent)) => attempt = unsent,
            }
        }
        self.links.insert(node.address.clone(), link::open(Arc::clone(&self.shared), node, attempt));
    }
}
