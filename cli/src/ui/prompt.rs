//! Checkpoints at the terminal.
//!
//! Answers are read as whole lines, with the terminal left in its normal mode. So a question can be withdrawn at any
//! moment, when it times out or is answered from elsewhere, and Ctrl-C keeps its meaning.

use std::{future::pending, io, thread};

use convoke_proto::{OpenQuestion, Question, QuestionKind};
use rustix::termios::{QueueSelector, tcflush};
use serde_json::Value;
use tokio::sync::mpsc;

use super::{Palette, report, say, text};

#[derive(Default)]
pub(crate) struct Prompt {
    asked: Option<OpenQuestion>,
    /// The cursor is still on the line where the answer would go.
    waiting: bool,
    typed: Option<mpsc::UnboundedReceiver<String>>,
}

impl Prompt {
    pub(crate) fn asked(&self) -> Option<&OpenQuestion> {
        self.asked.as_ref()
    }

    pub(crate) fn ask(&mut self, question: &OpenQuestion) {
        // Whatever was typed before the question appeared is no answer to it.
        tcflush(io::stdin(), QueueSelector::IFlush).ok();
        let typed = self.typed.get_or_insert_with(read_lines);
        while typed.try_recv().is_ok() {}
        self.asked = Some(question.clone());
        say(&report::question(question, Palette::stderr()));
        self.invite();
    }

    pub(crate) fn withdraw(&mut self) {
        self.asked = None;
        if std::mem::take(&mut self.waiting) {
            say("\n");
        }
    }

    /// The call that was asked and the answer typed for it, or `None` at the end of the input.
    pub(crate) async fn answer(&mut self) -> Option<(u32, String)> {
        let (Some(asked), Some(typed), true) = (&self.asked, &mut self.typed, self.waiting) else {
            return pending().await;
        };
        let line = typed.recv().await?;
        self.waiting = false;
        Some((asked.call, interpret(&asked.question.clone().unwrap_or_default(), &line)))
    }

    pub(crate) fn reject(&mut self, reason: &str) {
        say(&format!("  {}\n", Palette::stderr().warn(text::line(reason))));
        self.invite();
    }

    fn invite(&mut self) {
        self.waiting = true;
        say("> ");
    }
}

fn read_lines() -> mpsc::UnboundedReceiver<String> {
    let (lines, typed) = mpsc::unbounded_channel();
    // A plain thread, since a read that never returns must not hold up the runtime's shutdown.
    thread::spawn(move || io::stdin().lines().map_while(Result::ok).try_for_each(|line| lines.send(line)));
    typed
}

/// An empty line takes the default, and a number picks from the list unless it is itself one of the choices.
pub(crate) fn interpret(question: &Question, line: &str) -> String {
    let line = line.trim();
    let as_text = Value::from(line).to_string();
    let is_choice = question.choices_json.iter().any(|choice| *choice == line || *choice == as_text);
    let picked = line
        .parse::<usize>()
        .ok()
        .filter(|_| !is_choice)
        .and_then(|number| question.choices_json.get(number.checked_sub(1)?));
    match (picked, &question.default_json) {
        (Some(choice), _) => choice.clone(),
        (None, Some(default)) if line.is_empty() => default.clone(),
        _ if question.kind() == QuestionKind::Input => as_text,
        _ => line.to_owned(),
    }
}
