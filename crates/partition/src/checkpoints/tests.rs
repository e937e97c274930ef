use flotilla_base::{Home, Settings, TopicId, TopicName};

use super::*;

fn sequence(epoch: u32, offset: u64) -> OutputSequence {
    OutputSequence { epoch, offset, ..OutputSequence::default() }
}

fn admits(checkpoints: &mut Checkpoints, first: OutputSequence, last: OutputSequence) -> bool {
    checkpoints.admit(Origin { processor: 1, source: 9, first, last }).is_ok()
}

fn plan(end: u64) -> Plan {
    let counts = RecordCounts { written: 10, ..RecordCounts::default() };
    Plan { end: Offset(end), last: sequence(1, end - 1), time_ms: 0, counts, detours: Vec::new() }
}

fn step(checkpoints: &mut Checkpoints, serial: u64, step: Step) -> Result<(u64, u64)> {
    checkpoints.obey(Order::Step { processor: 1, serial, step: Box::new(step) })?;
    Ok((checkpoints.progress[&1].position.0, checkpoints.progress[&1].counts.written))
}

#[test]
fn a_log_takes_each_output_once_even_after_a_restart() {
    let mut checkpoints = Checkpoints::default();
    assert!(admits(&mut checkpoints, sequence(1, 0), sequence(1, 5)));
    let mut checkpoints: Checkpoints = rmp_serde::from_slice(&rmp_serde::to_vec_named(&checkpoints).unwrap()).unwrap();
    assert!(!admits(&mut checkpoints, sequence(1, 5), sequence(1, 8)));
    assert!(admits(&mut checkpoints, sequence(1, 6), sequence(1, 8)));
    assert!(
        admits(&mut checkpoints, sequence(70_000, 3), sequence(70_000, 3)),
        "a recovered source uses offsets again"
    );
    checkpoints.obey(Order::Forget([1].into())).unwrap();
    assert!(checkpoints.processors().is_empty());
}

#[test]
fn of_two_workers_the_first_decides() {
    let mut checkpoints = Checkpoints::default();
    assert_eq!(step(&mut checkpoints, 1, Step::Plan { plan: plan(10), recipe: None }), Ok((0, 0)));
    assert!(step(&mut checkpoints, 1, Step::Plan { plan: plan(20), recipe: None }).is_err());
    assert_eq!(step(&mut checkpoints, 2, Step::Finish { missed: 0 }), Ok((10, 10)));
}

#[test]
fn what_is_done_again_is_counted_once() {
    let mut checkpoints = Checkpoints::default();
    let steps = [
        (Step::StartAt(Offset(5)), (5, 0)),
        (Step::Plan { plan: plan(15), recipe: None }, (5, 0)),
        (Step::Plan { plan: plan(25), recipe: None }, (15, 10)),
        (Step::Rewind { to: Offset(0), recoveries: 1 }, (5, 20)),
        (Step::Plan { plan: plan(25), recipe: None }, (5, 20)),
        (Step::Finish { missed: 0 }, (25, 20)),
    ];
    for (serial, (next, expected)) in (1..).zip(steps) {
        assert_eq!(step(&mut checkpoints, serial, next), Ok(expected), "step {serial}");
    }
}

#[test]
fn a_detour_carries_just_what_a_retired_log_lacks() {
    let name = TopicName::parse("out", &Home::default()).unwrap();
    let logs = vec![LogId(0), LogId(1), LogId(2)];
    let outlet = Outlet { name, id: TopicId(0), logs, settings: Settings::default(), model: 0 };
    let mut plan = plan(10);
    let retired = [(LogId(2), Some(sequence(1, 4)))].into();
    plan.detours.push(Detour { role: Role::Target, retired, logs: vec![LogId(0), LogId(1)] });
    let route = |partition, offset| {
        Route { plan: &plan, role: Role::Target, outlet: &outlet, partition }.of(None, sequence(1, offset))
    };
    assert_eq!([route(1, 5), route(2, 4)], [None, None]);
    let (log, detoured) = route(2, 5).unwrap();
    assert!(
        log == LogId(0) && sequence(1, 9) < detoured && detoured < route(2, 6).unwrap().1 && detoured < sequence(1, 10)
    );
}
