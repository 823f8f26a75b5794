use convoke_proto::ChargePoolRequest;

use super::{prompts::*, *};

fn hear(conversation: &mut Conversation, event: Value) -> Answer {
    conversation.hear(serde_json::from_value(event).unwrap(), &Trigger::default())
}

fn say(conversation: &mut Conversation, text: &str) -> Answer {
    hear(conversation, json!({ "type": "message", "text": text }))
}

fn command(conversation: &mut Conversation, name: &str, args: &str) -> Answer {
    hear(conversation, json!({ "type": name, "args": args }))
}

fn model(conversation: &mut Conversation, id: &str, efforts: &[&str], effort: Option<&str>) -> Answer {
    hear(conversation, json!({ "type": "model", "id": id, "efforts": efforts, "effort": effort }))
}

fn just(part: &str) -> Option<String> {
    Some(reminder(&[part]))
}

#[test]
fn reminders_keep_their_pace_through_restarts() {
    let mut saved = command(&mut Conversation::default(), "ultracode", "").save.unwrap();
    for number in 1..=25 {
        let answer = say(&mut Conversation::restore(&saved), "go on");
        let expected = match number {
            1 => just(FULL_REMINDER),
            11 | 21 => just(SHORT_REMINDER),
            _ => None,
        };
        assert_eq!((answer.reminder, answer.section), (expected, Some(section(true))), "message {number}");
        saved = answer.save.unwrap();
    }
}

#[test]
fn the_mode_outlasts_compaction_and_forks_and_leaves_when_it_is_off() {
    let it = &mut Conversation::default();
    command(it, "ultracode", " ON ");
    say(it, "one");
    assert!(hear(it, json!({ "type": "forked" })).section.is_some());
    assert!(hear(it, json!({ "type": "compacted" })).section.is_some());
    assert_eq!(say(it, "two").reminder, just(FULL_REMINDER));
    assert!(command(it, "ultracode", "of").is_error);
    assert_eq!(command(it, "ultracode", "off").section, None);
    assert_eq!((say(it, "three").reminder, say(it, "four").reminder), (just(ENDED), None));
}

#[test]
fn the_highest_effort_is_held_until_the_user_lowers_it() {
    let it = &mut Conversation::default();
    assert_eq!(model(it, "a", &["low", "high"], Some("low")).effort, None);
    assert_eq!(command(it, "ultracode", "").effort.unwrap(), "high");
    assert_eq!(model(it, "a", &["low", "high"], Some("high")).effort, None);
    assert_eq!(model(it, "plain", &[], None).effort, None);
    assert_eq!(model(it, "b", &["low", "high", "max"], Some("high")).effort.unwrap(), "max");
    assert_eq!(command(it, "ultracode", "off").effort.unwrap(), "low");

    command(it, "ultracode", "");
    assert_eq!(model(it, "b", &["low", "high", "max"], Some("low")).effort.unwrap(), "max");
    model(it, "b", &["low", "high", "max"], Some("max"));
    let lowered = model(it, "b", &["low", "high", "max"], Some("high"));
    assert_eq!((lowered.section, lowered.effort, lowered.notice.is_some()), (None, None, true));
}

#[test]
fn the_word_arms_one_turn_and_changes_nothing_else() {
    let it = &mut Conversation::default();
    model(it, "a", &["low", "high"], Some("low"));
    let armed = say(it, "Ultracode: port the parser");
    assert_eq!(
        (armed.section, armed.reminder, armed.effort, armed.save),
        (Some(section(false)), just(ONE_TURN), None, None)
    );
    assert!(hear(it, json!({ "type": "message", "text": "and the lexer", "steering": true })).section.is_some());
    assert_eq!(say(it, "thanks").section, None);
}

#[test]
fn standing_effort_yields_to_the_trigger_word_and_is_not_saved() {
    let it = &mut Conversation::default();
    assert_eq!(command(it, "effort", "ultra").save, None);
    let ultra = standing(Standing::Ultra);
    assert_eq!(say(it, "exactly 16 chars").reminder, just(ultra));
    assert_eq!((say(it, "only 15 of them").reminder, say(it, "/a command of the host's").reminder), (None, None));
    assert_eq!(say(it, "compare these two, run a workflow").reminder, just(TRIGGERED));
    let printed = json!({ "type": "message", "text": "compare these two, run a workflow", "interactive": false });
    assert_eq!(hear(it, printed).reminder, None);
    assert_eq!(hear(it, json!({ "type": "run", "text": "x" })).reminder, Some(reminder(&[RUN, ultra])));
    assert!(command(it, "effort", "max").is_error);
    assert_eq!(command(it, "effort", "off").status, None);
}

#[test]
fn each_turn_and_each_fork_has_a_pool_of_its_own() {
    let it = &mut Conversation::default();
    let output = |it: &mut Conversation, tokens: Value| hear(it, json!({ "type": "output", "tokens": tokens }));
    assert_eq!(output(it, 99.into()).budget, None);
    assert_eq!(say(it, "audit it +500k").reminder, just(&budget(500_000)));
    let first = it.pool();
    let saved = output(it, 7.into()).save.unwrap();

    let it = &mut Conversation::restore(&saved);
    let spent = Some(PoolSpend { output: 7, unreported: true });
    assert_eq!(
        output(it, Value::Null).budget.unwrap().charge(),
        ChargePoolRequest { pool_id: first.id.clone(), spent }
    );
    hear(it, json!({ "type": "message", "text": "+1m", "steering": true }));
    assert_eq!(it.pool(), OutputPool { total: 1_000_000, ..first.clone() });
    assert_eq!(say(it, "again +500k").budget, None);
    assert_ne!(it.pool().id, first.id);
    say(it, "thanks");
    assert_eq!(it.pool(), OutputPool::default());

    let fork = &mut Conversation::restore(&saved);
    hear(fork, json!({ "type": "forked" }));
    assert_eq!((output(fork, 1.into()).budget, fork.pool()), (None, OutputPool::default()));
}

#[test]
fn a_subagent_keeps_the_budget_of_its_turn_and_none_starts_once_that_is_spent() {
    let it = &mut Conversation::default();
    let refusal = |it: &mut Conversation, agent: &str, parent: &str, output: u64| {
        let mut answer = hear(it, json!({ "type": "delegated", "agent": agent, "parent": parent }));
        answer.budget.take()?.judge(PoolSpend { output, unreported: false }, answer).notice
    };
    let output = |it: &mut Conversation, agent: &str, tokens: Value| {
        hear(it, json!({ "type": "output", "agent": agent, "tokens": tokens }))
            .budget
            .map(|it| (it.total, it.spent.output))
    };
    assert_eq!(refusal(it, "free", "main", 0), None);
    say(it, "first +100");
    assert_eq!(refusal(it, "early", "main", 99), None);
    assert_eq!(output(it, "early", 30.into()), Some((100, 30)));
    assert!(refusal(it, "late", "main", 70).unwrap().contains("used up (100 of 100 tokens)"));

    say(it, "second +200");
    assert_eq!(output(it, "free", Value::Null), None);
    assert_eq!(output(it, "early", 70.into()), Some((100, 100)));
    assert!(refusal(it, "nested", "early", 0).is_some());
    assert_eq!(refusal(it, "early", "main", 0), None, "a new task belongs to the turn that sets it");
    assert_eq!(output(it, "early", Value::Null), Some((200, 0)));
    assert!(refusal(it, "unmetered", "main", 0).unwrap().contains("did not report"));
}

#[test]
fn the_effort_goes_back_although_the_host_was_restarted() {
    let (it, efforts) = (&mut Conversation::default(), ["low", "max"]);
    model(it, "a", &efforts, Some("low"));
    let saved = command(it, "ultracode", "").save.unwrap();
    let saved = command(&mut Conversation::restore(&saved), "ultracode", "off").save.unwrap();
    let it = &mut Conversation::restore(&saved);
    assert_eq!(model(it, "a", &efforts, Some("max")).effort.unwrap(), "low");
    assert_eq!(model(it, "a", &efforts, Some("max")).effort, None, "the user's own choice");
}

#[test]
fn a_budget_is_the_last_word_and_a_whole_number() {
    let granted = [("+500k", 500_000), ("go\t+1.1K \r\n", 1100), ("查\u{3000}+.5m", 500_000), ("+1k +20.0", 20)];
    for (text, total) in granted {
        assert_eq!(words::budget(text), Some(total), "{text}");
    }
    for text in
        ["", "+", "+k", "a+5k", "+5k now", "+0k", "+1.5", "+1.0001k", "++5", "+-5", "+1e3", "+5kk", "+9999999999m"]
    {
        assert_eq!(words::budget(text), None, "{text}");
    }
}

#[test]
fn the_trigger_word_must_stand_alone() {
    let trigger = Trigger::default();
    for text in ["Workflow", "two WORKFLOWS.", "(workflow)", "用workflow检查", "my_workflow, or a workflow"] {
        assert!(trigger.matches(text), "{text}");
    }
    for text in
        ["/workflows", ".github/workflows", "a\\workflow", "$workflow", "--workflow", "workflow2", "workflow.ts"]
    {
        assert!(!trigger.matches(text), "{text}");
    }
}

#[test]
fn the_trigger_command_gives_the_settings_that_bring_it_back() {
    let (mut trigger, mut settings) = (Trigger::default(), serde_json::Map::new());
    for (args, swarm, workflows) in [
        ("set  Swarm", true, false),
        ("OFF", false, false),
        ("", false, false),
        ("on", true, false),
        ("reset", false, true),
    ] {
        settings.extend(trigger.command(args).unwrap().1);
        assert_eq!(Trigger::from_settings(&settings), trigger);
        assert_eq!((trigger.matches("a swarm"), trigger.matches("workflows")), (swarm, workflows), "{args}");
    }
    for args in ["set", "set /go", "set two words", "on now", "maybe"] {
        assert!(trigger.command(args).is_err(), "{args}");
    }
}

#[test]
fn the_example_in_the_guide_is_a_workflow() {
    let source = section(true).split("```js").nth(1).unwrap().split("```").next().unwrap().into();
    crate::script::parse(&convoke_proto::Script { source, ..Default::default() }).unwrap();
}
