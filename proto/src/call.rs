use std::fmt;

use crate::{Effort, ErrorCode, Failure, Location, Model, Outcome, outcome};

impl ErrorCode {
    /// The code as scripts and JSON output spell it.
    pub fn name(self) -> &'static str {
        self.as_str_name().trim_start_matches("ERROR_CODE_")
    }

    /// Whether an agent that fails this way is retried, and then resolves to null rather than throwing.
    pub fn is_recoverable(self) -> bool {
        matches!(
            self,
            Self::AgentExecutionError
                | Self::AgentTimeout
                | Self::AgentCancelled
                | Self::WorkspaceConflict
                | Self::WorkerLost
        )
    }

    /// Whether this is a cap or budget at work.
    pub fn is_limit(self) -> bool {
        matches!(self, Self::AgentLimitExceeded | Self::TokenBudgetExhausted | Self::CostLimitExceeded)
    }
}

impl Failure {
    pub fn new(code: ErrorCode, message: impl Into<String>) -> Self {
        Self { code: code.into(), message: message.into(), ..Self::default() }
    }
}

/// The message, then the place and its source on further lines.
impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        let Some(location) = &self.location else { return Ok(()) };
        write!(f, "\n  at {location}")?;
        if !location.excerpt.is_empty() {
            write!(f, "\n{}", location.excerpt)?;
        }
        Ok(())
    }
}

impl std::error::Error for Failure {}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)?;
        if self.column > 0 { write!(f, ":{}", self.column) } else { Ok(()) }
    }
}

impl fmt::Display for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.provider.as_str() {
            "" => f.write_str(&self.id),
            provider => write!(f, "{provider}/{}", self.id),
        }
    }
}

impl Effort {
    pub const LEVELS: [(&str, Self); 7] = [
        ("off", Self::Off),
        ("minimal", Self::Minimal),
        ("low", Self::Low),
        ("medium", Self::Medium),
        ("high", Self::High),
        ("xhigh", Self::Xhigh),
        ("max", Self::Max),
    ];

    /// Also takes `none` and `ultra`, which other workflow engines use for the two ends.
    pub fn from_name(name: &str) -> Option<Self> {
        let others = [("none", Self::Off), ("ultra", Self::Max)];
        Self::LEVELS.into_iter().chain(others).find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, it)| it)
    }

    /// Empty when unspecified.
    pub fn name(self) -> &'static str {
        Self::LEVELS.into_iter().find(|(_, level)| *level == self).map_or("", |(name, _)| name)
    }
}

impl Outcome {
    pub fn text(text: impl Into<String>) -> Self {
        outcome::Result::Text(text.into()).into()
    }

    pub fn json(value_json: impl Into<String>) -> Self {
        outcome::Result::ValueJson(value_json.into()).into()
    }

    pub fn failure(&self) -> Option<&Failure> {
        match &self.result {
            Some(outcome::Result::Failure(failure)) => Some(failure),
            _ => None,
        }
    }
}

impl From<outcome::Result> for Outcome {
    fn from(result: outcome::Result) -> Self {
        Self { result: Some(result), writes: Vec::new() }
    }
}

impl From<Failure> for Outcome {
    fn from(failure: Failure) -> Self {
        outcome::Result::Failure(failure).into()
    }
}
