//! Telling the user where a server's console is, and taking them there.

use std::{
    env,
    net::{Ipv4Addr, SocketAddr},
    process::Stdio,
};

use convoke_coordinator::http::Console;
use tokio::process::Command;

use crate::{exit::Error, omp_settings::Web};

/// Which console to serve. Asking for a browser overrides a setting that turns the console off.
pub(super) fn files(web: &Web, is_asked_for: bool) -> Result<Console, Error> {
    match &web.root {
        _ if web.enabled == Some(false) && !is_asked_for => Ok(Console::Off),
        Some(root) if root.join("index.html").is_file() => Ok(Console::Folder(root.clone())),
        Some(root) => Err(Error::refused(format!(
            "OMP_WORKFLOW_WEB_ROOT is {}, which holds no index.html. Unset it to serve Convoke's own console",
            root.display()
        ))),
        None => Ok(Console::Embedded),
    }
}

/// The console's address on this machine. With a token, it needs no signing in.
pub(super) fn url(scheme: &str, mut address: SocketAddr, token: Option<&str>) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let mut query = url::form_urlencoded::Serializer::new(String::new());
    let query = token.map(|token| format!("?{}", query.append_pair("token", token).finish()));
    format!("{scheme}://{address}/{}", query.unwrap_or_default())
}

/// Opens a browser, if the user is at this machine's screen.
pub(super) fn open(url: &str, say: impl Fn(&str) + Send + 'static) {
    let give_up = move |why: &str| say(&format!("No browser was opened: {why}.\n"));
    let any_is_set = |names: [&str; 2]| names.iter().any(|name| env::var_os(name).is_some_and(|it| !it.is_empty()));
    if any_is_set(["SSH_CONNECTION", "SSH_TTY"]) {
        return give_up("this is an SSH session. Forward the port with `ssh -L`, and open the address yourself");
    }
    if !cfg!(target_os = "macos") && !any_is_set(["DISPLAY", "WAYLAND_DISPLAY"]) {
        return give_up("there is no display");
    }
    let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let mut command = Command::new(opener);
    // In a group of its own, the browser outlives a Ctrl-C that is meant for the server.
    command.arg(url).process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    tokio::spawn(async move {
        match command.status().await {
            Ok(status) if status.success() => {}
            Ok(status) => give_up(&format!("{opener} ended with {status}")),
            Err(error) => give_up(&format!("cannot run {opener}: {error}")),
        }
    });
}
