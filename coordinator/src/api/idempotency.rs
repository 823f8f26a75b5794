//! Starting a run once, however often it is asked for. The key decides the run's id, so the store's refusal of a second
//! run with that id is all the bookkeeping, and it holds across coordinators.

use convoke_proto::{Caller, Run, RunStarted, StartRunRequest, record::Kind};
use convoke_store::Detail;
use prost::Message;
use sha2::{Digest, Sha256};
use tonic::{Code, Status};

use super::{
    Control,
    error::{Error, Result},
    launch::run_id,
};
use crate::run::RunState;

const MAX_KEY_BYTES: usize = 256;

/// Who asks for a run, and how to know them asking again.
pub(super) struct Claim {
    caller: String,
    /// Hashes of the caller with their key, and of the whole request.
    keyed: Option<([u8; 32], Vec<u8>)>,
}

impl Claim {
    pub(super) fn new(caller: Caller, request: &StartRunRequest) -> Result<Self> {
        let key = &request.idempotency_key;
        if key.len() > MAX_KEY_BYTES {
            return Err(Error::invalid(format!("an idempotency key is at most {MAX_KEY_BYTES} bytes")));
        }
        let keyed = (!key.is_empty()).then(|| {
            (Sha256::digest(format!("{}\n{key}", caller.name)).into(), Sha256::digest(request.encode_to_vec()).to_vec())
        });
        Ok(Self { caller: caller.name, keyed })
    }
}

impl Control {
    pub(super) async fn create_once(&self, started: RunStarted, claim: Claim) -> Result<Run> {
        let started = RunStarted { started_by: claim.caller, ..started };
        let Some((key, digest)) = claim.keyed else { return self.create(started, None).await };
        let id = run_id(&started.name, key.into_iter().filter_map(|byte| char::from_digit(u32::from(byte) % 36, 36)));
        let keyed = RunStarted { run_id: id.clone(), request_digest: digest.clone(), ..started };
        match self.create(keyed, None).await.map_err(Status::from) {
            Err(status) if status.code() == Code::AlreadyExists => {}
            created => return Ok(created?),
        }
        let live = self.runs.is_owned(&id).await?;
        let journal = self.runs.read(&id, 0, Detail::Outline).await?;
        match journal.first().and_then(|first| first.kind.as_ref()) {
            Some(Kind::Started(first)) if first.request_digest == digest => {
                Ok(self.present(RunState::fold(&journal).view(), live))
            }
            Some(_) => Err(Status::already_exists(format!(
                "that idempotency key started {id} with a different request. Use a new key for a new run"
            ))
            .into()),
            None => Err(Status::unavailable(format!("{id} is being created or deleted just now. Try again")).into()),
        }
    }
}
