//! The transactional ids of one coordinator, as part of its log's state machine.

use std::collections::{BTreeMap, BTreeSet};

use flotilla_base::{Result, TransactionFault, TransactionalId};
use flotilla_partition::Marker;
use serde::{Deserialize, Serialize, Serializer};

use crate::{
    Participant,
    id_state::{Context, IdState, Standing, Transaction},
    request::Request,
    room::{Loads, Room},
};

#[cfg(test)]
mod tests;

/// An entry of a coordinator's log, from feature level 2 on.
#[derive(Debug, Serialize, Deserialize)]
pub enum Command {
    Request {
        id: TransactionalId,
        request: Request,
        context: Context,
        room: Room,
    },
    /// Forgets the ids that have no transaction and were last used before this time: those of one tenant, or of all.
    Expire {
        before_ms: i64,
        tenant: Option<String>,
    },
}

/// What a command came to.
#[derive(Debug)]
pub struct Applied {
    /// `None` for [`Command::Expire`].
    pub(crate) answer: Option<Result<Standing>>,
    /// The marker that the id's participants are waiting for, whichever request decided on it.
    pub(crate) unwritten: Option<(Marker, BTreeSet<Participant>)>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(from = "BTreeMap<TransactionalId, IdState>")]
pub struct Table {
    pub(crate) ids: BTreeMap<TransactionalId, IdState>,
    /// Those that have a transaction, open or decided.
    busy: BTreeSet<TransactionalId>,
    pub(crate) loads: Loads,
}

impl From<BTreeMap<TransactionalId, IdState>> for Table {
    fn from(ids: BTreeMap<TransactionalId, IdState>) -> Self {
        let mut table = Self::default();
        ids.into_iter().for_each(|(id, state)| table.insert(id, state));
        table
    }
}

impl Serialize for Table {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.ids.serialize(serializer)
    }
}

impl Table {
    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    pub fn apply(&mut self, command: Command) -> Applied {
        match command {
            Command::Request { id, request, context, room } => {
                let answer = Some(self.serve(&id, request, context, room));
                let current = self.ids.get(&id).and_then(|state| state.current.as_ref());
                Applied { answer, unwritten: current.and_then(|it| Some((it.marker?, it.participants.clone()))) }
            }
            Command::Expire { before_ms, tenant } => {
                let expired = Vec::from_iter(self.idle_since(before_ms, tenant.as_deref()).cloned());
                expired.iter().for_each(|id| drop(self.remove(id)));
                Applied { answer: None, unwritten: None }
            }
        }
    }

    /// Logs have been recovered by force, up to this serial.
    pub fn recover(&mut self, recovery: u64) {
        let mut ids = std::mem::take(&mut self.ids);
        ids.values_mut().for_each(|state| state.recover(recovery));
        *self = ids.into();
    }

    fn serve(&mut self, id: &TransactionalId, request: Request, context: Context, room: Room) -> Result<Standing> {
        let (state, result) = match (self.ids.remove(id), request) {
            (Some(mut state), request) => {
                let before = state.load();
                let result = state.apply(request, context, |more| self.loads.check(id.tenant(), more, room));
                self.loads.replace(id.tenant(), before, [0; 3]);
                (state, result)
            }
            (None, Request::Init { timeout_ms, .. }) => {
                self.loads.check(id.tenant(), [1, 0, 0], room)?;
                (IdState::new(timeout_ms, context), Ok(()))
            }
            (None, _) => return Err(TransactionFault::UnknownProducer.with("it has expired, or was never initialized")),
        };
        let standing = state.standing();
        self.insert(id.clone(), state);
        result.map(|()| standing)
    }

    fn insert(&mut self, id: TransactionalId, state: IdState) {
        self.loads.replace(id.tenant(), [0; 3], state.load());
        match state.current {
            Some(_) => self.busy.insert(id.clone()),
            None => self.busy.remove(&id),
        };
        self.ids.insert(id, state);
    }

    fn remove(&mut self, id: &TransactionalId) -> Option<IdState> {
        self.ids.remove(id).inspect(|state| self.loads.replace(id.tenant(), state.load(), [0; 3]))
    }

    /// The transactions that are open or decided.
    pub(crate) fn transactions(&self) -> impl Iterator<Item = (&TransactionalId, &IdState, &Transaction)> {
        self.busy.iter().filter_map(|id| self.ids.get(id).and_then(|state| Some((id, state, state.current.as_ref()?))))
    }

    pub(crate) fn idle_since(&self, before_ms: i64, tenant: Option<&str>) -> impl Iterator<Item = &TransactionalId> {
        let idle = self.ids.iter().filter(move |(_, state)| state.current.is_none() && state.changed_ms < before_ms);
        idle.map(|(id, _)| id).filter(move |id| tenant.is_none_or(|tenant| id.tenant() == tenant))
    }
}
