//! Random workflows on a team whose every part is killed, frozen and cut off, over and over.
//!
//! `CHAOS_FAULTS` and `CHAOS_SEED` choose another length and another order of faults and workflows.

#![allow(clippy::unwrap_used, reason = "a test that cannot be set up should fail")]

mod victims;
mod wire;
mod workload;

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicU64, Ordering},
    },
    thread,
    time::{Duration, Instant},
};

use convoke_proto::now_ms;
use fastrand::Rng;

use self::victims::{Fault, Victims};
use crate::{cluster::sender, harness::*};

const RUNS_AT_ONCE: usize = 3;
/// Most faults wait for this many requests, so that each finds work under way and no call loses five workers.
const REQUESTS_BETWEEN_FAULTS: usize = 30;
const LONGEST_CALM: Duration = Duration::from_secs(3);
/// No run takes this long unless it is stuck.
const LONGEST_RECOVERY: Duration = Duration::from_secs(120);
const TICK: Duration = Duration::from_millis(10);

/// A request to the model.
struct Asked {
    tag: String,
    turn: usize,
    worker: String,
    at_ms: u64,
}

fn setting(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |value| value.parse().unwrap())
}

#[test]
fn every_run_ends_as_if_nothing_had_happened() {
    let (fault_count, seed) = (setting("CHAOS_FAULTS", 30) as usize, setting("CHAOS_SEED", 1));
    let (project, asked) = (Project::new(), Arc::new(Mutex::new(Vec::new())));
    let config = project.state.join("config.toml");
    project.write(&config, format!("keep_runs = 100000\n{}", project.read(&config)));
    let log = asked.clone();
    project.model.script(move |request| {
        let (tag, worker) = (request.tag.clone(), sender(request).to_owned());
        log.lock().unwrap().push(Asked { tag, turn: request.turn, worker, at_ms: now_ms() });
        workload::reply(request)
    });

    let (began, mut victims, mut rng) = (Instant::now(), Victims::start(&project), Rng::with_seed(seed));
    let (next_seed, feeding, mut faults) = (AtomicU64::new(seed << 20), AtomicBool::new(true), Vec::new());
    thread::scope(|scope| {
        let _stop_feeding = Lower(&feeding);
        let feeders = [(); RUNS_AT_ONCE].map(|()| scope.spawn(|| feed(&project, &next_seed, &feeding)));
        while faults.len() < fault_count {
            let (calm, enough) = (Instant::now(), asked.lock().unwrap().len() + REQUESTS_BETWEEN_FAULTS);
            let at_once = !faults.is_empty() && rng.u8(..4) == 0;
            while !at_once && asked.lock().unwrap().len() < enough && calm.elapsed() < LONGEST_CALM {
                victims.tend();
                thread::sleep(TICK);
            }
            victims.tend();
            project.model.clear();
            faults.extend(victims.strike(&mut rng).map(|(fault, victim)| (fault, victim, now_ms())));
        }
        feeding.store(false, Ordering::Relaxed);
        let last_fault = Instant::now();
        while !(victims.tend() && feeders.iter().all(|it| it.is_finished()) && all_have_ended(&project)) {
            assert!(last_fault.elapsed() < LONGEST_RECOVERY, "stuck:\n{}", project.convoke(&["ls"], 0).out);
            thread::sleep(TICK);
        }
    });
    let (took, asked) = (began.elapsed(), asked.lock().unwrap());

    let (runs, calm) = (project.json(&["ls"], 0), Project::new());
    calm.model.script(workload::reply);
    let mut committed = HashMap::new();
    let calls: usize = runs.as_array().unwrap().iter().map(|run| check(&project, &calm, id(run), &mut committed)).sum();
    assert!(calls > fault_count, "the faults let hardly anything run");

    // A worker that has lost a job while it was frozen or cut off may send one request before it finds out.
    let was_absent = |asked: &Asked| {
        let absence = |&(fault, victim, at_ms): &(Fault, &str, u64)| {
            !matches!(fault, Fault::Kill | Fault::Terminate)
                && [asked.worker.as_str(), "redis"].contains(&victim)
                && (at_ms..at_ms + if fault == Fault::FreezePastLease { 20_000 } else { 2_000 }).contains(&asked.at_ms)
        };
        faults.iter().any(absence)
    };
    let (mut furthest, mut late) = (HashMap::new(), 0);
    for asked in asked.iter() {
        let furthest = furthest.entry(&asked.tag).or_insert(0);
        let saved_at_ms = committed.get(&(asked.tag.clone(), asked.turn));
        if asked.turn < *furthest || saved_at_ms.is_some_and(|&saved| saved < asked.at_ms) {
            assert!(was_absent(asked), "{} repeated turn {} of {}", asked.worker, asked.turn, asked.tag);
            late += 1;
        }
        *furthest = asked.turn.max(*furthest);
    }
    while victims.redis().ask(&["EXISTS", "convoke:untidy"]) {
        thread::sleep(TICK);
    }
    let mut keys: Vec<String> = victims.redis().ask(&["KEYS", "convoke:*:case-*"]);
    keys.retain(|key| !key.starts_with("convoke:run:"));
    assert_eq!(keys, [""; 0], "finished runs have left more than their headers");

    let mut tally = BTreeMap::<_, usize>::new();
    faults
        .iter()
        .for_each(|(fault, victim, _)| *tally.entry((victim.split('-').next().unwrap(), fault)).or_default() += 1);
    println!(
        "{} faults in {took:.0?}: {tally:?}\n{} runs, {calls} calls, {} turns; {} requests were in flight and made again, \
         {late} of them by a worker that had lost its job",
        faults.len(),
        runs.as_array().unwrap().len(),
        committed.len(),
        asked.len() - committed.len()
    );
}

/// Lowers a flag however its scope is left, so that a failure does not leave the test waiting for its threads.
struct Lower<'a>(&'a AtomicBool);

impl Drop for Lower<'_> {
    fn drop(&mut self) {
        self.0.store(false, Ordering::Relaxed);
    }
}

/// Runs one workflow after another, following each as a user would.
fn feed(project: &Project, next_seed: &AtomicU64, feeding: &AtomicBool) {
    while feeding.load(Ordering::Relaxed) {
        let seed = next_seed.fetch_add(1, Ordering::Relaxed);
        let script = project.write(format!("../scripts/{seed}.js"), format!("{META}{}", workload::workflow(seed)));
        let mut client = project.start(&["run", &script]);
        while !client.has_exited() {
            if !feeding.load(Ordering::Relaxed) {
                return;
            }
            thread::sleep(TICK);
        }
        // 5 is a start that found the team away.
        let (code, output) = client.wait();
        assert!(matches!(code, Some(0 | 5)), "{script} exited with {code:?}:\n{}", output.err);
    }
}

fn all_have_ended(project: &Project) -> bool {
    let (code, output) = project.start(&["ls", "--json"]).wait();
    let has_ended = |run: &Value| !["running", "interrupted"].contains(&run["status"].as_str().unwrap());
    code == Some(0) && output.json().as_array().unwrap().iter().all(has_ended)
}

/// Holds a run against the same script on a calm machine, notes when each turn was saved, and gives its number of calls.
fn check(project: &Project, calm: &Project, run_id: &str, committed: &mut HashMap<(String, usize), u64>) -> usize {
    let (run, folder) = (project.json(&["show", run_id], 0), project.root.join("exports").join(run_id));
    project.convoke(&["export", run_id, folder.to_str().unwrap()], 0);
    let expected = calm.json(&["run", folder.join("script.js").to_str().unwrap()], 0);
    calm.model.clear();
    let ending = |run: &Value| json!([run["status"], run["result"], run["counts"], run["failures"]]);
    assert_eq!(ending(&run), ending(&expected), "{run_id}");

    let (agents, mut turns) = (run["agents"].as_array().unwrap(), 0);
    let mut delivered: Vec<_> = run["logs"].as_array().unwrap().iter().map(|line| line.as_str().unwrap()).collect();
    delivered.retain(|line| !line.starts_with("note: "));
    let mut labels: Vec<_> = agents.iter().map(|agent| agent["label"].as_str().unwrap()).collect();
    for (agent, label) in labels.iter().enumerate() {
        let transcript = fs::read_to_string(folder.join(format!("transcripts/agent-{}.jsonl", agent + 1))).unwrap();
        let entries = transcript.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        for (turn, reply) in entries.filter(|entry| entry["reply"].is_object()).enumerate() {
            committed.insert(((*label).to_owned(), turn), reply["atMs"].as_str().unwrap().parse().unwrap());
            turns += 1;
        }
    }
    assert_eq!(run["usage"]["total"], turns * 110, "{run_id} counts each saved turn once");
    delivered.sort_unstable();
    labels.sort_unstable();
    assert_eq!(delivered, labels, "{run_id} delivered each outcome once");
    agents.len()
}
