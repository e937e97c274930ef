//! What a node's workers share.

use std::{collections::HashMap, sync::Arc};

use flotilla_base::LogId;
use flotilla_controller::Controller;
use flotilla_host::{self as host, BlockingPool, Instant};
use flotilla_metadata::processor::ProcessorId;
use flotilla_partition::Partitions;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::{Hold, rights::Rights};

/// The plans that a node works on at once, each of which holds a few megabytes.
const OPEN_PLANS: usize = 16;

pub struct WorkerPool {
    pub controller: Arc<Controller>,
    pub partitions: Arc<Partitions>,
    pub rights: Rights,
    pub plans: Semaphore,
    /// Expressions get half of the cores at most.
    pub cores: BlockingPool,
    /// Each with the time since which its worker has not got on.
    pub holds: Mutex<HashMap<(ProcessorId, LogId), (Hold, Instant)>>,
}

impl WorkerPool {
    pub fn new(controller: Arc<Controller>, partitions: Arc<Partitions>, rights: Rights) -> Self {
        let (plans, cores) = (Semaphore::new(OPEN_PLANS), BlockingPool::new(host::cores().div_ceil(2)));
        Self { controller, partitions, rights, plans, cores, holds: Mutex::default() }
    }
}
