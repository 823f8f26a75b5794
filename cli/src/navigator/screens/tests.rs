use convoke_proto::{transcript_entry::Kind as Entry, *};

use super::*;
use crate::navigator::{feeds::listed, keys::Decoder, paint, samples, snapshot::assert_snapshot};

const DOWN: &str = "\x1b[B";
const ESC: &str = "\x1b";
const REPLY: &str = "# Verdict\nThe **lock** in `pool.rs` is taken twice &#27;]0;title\x07.\n\n1. Take it once\n   - or \
    [drop it](https://example.com/a)\n2. 再测试一次，确认没有死锁，然后再把这个修改合并到主分支里面去\n\n```diff\n-old\n+new\n```";

impl Screens {
    fn keys(&mut self, typed: &str) -> Vec<Action> {
        Decoder::default().decode(typed.as_bytes()).into_iter().filter_map(|key| self.press(key)).collect()
    }

    fn lines(&mut self, columns: u16, rows: u16) -> Vec<String> {
        paint::lines(&self.draw(columns, rows))
    }

    fn text(&mut self) -> String {
        console::strip_ansi_codes(&self.lines(100, 14).join("\n")).into_owned()
    }

    fn list(&mut self, runs: &[Run], afresh: bool) {
        let changes = WatchRunsResponse { runs: runs.iter().map(listed).collect(), removed: Vec::new() };
        self.hear(News::Runs { changes, afresh });
    }

    fn transcribe(&mut self, agent: usize, entries: Vec<Entry>, answer: Option<&str>) {
        self.hear(News::Agent(Box::new(WatchAgentResponse {
            agent: Some(samples::agents().remove(agent - 1)),
            spec: Some(AgentSpec { prompt: "Check the locks.".into(), ..AgentSpec::default() }),
            outcome: answer.map(|it| Outcome { result: Some(outcome::Result::Text(it.into())), writes: Vec::new() }),
            transcript: entries
                .into_iter()
                .map(|it| TranscriptEntry { kind: Some(it), ..Default::default() })
                .collect(),
            cursor: 0,
        })));
    }
}

fn audit() -> Run {
    samples::run("audit", RunStatus::Running, 1)
}

fn asking(kind: QuestionKind, choices: &[&str]) -> Run {
    let choices_json = choices.iter().map(|choice| format!("{choice:?}")).collect();
    let question =
        Question { prompt: "Ship it?\n2 files change.".into(), kind: kind.into(), choices_json, ..Default::default() };
    let questions = vec![OpenQuestion { call: 7, question: Some(question), asked_at_ms: 0 }];
    Run { questions, ..samples::run("release", RunStatus::Paused, 2) }
}

fn home() -> Screens {
    let mut screens = Screens::new("", "/repo", None);
    let saved = |name: &str, scope: Scope| SavedWorkflow {
        name: name.into(),
        description: "Looks for bugs".into(),
        scope: scope.into(),
        path: format!("{}/{name}.js", if scope == Scope::Project { "/repo/.convoke/workflows" } else { "/saved" }),
        script: Some(Script { source: "phase('Find')\nreturn agent(args.task)".into(), ..Script::default() }),
        parameters_json: Some(r#"{"task": {"description": "What to look at", "required": true}}"#.into()),
        ..SavedWorkflow::default()
    };
    let saved = [saved("audit", Scope::Project), saved("code-review", Scope::BuiltIn), saved("mine", Scope::User)];
    let places = [(Scope::Project, "/repo/.convoke/workflows"), (Scope::User, "/home/workflows")];
    let places = places.map(|(scope, folder)| SaveLocation { scope: scope.into(), folder: folder.into() });
    screens.hear(News::Saved(saved.map(|it| (it, false)).into(), places.into()));
    let flawed = Run { failures: vec![FailedCall::default()], ..samples::run("代码审查", RunStatus::Completed, 3) };
    screens.list(
        &[flawed, audit(), asking(QuestionKind::Confirm, &[]), samples::run("port", RunStatus::Failed, 50)],
        true,
    );
    screens
}

fn in_run() -> Screens {
    let mut screens = home();
    screens.keys("\r");
    screens.hear(News::Run(Box::new(samples::news(audit(), samples::agents()))));
    screens
}

fn reply(text: &str) -> Entry {
    Entry::Reply(convoke_proto::Reply { text: text.into(), ..Default::default() })
}

fn in_agent(number: usize, answer: Option<&str>) -> Screens {
    let mut screens = in_run();
    screens.keys(&format!("\r{}\r", DOWN.repeat(number - 1)));
    let call =
        |name: &str, json: &str| ToolCall { name: name.into(), arguments_json: json.into(), ..Default::default() };
    let tool_calls = vec![
        call("bash", r#"{"command": "grep -n \"lock\" pool.rs"}"#),
        call("edit", r#"{"path": "pool.rs", "old_string": "a\nb\n", "new_string": "a\nc\n"}"#),
    ];
    let entries = vec![
        Entry::User(UserMessage { text: "Check the locks.".into(), ..Default::default() }),
        Entry::Reply(convoke_proto::Reply { tool_calls, ..Default::default() }),
        Entry::ToolResult(ToolResult { name: "bash".into(), output: "12:\t\x1b[31mlock".into(), ..Default::default() }),
        reply(REPLY),
    ];
    screens.transcribe(number, entries, answer);
    screens
}

#[test]
fn the_list_gives_up_columns_to_a_narrow_window() {
    let mut screens = home();
    let mut drawn = vec![screens.lines(120, 13), screens.lines(80, 13), screens.lines(36, 9)];
    screens.keys("/FAIL");
    drawn.push(screens.lines(80, 7));
    screens.keys(&format!("{ESC}\t\r"));
    drawn.push(screens.lines(80, 11));
    assert_snapshot("home", &drawn);
}

#[test]
fn a_run_shows_phases_beside_agents_or_one_at_a_time() {
    let mut screens = in_run();
    let mut drawn = vec![screens.lines(120, 9), screens.lines(44, 8)];
    screens.keys("jj\r");
    drawn.extend([screens.lines(80, 8), screens.lines(44, 8)]);
    screens.keys("o");
    let ended = Run { result_json: Some(r#"{"bugs":[1]}"#.into()), ..samples::run("audit", RunStatus::Completed, 1) };
    screens.hear(News::Run(Box::new(samples::news(ended, Vec::new()))));
    drawn.push(screens.lines(80, 20));
    assert_snapshot("run", &drawn);
}

#[test]
fn an_agent_has_a_summary_and_a_transcript() {
    let mut running = in_agent(3, None);
    let mut drawn = vec![running.lines(80, 20)];
    running.keys("\r");
    drawn.extend([running.lines(50, 36), in_agent(1, Some("Two races.")).lines(80, 8)]);
    assert_snapshot("agent", &drawn);
}

#[test]
fn dialogs_and_help() {
    let after = |keys: &str, rows| {
        let mut screens = home();
        screens.keys(keys);
        screens.lines(84, rows)
    };
    assert_snapshot("dialogs", &[after("s", 11), after("ja", 12), after("\tx", 10), after("?", 34)]);
}

#[test]
fn every_screen_fills_any_window_exactly_and_passes_on_no_escape_code() {
    let openers: [fn() -> Screens; 3] = [home, in_run, || in_agent(2, Some(REPLY))];
    for keys in ["", "\r", "?", "s宽宽", "x", "ja", "o", "/宽\x1b[200~\x07\x1b[2J\x1b[201~"] {
        for mut screens in openers.map(|open| open()) {
            screens.keys(keys);
            screens.trouble = Some("gone \x1b[2J".into());
            for (columns, rows) in [(0, 0), (1, 1), (2, 30), (3, 2), (7, 5), (31, 3), (72, 24), (73, 4), (200, 9)] {
                let lines = screens.lines(columns, rows);
                assert_eq!(lines.len(), usize::from(rows));
                for line in lines {
                    assert_eq!(console::measure_text_width(&line), usize::from(columns), "{line:?}");
                    let is_ours = |rest: &str| rest.trim_start_matches(|c| "[;0123456789".contains(c)).starts_with('m');
                    assert!(line.split(char::is_control).skip(1).all(is_ours), "{line:?}");
                }
            }
        }
    }
}

#[test]
fn nothing_is_lost_or_paid_for_without_a_yes() {
    let (going, ended) = (|| "audit-k3x1".to_owned(), || "run-k3x3".to_owned());
    let workflow = Action::DeleteWorkflow("/repo/.convoke/workflows/audit.js".into());
    for (keys, action) in [
        ("x", Action::Stop(going())),
        ("jjx", Action::Delete(ended())),
        ("jjc", Action::Resume(ended(), ReuseRule::Unspecified)),
        ("jjr", Action::Resume(ended(), ReuseRule::None)),
        ("\tx", workflow.clone()),
        ("\t\rx", workflow),
    ] {
        for refusal in ["\r", "n", ESC, "xx", "\x1b[200~y\x1b[201~"] {
            assert_eq!(home().keys(&format!("{keys}{refusal}")), [], "{keys:?} {refusal:?}");
        }
        assert_eq!(home().keys(&format!("{keys}y")), [action]);
    }
    assert_eq!(
        home().keys("pjc"),
        [Action::Pause(going()), Action::Resume("release-k3x2".into(), ReuseRule::Unspecified)]
    );
    let save = |name: &str, scope, overwrite| Action::Save { run_id: going(), name: name.into(), scope, overwrite };
    assert_eq!(home().keys("s\r"), [save("audit", Scope::Project, true)]);
    assert_eq!(home().keys(&format!("s-jq{DOWN}\r")), [save("audit-jq", Scope::User, false)]);
    assert_eq!(
        home().keys(&format!("s\x15mine{DOWN}\r")),
        [save("mine", Scope::User, false)],
        "it is in another folder"
    );
}

#[test]
fn an_agent_is_steered_only_while_its_run_goes() {
    let steer = |kind| Action::Steer("audit-k3x1".into(), AgentCommand { agent: 3, kind: Some(kind) });
    let mut screens = in_agent(3, None);
    let (cancel, restart) = (agent_command::Kind::Cancel(Cancel {}), agent_command::Kind::Restart(Restart {}));
    let message = agent_command::Kind::Message("quit x".into());
    assert_eq!(screens.keys("X\rR\rXyRymquit x\r"), [cancel, restart, message].map(steer));

    screens.hear(News::Run(Box::new(samples::news(samples::run("audit", RunStatus::Paused, 1), Vec::new()))));
    screens.keys("m");
    assert!(screens.text().contains("Press c to continue it first"));
}

#[test]
fn a_late_answer_does_not_bring_a_finished_run_back() {
    let (mut screens, launched) = (Screens::default(), audit());
    screens.list(&[Run { status: RunStatus::Completed.into(), live: false, ..launched.clone() }], true);
    screens.conclude(Ok(Done { message: String::new(), effect: Effect::Launched(launched) }));
    assert!(screens.text().contains("completed"));
}

#[test]
fn a_summary_has_the_prompt_once() {
    let mut screens = home();
    screens.keys("\r\r");
    screens.hear(News::Run(Box::new(samples::news(audit(), samples::agents()))));
    screens.keys("jj\r");
    let said =
        |source: MessageSource, text: &str| Entry::User(UserMessage { source: source.into(), text: text.into() });
    let prompt = said(MessageSource::Script, "Check the locks.");
    screens.transcribe(3, vec![said(MessageSource::Runner, "Working directory"), prompt], None);
    assert_eq!(screens.text().matches("Check the locks.").count(), 1);
}

#[test]
fn each_kind_of_checkpoint_is_answered() {
    for (run, keys, answer) in [
        (asking(QuestionKind::Confirm, &[]), "ay", "true"),
        (asking(QuestionKind::Confirm, &[]), "a\r", "false"),
        (asking(QuestionKind::Select, &["red", "blue"]), "aj\r", "\"blue\""),
        (asking(QuestionKind::Input, &[]), "aq 12x\x7f\r", "\"q 12\""),
    ] {
        let mut screens = Screens::default();
        let request = AnswerCheckpointRequest { run_id: run.run_id.clone(), answer: answer.into(), call: Some(7) };
        screens.list(&[run], true);
        assert_eq!(screens.keys(keys), [Action::Answer(request)]);
    }
}

#[test]
fn a_transcript_tails_until_it_is_scrolled_or_searched() {
    let mut screens = in_agent(3, None);
    let shows_new = |screens: &mut Screens, keys: &str, text: &str| {
        screens.text();
        screens.keys(keys);
        screens.transcribe(3, vec![reply(&format!("one\ntwo\n{text}"))], None);
        screens.text().contains(text)
    };
    assert!(shows_new(&mut screens, "\r", "first"));
    assert!(!shows_new(&mut screens, "k", "second"));
    assert!(shows_new(&mut screens, "G", "third"));
    assert!(!shows_new(&mut screens, "t", "fourth"));
    assert!(shows_new(&mut screens, "t", "fifth"));
    assert!(!shows_new(&mut screens, "/GREP\r", "sixth"));
    assert!(screens.text().contains("grep -n"));
}

#[test]
fn the_cursor_stays_on_its_run_and_reaches_the_end_of_long_lists() {
    let mut screens = home();
    screens.keys("j");
    screens.list(&[samples::run("new", RunStatus::Running, 0)], false);
    screens
        .hear(News::OlderRuns((100..10_100).map(|age| listed(&samples::run("old", RunStatus::Failed, age))).collect()));
    assert_eq!(screens.keys("p"), [Action::Pause("release-k3x2".into())]);
    screens.keys("\tk");
    assert!(screens.text().contains("old-k3x10099"));

    let mut screens = in_run();
    let agents = (5..=100_000).map(|number| Agent { number, label: format!("n{number}"), ..Agent::default() });
    screens.hear(News::Run(Box::new(samples::news(audit(), agents.collect()))));
    screens.keys("\rk");
    assert!(screens.text().contains("100000 of 100000"));
    screens.hear(News::Gone("audit-k3x1".into()));
    assert_eq!(screens.subjects().map(|subject| subject.is_none()), [true; 2]);
}
