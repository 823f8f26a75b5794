use super::*;

const SECOND: Micros = 1_000_000;
const START: Micros = 1_000_000 * SECOND;
const REFUSED: Verdict = Verdict::RateLimited(Duration::from_secs(1));

/// Processes that visit one ledger, on a clock that the test moves.
struct World {
    ledger: Ledger,
    limits: Limits,
    now: Micros,
    /// The halvings that each process's permits were granted after.
    held: [Vec<u64>; 2],
}

impl World {
    fn new(limits: Limits) -> Self {
        Self { ledger: Ledger::default(), limits, now: START, held: Default::default() }
    }

    /// Hands back the oldest permits with these verdicts, and asks for `wanted` more of 1,000 tokens each.
    fn visit(&mut self, process: usize, verdicts: &[Verdict], wanted: usize) -> usize {
        let held = &mut self.held[process];
        let in_flight = held.len() as u32;
        let returned: Vec<_> = (held.drain(..verdicts.len()).zip(verdicts))
            .map(|(cuts, &verdict)| Returned { cuts, estimated_tokens: 1000, tokens: 3000, verdict })
            .collect();
        let (limits, now, waiting) = (self.limits, self.now, std::iter::repeat_n(1000, wanted));
        let plan =
            self.ledger.step(Visit { process: process as u64, limits, now, in_flight, returned: &returned, waiting });
        held.extend(std::iter::repeat_n(plan.cuts, plan.granted));
        plan.granted
    }
}

#[test]
fn with_no_limit_nothing_is_written() {
    let mut world = World::new(Limits::default());
    assert_eq!([world.visit(0, &[], 1000), world.visit(0, &[Verdict::Answered; 500], 10)], [1000, 10]);
    assert_eq!(world.ledger, Ledger::default());
}

#[test]
fn processes_take_freed_permits_in_turn() {
    let mut world = World::new(Limits { concurrent: Some(2), ..Limits::default() });
    assert_eq!([world.visit(0, &[], 100), world.visit(1, &[], 100)], [2, 0]);
    assert_eq!(world.visit(0, &[Verdict::Answered], 100), 1);
    assert_eq!([world.visit(0, &[Verdict::Answered], 100), world.visit(1, &[], 100)], [0, 1]);
    assert_eq!([world.visit(1, &[Verdict::Answered], 100), world.visit(0, &[], 100)], [0, 1]);
}

#[test]
fn a_dead_process_loses_its_permits_and_a_live_one_keeps_them() {
    let mut world = World::new(Limits { concurrent: Some(2), ..Limits::default() });
    world.visit(0, &[], 3);
    for _ in 0..10 {
        world.now += RENEWAL;
        assert_eq!([world.visit(0, &[], 1), world.visit(1, &[], 5)], [0, 0]);
    }
    world.now += 4 * SECOND;
    assert_eq!(world.visit(1, &[], 5), 2);
}

#[test]
fn a_burst_of_refusals_halves_once_and_successes_lift_the_ceiling() {
    let mut world = World::new(Limits::default());
    world.visit(0, &[], 16);
    (0..16).for_each(|_| assert_eq!(world.visit(0, &[REFUSED], 100), 0));
    world.now += SECOND;
    let mut in_flight = vec![world.visit(0, &[], 100)];
    while let Some(&last @ ..100) = in_flight.last() {
        in_flight.push(world.visit(0, &vec![Verdict::Answered; last], 100));
    }
    assert_eq!(in_flight, [8, 9, 11, 13, 15, 100]);
}

#[test]
fn a_lowered_ceiling_lapses() {
    let mut world = World::new(Limits::default());
    world.visit(0, &[], 4);
    world.visit(0, &[REFUSED; 4], 0);
    world.now += 130 * SECOND;
    assert_eq!(world.visit(1, &[], 100), 100);
}

#[test]
fn rates_are_shared_and_follow_real_usage() {
    let per_minute = |limits| {
        let mut world = World::new(limits);
        let mut granted = [0, 0];
        while world.now < START + 60 * SECOND {
            for (process, granted) in granted.iter_mut().enumerate() {
                *granted += world.visit(process, &vec![Verdict::Answered; world.held[process].len()], 10);
            }
            world.now += 7000;
        }
        assert!(granted[0].abs_diff(granted[1]) <= 2, "{granted:?}");
        granted[0] + granted[1]
    };
    assert_eq!(per_minute(Limits { requests_per_minute: Some(600), ..Limits::default() }), 600);
    assert_eq!(per_minute(Limits { tokens_per_minute: Some(60_000), ..Limits::default() }), 20);
}

#[test]
fn permits_outlast_an_outage_of_the_store() {
    let mut world = World::new(Limits { concurrent: Some(2), ..Limits::default() });
    assert_eq!(world.visit(0, &[], 2), 2);
    world.now += 60 * SECOND;
    world.ledger.after_outage(world.now);
    assert_eq!(world.visit(1, &[], 2), 0);
}
