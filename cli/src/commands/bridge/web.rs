//! The console: this process's own, or the server's.

use std::{
    io,
    net::{Ipv4Addr, TcpListener},
    sync::Arc,
};

use axum::{
    extract::{Request, State},
    http::{Method, StatusCode},
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use convoke_coordinator::{
    http::{self, WebConfig},
    new_secret,
    server::Server,
};

use super::{Bridge, protocol::Level};
use crate::{
    client::given_token,
    commands::{console, serve::admin_token},
    exit::Error,
    omp_settings::{OmpSettings, Web},
};

pub(super) struct Address {
    shown: String,
    /// A team's token lasts, so it is given to a browser but never put on the screen.
    opened: String,
}

impl Bridge {
    /// What the user is told when the host starts.
    pub(super) async fn greet(self: Arc<Self>) {
        let web = OmpSettings::load(&self.folders.user()).web;
        let greeted = async {
            self.announce_commands().await?;
            if web.enabled == Some(false) {
                return Ok(());
            }
            let address = self.console(&web).await?;
            if web.announce != Some(false) {
                self.pipe
                    .notify(Level::Info, &format!("Workflow console: {} (/workflows web opens it)", address.shown));
            }
            if web.open == Some(true) {
                self.browse(address);
            }
            Ok::<_, Error>(())
        };
        if let Err(error) = greeted.await {
            self.pipe.notify(Level::Warning, &format!("Convoke: {}", error.message));
        }
    }

    /// `/workflows web`
    pub(super) async fn show_console(self: &Arc<Self>, opens: bool) -> Result<String, Error> {
        let address = self.console(&OmpSettings::load(&self.folders.user()).web).await?;
        if opens {
            self.browse(address);
        }
        Ok(format!("Workflow console: {}", address.shown))
    }

    fn browse(self: &Arc<Self>, address: &Address) {
        let bridge = self.clone();
        console::open(&address.opened, move |why| bridge.pipe.notify(Level::Warning, why));
    }

    async fn console(self: &Arc<Self>, web: &Web) -> Result<&Address, Error> {
        self.console.get_or_try_init(|| async { self.start_console(web) }).await
    }

    fn start_console(self: &Arc<Self>, web: &Web) -> Result<Address, Error> {
        let Some((control, _)) = self.here.clone() else {
            let shown = format!("{}/", self.client.remote().map_or("", |remote| &remote.url));
            let opened = url::Url::parse_with_params(&shown, given_token().map(|token| ("token", token)));
            return Ok(Address { opened: opened.map_err(Error::refused)?.into(), shown });
        };
        let failed = |error: io::Error| Error::failed(format!("cannot serve the console: {error}"));
        let secret = web.token.clone().map_or_else(new_secret, Ok).map_err(failed)?;
        let admin_token = admin_token(&secret, "OMP_WORKFLOW_WEB_TOKEN")?;
        let listen = |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port));
        // A second host finds the chosen port taken by the first.
        let listener = listen(web.port.unwrap_or(0)).or_else(|_| listen(0)).map_err(failed)?;
        let url = console::url("http", listener.local_addr().map_err(failed)?, Some(&secret));

        let config = WebConfig { cwd: self.cwd.clone(), console: console::files(web, true)?, local_only: true };
        let routes = http::router(control.clone(), config).layer(middleware::from_fn_with_state(self.clone(), attend));
        let server = Server { control, admin_token, services: Default::default(), routes, tls: None };
        tokio::spawn(server.serve(listener, self.leaving.clone()));
        Ok(Address { shown: url.clone(), opened: url })
    }
}

/// Gives the console's runs the conversation's model, and its saved workflows their commands.
async fn attend(State(bridge): State<Arc<Bridge>>, request: Request, next: Next) -> Response {
    let (path, posts) = (request.uri().path(), request.method() == Method::POST);
    let needs_models = path == "/api/models" || posts && (path == "/api/runs" || path.ends_with("/resume"));
    // The editor checks its script at every pause in the typing, which is no reason to ask for keys again.
    let is_first_check = posts && path == "/api/parse" && super::locked(&bridge.loans).is_empty();
    let may_save = path.starts_with("/api/saved");
    if (needs_models || is_first_check)
        && let Err(error) = bridge.borrow_models(None).await
    {
        return (StatusCode::CONFLICT, axum::Json(serde_json::json!({ "error": error.message }))).into_response();
    }
    let response = next.run(request).await;
    if may_save {
        bridge.announce_commands().await.ok();
    }
    response
}
