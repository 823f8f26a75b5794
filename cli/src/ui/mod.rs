//! What people see. Data goes to standard output, and progress and messages to standard error.

pub(crate) mod progress;
pub(crate) mod prompt;
pub(crate) mod report;
pub(crate) mod text;
pub(crate) mod transcript;

use std::{
    cell::RefCell,
    fmt::Display,
    io::{self, BufWriter, IsTerminal, Write},
};

use console::Style;
use serde::Serialize;
use serde_json::Value;

use crate::{
    exit::{Error, Exit},
    logs,
};

/// Colours for one stream: none on a pipe, or with `NO_COLOR`.
#[derive(Clone, Copy)]
pub(crate) struct Palette(bool);

impl Palette {
    pub(crate) const fn new(is_coloured: bool) -> Self {
        Self(is_coloured)
    }

    pub(crate) fn stdout() -> Self {
        Self(console::colors_enabled())
    }

    pub(crate) fn stderr() -> Self {
        Self(console::colors_enabled_stderr())
    }

    pub(crate) fn paint(self, style: Style, text: impl Display) -> String {
        style.force_styling(self.0).apply_to(text).to_string()
    }

    pub(crate) fn bold(self, text: impl Display) -> String {
        self.paint(Style::new().bold(), text)
    }

    pub(crate) fn dim(self, text: impl Display) -> String {
        self.paint(Style::new().dim(), text)
    }

    pub(crate) fn good(self, text: impl Display) -> String {
        self.paint(Style::new().green(), text)
    }

    pub(crate) fn busy(self, text: impl Display) -> String {
        self.paint(Style::new().cyan(), text)
    }

    pub(crate) fn warn(self, text: impl Display) -> String {
        self.paint(Style::new().yellow(), text)
    }

    pub(crate) fn bad(self, text: impl Display) -> String {
        self.paint(Style::new().red(), text)
    }
}

tokio::task_local! {
    static OVERHEARD: RefCell<String>;
}

/// Does some work, and gives what it said in place of writing that.
pub(crate) async fn overhear<T>(work: impl Future<Output = T>) -> (T, String) {
    OVERHEARD.scope(RefCell::default(), async { (work.await, OVERHEARD.with(RefCell::take)) }).await
}

/// Writes to standard error. If nobody reads it any more, the run goes on regardless.
pub(crate) fn say(text: &str) {
    if OVERHEARD.try_with(|said| said.borrow_mut().push_str(&console::strip_ansi_codes(text))).is_ok() {
        return;
    }
    if logs::is_json() {
        return logs::message(text);
    }
    io::stderr().write_all(text.as_bytes()).ok();
}

pub(crate) fn complain(message: &str) {
    if logs::is_json() {
        return logs::error(message);
    }
    say(&format!("{} {}\n", Palette::stderr().bad("error:"), text::block(message)));
}

pub(crate) fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Error> {
    let mut out = BufWriter::with_capacity(64 * 1024, io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        // A reader that has seen enough, such as `head`, is no failure, and must not change the exit code.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error { exit: Exit::Failed, message: format!("cannot write the output: {error}") })
        }
        _ => Ok(()),
    }
}

pub(crate) fn print_text(text: &str) -> Result<(), Error> {
    print(|out| out.write_all(text.as_bytes()))
}

pub(crate) fn print_json(value: &impl Serialize) -> Result<(), Error> {
    if !io::stdout().is_terminal() {
        return print_json_line(value);
    }
    print(|out| writeln!(out, "{}", text::block(&serde_json::to_string_pretty(value)?)))
}

pub(crate) fn print_json_line(value: &impl Serialize) -> Result<(), Error> {
    print_json_lines([value])
}

pub(crate) fn print_json_lines(values: impl IntoIterator<Item = impl Serialize>) -> Result<(), Error> {
    print(|out| write_json_lines(out, values))
}

pub(crate) fn write_json_lines(
    out: &mut dyn Write,
    values: impl IntoIterator<Item = impl Serialize>,
) -> io::Result<()> {
    values.into_iter().try_for_each(|value| {
        serde_json::to_writer(&mut *out, &value)?;
        out.write_all(b"\n")
    })
}

/// Prints a string result as its text, and any other as JSON. A pipe gets it exactly; a terminal gets it tidied.
pub(crate) fn print_result(json: &str) -> Result<(), Error> {
    let string = serde_json::from_str::<String>(json).ok();
    let shown = if io::stdout().is_terminal() {
        if let Some(prose) = convoke_coordinator::json::prose(json) {
            print(|out| writeln!(out, "{}", text::block(prose.trim_end())))?;
            say(&format!(
                "{}\n",
                Palette::stderr().dim("That is the result's report. --json, or a pipe, gives all of it.")
            ));
            return Ok(());
        }
        let pretty =
            || serde_json::from_str::<Value>(json).map_or_else(|_| json.to_owned(), |value| format!("{value:#}"));
        Some(text::block(&string.unwrap_or_else(pretty)))
    } else {
        string
    };
    let shown = shown.as_deref().unwrap_or(json);
    print(|out| writeln!(out, "{}", shown.strip_suffix('\n').unwrap_or(shown)))
}
