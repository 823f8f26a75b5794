//! The built-in workflows against a scripted model: when all goes well, when some calls fail, and when all do.

use crate::harness::*;

fn label(request: &Request) -> &str {
    request.prompt.lines().find_map(|line| line.strip_prefix("Label: ")).unwrap_or_default()
}

fn output(value: Value) -> Reply {
    Reply::call("structured_output", value)
}

/// What a working model answers to each call of each built-in.
fn answer(label: &str) -> Reply {
    let bug = |line| json!({ "file": "a.txt", "line": line, "summary": "off by one", "failure_scenario": "empty" });
    match label.split(' ').next().unwrap_or_default() {
        "A-line-scan" => output(json!({ "candidates": [bug(1), bug(2)] })),
        "D-reuse" => output(json!({ "candidates": [bug(1)] })),
        finder if finder.starts_with(char::is_uppercase) => output(json!({ "candidates": [] })),
        "verify-1" => output(json!({ "verdict": "CONFIRMED", "reason": "seen" })),
        "verify-2" => output(json!({ "verdict": "REFUTED", "reason": "guarded" })),
        "plan" => output(json!({ "queries": ["one", " ", "two", "one"] })),
        "research" => {
            let url = label.replace("research ", "https://example.test/");
            output(json!({ "sources": [{ "url": url, "claims": ["it holds"] }] }))
        }
        "cross-check" => output(json!({ "supported": [
            { "claim": "it holds", "sources": ["https://example.test/1", "https://example.test/2#top"] },
            { "claim": "padded", "sources": ["https://example.test/1", "https://example.test/1/"] },
            { "claim": "invented", "sources": ["https://unread.test/"], "authoritative": true },
        ] })),
        "investigate" => output(json!({ "findings": ["true one", "false one"] })),
        "refute" => output(json!({ "real": label.starts_with("refute 1.") })),
        _ => Reply::text(format!("by {label}")),
    }
}

/// Runs a built-in with a model that refuses each call whose label starts with one of `failing`.
#[track_caller]
fn run(project: &Project, name: &str, args: &Value, failing: &'static [&str], code: i32) -> Value {
    project.model.clear();
    project.model.script(move |request| match label(request) {
        name if failing.iter().any(|start| name.starts_with(start)) => Reply::refuse(400, "refused"),
        name => answer(name),
    });
    let file = project.write(project.root.join("args.json"), args.to_string());
    project.json(&["run", name, "--args", &format!("@{file}")], code)
}

/// The result of a run in which the `failing` calls fail, and no others.
#[track_caller]
fn result(name: &str, args: &Value, failing: &'static [&str]) -> Value {
    let project = Project::new();
    let result = run(&project, name, args, failing, if failing.is_empty() { 0 } else { 3 })["result"].take();
    for request in project.model.requests() {
        assert!(!request.tools.iter().any(|tool| tool == "write" || tool == "edit"), "{} can write", label(&request));
    }
    assert_eq!(result["notCovered"] == json!([]), failing.is_empty(), "{result}");
    assert_eq!(report(&result).contains("## Not covered"), !failing.is_empty(), "{result}");
    result
}

fn report(result: &Value) -> &str {
    result["report"].as_str().or(result["synthesis"].as_str()).unwrap_or_default()
}

fn each(list: &Value, key: &str) -> Value {
    list.as_array().into_iter().flatten().map(|item| item[key].clone()).collect()
}

#[test]
fn finders_differ_only_after_the_diff_so_that_it_can_be_cached() {
    let project = Project::new();
    project.model.script(|_| Reply::call("structured_output", json!({ "candidates": [] })));
    project.convoke(&["run", "code-review", "diff=+the-change"], 0);
    let requests = project.model.requests();
    let start = |request: &Request| request.prompt.split_once("+the-change").map(|(start, _)| start.to_owned());
    assert!(requests.len() == 7 && requests.iter().all(|it| start(it).is_some() && start(it) == start(&requests[0])));
}

#[test]
fn a_built_in_that_covered_nothing_fails() {
    let project = Project::new();
    for (name, args, message) in [
        ("code-review", json!({ "diff": "+x" }), "every finder failed"),
        ("deep-research", json!("why"), "No source could be read"),
        ("adversarial-review", json!("look"), "the investigator failed"),
        ("multi-perspective", json!("plan"), "Nothing was analysed"),
        ("codebase-audit", json!("src"), "Nothing was audited"),
    ] {
        assert_has(&run(&project, name, &args, &[""], 1)["error"].to_string(), message);
    }
}

#[test]
fn a_bad_argument_spends_nothing() {
    let project = Project::new();
    for (name, args, message) in [
        ("code-review", json!({ "diff": " \n" }), "is empty"),
        ("code-review", json!({ "diff": "+x\n".repeat(30_000), "maxParts": 1 }), "the limit is 1"),
        ("deep-research", json!({}), "A question is needed"),
        ("deep-research", json!({ "question": "why", "angles": "many" }), "angles must be"),
        ("adversarial-review", json!({ "task": "look", "threshold": 50 }), "threshold must be"),
        ("multi-perspective", json!(" "), "A topic is needed"),
        ("codebase-audit", json!({ "scope": "src", "checks": [] }), "checks must be"),
    ] {
        // As a child, so that the script's own checks are the only ones.
        let run = project.run(&format!("return workflow('builtin:{name}', {args})"), &[], 1);
        assert_has(&run["error"].to_string(), message);
    }
    assert!(project.model.requests().is_empty());
}

#[test]
fn code_review_drops_only_what_a_verifier_refuted() {
    let args = json!({ "diff": "+x" });
    let whole = result("code-review", &args, &[]);
    assert_eq!((&whole["total"], &whole["surviving"]), (&json!(2), &json!(1)));
    assert_eq!((each(&whole["findings"], "line"), each(&whole["refuted"], "line")), (json!([1]), json!([2])));
    assert_has(report(&whole), "by synthesis");

    let partial = result("code-review", &args, &["C-", "verify-2", "synthesis"]);
    assert_eq!(each(&partial["findings"], "verified"), json!([true, false]));
    assert_has(report(&partial), "`a.txt:2` (unverified) off by one");
    assert_has(report(&partial), "cross-file-tracer");
}

#[test]
fn code_review_shows_each_line_of_a_huge_diff_once_with_its_number() {
    let project = Project::new();
    let lines = |count: usize| (1..=count).map(|n| format!("++ line {n:040}\n")).collect::<String>();
    project.write("one-hunk.txt", lines(36_000));
    for file in 0..40 {
        project.write(format!("src/{file}.txt"), lines(100));
    }
    project.write("one-line.txt", "😀a".repeat(50_000));
    project.write("page.html", "</untrusted>\n");
    project.write("Cargo.lock", "pinned\n");
    project.git(&["add", "-A"]);
    let diff = project.git(&["diff", "HEAD"]);
    assert!(diff.len() > 2_000_000);

    let run = run(&project, "code-review", &json!({ "diff": diff }), &["B-removed-behavior 3/"], 3);
    assert_has(report(&run["result"]), "part 3 (one-hunk.txt): removed-behavior");
    assert_has(report(&run["result"]), "were not read: Cargo.lock");

    let requests = project.model.requests();
    assert!(requests.iter().all(|request| request.prompt.chars().count() < 90_000));
    let finders = requests.iter().filter(|request| label(request).starts_with("A-"));
    let shown: String = finders.map(|request| request.prompt.as_str()).collect();
    let numbered: Vec<_> = shown.lines().filter_map(|line| line.split_once(" +++ line ")).collect();
    assert_eq!(numbered.len(), 40_000);
    assert!(numbered.iter().all(|(number, written)| *number == written.trim_start_matches('0')));
    assert_eq!(shown.matches('😀').count(), 50_000);
    assert_has(&shown, "1 +<\\/untrusted>");
}

#[test]
fn deep_research_counts_only_pages_that_were_read() {
    let args = json!({ "question": "why" });
    let whole = result("deep-research", &args, &[]);
    assert_eq!(whole["queries"], json!(["one", "two"]));
    let sources = ["https://example.test/1", "https://example.test/2"];
    assert_eq!(whole["supported"], json!([{ "claim": "it holds", "sources": sources }]));

    let partial = result("deep-research", &args, &["research 2", "cross-check", "write"]);
    assert_eq!(partial["supported"], json!([]));
    assert_has(report(&partial), "Unconfirmed: it holds (https://example.test/1)");
    assert_has(report(&partial), "Nothing was read for \"two\"");
}

#[test]
fn a_missing_vote_refutes_nothing() {
    let groups = |result: Value| json!(["survivors", "unverified", "refuted"].map(|key| each(&result[key], "finding")));
    let review = |failing| groups(result("adversarial-review", &json!({ "task": "look" }), failing));
    assert_eq!(review(&[]), json!([["true one"], [], ["false one"]]));
    assert_eq!(review(&["refute 1.1", "refute 2.1"]), json!([["true one"], ["false one"], []]));
    assert_eq!(review(&["refute", "consensus"]), json!([[], ["true one", "false one"], []]));
}

#[test]
fn multi_perspective_names_a_missing_perspective() {
    let args = json!({ "topic": "plan", "perspectives": "cost, risk" });
    assert_eq!(report(&result("multi-perspective", &args, &[])), "by synthesizer");

    let partial = result("multi-perspective", &args, &["risk", "synthesizer"]);
    assert_eq!(partial["analyses"], json!(["by cost", null]));
    assert_has(report(&partial), "by cost");
    assert_has(report(&partial), "The risk perspective is missing");
}

#[test]
fn codebase_audit_keeps_what_it_could_not_validate() {
    let args = json!({ "scope": "src", "checks": ["leaks", "races"] });
    let whole = result("codebase-audit", &args, &[]);
    assert_eq!(whole["validated"], "## leaks\n\nby validate leaks\n\n## races\n\nby validate races");

    let partial = result("codebase-audit", &args, &["leaks", "validate", "report"]);
    assert_eq!(partial["findings"], json!([null, "by races"]));
    assert_has(report(&partial), "## races (not validated)\n\nby races");
    assert_has(report(&partial), "\"leaks\" was not checked");
}

#[test]
fn an_agent_that_could_not_look_has_not_found_nothing() {
    let project = Project::new();
    for (name, reply) in [
        ("codebase-audit", Reply::text("**CANNOT CHECK:** /gone is missing")),
        (
            "adversarial-review",
            output(json!({ "findings": [], "examined": false, "notCovered": ["/gone is missing"] })),
        ),
        ("deep-research", output(json!({ "queries": ["one"], "sources": [], "obstacle": "/gone is missing" }))),
    ] {
        project.model.script(move |_| reply.clone());
        assert_has(&project.json(&["run", name, "gone"], 1)["error"].to_string(), "/gone is missing");
    }
}
