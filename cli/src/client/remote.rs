//! The connection to a server, and what to say when it fails.

use std::{env, error::Error as StdError, fs, iter, path::Path, sync::Arc, time::Duration};

use convoke_proto::{Protocols, control_service_client::ControlServiceClient};
use tonic::{
    Code, ConnectError, Request, Status,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::{Certificate, Channel, ClientTlsConfig, Endpoint},
};
use url::{Host, Url};

use crate::{config::Folders, exit::Error};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// Pings tell a quiet run from a server that has frozen or been cut off.
const PING_EVERY: Duration = Duration::from_secs(2);
const PING_TIMEOUT: Duration = Duration::from_secs(8);

/// What a generated gRPC client needs: it adds the token and our protocol, and reconnects by itself.
pub(crate) type Connection = InterceptedService<Channel, Bearer>;

#[derive(Clone)]
pub(crate) struct Remote {
    pub(crate) url: Arc<str>,
    channel: Channel,
    bearer: Bearer,
}

#[derive(Clone)]
pub(crate) struct Bearer(Option<AsciiMetadataValue>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some(value) = &self.0 {
            request.metadata_mut().insert("authorization", value.clone());
        }
        let protocols = Protocols::OURS.to_string().parse().expect("digits and a dash are fit for a header");
        request.metadata_mut().insert(Protocols::HEADER, protocols);
        Ok(request)
    }
}

impl Remote {
    pub(super) fn new(address: &str, authority: Option<&Path>, allow_plaintext: bool) -> Result<Self, Error> {
        let url = parse(address)?;
        let origin = url.origin().ascii_serialization();
        if url.scheme() == "http" && !is_loopback(&url) && !allow_plaintext {
            return Err(Error::refused(format!(
                "{origin} would carry your token across the network unencrypted. Use https://, or pass \
                 --allow-plaintext if you trust that network"
            )));
        }
        let mut endpoint = Endpoint::from_shared(origin.clone())
            .map_err(Error::refused)?
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(PING_EVERY)
            .keep_alive_timeout(PING_TIMEOUT);
        if url.scheme() == "https" {
            let unusable = |error| Error::refused(format!("cannot set up TLS: {}", root_cause(&error)));
            endpoint = endpoint.tls_config(tls(&url, authority)?).map_err(unusable)?;
        }
        Ok(Self { url: origin.into(), channel: endpoint.connect_lazy(), bearer: bearer(&url)? })
    }

    pub(crate) fn connection(&self) -> Connection {
        InterceptedService::new(self.channel.clone(), self.bearer.clone())
    }

    pub(super) fn control(&self) -> ControlServiceClient<Connection> {
        // A result is as large as its script made it, and the server is the one that the user chose.
        ControlServiceClient::new(self.connection()).max_decoding_message_size(usize::MAX)
    }

    /// Rewords a failure of the connection or the token, so that it names the server and the way out. Every failure
    /// of the connection becomes `Unavailable`.
    pub(crate) fn explain(&self, status: Status) -> Status {
        let url = &self.url;
        // A status that the server sent has no source, and is never `Unknown`.
        if status.source().is_some() || status.code() == Code::Unknown {
            let cause = root_cause(&status);
            let message = if cause.contains("certificate") {
                format!("cannot trust the server at {url}: {cause}. --server-ca FILE names a private authority")
            } else if causes(&status).any(|cause| cause.is::<ConnectError>()) {
                format!("cannot reach the server at {url}: {cause}. Check the address, and that `convoke serve` runs")
            } else {
                format!("the connection to {url} failed: {cause}. Check the server, and whether it expects https://")
            };
            return Status::unavailable(message);
        }
        let message = match status.code() {
            Code::Unauthenticated if self.bearer.0.is_none() => {
                format!("the server at {url} needs a token. Put one in CONVOKE_TOKEN")
            }
            Code::Unauthenticated => {
                format!("the server at {url} refused the token: {}. Check CONVOKE_TOKEN", status.message())
            }
            Code::Unavailable => format!("the server at {url} is unavailable: {}", status.message()),
            Code::ResourceExhausted if status.metadata().contains_key("retry-after") => {
                return Status::unavailable(format!(
                    "the server at {url} turned the request away: {}",
                    status.message()
                ));
            }
            Code::OutOfRange => {
                let size = status.message().trim_start_matches("Error, decoded message length too large: ");
                format!(
                    "the request is too large for the server ({size}). Put the data in a file for the agents to read"
                )
            }
            Code::Unimplemented => format!("{url} does not offer that. It is an older Convoke, or no Convoke server"),
            _ => return status,
        };
        Status::new(status.code(), message)
    }
}

fn causes<'a>(error: &'a (dyn StdError + 'static)) -> impl Iterator<Item = &'a (dyn StdError + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}

fn root_cause(error: &(dyn StdError + 'static)) -> String {
    let root = causes(error).last().unwrap_or(error);
    root.downcast_ref::<Status>().map_or_else(|| root.to_string(), |status| status.message().to_owned())
}

/// An address with no scheme means TLS, except on this machine.
fn parse(address: &str) -> Result<Url, Error> {
    let url = if address.contains("://") {
        Url::parse(address).ok()
    } else {
        let with = |scheme| Url::parse(&format!("{scheme}://{address}")).ok();
        with("http").filter(is_loopback).or_else(|| with("https"))
    };
    // The address is not quoted, since a token may have been pasted into it.
    url.filter(|url| matches!(url.scheme(), "http" | "https") && url.path() == "/" && url.username().is_empty())
        .ok_or_else(|| Error::refused("the server's address must be like https://HOST:PORT, with no user or path"))
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

fn tls(url: &Url, authority: Option<&Path>) -> Result<ClientTlsConfig, Error> {
    let name = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    let config = ClientTlsConfig::new().timeout(CONNECT_TIMEOUT).domain_name(name);
    let Some(path) = authority else { return Ok(config.with_native_roots()) };
    let pem = fs::read_to_string(path).map_err(|error| Error::refused(format!("{}: {error}", path.display())))?;
    if !pem.contains("BEGIN CERTIFICATE") {
        return Err(Error::refused(format!("{} holds no PEM certificate", path.display())));
    }
    Ok(config.ca_certificate(Certificate::from_pem(pem.trim_start_matches('\u{feff}'))))
}

/// The token that the user gave, or else the one that their own server on that port made for itself.
fn bearer(url: &Url) -> Result<Bearer, Error> {
    let kept = || {
        let port = url.port_or_known_default().filter(|_| is_loopback(url))?;
        fs::read_to_string(Folders::find().ok()?.token_file(port)).ok()
    };
    let Some(token) = given_token().or_else(kept) else { return Ok(Bearer(None)) };
    let mut value: AsciiMetadataValue = format!("Bearer {}", token.trim())
        .parse()
        .map_err(|_| Error::refused("CONVOKE_TOKEN holds characters that no token has"))?;
    value.set_sensitive(true);
    Ok(Bearer(Some(value)))
}

pub(crate) fn given_token() -> Option<String> {
    let token = env::var_os("CONVOKE_TOKEN")?;
    Some(token.to_string_lossy().trim_start_matches('\u{feff}').trim().to_owned()).filter(|token| !token.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_without_a_scheme_is_plain_only_on_this_machine() {
        let origin = |address| parse(address).map(|url| url.origin().ascii_serialization()).ok();
        assert_eq!(origin("localhost:7420").unwrap(), "http://localhost:7420");
        assert_eq!(origin("[::1]:7420").unwrap(), "http://[::1]:7420");
        assert_eq!(origin("convoke.example:7420").unwrap(), "https://convoke.example:7420");
        assert_eq!(origin("HTTPS://Convoke.example/").unwrap(), "https://convoke.example");
        for wrong in ["redis://localhost", "https://me:secret@convoke.example", "https://convoke.example/api"] {
            assert_eq!(origin(wrong), None);
        }
    }
}
