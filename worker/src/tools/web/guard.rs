//! Keeps `web_fetch` to public addresses.
//!
//! A name is judged by the lookup that the connection itself uses, so it cannot answer once for the check and again for
//! the connection.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

/// IANA's special-purpose ranges that are not globally reachable, multicast, and Azure's host address.
const SPECIAL_V4: [([u8; 4], u32); 15] = [
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10),
    ([127, 0, 0, 0], 8),
    ([168, 63, 129, 16], 32),
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 88, 99, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3),
];

#[derive(Clone)]
pub(super) struct Guard {
    /// The hosts that the user has opened.
    allowed: Arc<[Host]>,
}

impl Guard {
    pub(super) fn new(allowed: Vec<Host>) -> Self {
        Self { allowed: allowed.into() }
    }

    /// Judges all but a name, which is judged when it is looked up.
    pub(super) fn check(&self, url: &Url) -> Result<(), String> {
        let host = url.host().filter(|_| matches!(url.scheme(), "http" | "https"));
        let host = host.ok_or("only http and https addresses can be fetched")?.to_owned();
        match host {
            Host::Ipv4(address) => self.admit(&host, [address.into()]),
            Host::Ipv6(address) => self.admit(&host, [address.into()]),
            Host::Domain(_) => Ok(()),
        }
    }

    pub(super) fn admit(&self, host: &Host, addresses: impl IntoIterator<Item = IpAddr>) -> Result<(), String> {
        if self.allowed.contains(host) || addresses.into_iter().all(is_public) {
            return Ok(());
        }
        Err(format!("{host} is not a public address. Only the user can open it, with allow_hosts under [web]"))
    }

    pub(super) async fn look_up(&self, name: &str) -> Result<Vec<SocketAddr>, String> {
        let found = tokio::net::lookup_host((name, 0)).await.map_err(|error| format!("cannot find {name}: {error}"))?;
        let found: Vec<_> = found.collect();
        self.admit(&Host::Domain(name.to_owned()), found.iter().map(SocketAddr::ip)).map(|()| found)
    }
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.clone();
        Box::pin(async move { Ok(Box::new(guard.look_up(name.as_str()).await?.into_iter()) as Addrs) })
    }
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            let is_in =
                |&(start, bits): &([u8; 4], u32)| (address.to_bits() ^ u32::from_be_bytes(start)) >> (32 - bits) == 0;
            !SPECIAL_V4.iter().any(is_in)
        }
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // NAT64 and 6to4 lead to the IPv4 address that they hold.
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            is_public(Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into())
        }
        // Teredo and other protocols, and documentation.
        [0x2001, 0..0x200 | 0xdb8, ..] | [0x3fff, 0..0x1000, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}
