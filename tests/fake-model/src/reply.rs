//! What a script can answer.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::watch;

/// Token counts that do not overlap. Each wire format reports them in its own way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tokens {
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
}

/// The default is the text `re:<tag>`, at a cost of 100 input and 10 output tokens.
#[derive(Clone, Debug)]
pub struct Reply {
    pub(crate) text: Option<String>,
    pub(crate) reasoning: Option<String>,
    /// Each tool's name, and its arguments as text.
    pub(crate) calls: Vec<(String, String)>,
    pub(crate) tokens: Option<Tokens>,
    pub(crate) ending: Ending,
    pub(crate) raw: Option<(u16, String)>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) drip: Option<Duration>,
    pub(crate) gate: Option<Gate>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Ending {
    Finished,
    Truncated,
    Filtered,
    Cut,
    Stalled,
    Error(Value),
}

impl Default for Reply {
    fn default() -> Self {
        Self {
            text: None,
            reasoning: None,
            calls: Vec::new(),
            tokens: Some(Tokens { input: 100, output: 10, cache_read: 0 }),
            ending: Ending::Finished,
            raw: None,
            headers: Vec::new(),
            drip: None,
            gate: None,
        }
    }
}

impl Reply {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: Some(text.into()), ..Self::default() }
    }

    pub fn call(tool: &str, arguments: Value) -> Self {
        Self::text("").and_call(tool, arguments)
    }

    /// An error in OpenAI's shape, whose type, code and message are all `kind`.
    pub fn refuse(status: u16, kind: &str) -> Self {
        Self::raw(status, json!({ "error": { "message": kind, "type": kind, "code": kind } }).to_string())
    }

    /// Exactly this status and body.
    pub fn raw(status: u16, body: impl Into<String>) -> Self {
        Self { raw: Some((status, body.into())), ..Self::default() }
    }

    /// Sends nothing, not even headers.
    pub fn silent() -> Self {
        Self::default().after(&Gate::new())
    }

    /// The stream closes in the middle of the reply.
    pub fn cut() -> Self {
        Self { ending: Ending::Cut, ..Self::text("half a rep") }
    }

    /// The stream stays open and silent in the middle of the reply.
    pub fn stalled() -> Self {
        Self { ending: Ending::Stalled, ..Self::cut() }
    }

    /// The stream begins well, then carries this error object.
    pub fn stream_error(error: Value) -> Self {
        Self { ending: Ending::Error(error), ..Self::cut() }
    }

    pub fn and_call(self, tool: &str, arguments: Value) -> Self {
        self.and_raw_call(tool, &arguments.to_string())
    }

    /// The arguments need not be JSON. Gemini and Ollama, which send a value, then send a string.
    pub fn and_raw_call(mut self, tool: &str, arguments: &str) -> Self {
        self.calls.push((tool.to_owned(), arguments.to_owned()));
        self
    }

    /// Reasoning first, signed `sig:<reasoning>` where the wire format has signatures.
    pub fn reasoning(self, reasoning: &str) -> Self {
        Self { reasoning: Some(reasoning.to_owned()), ..self }
    }

    /// `None` reports no usage.
    pub fn tokens(self, tokens: Option<Tokens>) -> Self {
        Self { tokens, ..self }
    }

    /// Ends at the output limit.
    pub fn truncated(self) -> Self {
        Self { ending: Ending::Truncated, ..self }
    }

    /// Ends at the content filter. Ollama has none, and finishes as usual.
    pub fn filtered(self) -> Self {
        Self { ending: Ending::Filtered, ..self }
    }

    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.to_owned(), value.to_string()));
        self
    }

    /// Sends the text and the reasoning a character at a time, with this pause before each frame.
    pub fn drip(self, pause: Duration) -> Self {
        Self { drip: Some(pause), ..self }
    }

    /// Sends nothing until the gate is open.
    pub fn after(self, gate: &Gate) -> Self {
        Self { gate: Some(gate.clone()), ..self }
    }
}

/// Holds replies back until a test opens it. Clones are the same gate.
#[derive(Clone, Debug, Default)]
pub struct Gate(watch::Sender<bool>);

impl Gate {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn open(&self) {
        self.0.send_replace(true);
    }

    /// Blocks a script until the gate is open.
    pub fn wait(&self) {
        futures::executor::block_on(self.opened());
    }

    pub(crate) async fn opened(&self) {
        self.0.subscribe().wait_for(|open| *open).await.expect("this gate holds the sender");
    }
}
