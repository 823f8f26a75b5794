//! Logs on standard error. With `CONVOKE_LOG_FORMAT=json`, everything else that is written there becomes one too.

use std::{env, io, sync::LazyLock};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use crate::ui;

/// The target of what would have been said to a person, which no level hides.
const MESSAGES: &str = "convoke::messages";

pub(crate) fn is_json() -> bool {
    static JSON: LazyLock<bool> = LazyLock::new(|| setting("CONVOKE_LOG_FORMAT").as_deref() == Some("json"));
    *JSON
}

/// A service logs unasked.
pub(crate) fn start(is_service: bool) {
    let asked = setting("CONVOKE_LOG").map(|level| level.parse::<LevelFilter>());
    let usual = if is_service { LevelFilter::INFO } else { LevelFilter::OFF };
    let level = asked.clone().and_then(Result::ok).unwrap_or(usual);
    if level != LevelFilter::OFF || is_json() {
        // Only our own: a library may log what a provider sent, keys and all.
        let ours = Targets::new().with_target("convoke", level).with_target(MESSAGES, LevelFilter::INFO);
        // Its complaint about a closed standard error would go there too, and panic.
        let lines = fmt::layer().with_writer(io::stderr).log_internal_errors(false);
        let registry = tracing_subscriber::registry().with(ours);
        if is_json() {
            registry.with(lines.json().flatten_event(true).with_span_list(false)).init();
            std::panic::set_hook(Box::new(|panic| error(&panic.to_string())));
        } else {
            registry.with(lines).init();
        }
    }
    if asked.is_some_and(|level| level.is_err()) {
        ui::say("CONVOKE_LOG is ignored. It must be off, error, warn, info, debug or trace.\n");
    }
    if setting("CONVOKE_LOG_FORMAT").is_some_and(|format| format != "json" && format != "text") {
        ui::say("CONVOKE_LOG_FORMAT is ignored. It must be text or json.\n");
    }
}

pub(crate) fn message(text: &str) {
    if !text.trim().is_empty() {
        tracing::info!(target: MESSAGES, "{}", console::strip_ansi_codes(text.trim()));
    }
}

pub(crate) fn error(text: &str) {
    tracing::error!(target: MESSAGES, "{}", text.trim());
}

fn setting(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_ascii_lowercase()).filter(|value| !value.is_empty())
}
