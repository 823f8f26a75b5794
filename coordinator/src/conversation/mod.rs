//! What a host's conversation is told about workflows, and what its turn may spend. The same for every host.
//!
//! A host passes in each [`Event`], acts on the [`Answer`], and saves the state with its conversation. There is no IO.

mod budget;
mod prompts;
#[cfg(test)]
mod tests;
mod words;

use convoke_proto::{OutputPool, PoolSpend};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::budget::Subagents;
pub use self::{
    budget::TurnBudget,
    words::{Trigger, budget as budget_in},
};

/// After this many human messages, the next one reminds the model of Ultracode.
const REMINDER_GAP: u32 = 10;

#[derive(Debug, Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Event {
    /// A person has sent this. Results of background work are not messages.
    Message {
        text: String,
        /// It was typed, rather than given on a command line.
        #[serde(default = "yes")]
        interactive: bool,
        /// It joins the turn that is under way.
        #[serde(default)]
        steering: bool,
    },
    /// The conversation's model as it is now. Repeats are harmless.
    Model {
        id: String,
        /// From the lowest to the highest.
        #[serde(default)]
        efforts: Vec<String>,
        effort: Option<String>,
    },
    /// The output tokens of one reply, if the provider reported them.
    Output {
        tokens: Option<u64>,
        /// The subagent that wrote it, unless the conversation did.
        agent: Option<String>,
    },
    /// One of the host's own subagents is about to start on a task. An error means that it must not.
    Delegated {
        agent: String,
        parent: Option<String>,
    },
    Compacted,
    /// This state is a copy, in a branch of the conversation that saved it.
    Forked,
    /// `/ultracode`
    Ultracode {
        args: String,
    },
    /// `/effort`
    Effort {
        args: String,
    },
    /// `/workflows run`
    Run {
        text: String,
    },
}

fn yes() -> bool {
    true
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    /// The section of the system prompt, as it must be from the next request on.
    pub section: Option<&'static str>,
    /// To go with the message.
    pub reminder: Option<String>,
    /// The effort to set now.
    pub effort: Option<String>,
    /// For the user.
    pub notice: Option<String>,
    pub is_error: bool,
    /// For a status bar.
    pub status: Option<String>,
    /// For [`Conversation::restore`], when it has changed.
    pub save: Option<Value>,
    /// One that has been spent from and is to be charged, or that is to judge a subagent.
    #[serde(skip)]
    pub budget: Option<TurnBudget>,
}

#[derive(Clone, Debug, Default)]
pub struct Conversation {
    saved: Saved,
    standing: Option<Standing>,
    model: Model,
    /// The word `ultracode` has armed this turn.
    armed: bool,
    /// The conversation's own output in this turn.
    spent: PoolSpend,
    subagents: Subagents,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Saved {
    ultracode: bool,
    /// The effort to go back to when Ultracode ends. It stays until the model has been heard of after that.
    effort_before: Option<String>,
    /// The human messages from the last reminder on. Absent while the history holds no reminder that still stands.
    since_reminder: Option<u32>,
    budget: Option<TurnBudget>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Standing {
    High,
    Ultra,
}

#[derive(Clone, Debug, Default)]
struct Model {
    id: String,
    efforts: Vec<String>,
    effort: Option<String>,
}

impl Model {
    fn is_at_highest(&self) -> bool {
        self.effort.is_some() && self.effort.as_ref() == self.efforts.last()
    }
}

impl Conversation {
    /// Anything but a saved state gives a new conversation.
    pub fn restore(saved: &Value) -> Self {
        let saved = Saved::deserialize(saved).unwrap_or_default();
        Self { spent: saved.budget.as_ref().map(|budget| budget.spent).unwrap_or_default(), saved, ..Self::default() }
    }

    /// For each run that this turn starts or resumes. It is empty when the turn has no budget.
    pub fn pool(&self) -> OutputPool {
        let TurnBudget { pool, total, .. } = self.saved.budget.clone().unwrap_or_default();
        OutputPool { id: pool, total, others: None }
    }

    /// To be charged before the turn starts a run.
    pub fn budget(&self) -> Option<&TurnBudget> {
        self.saved.budget.as_ref()
    }

    pub fn hear(&mut self, event: Event, trigger: &Trigger) -> Answer {
        let before = self.saved.clone();
        let mut answer = match event {
            Event::Message { text, interactive, steering } => {
                self.message(&text, Some(trigger).filter(|_| interactive), steering)
            }
            Event::Model { id, efforts, effort } => self.follow_model(Model { id, efforts, effort }),
            Event::Output { tokens, agent } => self.spend(tokens, agent),
            Event::Delegated { agent, parent } => {
                self.subagents.admit(&agent, parent.as_deref());
                let budget = self.subagents.earlier_budget(&agent).unwrap_or(self.saved.budget.as_mut()).cloned();
                Answer { budget, ..Answer::default() }
            }
            Event::Compacted => {
                self.saved.since_reminder.take_if(|_| self.saved.ultracode);
                Answer::default()
            }
            Event::Forked => {
                self.begin_turn();
                Answer::default()
            }
            Event::Ultracode { args } => self.switch_ultracode(&args),
            Event::Effort { args } => self.set_standing(&args),
            Event::Run { text } => {
                self.begin_turn();
                let asked = [Some(prompts::RUN), self.standing.map(prompts::standing)];
                self.remind(&text, asked.into_iter().flatten().collect())
            }
        };
        if let Some(budget) = self.saved.budget.as_mut().filter(|budget| budget.spent != self.spent) {
            budget.spent = self.spent;
            answer.budget = Some(budget.clone());
        }
        Answer {
            section: (self.saved.ultracode || self.armed).then(|| prompts::section(self.saved.ultracode)),
            status: self.status(),
            save: (self.saved != before).then(|| json!(self.saved)),
            ..answer
        }
    }

    /// Takes over from the conversation that the user has just left. Gives the effort that Ultracode displaced there.
    pub fn succeed(&mut self, earlier: Self) -> Option<String> {
        self.standing = earlier.standing;
        earlier.saved.effort_before.filter(|before| earlier.model.efforts.contains(before))
    }

    fn begin_turn(&mut self) {
        self.subagents.end_turn(self.saved.budget.take());
        (self.armed, self.spent) = (false, PoolSpend::default());
    }

    fn spend(&mut self, tokens: Option<u64>, agent: Option<String>) -> Answer {
        let reply = PoolSpend { output: tokens.unwrap_or(0), unreported: tokens.is_none() };
        let add = |spent: &mut PoolSpend| *spent = [*spent, reply].into_iter().sum();
        let mut answer = Answer::default();
        match agent.and_then(|agent| self.subagents.earlier_budget(&agent)) {
            None => add(&mut self.spent),
            Some(None) => {}
            Some(Some(budget)) => {
                add(&mut budget.spent);
                answer.budget = Some(budget.clone());
            }
        }
        answer
    }

    fn message(&mut self, text: &str, trigger: Option<&Trigger>, steering: bool) -> Answer {
        if !steering {
            self.begin_turn();
        }
        let arms = !self.saved.ultracode && words::mentions(text, "ultracode");
        self.armed |= arms;
        let asked = match trigger {
            _ if arms => Some(prompts::ONE_TURN),
            Some(trigger) if trigger.matches(text) => Some(prompts::TRIGGERED),
            Some(_) if !self.saved.ultracode && words::is_substantive(text) => self.standing.map(prompts::standing),
            _ => None,
        };
        self.remind(text, Vec::from_iter(asked))
    }

    /// Counts a human message, takes its budget, and gathers what goes with it.
    fn remind(&mut self, text: &str, asked: Vec<&str>) -> Answer {
        let (since_reminder, mode) = match (self.saved.ultracode, self.saved.since_reminder) {
            (true, None) => (Some(1), Some(prompts::FULL_REMINDER)),
            (true, Some(REMINDER_GAP..)) => (Some(1), Some(prompts::SHORT_REMINDER)),
            (true, Some(count)) => (Some(count + 1), None),
            (false, reminded) => (None, reminded.map(|_| prompts::ENDED)),
        };
        self.saved.since_reminder = since_reminder;

        let total = words::budget(text);
        if let Some(total) = total {
            // A turn has one pool, however often its total is changed.
            let new = || TurnBudget { pool: format!("{:032x}", fastrand::u128(..)), ..TurnBudget::default() };
            self.saved.budget.get_or_insert_with(new).total = total;
        }
        let budget = total.map(prompts::budget);
        let parts: Vec<_> = mode.into_iter().chain(asked).chain(budget.as_deref()).collect();
        Answer { reminder: (!parts.is_empty()).then(|| prompts::reminder(&parts)), ..Answer::default() }
    }

    fn follow_model(&mut self, model: Model) -> Answer {
        let was = std::mem::replace(&mut self.model, model);
        if !self.saved.ultracode {
            let is_still_held = |before: &String| self.model.is_at_highest() && self.model.efforts.contains(before);
            return Answer { effort: self.saved.effort_before.take().filter(is_still_held), ..Answer::default() };
        }
        let Some(highest) = self.effort_to_hold() else { return Answer::default() };
        if was.id == self.model.id && was.effort != self.model.effort {
            (self.saved.ultracode, self.saved.effort_before) = (false, None);
            return notice("Ultracode is off, since a lower effort was chosen. /ultracode turns it on again.");
        }
        self.saved.effort_before = self.saved.effort_before.take().or_else(|| self.model.effort.clone());
        Answer { effort: Some(highest), ..Answer::default() }
    }

    fn effort_to_hold(&self) -> Option<String> {
        self.model.efforts.last().filter(|_| self.saved.ultracode && !self.model.is_at_highest()).cloned()
    }

    fn switch_ultracode(&mut self, args: &str) -> Answer {
        let mut effort = None;
        match args.trim().to_lowercase().as_str() {
            "" | "on" => {
                if !self.saved.ultracode {
                    let effort_before = self.saved.effort_before.take().or_else(|| self.model.effort.clone());
                    self.saved = Saved { ultracode: true, effort_before, since_reminder: None, ..self.saved.clone() };
                }
                effort = self.effort_to_hold();
                // An effort that was chosen before this, and is reported after it, must not end the mode.
                self.model.id.clear();
            }
            "off" => {
                (self.saved.ultracode, self.armed) = (false, false);
                effort = self.saved.effort_before.clone().filter(|before| self.model.efforts.contains(before));
            }
            "status" => {}
            _ => return refusal("Use /ultracode, /ultracode off or /ultracode status."),
        }
        let text = if self.saved.ultracode {
            "Ultracode is on: substantial tasks become workflows, at the model's highest effort. That uses many tokens. \
             /ultracode off ends it."
        } else {
            "Ultracode is off."
        };
        Answer { effort, ..notice(text) }
    }

    fn set_standing(&mut self, args: &str) -> Answer {
        self.standing = match args.trim().to_lowercase().as_str() {
            "" | "status" => self.standing,
            "off" => None,
            "high" => Some(Standing::High),
            "ultra" => Some(Standing::Ultra),
            _ => return refusal("Use /effort off, /effort high or /effort ultra."),
        };
        let mut text = match self.standing {
            Some(level) => format!(
                "Standing effort is {}: each substantial message asks for a workflow, until you quit or use /effort off.",
                level.name()
            ),
            None => "Standing effort is off.".into(),
        };
        if self.saved.ultracode {
            text += " Ultracode is on, and takes its place until /ultracode off.";
        }
        notice(&text)
    }

    fn status(&self) -> Option<String> {
        let mode = match self.standing {
            _ if self.saved.ultracode => Some("ultracode".into()),
            standing => standing.map(|level| format!("effort {}", level.name())),
        };
        let budget = self.saved.budget.as_ref().map(|budget| format!("budget {} output tokens", budget.total));
        mode.into_iter().chain(budget).reduce(|mode, budget| format!("{mode} · {budget}"))
    }
}

impl Standing {
    fn name(self) -> &'static str {
        match self {
            Self::High => "high",
            Self::Ultra => "ultra",
        }
    }
}

fn notice(text: &str) -> Answer {
    Answer { notice: Some(text.into()), ..Answer::default() }
}

fn refusal(text: &str) -> Answer {
    Answer { is_error: true, ..notice(text) }
}
