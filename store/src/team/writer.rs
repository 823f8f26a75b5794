//! The writes of all of a worker's jobs, sent in batches and repeated until Redis acknowledges them.
//!
//! Batches are numbered and sent one at a time. Redis remembers its answer to the last, so a repeat changes nothing.

use std::{borrow::Cow, sync::Arc};

use tokio::sync::{mpsc, oneshot};

use super::{
    link::function,
    member::{Member, Token},
};

const WRITES_PER_BATCH: usize = 256;

pub(super) struct Writer(mpsc::UnboundedSender<(Write, oneshot::Sender<Verdict>)>);

pub(super) struct Write {
    pub(super) kind: Kind,
    /// The name that it is held under.
    pub(super) job: String,
    pub(super) call: u32,
    pub(super) token: Token,
    pub(super) body: Vec<u8>,
}

pub(super) enum Kind {
    Transcript { entries: usize },
    Value { key: String },
    Progress,
    End,
    Merge { from: String, to: String },
}

#[derive(PartialEq, Eq)]
pub(super) enum Verdict {
    Made,
    HeadMoved,
    LeaseLost,
}

impl Writer {
    pub(super) fn start(member: Arc<Member>) -> Self {
        let (sender, mut waiting) = mpsc::unbounded_channel::<(Write, oneshot::Sender<Verdict>)>();
        tokio::spawn(async move {
            let (mut writes, mut number) = (Vec::new(), 0u64);
            while waiting.recv_many(&mut writes, WRITES_PER_BATCH).await > 0 {
                number += 1;
                let mut batch = function("write");
                batch.arg(&member.id).arg(number).arg(writes.len());
                for (write, _) in &writes {
                    batch.arg(&write.job);
                }
                for (write, _) in &writes {
                    let (letter, detail): (_, Cow<str>) = match &write.kind {
                        Kind::Transcript { entries } => ("t", entries.to_string().into()),
                        Kind::Value { key } => ("v", key.into()),
                        Kind::Progress => ("p", "".into()),
                        Kind::End => ("e", "".into()),
                        Kind::Merge { from, to } => ("m", format!("{from} {to}").into()),
                    };
                    batch.arg(letter).arg(write.call).arg(&write.token.0).arg(&write.body).arg(&*detail);
                }
                let verdicts: Vec<u8> = member.link.insist(&batch).await;
                for ((_, waiter), verdict) in writes.drain(..).zip(verdicts) {
                    let verdict = match verdict {
                        b'+' => Verdict::Made,
                        b'~' => Verdict::HeadMoved,
                        _ => Verdict::LeaseLost,
                    };
                    waiter.send(verdict).ok();
                }
            }
        });
        Self(sender)
    }

    pub(super) async fn write(&self, write: Write) -> Verdict {
        let (waiter, verdict) = oneshot::channel();
        self.0.send((write, waiter)).ok();
        verdict.await.unwrap_or(Verdict::LeaseLost)
    }
}
