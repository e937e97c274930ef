//! Ways to share partitions out. Each takes the members, eldest first, and returns their targets in the same order.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use flotilla_base::{LogId, TopicId};
use flotilla_metadata::Topic;

pub struct Candidate<'a> {
    pub topics: &'a [Arc<Topic>],
    pub current: &'a BTreeSet<LogId>,
}

pub type Targets = Vec<BTreeSet<LogId>>;

/// Each topic goes whole to the eldest member that wants it.
pub fn eldest(members: &[Candidate<'_>]) -> Targets {
    by_topic(members, |_, _, _| 0)
}

pub fn range(members: &[Candidate<'_>]) -> Targets {
    by_topic(members, |partition, partitions, readers| partition * readers.min(partitions) / partitions)
}

/// Members keep what they have, and then partitions move from those with more to those with fewer until none can.
pub fn uniform(members: &[Candidate<'_>]) -> Targets {
    let owners: HashMap<LogId, usize> = members
        .iter()
        .enumerate()
        .flat_map(|(index, member)| member.current.iter().map(move |log| (*log, index)))
        .collect();
    let (mut targets, topics) = (vec![BTreeSet::new(); members.len()], readers(members));
    let mut slots = Vec::new();
    for (topic, readers) in topics.values() {
        for log in &topic.partitions {
            let owner = owners.get(&log.id).copied().filter(|owner| readers.binary_search(owner).is_ok());
            if let Some(owner) = owner {
                targets[owner].insert(log.id);
            }
            slots.push((log.id, readers, owner));
        }
    }
    // Those with no owner go first, since placing them may leave nothing to move.
    slots.sort_by_key(|(_, _, owner)| owner.is_some());
    loop {
        let mut moved = false;
        for (log, readers, owner) in &mut slots {
            let Some(idlest) = readers.iter().copied().min_by_key(|reader| targets[*reader].len()) else { continue };
            if owner.is_none_or(|owner| targets[owner].len() > targets[idlest].len() + 1) {
                if let Some(former) = owner.replace(idlest) {
                    targets[former].remove(log);
                }
                targets[idlest].insert(*log);
                moved = true;
            }
        }
        if !moved {
            return targets;
        }
    }
}

/// `choose` picks a reader by its rank, given a partition's number and the numbers of partitions and readers.
fn by_topic(members: &[Candidate<'_>], choose: impl Fn(usize, usize, usize) -> usize) -> Targets {
    let mut targets = vec![BTreeSet::new(); members.len()];
    for (topic, readers) in readers(members).into_values() {
        for (number, log) in topic.partitions.iter().enumerate() {
            targets[readers[choose(number, topic.partitions.len(), readers.len())]].insert(log.id);
        }
    }
    targets
}

/// Each topic, with the members that want it, in order.
fn readers<'a>(members: &[Candidate<'a>]) -> BTreeMap<TopicId, (&'a Topic, Vec<usize>)> {
    let mut topics: BTreeMap<_, (&Topic, Vec<_>)> = BTreeMap::new();
    for (index, member) in members.iter().enumerate() {
        for topic in member.topics {
            topics.entry(topic.id).or_insert((topic, Vec::new())).1.push(index);
        }
    }
    topics
}
