//! Traces and metrics, for coordinators and workers alike. Neither costs anything until it is switched on.

pub mod content;
mod export;
pub mod metrics;
mod span;

pub use export::{flush, start_service};
pub use span::{Span, TraceContext};

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn variable_is(name: &str, values: &[&str]) -> bool {
    variable(name).is_some_and(|value| values.iter().any(|it| it.eq_ignore_ascii_case(&value)))
}
