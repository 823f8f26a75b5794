//! Named tokens. The store holds only their hashes, in one value that every coordinator reads.

use convoke_proto::{Caller, CreateTokenRequest, CreateTokenResponse, Role, Token, TokenTable, now_ms};
use prost::Message;
use sha2::{Digest, Sha256};
use tonic::Status;

use super::{
    Control,
    error::{Error, Result},
};

/// The name of the token that a server is started with.
pub(crate) const ADMIN: &str = "admin";
pub(crate) const SECRET_PREFIX: &str = "cvk_";
const TABLE: &str = "tokens";
const MAX_TOKENS: usize = 1000;
const MAX_NAME_LENGTH: usize = 64;

/// 256 random bits, behind a prefix that a scanner for leaked secrets can look for.
pub fn new_secret() -> std::io::Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| std::io::Error::other(error.to_string()))?;
    Ok(format!("{SECRET_PREFIX}{}", hex(&bytes)))
}

/// A secret is random, so a fast hash hides it as well as a slow one. Comparing hashes also leaks nothing by timing.
pub(crate) fn fingerprint(secret: &str) -> String {
    hex(&Sha256::digest(secret))
}

fn hex(bytes: &[u8]) -> String {
    bytes
        .iter()
        .flat_map(|byte| [byte >> 4, byte & 15])
        .filter_map(|digit| char::from_digit(digit.into(), 16))
        .collect()
}

impl Control {
    /// The table, and its version.
    pub(crate) async fn token_table(&self) -> std::result::Result<(TokenTable, u64), Status> {
        let stored = self.runs.load(TABLE).await.map_err(Error::from)?;
        let damaged = |error| Status::data_loss(format!("the stored tokens are damaged: {error}"));
        Ok((TokenTable::decode(&*stored.bytes).map_err(damaged)?, stored.version))
    }

    pub(super) async fn tokens(&self) -> Result<Vec<Token>> {
        let mut tokens: Vec<_> = self.token_table().await?.0.tokens.into_values().collect();
        tokens.sort_by_key(|token| token.created_at_ms);
        Ok(tokens)
    }

    pub(super) async fn issue(&self, request: CreateTokenRequest, caller: Caller) -> Result<CreateTokenResponse> {
        if request.role() == Role::Unspecified {
            return Err(Error::invalid("give the token a role: viewer, runner, worker or admin"));
        }
        let name = checked_name(&request.name)?;
        let token = Token { name, role: request.role, created_by: caller.name, created_at_ms: now_ms() };
        let secret = new_secret().map_err(Error::internal)?;
        self.edit_tokens(|table| {
            let name = &token.name;
            if table.tokens.values().any(|other| other.name == *name) {
                let why =
                    format!("there is already a token {name:?}. To replace it, `convoke tokens revoke {name}` first");
                return Err(Status::already_exists(why).into());
            }
            if table.tokens.len() >= MAX_TOKENS {
                return Err(Error::refused(format!("there are {MAX_TOKENS} tokens already. Revoke some first")));
            }
            Ok(table.tokens.insert(fingerprint(&secret), token.clone()))
        })
        .await?;
        Ok(CreateTokenResponse { token: Some(token), secret })
    }

    pub(super) async fn revoke(&self, name: &str) -> Result<Token> {
        let name = checked_name(name)?;
        self.edit_tokens(|table| {
            let revoked = table.tokens.extract_if(.., |_, token| token.name == name).next();
            let missing = || Error::not_found(format!("there is no token {name:?}. `convoke tokens list` lists them"));
            revoked.map(|(_, token)| token).ok_or_else(missing)
        })
        .await
    }

    async fn edit_tokens<T>(&self, edit: impl Fn(&mut TokenTable) -> Result<T>) -> Result<T> {
        loop {
            let (mut table, version) = self.token_table().await?;
            let edited = edit(&mut table)?;
            if self.runs.swap(TABLE, version, table.encode_to_vec()).await? {
                return Ok(edited);
            }
        }
    }
}

/// Names are kept in lower case, so that no two look alike.
fn checked_name(name: &str) -> Result<String> {
    let name = name.trim().to_ascii_lowercase();
    let fits = |c: char| c.is_ascii_alphanumeric() || "._-@".contains(c);
    if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || name.len() > MAX_NAME_LENGTH || !name.chars().all(fits)
    {
        return Err(Error::invalid(format!(
            "a token's name is 1 to {MAX_NAME_LENGTH} letters, digits and . _ - @, and begins with a letter or digit"
        )));
    }
    if name == ADMIN {
        return Err(Error::invalid(format!(
            "{ADMIN:?} is the server's own token. To change that, restart the server with another CONVOKE_TOKEN"
        )));
    }
    Ok(name)
}
