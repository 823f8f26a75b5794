//! Ultracode, standing effort and turn budgets, in omp's terminal interface.

use super::{terminal::Terminal, *};

/// The conversation's model quotes the word after the last "say".
fn echoing() -> Project {
    let project = with_plugin();
    project.model.script(|request| {
        let word =
            request.prompt.rsplit("say ").next().and_then(|rest| rest.split(|c: char| !c.is_alphabetic()).next());
        Reply::text(format!("Said {}.", word.unwrap_or_default()))
    });
    project
}

fn answered(terminal: &Terminal, project: &Project, word: &str) -> Arc<Request> {
    // A message that came before the turn's end would join it.
    terminal.until(|screen| screen.contains(&format!("Said {word}.")) && !screen.contains("Working…"));
    requests(project, true).pop().unwrap()
}

fn say(terminal: &Terminal, project: &Project, word: &str) -> Arc<Request> {
    terminal.enter(&format!("if you please, say {word}"));
    answered(terminal, project, word)
}

#[test]
fn ultracode_holds_the_effort_through_a_restart_and_a_fork_and_gives_it_back() {
    let project = echoing();
    let mode = |terminal: &Terminal, word: &str| {
        let request = say(terminal, &project, word);
        (request.system.contains("Ultracode"), request.body["reasoning_effort"] == "low")
    };
    let terminal = Terminal::open(&project, "--model mock/m2 --thinking low");
    terminal.see("Workflow console");
    terminal.enter("/ultracode");
    terminal.see("Ultracode is on");
    assert_eq!(mode(&terminal, "one"), (true, false));
    terminal.quit();

    let terminal = Terminal::open(&project, "--continue");
    terminal.see("Workflow console");
    terminal.enter("/fork");
    terminal.see("Session forked");
    assert_eq!(mode(&terminal, "two"), (true, false));
    terminal.enter("/ultracode off");
    terminal.see("Ultracode is off");
    assert_eq!(mode(&terminal, "three"), (false, true));

    // A new conversation has standing effort, which lasts until omp ends, but neither Ultracode nor its effort.
    terminal.enter("/effort high");
    terminal.see("Standing effort is high");
    terminal.enter("/ultracode on");
    terminal.see("Ultracode is on");
    terminal.enter("/new");
    terminal.see("New session started");
    assert_eq!(mode(&terminal, "four"), (false, true));
    assert_has(&requests(&project, true).pop().unwrap().prompt, "standing effort");
}

#[test]
fn a_budget_holds_however_its_message_is_sent() {
    let project = echoing();
    let terminal = Terminal::open(&project, "'say one +3k'");
    assert_has(&answered(&terminal, &project, "one").prompt, "budget of 3000");
    terminal.see("budget 3000 output tokens");

    // omp's key for a follow-up.
    terminal.write("say two +4k");
    terminal.press("C-q");
    answered(&terminal, &project, "two");
    terminal.see("budget 4000 output tokens");

    // omp shows a skill's command in another form.
    terminal.tmux(&["send-keys", "-l", "/skill:workflow-patterns "]);
    terminal.enter("say three +5k");
    answered(&terminal, &project, "three");
    terminal.see("budget 5000 output tokens");

    // What Convoke adds is not part of the message, so that is recalled as it was typed.
    terminal.enter("a workflow may say four +6k");
    assert_has(&answered(&terminal, &project, "four").prompt, "trigger word");
    assert!(!terminal.see("budget 6000 output tokens").contains("system-reminder"));
    say(&terminal, &project, "five");
    terminal.until(|screen| !screen.contains("output tokens"));
}
