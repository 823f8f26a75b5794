//! Telling the user where a server's console is, and taking them there.

use std::{
    env,
    net::{Ipv4Addr, SocketAddr},
    process::Stdio,
};

use tokio::process::Command;

use crate::ui;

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
pub(super) async fn open(url: String) {
    if let Err(why) = try_open(&url).await {
        ui::say(&format!("No browser was opened: {why}.\n"));
    }
}

async fn try_open(url: &str) -> Result<(), String> {
    let any_is_set = |names: [&str; 2]| names.iter().any(|name| env::var_os(name).is_some_and(|it| !it.is_empty()));
    if any_is_set(["SSH_CONNECTION", "SSH_TTY"]) {
        return Err("this is an SSH session. Forward the port with `ssh -L`, and open the address yourself".into());
    }
    let opener = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    if !cfg!(target_os = "macos") && !any_is_set(["DISPLAY", "WAYLAND_DISPLAY"]) {
        return Err("there is no display".into());
    }
    let mut command = Command::new(opener);
    // In a group of its own, the browser outlives a Ctrl-C that is meant for the server.
    command.arg(url).process_group(0).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    match command.status().await {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("{opener} ended with {status}")),
        Err(error) => Err(format!("cannot run {opener}: {error}")),
    }
}
