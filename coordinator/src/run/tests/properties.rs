//! Random scripts, completion orders, failures and edits.
//!
//! The expected calls come from each script's structure, which the core never sees: what awaits what.

use std::{
    collections::{BTreeSet, HashMap},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use fastrand::Rng;

use super::*;

#[derive(Clone, Debug)]
enum Node {
    Agent(u32),
    Checkpoint(u32),
    Sequence(Vec<Node>),
    Parallel(Vec<Node>),
    /// For each item, its two stages.
    Pipeline(Vec<[Node; 2]>),
    Child(Box<Node>),
}

struct Author {
    rng: Rng,
    last_id: u32,
}

impl Author {
    fn call(&mut self) -> Node {
        self.last_id += 1;
        if self.rng.u8(..10) == 0 { Node::Checkpoint(self.last_id) } else { Node::Agent(self.last_id) }
    }

    fn node(&mut self, depth: u32, in_child: bool) -> Node {
        let width = self.rng.usize(2..=3);
        match if depth == 0 { 0 } else { self.rng.u8(..9) } {
            0 => self.call(),
            1..=3 => Node::Sequence((0..width).map(|_| self.node(depth - 1, in_child)).collect()),
            4 if !in_child => Node::Child(Box::new(self.node(depth - 1, true))),
            4..=6 => Node::Parallel((0..width).map(|_| self.node(depth - 1, in_child)).collect()),
            _ => Node::Pipeline((0..width).map(|_| [self.call(), self.node(depth - 1, in_child)]).collect()),
        }
    }

    /// Now and then rewrites a call's prompt, puts a new call before it, or removes it.
    fn edit(&mut self, node: &mut Node) {
        match node {
            Node::Agent(_) | Node::Checkpoint(_) => match self.rng.u8(..40) {
                0 => *node = self.call(),
                1 => *node = Node::Sequence(vec![self.call(), node.clone()]),
                2 => *node = Node::Sequence(Vec::new()),
                _ => {}
            },
            Node::Sequence(nodes) | Node::Parallel(nodes) => nodes.iter_mut().for_each(|node| self.edit(node)),
            Node::Pipeline(items) => items.iter_mut().flatten().for_each(|node| self.edit(node)),
            Node::Child(node) => self.edit(node),
        }
    }
}

impl Node {
    /// An expression whose value holds every outcome, and the spend that the script saw with it.
    fn source(&self, children: &mut BTreeMap<String, String>) -> String {
        let mut list = |nodes: &[Node], before: &str| {
            nodes.iter().map(|node| format!("{before}{}", node.source(children))).collect::<Vec<_>>().join(", ")
        };
        match self {
            Self::Agent(id) => format!("agent('{id}').then(it => (log(it), [it, budget.spent()]))"),
            Self::Checkpoint(id) => format!("checkpoint('{id}', {{ kind: 'input' }})"),
            Self::Sequence(nodes) => format!("(async () => [{}])()", list(nodes, "await ")),
            Self::Parallel(nodes) => format!("parallel([{}])", list(nodes, "() => ")),
            Self::Pipeline(items) => {
                let items: Vec<_> = items.iter().map(|stages| format!("[{}]", list(stages, "() => "))).collect();
                format!("pipeline([{}], it => it[0](), async (first, it) => [first, await it[1]()])", items.join(", "))
            }
            Self::Child(node) => {
                let body = format!("return {}", node.source(children));
                let name = format!("child{}", children.len());
                children.insert(name.clone(), body);
                format!("workflow('{name}')")
            }
        }
    }

    /// Notes the calls that each call waits for, given those that the node does. Returns those that follow it wait for.
    fn causes(&self, mut before: BTreeSet<u32>, all: &mut HashMap<u32, BTreeSet<u32>>) -> BTreeSet<u32> {
        let mut sequence = |nodes: &[Node], before| nodes.iter().fold(before, |before, node| node.causes(before, all));
        match self {
            Self::Agent(id) | Self::Checkpoint(id) => {
                all.insert(*id, before.clone());
                before.insert(*id);
                before
            }
            Self::Sequence(nodes) => sequence(nodes, before),
            Self::Parallel(nodes) => nodes.chunks(1).flat_map(|node| sequence(node, before.clone())).collect(),
            Self::Pipeline(items) => items.iter().flat_map(|stages| sequence(stages, before.clone())).collect(),
            Self::Child(node) => node.causes(before, all),
        }
    }
}

/// How the calls of one run turn out, and in what order. It depends on nothing but the seed and the call.
#[derive(Clone, Copy)]
struct World {
    seed: u64,
}

impl World {
    fn roll(self, what: &str, prompt: &str) -> u64 {
        BuildHasherDefault::<DefaultHasher>::default().hash_one((self.seed, what, prompt))
    }

    fn settings(self) -> Settings {
        let limits = Limits {
            concurrency: Some(1 + self.roll("slots", "") as u32 % 6),
            retries: Some(self.seed as u32 % 2),
            ..Default::default()
        };
        Settings { limits: Some(limits), ..Default::default() }
    }

    fn outcome(self, job: &Job) -> Outcome {
        let prompt = prompt_of(job);
        if self.roll(&format!("fails {}", job.attempt), prompt).is_multiple_of(9) {
            return broken(ErrorCode::AgentExecutionError);
        }
        let write = self
            .roll("writes", prompt)
            .is_multiple_of(12)
            .then(|| SharedWrite { key: prompt.into(), ..Default::default() });
        Outcome { writes: write.into_iter().collect(), ..Outcome::text(format!("{prompt} in world {}", self.seed)) }
    }

    /// Plays the run out, or stops it after `steps` outcomes. Returns the calls that were given an outcome.
    fn play(self, sim: &mut Sim, steps: usize) -> Vec<u32> {
        if self.roll("store", "").is_multiple_of(2) {
            sim.core.rely_on_kept_reports();
        }
        let mut settled = Vec::new();
        for _ in 0..steps {
            if sim.rest.is_some() {
                return settled;
            }
            let questions =
                sim.core.state().questions().values().map(|open| (open.question.clone().unwrap().prompt, open.call));
            let pending = sim.in_flight.values().map(|job| (prompt_of(job).to_owned(), job.call)).chain(questions);
            let (prompt, call) =
                pending.min_by_key(|(prompt, _)| self.roll("order", prompt)).expect("the run is stuck");
            settled.push(prompt.parse().unwrap());
            match sim.in_flight.get(&call).map(|job| self.outcome(job)) {
                Some(outcome) => sim.settle(&prompt, outcome),
                None => sim.command(command::Kind::Answer(Answer { call, value_json: self.seed.to_string() })),
            }
        }
        sim.command(command::Kind::Stop(String::new()));
        while let Some(job) = sim.in_flight.values().next().cloned() {
            sim.report(prompt_of(&job), None, Some(job_end::Kind::Cancelled(Cancel {})));
        }
        settled
    }
}

/// A journal's outcomes in order, each with its call's prompt.
fn outcomes(journal: &[Record]) -> Vec<(u32, &Outcome)> {
    let prompts = prompts(journal);
    let settled =
        journal.iter().filter_map(|record| if let Some(Kind::Settled(it)) = &record.kind { Some(it) } else { None });
    settled.map(|settled| (prompts[&settled.call], settled.outcome.as_ref().unwrap())).collect()
}

fn prompts(journal: &[Record]) -> HashMap<u32, u32> {
    let prompt = |record: &Record| {
        let Some(Kind::Issued(issued)) = &record.kind else { return None };
        let (call_issued::Request::Agent(AgentSpec { prompt, .. })
        | call_issued::Request::Question(Question { prompt, .. })) = issued.request.as_ref()?;
        Some((issued.call, prompt.parse().unwrap()))
    };
    journal.iter().filter_map(prompt).collect()
}

/// The calls of `new` that may keep their outcome from a run of `old`.
fn expected_hits(old: &Node, journal: &[Record], new: &Node, rerun: Option<u32>) -> BTreeSet<u32> {
    let [old_causes, new_causes] = [old, new].map(|node| {
        let mut causes = HashMap::new();
        node.causes(BTreeSet::new(), &mut causes);
        causes
    });
    let outcomes = outcomes(journal);
    // A call is issued as the last of its causes is delivered. This is how many outcomes there have been by then.
    let issued_after =
        |causes: &BTreeSet<u32>| outcomes.iter().rposition(|(id, _)| causes.contains(id)).map_or(0, |at| at + 1);

    let mut hits = BTreeSet::new();
    for (id, outcome) in &outcomes {
        let Some(causes) = new_causes.get(id).filter(|causes| causes.is_subset(&hits)) else { continue };
        let mut could_read =
            outcomes[..issued_after(&old_causes[id])].iter().enumerate().filter(|(_, (_, it))| !it.writes.is_empty());
        let writes_are_back = could_read.all(|(at, (writer, _))| hits.contains(writer) && at < issued_after(causes));
        if outcome.failure().is_none() && rerun != Some(*id) && writes_are_back {
            hits.insert(*id);
        }
    }
    hits
}

fn begin(run_id: &str, node: &Node, world: World, precedent: Option<Precedent>) -> Sim {
    let mut children = BTreeMap::new();
    let body = format!("return {}", node.source(&mut children));
    Sim::open(vec![first_record(run_id, &body, world.settings())], precedent, children)
}

#[test]
fn resume_runs_exactly_the_calls_whose_causes_changed() {
    on_big_stack(|| {
        let (mut reused, mut ran) = (0, 0);
        for seed in 0..250 {
            let mut author = Author { rng: Rng::with_seed(seed), last_id: 0 };
            let mut node = author.node(3, false);
            let mut sim = begin("run0", &node, World { seed }, None);
            World { seed }.play(&mut sim, if seed % 4 == 0 { author.rng.usize(..20) } else { usize::MAX });

            for generation in 1..=3 {
                let (old, world) = (node.clone(), World { seed: author.rng.u64(..1 << 32) });
                author.edit(&mut node);
                let state = RunState::fold(&sim.journal);
                let again = state.agent(author.rng.u32(..60));
                let own = |agent: &Agent| CallRef { run_id: state.header().run_id.clone(), call: agent.call };
                let rerun = again
                    .map(|agent| agent.produced_by.as_deref().cloned().unwrap_or_else(|| own(agent)))
                    .into_iter()
                    .collect();
                let hits =
                    expected_hits(&old, &sim.journal, &node, again.map(|agent| prompts(&sim.journal)[&agent.call]));

                let precedent =
                    Precedent::new(sim.journal.clone(), &PrecedentRules { rerun, ..Default::default() }, |_| true);
                sim = begin(&format!("run{generation}"), &node, world, Some(precedent));
                let live: BTreeSet<_> = world.play(&mut sim, usize::MAX).into_iter().collect();
                let all = node.causes(BTreeSet::new(), &mut HashMap::new());
                assert_eq!(live, &all - &hits, "seed {seed}, resume {generation}: {old:?} became {node:?}");
                assert_eq!(sim.run().status(), RunStatus::Completed);
                (reused, ran) = (reused + hits.len(), ran + live.len());
            }
        }
        assert!(reused > 2000 && ran > 2000, "the cases are lopsided: {reused} reused and {ran} live");
    });
}

/// Continues from `length` records, and checks the outcome against the run that was never interrupted.
fn check_continued(whole: &Sim, length: usize, world: World, precedent: Option<Precedent>) {
    let prefix = whole.journal[..length].to_vec();
    let settled: BTreeSet<_> = outcomes(&prefix).into_iter().map(|(id, _)| id).collect();

    let mut sim = Sim::open(prefix, precedent, whole.children.clone());
    let live = world.play(&mut sim, usize::MAX);
    let place = format!("seed {}, after {length} records", world.seed);
    assert!(live.iter().all(|call| !settled.contains(call)), "{place}: a settled call ran again");
    assert_eq!(sim.result(), whole.result(), "{place}");
    let notes =
        |sim: &Sim| sim.journal.iter().filter(|it| matches!(it.kind, Some(Kind::Note(_)))).cloned().collect::<Vec<_>>();
    assert_eq!((sim.run(), notes(&sim)), (whole.run(), notes(whole)), "{place}");
}

#[test]
fn continue_from_every_prefix_gives_the_uninterrupted_result() {
    on_big_stack(|| {
        for seed in 0..24 {
            let (mut author, world) = (Author { rng: Rng::with_seed(seed), last_id: 0 }, World { seed });
            let mut node = author.node(3, false);
            let mut first = begin("first", &node, world, None);
            world.play(&mut first, usize::MAX);
            for length in 1..first.journal.len() {
                check_continued(&first, length, world, None);
            }

            // A resumed run's reuse is all in one commit, so a crash can leave it only before that or after.
            author.edit(&mut node);
            let world = World { seed: seed + 1000 };
            let precedent = || Precedent::new(first.journal.clone(), &PrecedentRules::default(), |_| true);
            let mut second = begin("second", &node, world, Some(precedent()));
            world.play(&mut second, usize::MAX);
            check_continued(&second, 1, world, Some(precedent()));
            for length in second.commits.get(1).map_or(0..0, |&reused| reused..second.journal.len()) {
                check_continued(&second, length, world, None);
            }
        }
    });
}
