//! What the model is told. The section stays the same from request to request, so that it can be cached, and all that
//! changes goes with a message.

use std::sync::LazyLock;

use super::Standing;

const GUIDE: &str = include_str!("guide.md");

pub(super) const FULL_REMINDER: &str = "\
Ultracode is on. The user has given standing permission to use the `workflow` tool, and values a thorough, checked result \
above its cost in tokens. Run each substantial task as a workflow, or as several in turn, without asking first. Follow the \
Ultracode section of the system prompt. Answer conversation and make trivial changes yourself.";

pub(super) const SHORT_REMINDER: &str =
    "Ultracode is still on: run substantial tasks as workflows, and check their work.";

pub(super) const ENDED: &str = "\
Ultracode is now off, and earlier reminders of it no longer apply. Use the `workflow` tool only when the user asks for a \
workflow or for work by many agents.";

pub(super) const ONE_TURN: &str = "\
The user wrote \"ultracode\". For this turn only, run the task with the `workflow` tool, as the Ultracode section of the \
system prompt says. If they are only asking about the word, answer them.";

pub(super) const TRIGGERED: &str = "\
The user wrote their trigger word for workflows. If this message sets a task, run it with the `workflow` tool: a built-in \
if one fits, and otherwise a script of your own. If it only talks about workflows, or about one that has run, answer it.";

pub(super) const RUN: &str = "\
The user asks for this to be run as a workflow. Call the `workflow` tool in this turn, with a built-in if one fits, and \
otherwise a script of your own. Do not do the task yourself instead.";

pub(super) const NO_MORE_AGENTS: &str = "\
No other agent will start under that budget. Finish with what you have, and say what is left undone. The user can end \
a message with a new budget, such as +500k.";

pub(super) fn standing(level: Standing) -> &'static str {
    match level {
        Standing::High => {
            "The user has set their standing effort to high. If this message sets a task, run it with the `workflow` tool: \
             split it among a few agents, and have another check the findings that matter. Answer conversation yourself."
        }
        Standing::Ultra => {
            "The user has set their standing effort to ultra. If this message sets a task, run it with the `workflow` tool, \
             and be exhaustive: cover it from many angles, search until nothing new turns up, have several agents try to \
             refute each finding, and end with a check for gaps. Answer conversation yourself."
        }
    }
}

pub(super) fn budget(total: u64) -> String {
    format!(
        "The user has given this turn a budget of {total} output tokens, which your replies share with the agents of all \
         its workflows. It is applied for you, so pass no budget to the tool. Once it is spent no agent starts: size the \
         work by `budget.remaining()` in the script, and leave enough for the last step."
    )
}

pub(super) fn reminder(parts: &[&str]) -> String {
    format!("<system-reminder>\n{}\n</system-reminder>", parts.join("\n\n"))
}

/// The guide, after a line on how long its permission lasts.
pub(super) fn section(is_standing: bool) -> &'static str {
    static SECTIONS: LazyLock<[String; 2]> = LazyLock::new(|| {
        ["for this turn only", "until the user turns it off"].map(|span| {
            format!("# Ultracode\n\nUltracode is on {span}. It lets you start workflows without asking.\n\n{GUIDE}")
        })
    });
    &SECTIONS[usize::from(is_standing)]
}
