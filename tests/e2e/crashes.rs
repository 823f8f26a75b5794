//! Runs whose process is killed.

use std::{collections::BTreeSet, time::Duration};

use crate::harness::*;

#[test]
fn a_killed_run_shows_as_interrupted_and_continues_with_what_is_left() {
    let project = Project::new();
    project.model.script(|request| if index(request) < 3 { Reply::default() } else { Reply::silent() });
    let process =
        project.start_run(&format!("phase('One'); {0}; phase('Two'); return budget.spent()", fan_out(6)), &[]);
    project.model.wait_for(6);
    project.await_done(3);
    process.kill();

    let killed = project.latest();
    assert_eq!(
        json!([killed["status"], killed["counts"]["running"], killed["counts"]["queued"]]),
        json!(["interrupted", 0, 3])
    );
    let (run, live) = project.resume(&killed, &[]);
    assert_eq!((id(&run), &run["result"]), (id(&killed), &json!(660)));
    assert_eq!(live, ["n3", "n4", "n5"]);
}

#[test]
fn a_tool_cut_off_by_a_kill_is_reported_and_not_repeated() {
    let project = Project::new();
    let began = project.fifo("began");
    project
        .model
        .script(|request| request.steps(&[bash("echo x >> count"), bash("echo x >> count; exec sleep 600 > began")]));
    let process = project.start_run("return agent('<<a>>')", &[]);
    let mut pipe = std::fs::File::open(began).unwrap();
    process.kill();
    // The pipe ends when the tool has died too.
    std::io::copy(&mut pipe, &mut std::io::sink()).unwrap();

    let run = project.json(&["resume", "case"], 0);
    assert_has(run["result"].as_str().unwrap(), "interrupted");
    assert_eq!(project.model.requests().iter().map(|request| request.turn).collect::<Vec<_>>(), [0, 1, 2]);
    assert_eq!((project.read("count").as_str(), &run["usage"]["total"]), ("x\nx\n", &json!(330)));
}

/// Interrupts a run 100 times, over as many runs as that takes, at moments from start-up to the last commit.
#[test]
fn no_kill_repeats_a_committed_call_or_leaves_a_run_stuck() {
    const BODY: &str = "return pipeline([...'abcdefgh'], x => agent(`<<${x}1>>`, { label: x + 1 }),
        async (first, x) => { log(first); return [first, await agent(`<<${x}2>>`, { label: x + 2 })] })";
    let expected = json!("abcdefgh".chars().map(|x| [format!("re:{x}1"), format!("re:{x}2")]).collect::<Vec<_>>());
    let project = Project::new();
    let script = project.script(BODY);
    project.model.script(|request| match request.turn {
        0 => Reply::call("store_put", json!({ "key": request.tag, "value": 1 })),
        _ => Reply::default(),
    });

    // On a slow machine every kill may come before the last calls do.
    const MOST_KILLS_OF_A_RUN: u32 = 40;
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut interruptions, mut runs, mut let_finish_at) = (0, 0, MOST_KILLS_OF_A_RUN);
    let mut unfinished: Option<String> = None;
    while interruptions < 100 || unfinished.is_some() {
        // What the store held before this process started must not be asked for again.
        let shown = unfinished.as_ref().map(|run| project.json(&["show", run], 0));
        let agents = shown.iter().flat_map(|run| run["agents"].as_array().unwrap());
        let spent = |agent: &Value| (0..agent["usage"]["total"].as_u64().unwrap() as usize / 110).collect::<Vec<_>>();
        let committed: BTreeSet<_> = agents
            .flat_map(|agent| spent(agent).into_iter().map(|turn| (agent["label"].as_str().unwrap().to_owned(), turn)))
            .collect();

        project.model.clear();
        let process = match &unfinished {
            Some(run) => project.start(&["resume", run]),
            None => project.start(&["run", &script, "--concurrency", "3"]),
        };
        if interruptions < let_finish_at.min(100) {
            // Timed from a request when there must be one, so that a slow machine gets as far as a fast one.
            let requests = rng.usize(..8).min(32 - committed.len().min(32)).saturating_sub(3);
            if requests > 0 {
                project.model.wait_for(requests);
            }
            std::thread::sleep(Duration::from_micros(rng.u64(..if requests > 0 { 8_000 } else { 60_000 })));
            process.kill();
        } else {
            process.finish(0);
        }

        let listed = project.json(&["ls"], 0);
        for request in project.model.requests() {
            assert!(
                !committed.contains(&(request.tag.clone(), request.turn)),
                "{} repeated turn {}",
                request.tag,
                request.turn
            );
        }
        if listed.as_array().unwrap().len() == runs {
            continue;
        }
        if listed[0]["status"] == "interrupted" {
            interruptions += 1;
            unfinished = Some(id(&listed[0]).to_owned());
        } else {
            let run = project.json(&["show", id(&listed[0])], 0);
            assert_eq!(
                json!([run["result"], run["usage"]["total"], run["failures"]]),
                json!([expected, 32 * 110, []]),
                "{run}"
            );
            assert_eq!(run["logs"].as_array().unwrap().len(), 8);
            (runs, unfinished, let_finish_at) = (runs + 1, None, interruptions + MOST_KILLS_OF_A_RUN);
        }
    }
}
