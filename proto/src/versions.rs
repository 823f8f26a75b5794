//! The numbers by which releases tell whether they understand each other. docs/upgrading.md says when to raise each.

use std::fmt;

/// The newest journal format, which new runs get. Every older one can be continued.
pub const JOURNAL_FORMAT: u32 = 1;

/// The versions of the protocol that a process speaks: the API, and the jobs and reports that pass through a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Protocols {
    oldest: u32,
    newest: u32,
}

impl Protocols {
    pub const OURS: Self = Self { oldest: 1, newest: 1 };
    /// The request header in which a client or a worker gives its own.
    pub const HEADER: &str = "convoke-protocol";

    /// Reads `2`, or a range such as `1-2`.
    pub fn parse(text: &str) -> Option<Self> {
        let (oldest, newest) = text.split_once('-').unwrap_or((text, text));
        let (oldest, newest) = (oldest.trim().parse().ok()?, newest.trim().parse().ok()?);
        (oldest <= newest).then_some(Self { oldest, newest })
    }

    /// Why a server that speaks these cannot serve `caller`.
    pub fn mismatch(self, caller: Self) -> Option<String> {
        let way_out = if caller.newest < self.oldest {
            "Upgrade Convoke on this side"
        } else if caller.oldest > self.newest {
            "Upgrade the server, or use its release on this side"
        } else {
            return None;
        };
        let release = env!("CARGO_PKG_VERSION");
        Some(format!("the server is Convoke {release} with protocol {self}, and this side has {caller}. {way_out}"))
    }
}

impl fmt::Display for Protocols {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { oldest, newest } = self;
        if oldest == newest { write!(f, "{newest}") } else { write!(f, "{oldest}-{newest}") }
    }
}
