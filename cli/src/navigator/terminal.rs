//! `convoke ui`: the navigator on a terminal of its own.

use std::{
    io::{self, IsTerminal, Read, Write},
    panic, thread,
};

use convoke_proto::{DescribeServerRequest, GetRunRequest};
use futures::StreamExt;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcsetattr};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};

use super::{
    Host, Navigator,
    actions::{Done, Effect},
};
use crate::{
    Outcome,
    client::Target,
    daemon::Interrupts,
    exit::{Error, Exit},
    ui::{self, text},
};

/// The other screen, no cursor, no wrapping, and pasted text marked so that it presses no keys.
const ENTER: &str = "\x1b[?1049h\x1b[?25l\x1b[?7l\x1b[?2004h";
const LEAVE: &str = "\x1b[?2004l\x1b[?7h\x1b[?25h\x1b[?1049l";

pub(crate) async fn navigate(target: &Target, run_id: Option<String>, cwd: String, json: bool) -> Outcome {
    if json || !io::stdin().is_terminal() || !io::stdout().is_terminal() || console::is_dumb() {
        return Err(Error::refused(
            "the navigator needs a terminal. `convoke ls`, `show` and `watch` work without one",
        ));
    }
    let client = target.client()?;
    client.describe_server(DescribeServerRequest {}).await?;
    let open = match run_id {
        Some(run_id) => client.get_run(GetRunRequest { run_id, with_agents: false }).await?.run.map(|run| run.run_id),
        None => None,
    };
    let mut navigator = Navigator::new(client, target.clone(), cwd, Host { launch: None, open });
    let mut interrupts = Interrupts::listen()?;
    let shown = show(&mut navigator, &mut interrupts).await;
    shown.map_err(|error| Error::failed(format!("cannot use the terminal: {error}")))?;

    // A key pressed just before leaving still counts.
    if !navigator.acting.is_empty() {
        ui::say("Waiting for what you asked for. Ctrl-C leaves at once.\n");
    }
    loop {
        let ended = tokio::select! {
            ended = navigator.acting.next() => ended,
            () = interrupts.next() => return Ok(Exit::Stopped),
        };
        let Some(ended) = ended else { return Ok(Exit::Done) };
        match ended.map_err(Error::failed)?? {
            Done { message, effect: Effect::Offer { .. } } => return Err(Error::refused(message)),
            Done { message, .. } => ui::say(&text::indent(&message, "")),
        }
    }
}

async fn show(navigator: &mut Navigator, interrupts: &mut Interrupts) -> io::Result<()> {
    let (mut resized, mut hung_up) = (signal(SignalKind::window_change())?, signal(SignalKind::hangup())?);
    let mut screen = Screen::enter()?;
    let mut typed = read_input();
    while !navigator.screens.is_closed() {
        let (rows, columns) = console::Term::stdout().size();
        screen.show(navigator.lines((columns, rows)))?;
        tokio::select! {
            bytes = typed.recv() => match bytes {
                Some(bytes) => navigator.press(&bytes),
                None => break,
            },
            () = navigator.changed() => {}
            _ = resized.recv() => screen.shown.clear(),
            _ = hung_up.recv() => break,
            () = interrupts.next() => break,
        }
    }
    Ok(())
}

fn read_input() -> mpsc::UnboundedReceiver<Vec<u8>> {
    let (sender, typed) = mpsc::unbounded_channel();
    // A plain thread, since a read that never returns must not hold up the runtime's shutdown.
    thread::spawn(move || {
        let mut bytes = [0; 8192];
        while let Ok(count @ 1..) = io::stdin().read(&mut bytes)
            && sender.send(bytes[..count].to_vec()).is_ok()
        {}
    });
    typed
}

/// The terminal, which is put back as it was when this is dropped.
struct Screen {
    before: Termios,
    shown: Vec<String>,
}

impl Screen {
    fn enter() -> io::Result<Self> {
        let screen = Self { before: tcgetattr(io::stdin())?, shown: Vec::new() };
        // First, or a panic's message would vanish with the other screen.
        let (before, report) = (screen.before.clone(), panic::take_hook());
        panic::set_hook(Box::new(move |panic| {
            restore(&before);
            report(panic);
            std::process::exit(Exit::Failed as i32);
        }));
        let mut raw = screen.before.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        write(ENTER).map(|()| screen)
    }

    /// Writes only the lines that have changed. Each is erased first, since terminals differ on how wide an emoji is.
    fn show(&mut self, lines: Vec<String>) -> io::Result<()> {
        let changed = lines.iter().enumerate().filter(|(row, line)| self.shown.get(*row) != Some(line));
        let update: String = changed.map(|(row, line)| format!("\x1b[{};1H\x1b[2K{line}", row + 1)).collect();
        self.shown = lines;
        // Marked as one update, so that nothing flickers.
        if update.is_empty() { Ok(()) } else { write(&format!("\x1b[?2026h{update}\x1b[?2026l")) }
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        restore(&self.before);
    }
}

/// The terminal may be gone.
fn restore(before: &Termios) {
    write(LEAVE).ok();
    tcsetattr(io::stdin(), OptionalActions::Now, before).ok();
}

fn write(text: &str) -> io::Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush())
}
