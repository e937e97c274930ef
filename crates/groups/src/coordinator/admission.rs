//! Refusing members and groups that a coordinator has no room for.

use flotilla_base::{ErrorKind, GroupName, Result};
use flotilla_host as host;
use flotilla_metadata::Metadata;

use super::Coordinator;
use crate::room::{Applicant, Table, Usage, Weights};

impl Coordinator {
    pub(crate) fn require_room_for_members(&self, name: &GroupName, who: Applicant) -> Result<()> {
        self.member_weights()?.check_room(Table::Members, name.tenant(), who, &self.controller.metadata())
    }

    /// Before it refuses, it expires what it safely can.
    pub(crate) async fn require_room_for_offsets(&self, name: &GroupName) -> Result<()> {
        let check = || {
            let metadata = self.controller.metadata();
            self.with_loaded(host::now(), |_, store| {
                let has_members = store.groups.get(name).is_some_and(|group| group.members.is_some());
                let who = if has_members { Applicant::Member } else { Applicant::Newcomer };
                store.weights.check_room(Table::Offsets, name.tenant(), who, &metadata)
            })
        };
        match check() {
            Err(error) if error.kind == ErrorKind::Limit => {
                self.make_room_urgently().await;
                check()
            }
            verdict => verdict,
        }
    }

    /// Of both tables. It is empty unless this node coordinates.
    pub(crate) fn usage(&self, metadata: &Metadata) -> Vec<Usage> {
        let Ok(members) = self.member_weights() else { return Vec::new() };
        [self.usage_of_offsets(metadata), members.usage(Table::Members, metadata)].concat()
    }

    pub(crate) fn usage_of_offsets(&self, metadata: &Metadata) -> Vec<Usage> {
        self.log.read(|store, _| store.weights.usage(Table::Offsets, metadata))
    }

    fn member_weights(&self) -> Result<Weights> {
        self.with_loaded(host::now(), |loaded, _| {
            let mut weights = Weights::default();
            loaded.slots.iter().for_each(|(name, slot)| weights.add(name, slot.weight()));
            Ok(weights)
        })
    }
}
