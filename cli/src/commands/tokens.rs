//! `tokens`.

use clap::{Subcommand, ValueEnum};
use convoke_coordinator::json;
use convoke_proto::{CreateTokenRequest, ListTokensRequest, RevokeTokenRequest, Role, Token, now_ms};
use serde_json::{Value, json};

use crate::{
    Outcome,
    client::{Client, Target},
    exit::{Error, Exit},
    ui::{self, Palette, text},
};

#[derive(Subcommand)]
pub(crate) enum TokensCommand {
    /// Make a token and print it, this once
    Create {
        /// Whose it is. Runs are shown as started and stopped by this name
        name: String,
        #[arg(long, ignore_case = true)]
        role: RoleName,
    },
    /// List the tokens, without their secrets
    #[command(alias = "ls")]
    List,
    /// Refuse a token from now on, and end its open streams
    Revoke { name: String },
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum RoleName {
    /// Reads every run
    Viewer = Role::Viewer as isize,
    /// Also starts runs, and controls their own
    Runner = Role::Runner as isize,
    /// For `convoke worker`
    Worker = Role::Worker as isize,
    /// May do anything
    Admin = Role::Admin as isize,
}

pub(super) async fn tokens(target: &Target, command: Option<TokensCommand>, json: bool) -> Outcome {
    // A token made in the local store by mistake would look fine, and be refused by the team's server.
    let client = target.server("tokens")?;
    match command.unwrap_or(TokensCommand::List) {
        TokensCommand::Create { name, role } => create(&client, name, role, json).await?,
        TokensCommand::List => list(&client, json).await?,
        TokensCommand::Revoke { name } => {
            let token = client.revoke_token(RevokeTokenRequest { name }).await?.token.unwrap_or_default();
            ui::say(&format!("Revoked {}. The runs that it started go on.\n", text::line(&token.name)));
            json.then(|| ui::print_json(&as_json(&token))).transpose()?;
        }
    }
    Ok(Exit::Done)
}

async fn create(client: &Client, name: String, role: RoleName, json: bool) -> Result<(), Error> {
    let created = client.create_token(CreateTokenRequest { name, role: role as i32 }).await?;
    let token = created.token.unwrap_or_default();
    let (name, role) = (text::line(&token.name), token.role().name());
    ui::say(&format!("Made the {role} token {name}, for its owner's CONVOKE_TOKEN. It cannot be shown again.\n"));
    if !json {
        return ui::print(|out| writeln!(out, "{}", created.secret));
    }
    let mut shown = as_json(&token);
    shown["token"] = created.secret.into();
    ui::print_json(&shown)
}

async fn list(client: &Client, json: bool) -> Result<(), Error> {
    let tokens = client.list_tokens(ListTokensRequest {}).await?.tokens;
    if json {
        return ui::print_json(&tokens.iter().map(as_json).collect::<Vec<_>>());
    }
    if tokens.is_empty() {
        ui::say("There are no named tokens. `convoke tokens create NAME --role runner` makes one.\n");
        return Ok(());
    }
    let heading = ["NAME", "ROLE", "MADE", "BY"].map(|title| Palette::stdout().dim(title));
    let row = |token: &Token| {
        let made = text::ago(now_ms().saturating_sub(token.created_at_ms));
        [text::line(&token.name), token.role().name().into(), made, text::line(&token.created_by)]
    };
    ui::print_text(&text::table([heading].into_iter().chain(tokens.iter().map(row))))
}

fn as_json(token: &Token) -> Value {
    json!({
        "name": token.name,
        "role": token.role().name(),
        "createdBy": token.created_by,
        "createdAt": json::time(token.created_at_ms),
    })
}
