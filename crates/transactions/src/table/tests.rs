use flotilla_base::{ErrorKind, GroupName, Home, LogId, TransactionFault::*};
use flotilla_partition::{
    Outcome::{self, Abort, Commit},
    TransactionKey,
};

use super::*;
use crate::{ProducerEpoch, format::Fate, request::Proof};

const ROOM: Room = Room { share: [2, 1, 3], whole: [3, 100, 100] };
const OPENER: Option<Proof> = Some(Proof { connection: 1, known_before: None });

/// One id of a table. Each request comes a millisecond after the last, which is also the next producer id.
struct Subject {
    table: Table,
    id: TransactionalId,
    time_ms: i64,
    room: Room,
}

impl Subject {
    fn new() -> Self {
        Self { table: Table::default(), id: id("a"), time_ms: 0, room: ROOM }
    }

    /// Checks that a refusal changes nothing, and that what the table derives agrees with a restart.
    fn ask(&mut self, request: Request) -> Result<Standing, ErrorKind> {
        self.time_ms += 1;
        let context = Context { coordinator: LogId(1), time_ms: self.time_ms, spare_id: self.time_ms };
        let before = self.table.ids.clone();
        let answer =
            self.table.apply(Command::Request { id: self.id.clone(), request, context, room: self.room }).answer;
        assert_eq!(self.table, self.table.ids.clone().into());
        answer.unwrap().map_err(|error| error.kind).inspect_err(|_| assert_eq!(self.table.ids, before))
    }

    fn init(&mut self, expected: Option<ProducerEpoch>) -> Result<ProducerEpoch, ErrorKind> {
        self.ask(Request::Init { timeout_ms: 1000, expected }).map(|it| it.holder)
    }

    fn add(&mut self, by: ProducerEpoch, logs: &[u64]) -> Result<TransactionKey, ErrorKind> {
        let participants = logs.iter().map(|log| Participant::Partition(LogId(*log))).collect();
        self.ask(Request::Add { by, participants, connection: Some(1) }).map(|it| it.open.unwrap())
    }

    fn end(&mut self, by: ProducerEpoch, outcome: Outcome, proof: Option<Proof>) -> Result<ProducerEpoch, ErrorKind> {
        self.ask(Request::End { by, outcome, proof }).map(|it| it.holder)
    }

    /// Returns the marker that was due.
    fn finish(&mut self) -> Marker {
        let marker = self.table.ids[&self.id].current.as_ref().unwrap().marker.unwrap();
        self.ask(Request::Finish(marker.transaction)).unwrap();
        marker
    }
}

fn id(name: &str) -> TransactionalId {
    TransactionalId::parse(name, &Home::default()).unwrap()
}

fn refused<T>(fault: TransactionFault) -> Result<T, ErrorKind> {
    Err(ErrorKind::Transaction(fault))
}

#[test]
fn a_new_producer_aborts_what_is_open_and_fences_the_last() {
    let mut it = Subject::new();
    let first = it.init(None).unwrap();
    let open = it.add(first, &[20]).unwrap();

    let second = it.init(None).unwrap();

    assert_eq!((first.epoch, second), (0, ProducerEpoch { epoch: 1, ..first }));
    assert_eq!(it.add(second, &[20]), refused(StillEnding));
    assert_eq!(it.finish(), Marker { transaction: open, outcome: Abort, epoch: 1 });
    assert_eq!(it.add(first, &[20]), refused(Fenced));
    assert_eq!(it.end(first, Commit, OPENER), refused(Fenced));
    assert_eq!(it.init(Some(first)), refused(Fenced));
    assert_eq!(it.add(ProducerEpoch { id: 99, epoch: 1 }, &[20]), refused(UnknownProducer));
}

#[test]
fn an_ending_can_be_repeated_in_either_protocol_and_never_reversed() {
    for (proof, next_epoch) in [(OPENER, 0), (None, 1)] {
        let mut it = Subject::new();
        let producer = it.init(None).unwrap();
        assert_eq!(it.end(producer, Commit, proof), refused(InvalidState));
        it.add(producer, &[20]).unwrap();

        let next = it.end(producer, Commit, proof).unwrap();

        assert_eq!((next.epoch, it.finish().epoch), (next_epoch, next_epoch));
        assert_eq!([OPENER, None].map(|proof| it.end(producer, Commit, proof)), [Ok(next); 2]);
        assert_eq!(it.end(producer, Abort, proof), refused(InvalidState));
    }
}

#[test]
fn a_late_ending_does_not_end_the_next_transaction() {
    let mut it = Subject::new();
    let producer = it.init(None).unwrap();
    let first = it.add(producer, &[20]).unwrap();
    it.end(producer, Commit, OPENER).unwrap();
    it.finish();
    let second = it.add(producer, &[20]).unwrap();
    let knowing = |known_before| Some(Proof { connection: 2, known_before });

    assert_eq!(it.end(producer, Commit, knowing(None)), refused(PossiblyLate));
    assert_eq!(it.end(producer, Commit, knowing(Some(first))), refused(PossiblyLate));
    assert_eq!(it.end(producer, Abort, knowing(Some(second))), Ok(producer));
}

#[test]
fn a_producer_that_timed_out_cannot_commit_and_can_start_again() {
    let mut it = Subject::new();
    let producer = it.init(None).unwrap();
    let open = it.add(producer, &[20]).unwrap();
    it.ask(Request::Abort(open)).unwrap();
    it.finish();

    assert_eq!(it.end(producer, Commit, OPENER), refused(Fenced));
    let next = it.end(producer, Abort, None).unwrap();
    assert_eq!(it.init(Some(producer)), Ok(next));
    let later = it.add(next, &[20]).unwrap();
    assert_eq!(it.ask(Request::Abort(open)).unwrap().open, Some(later));
}

#[test]
fn the_last_epoch_leads_to_a_new_producer_id_and_a_retry_still_works() {
    let mut it = Subject::new();
    it.init(None).unwrap();
    it.table.ids.get_mut(&it.id).unwrap().holder.epoch = 32_766;
    let last = it.table.ids[&it.id].holder;
    it.add(last, &[20]).unwrap();

    let next = it.end(last, Commit, None).unwrap();

    let marker = it.finish();
    assert_eq!((marker.transaction.producer, marker.epoch), (last.id, 32_767));
    assert!(next.id != last.id && next.epoch == 0);
    assert_eq!(it.end(last, Commit, None), Ok(next));
}

#[test]
fn a_tenant_keeps_to_its_share_and_expiry_makes_room() {
    let mut it = Subject::new();
    let a = it.init(None).unwrap();
    it.add(a, &[20, 21, 22]).unwrap();
    assert_eq!(it.add(a, &[23]), Err(ErrorKind::Limit));
    it.add(a, &[22]).unwrap();
    it.id = id("b");
    let b = it.init(None).unwrap();
    assert_eq!(it.add(b, &[20]), Err(ErrorKind::Limit));
    it.id = id("c");
    assert_eq!(it.init(None), Err(ErrorKind::Limit));
    it.id = id("other/x/y/c");
    it.init(None).unwrap();

    it.table.apply(Command::Expire { before_ms: i64::MAX, tenant: Some("default".into()) });

    assert_eq!(Vec::from_iter(it.table.ids.keys().cloned()), [id("a"), id("other/x/y/c")]);
    it.id = id("c");
    assert_eq!(it.init(None).map(|producer| producer.epoch), Ok(0));
}

#[test]
fn a_full_coordinator_takes_only_small_tenants_and_an_eighth_more_of_those() {
    let mut it = Subject { room: Room { share: [200; 3], whole: [200; 3] }, ..Subject::new() };
    let mut fill = |tenant: &str| {
        let mut is_taken = |number: &usize| {
            it.id = id(&format!("{tenant}/x/y/{number}"));
            it.init(None).is_ok()
        };
        (0..).take_while(&mut is_taken).count()
    };

    assert_eq!(fill("large"), 200);
    let small = Vec::from_iter((0..14).map(|number| fill(&format!("small-{number}"))));
    assert_eq!(small, [[2; 12].as_slice(), &[1, 0]].concat());
}

#[test]
fn a_transaction_has_a_limit_on_its_participants_and_a_lower_one_on_its_groups() {
    let mut it = Subject { room: Room { share: [20_000; 3], whole: [20_000; 3] }, ..Subject::new() };
    let by = it.init(None).unwrap();
    for number in 1..=17 {
        let group = Participant::Group(GroupName::parse(&format!("g{number}"), &Home::default()).unwrap());
        let added = it.ask(Request::Add { by, participants: [group].into(), connection: None });
        assert_eq!(added.err(), (number > 16).then_some(ErrorKind::InvalidRequest));
    }

    it.add(by, &Vec::from_iter(17..=10_000)).unwrap();
    assert_eq!(it.add(by, &[10_001]), Err(ErrorKind::InvalidRequest));
}

#[test]
fn an_abort_that_comes_after_a_commit_is_told_so() {
    let mut it = Subject::new();
    let producer = it.init(None).unwrap();
    let open = it.add(producer, &[20]).unwrap();
    it.end(producer, Commit, None).unwrap();

    assert_eq!(it.ask(Request::Abort(open)), refused(InvalidState));
    assert_eq!(it.finish().outcome, Commit);
}

#[test]
fn after_a_forced_recovery_the_producer_is_fenced_and_its_commits_are_still_known() {
    let mut it = Subject::new();
    let producer = it.init(None).unwrap();
    let [committed, aborted] = [Commit, Abort].map(|outcome| {
        it.add(producer, &[20]).unwrap();
        it.end(producer, outcome, OPENER).unwrap();
        it.finish().transaction
    });
    let open = it.add(producer, &[20]).unwrap();
    assert_eq!(it.table.fates(&[committed, open]), [Fate::Ended(Abort), Fate::Current(id("a"))]);

    it.table.recover(1);
    it.table.recover(2);

    let unknown = Fate::Unknown(Some(id("a")));
    assert_eq!(it.table.fates(&[committed, aborted, open]), [Fate::Ended(Commit), unknown.clone(), unknown]);
    assert_eq!(it.end(producer, Commit, OPENER), refused(Fenced));
    let next = it.init(None).unwrap();
    assert!(next.id != producer.id && next.id >= 0);
    it.add(next, &[20]).unwrap();
}
