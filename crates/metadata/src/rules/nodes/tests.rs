use flotilla_base::Offset;
use proptest::{prelude::*, test_runner::RngSeed};

use super::*;
use crate::{
    Command, TopicChange, TopicSpec,
    nodes::{Conditions, Prospect, Survivor},
    rules::tests::{cluster, create, entropy, name, register, sized},
};

fn ids(nodes: &[u32]) -> BTreeSet<NodeId> {
    nodes.iter().copied().map(NodeId).collect()
}

fn change(metadata: &mut Metadata, change: Change) {
    metadata.apply(Command::Nodes(change)).unwrap();
}

fn settle_all(metadata: &mut Metadata) {
    let settled = |log: &Log| Progress { log: log.id, version: log.placement.version, settled: true };
    let progress = metadata.all_logs().map(settled).collect();
    change(metadata, Change::Settle(progress));
}

/// Plans and settles until nothing moves.
fn converge(metadata: &mut Metadata) {
    let conditions = Conditions { live: metadata.nodes.keys().copied().collect(), ..Conditions::default() };
    for _ in 0..200 {
        settle_all(metadata);
        match metadata.next_moves(&conditions) {
            moves if moves.is_empty() => return,
            moves => change(metadata, Change::Move(moves)),
        }
    }
    panic!("the moves do not end");
}

/// How many of the first `ranks` replicas each node has.
fn shares(metadata: &Metadata, ranks: usize) -> Vec<usize> {
    let voters: Vec<_> = metadata.logs().flat_map(|log| log.placement.voters.iter().take(ranks)).collect();
    metadata.staying().map(|node| voters.iter().filter(|voter| voter.node == node).count()).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 64, ..Default::default() })]

    #[test]
    fn joins_and_drains_end_evenly(
        initial_voters in 3..6u32,
        joiners in 1..4u32,
        topics in prop::collection::vec((1..40u32, 1..4u32), 1..6),
    ) {
        let mut metadata = cluster(initial_voters);
        for (number, (partitions, replicas)) in topics.iter().enumerate() {
            create(&mut metadata, &number.to_string(), sized(*partitions, *replicas)).unwrap();
        }
        (10..10 + joiners).for_each(|id| register(&mut metadata, id, id.into()).unwrap());
        change(&mut metadata, Change::Drain(ids(&[1])));
        converge(&mut metadata);
        metadata.controller.choose_voters(&[2, 3, 10].map(NodeId));
        change(&mut metadata, Change::Retire(NodeId(1)));
        prop_assert!(!metadata.nodes.contains_key(&NodeId(1)));
        converge(&mut metadata);

        let shares = shares(&metadata, usize::MAX);
        prop_assert!(shares.iter().max().unwrap() - shares.iter().min().unwrap() <= 1, "{shares:?}");
        for topic in metadata.topics.values() {
            prop_assert!(topic.partitions.iter().all(|log| log.holders().count() == topic.replication_factor));
        }
    }
}

#[test]
fn a_new_node_gets_its_share_and_old_replicas_go_only_once_settled() {
    let mut metadata = cluster(3);
    create(&mut metadata, "t", sized(12, 3)).unwrap();
    register(&mut metadata, 4, 4).unwrap();
    let moves = metadata.next_moves(&Conditions { live: ids(&[1, 2, 3, 4]), ..Conditions::default() });
    change(&mut metadata, Change::Move(moves));
    assert_eq!(metadata.logs().map(|log| log.leaving.len()).sum::<usize>(), 9);
    assert!(metadata.pending_deletion.is_empty());

    converge(&mut metadata);
    assert_eq!((shares(&metadata, usize::MAX), shares(&metadata, 1)), (vec![9; 4], vec![3; 4]));
    assert_eq!(metadata.pending_deletion.keys().copied().collect::<BTreeSet<_>>(), ids(&[1, 2, 3]));
}

#[test]
fn nothing_is_balanced_onto_a_full_disk_or_while_a_node_is_down() {
    let mut metadata = cluster(3);
    create(&mut metadata, "t", sized(12, 3)).unwrap();
    register(&mut metadata, 4, 4).unwrap();
    assert_eq!(metadata.next_moves(&Conditions { live: ids(&[1, 2, 3, 4]), full: ids(&[4]) }), []);
    assert_eq!(metadata.next_moves(&Conditions { live: ids(&[1, 2, 4]), full: ids(&[]) }), []);
}

#[test]
fn a_replica_that_comes_back_after_it_has_left_is_a_new_one() {
    let mut metadata = cluster(3);
    create(&mut metadata, "t", TopicSpec { assignment: vec![vec![NodeId(1)]], ..TopicSpec::default() }).unwrap();
    let first = metadata.logs().next().unwrap().clone();
    let move_to = |metadata: &mut Metadata, node| {
        let version = metadata.logs().next().unwrap().placement.version;
        change(metadata, Change::Move(vec![Move { log: first.id, version, nodes: vec![NodeId(node)] }]));
        metadata.logs().next().unwrap().placement.voters[0]
    };
    move_to(&mut metadata, 2);
    assert_eq!(move_to(&mut metadata, 1), first.initial_voters[0]);
    move_to(&mut metadata, 2);
    settle_all(&mut metadata);
    assert!(metadata.pending_deletion[&NodeId(1)].contains(&first.id));
    assert_ne!(move_to(&mut metadata, 1), first.initial_voters[0]);
    assert!(!metadata.pending_deletion.contains_key(&NodeId(1)));
}

#[test]
fn the_replication_factor_changes_both_ways() {
    let mut metadata = cluster(4);
    create(&mut metadata, "t", sized(8, 1)).unwrap();
    for (token, factor) in [(100, 4), (101, 2)] {
        let change = TopicChange { replication_factor: Some(factor), ..TopicChange::default() };
        let entropy = crate::Entropy { topic: flotilla_base::TopicId(token), ..entropy(&metadata) };
        metadata.apply(Command::AlterTopic { name: name("t"), change, entropy }).unwrap();
        converge(&mut metadata);
        assert_eq!(shares(&metadata, usize::MAX), [2 * factor as usize; 4]);
        assert!(metadata.coordinators.iter().all(|log| log.holders().count() == factor.max(3) as usize));
    }
}

#[test]
fn the_controller_keeps_three_voters_in_different_racks() {
    let mut metadata = cluster(5);
    let (everyone, nobody) = (ids(&[1, 2, 3, 4, 5]), ids(&[]));
    assert_eq!(metadata.controller.voters.len(), 3);
    assert_eq!(metadata.next_voters(&everyone, &nobody), None);
    assert_eq!(metadata.next_voters(&ids(&[1, 3, 5]), &nobody), None);
    assert_eq!(metadata.next_voters(&ids(&[1, 3, 5]), &ids(&[2, 4])), Some([1, 3, 5].map(NodeId).into()));
    assert_eq!(metadata.next_voters(&ids(&[1, 3]), &ids(&[2, 4, 5])), None);
    for (node, rack) in metadata.nodes.values_mut().zip(["a", "a", "b", "b", "c"]) {
        node.rack = Some(rack.into());
    }
    assert_eq!(metadata.next_voters(&everyone, &nobody), Some([1, 3, 5].map(NodeId).into()));
}

#[test]
fn a_drain_may_not_leave_too_few_nodes() {
    let mut metadata = cluster(3);
    create(&mut metadata, "t", sized(1, 3)).unwrap();
    let mut refusal = |nodes| metadata.apply(Command::Nodes(Change::Drain(ids(nodes)))).unwrap_err().kind;
    assert_eq!([refusal(&[1]), refusal(&[9])], [ErrorKind::NotEnoughNodes, ErrorKind::NotFound]);
}

fn survivor(replica: u64, last: (u64, u64), voters: &[u64]) -> Survivor {
    let voters = vec![voters.iter().map(|voter| ReplicaId::from(*voter)).collect()];
    Survivor { replica: replica.into(), last: Some(last), term: last.0, voters, in_sync: true, end: Offset(last.1) }
}

#[test]
fn force_is_used_only_where_there_can_be_no_election() {
    let three = [1, 2, 3];
    assert_eq!(Prospect::of(&[survivor(1, (1, 5), &three), survivor(2, (1, 9), &three)]), Prospect::Electable);
    assert_eq!(Prospect::of(&[survivor(1, (1, 5), &[1, 2])]), Prospect::Complete);
    assert_eq!(Prospect::of(&[survivor(1, (1, 5), &three), survivor(4, (1, 5), &three)]), Prospect::Minority);
    // The first could count on the second by its own, older view, but the second would not vote for it.
    assert_eq!(Prospect::of(&[survivor(1, (1, 5), &three), survivor(2, (2, 9), &[2, 4, 5])]), Prospect::Minority);
}

#[test]
fn the_most_complete_survivor_is_chosen_and_readers_go_back_to_its_end() {
    let mut metadata = cluster(5);
    create(&mut metadata, "t", sized(1, 5)).unwrap();
    let five = [1, 2, 3, 4, 5];
    let survivors = [survivor(1, (3, 90), &five), survivor(2, (4, 70), &five)];
    register(&mut metadata, 3, 33).unwrap();
    assert_eq!(metadata.logs().next().unwrap().rescue(&survivors), None, "only the operator may give up on data");

    change(&mut metadata, Change::Lose { lost: [4, 5].map(Incarnation).into() });
    let rescue = metadata.logs().next().unwrap().rescue(&survivors).unwrap();
    assert_eq!((&rescue.survivor, rescue.term), (&survivors[1], 4 + (1 << 16)));
    for _ in 0..2 {
        change(&mut metadata, Change::Rescue { time_ms: 0, logs: vec![rescue.clone()] });
    }
    let log = metadata.logs().next().unwrap();
    assert_eq!(log.recoveries.len(), 1);
    assert_eq!([(60, 0), (80, 0), (80, 1)].map(|(offset, known)| log.resume(Offset(offset), known).0), [60, 70, 80]);
    assert_eq!(register(&mut metadata, 4, 4).unwrap_err().kind, ErrorKind::Fenced);
}
