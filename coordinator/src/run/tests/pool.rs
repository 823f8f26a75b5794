//! Runs that share an output pool. Each call here costs 10 output tokens.

use fastrand::Rng;

use super::*;

const READINGS: &str = "const seen = [];
    const look = () => seen.push([budget.total, budget.spent(), budget.remaining()]);
    look(); await agent('a'); look(); await agent('b'); look();
    return seen";

fn spend(output: u64) -> PoolSpend {
    PoolSpend { output, unreported: false }
}

fn pooled(id: &str, total: u64, others: u64, limits: Limits) -> Settings {
    Settings {
        output_pool: Some(OutputPool { id: id.into(), total, others: Some(spend(others)) }),
        ..with_limits(limits)
    }
}

fn start(body: &str, settings: Settings) -> Sim {
    Sim::open(vec![first_record("first", body, settings)], None, BTreeMap::new())
}

#[test]
fn the_script_sees_what_the_others_had_spent_at_each_outcome() {
    let mut sim = start(READINGS, pooled("turn", 100, 7, Limits::default()));
    sim.core.read_pool(spend(30));
    sim.succeed("a");
    // The store has lost the pool.
    sim.core.read_pool(spend(0));
    sim.succeed("b");
    assert_eq!(sim.result(), "[[100,7,93],[100,40,60],[100,50,50]]");
}

#[test]
fn the_script_sees_whichever_output_budget_has_less_left() {
    let mut sim = start(READINGS, pooled("turn", 100, 0, Limits { output_budget: Some(50), ..Limits::default() }));
    sim.succeed("a");
    sim.core.read_pool(spend(70));
    sim.succeed("b");
    assert_eq!(sim.result(), "[[50,0,50],[50,10,40],[100,90,10]]");
}

#[test]
fn the_others_can_use_up_the_pool_or_make_it_unmeasurable() {
    for (others, why) in [(spend(90), "used up (100 of 100"), (PoolSpend { output: 0, unreported: true }, "not report")]
    {
        let mut sim = start(READINGS, pooled("turn", 100, 0, Limits::default()));
        sim.core.read_pool(others);
        sim.succeed("a");
        assert_eq!((sim.dispatched(), sim.error()), (vec!["a"], ErrorCode::TokenBudgetExhausted));
        assert!(sim.run().error.unwrap().message.contains(why), "{:?}", sim.run().error);
    }
}

#[test]
fn reused_calls_cost_nothing_and_are_never_refused() {
    let earlier = start(READINGS, Settings::default()).finish(&[]);
    let precedent = Precedent::new(earlier.journal, &PrecedentRules::default(), |_| true);
    let first = first_record("second", READINGS, pooled("turn", 5, 5, Limits::default()));
    assert_eq!(Sim::open(vec![first], Some(precedent), BTreeMap::new()).result(), "[[5,5,0],[5,5,0],[5,5,0]]");
}

#[test]
fn a_run_that_moves_to_another_pool_brings_no_spend_with_it() {
    let mut sim = start(READINGS, pooled("monday", 100, 0, Limits::default()));
    sim.succeed("a");
    assert_eq!(sim.continued(pooled("monday", 100, 0, Limits::default())).core.state().pool_share(), spend(10));
    let moved = sim.continued(pooled("tuesday", 50, 1, Limits::default())).finish(&[]);
    assert_eq!(moved.result(), "[[100,0,100],[100,10,90],[50,11,39]]");
}

/// Three runs and a conversation spend in a random order, and each script's prompts hold all that it sees.
#[test]
fn only_calls_in_flight_overshoot_and_every_prefix_replays() {
    const BODY: &str = "const lane = async (name) => {
            for (let n = 0; ; n++) await agent(`${name}${n} ${budget.spent()} ${budget.remaining()}`);
        };
        await parallel(['a', 'b'].map((name) => () => lane(name)))";
    for seed in 0..20 {
        let mut rng = Rng::with_seed(seed);
        let (total, mut talked) = (rng.u64(50..300), rng.u64(..20));
        let mut sims = [(); 3].map(|()| start(BODY, pooled("turn", total, talked, Limits::default())));
        while let Some(at) = rng.choice((0..3).filter(|&at| sims[at].rest.is_none()).collect::<Vec<_>>()) {
            talked += rng.u64(..4);
            let spent = talked + sims.iter().map(|sim| sim.core.state().pool_share().output).sum::<u64>();
            let sim = &mut sims[at];
            sim.core.read_pool(spend(spent - sim.core.state().pool_share().output));
            let (prompt, before) = (rng.choice(sim.running()).unwrap().to_owned(), sim.jobs.len());
            sim.succeed(&prompt);
            assert_eq!(sim.jobs.len() > before, spent + COST.output < total, "seed {seed}");
        }
        for sim in &sims {
            assert_eq!(sim.error(), ErrorCode::TokenBudgetExhausted);
            for length in 1..sim.journal.len() {
                let again = Sim::open(sim.journal[..length].to_vec(), None, BTreeMap::new());
                let error = again.run().error.map(|error| error.code());
                assert_ne!(error, Some(ErrorCode::ReplayDiverged), "seed {seed}, after {length} records");
                assert!(again.dispatched().iter().all(|prompt| sim.dispatched().contains(prompt)), "seed {seed}");
            }
        }
    }
}
