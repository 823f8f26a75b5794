//! One run: its state, the core that decides what happens next, and the thread that does the core's IO.

mod budget;
mod core;
mod driver;
mod key;
pub(crate) mod observe;
mod precedent;
mod question;
mod state;
#[cfg(test)]
mod tests;
mod timeline;

pub(crate) use budget::standings;
pub(crate) use driver::{Driver, Launch, Stopwatch, close, on_script_thread};
pub(crate) use precedent::{Head, Precedent, PrecedentRules};
pub(crate) use question::read_answer;
pub(crate) use state::{AgentState, Change, RunState};
pub(crate) use timeline::Timeline;
