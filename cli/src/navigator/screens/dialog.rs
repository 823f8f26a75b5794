//! A question at the foot of the screen, which takes every key until it is answered or dismissed.

use convoke_proto::{
    AgentCommand, AnswerCheckpointRequest, OpenQuestion, Question, QuestionKind, SaveLocation, Scope, agent_command,
};
use ratatui::{
    buffer::Buffer,
    layout::{Constraint, Layout, Rect},
};

use super::{
    chrome,
    list::{self, Columns, Rows, Window},
    pager::Pager,
};
use crate::{
    navigator::{
        actions::Action,
        keys::{Key, Motion},
        paint::INK,
    },
    ui::{prompt::interpret, report, text},
};

pub(super) struct Dialog {
    purpose: Purpose,
    prompt: Pager,
    /// Absent if nothing is to be typed.
    typed: Option<String>,
    at: usize,
    window: Window,
}

enum Purpose {
    Confirm(Action),
    Answer {
        run_id: String,
        call: u32,
        question: Question,
    },
    Message {
        run_id: String,
        agent: u32,
    },
    /// Each place with the names that are taken there.
    Save {
        run_id: String,
        places: Vec<(SaveLocation, Vec<String>)>,
    },
}

pub(super) enum Reply {
    Pending,
    Dismissed,
    Chosen(Action),
}

/// Of the two choices, the one that Enter alone takes.
const NO: usize = 1;

impl Dialog {
    fn new(purpose: Purpose, prompt: &str, typed: Option<String>, at: usize) -> Self {
        Self { purpose, prompt: Pager::of(prompt), typed, at, window: Window::default() }
    }

    pub(super) fn confirm(prompt: &str, action: Action) -> Self {
        Self::new(Purpose::Confirm(action), &text::block(prompt), None, NO)
    }

    pub(super) fn answer(run_id: String, open: &OpenQuestion) -> Self {
        let question = open.question.clone().unwrap_or_default();
        let prompt = format!("{}\n{}", text::block(&question.prompt), INK.dim(report::question_terms(open)));
        let default = choices(&question).iter().position(|choice| Some(choice) == question.default_json.as_ref());
        let at = default.unwrap_or(if question.kind() == QuestionKind::Confirm { NO } else { 0 });
        let typed = choices(&question).is_empty().then(String::new);
        Self::new(Purpose::Answer { run_id, call: open.call, question }, &prompt, typed, at)
    }

    pub(super) fn message(run_id: String, agent: u32) -> Self {
        let prompt = format!("Agent {agent} will read this on its next turn.");
        Self::new(Purpose::Message { run_id, agent }, &prompt, Some(String::new()), 0)
    }

    pub(super) fn save(run_id: String, name: String, places: Vec<(SaveLocation, Vec<String>)>) -> Self {
        let prompt = format!("Save the script of {run_id} under this name:");
        Self::new(Purpose::Save { run_id, places }, &prompt, Some(name), 0)
    }

    fn is_yes_or_no(&self) -> bool {
        match &self.purpose {
            Purpose::Answer { question, .. } => question.kind() == QuestionKind::Confirm,
            purpose => matches!(purpose, Purpose::Confirm(_)),
        }
    }

    fn typed(&self) -> &str {
        self.typed.as_deref().unwrap_or_default().trim()
    }

    fn options(&self) -> Vec<[String; 2]> {
        match &self.purpose {
            _ if self.is_yes_or_no() => ["Yes", "No"].map(|it| [it.into(), String::new()]).into(),
            Purpose::Answer { question, .. } => {
                question.choices_json.iter().map(|choice| [report::choice(choice), String::new()]).collect()
            }
            Purpose::Save { places, .. } => {
                let row = |(place, taken): &(SaveLocation, Vec<String>)| {
                    let scope = if place.scope() == Scope::Project { "Project " } else { "Personal" };
                    let replaces = taken.iter().any(|name| name == self.typed());
                    let warning = if replaces { INK.warn("  overwrites") } else { String::new() };
                    [format!("{scope}{warning}"), INK.dim(text::line(&place.folder))]
                };
                places.iter().map(row).collect()
            }
            Purpose::Confirm(_) | Purpose::Message { .. } => Vec::new(),
        }
    }

    pub(super) fn press(&mut self, key: &Key) -> Reply {
        let motion = key.motion().filter(|_| self.typed.is_none() || matches!(key, Key::Move(_)));
        match (key, motion) {
            (Key::Esc, _) => return Reply::Dismissed,
            (Key::Enter, _) => return self.reply(),
            (_, Some(motion @ (Motion::PageUp | Motion::PageDown))) => self.prompt.scroll(motion),
            (_, Some(motion)) => self.at = list::moved(self.at, motion, self.options().len(), 1),
            (Key::Char(letter @ ('y' | 'Y' | 'n' | 'N')), _) if self.is_yes_or_no() => {
                self.at = if letter.eq_ignore_ascii_case(&'y') { 0 } else { NO };
                return self.reply();
            }
            _ => match &mut self.typed {
                Some(typed) => key.edit(typed),
                None if matches!(key, Key::Char('q') | Key::Left) => return Reply::Dismissed,
                None => {}
            },
        }
        Reply::Pending
    }

    fn reply(&self) -> Reply {
        let typed = self.typed().to_owned();
        Reply::Chosen(match &self.purpose {
            Purpose::Confirm(_) if self.at == NO => return Reply::Dismissed,
            Purpose::Confirm(action) => action.clone(),
            Purpose::Answer { run_id, call, question } => {
                let answer = choices(question).get(self.at).cloned().unwrap_or_else(|| interpret(question, &typed));
                Action::Answer(AnswerCheckpointRequest { run_id: run_id.clone(), answer, call: Some(*call) })
            }
            _ if typed.is_empty() => return Reply::Pending,
            Purpose::Message { run_id, agent } => {
                let kind = Some(agent_command::Kind::Message(typed));
                Action::Steer(run_id.clone(), AgentCommand { agent: *agent, kind })
            }
            Purpose::Save { run_id, places } => {
                let Some((place, taken)) = places.get(self.at) else { return Reply::Dismissed };
                let overwrite = taken.contains(&typed);
                Action::Save { run_id: run_id.clone(), name: typed, scope: place.scope(), overwrite }
            }
        })
    }

    pub(super) fn hints(&self) -> Vec<&'static str> {
        let hints: &[&str] = match self.purpose {
            _ if self.is_yes_or_no() => &["y yes", "n no", "Esc cancel"],
            Purpose::Save { .. } => &["Enter save", "↑↓ where", "Esc cancel"],
            _ if self.typed.is_some() => &["Enter send", "Esc cancel"],
            _ => &["Enter answer", "↑↓ choose", "Esc cancel"],
        };
        hints.iter().copied().chain((!self.prompt.position().is_empty()).then_some("PgDn read on")).collect()
    }

    /// The rows that it would like.
    pub(super) fn height(&mut self, width: u16) -> u16 {
        let rows = 1 + self.prompt.lay_out(width.saturating_sub(2)) + usize::from(self.typed.is_some());
        u16::try_from(rows + self.options().len()).unwrap_or(u16::MAX)
    }

    pub(super) fn draw(&mut self, buffer: &mut Buffer, area: Rect) {
        let options = self.options();
        let for_prompt = self.prompt.lay_out(area.width.saturating_sub(2)).min(usize::from(area.height) / 2);
        let for_options = options.len().min(usize::from(area.height).saturating_sub(1 + for_prompt)) as u16;
        let heights = [Constraint::Fill(1), Constraint::Length(self.typed.is_some().into()), for_options.into()];
        let [prompt, field, below] = Layout::vertical(heights).areas(area);
        let title = match self.purpose {
            Purpose::Confirm(_) => "Confirm",
            Purpose::Answer { .. } => "Checkpoint",
            Purpose::Message { .. } => "Message",
            Purpose::Save { .. } => "Save",
        };
        chrome::page(buffer, prompt, title, &mut self.prompt);
        if let Some(typed) = &self.typed {
            chrome::field(buffer, field, " > ", typed);
        }
        let columns = Columns { dropped: &[1], cut: &[1, 0] };
        let rows = Rows { length: options.len(), selected: Some(self.at), is_focused: true, columns };
        self.window.draw(buffer, below, rows, |at| options[at].clone());
    }
}

/// As JSON.
fn choices(question: &Question) -> Vec<String> {
    match question.kind() {
        QuestionKind::Confirm => vec!["true".into(), "false".into()],
        _ => question.choices_json.clone(),
    }
}
